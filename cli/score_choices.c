#include "score_choices.h"

#include "program.h"
#include "tokens.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_TAIL_TOKENS = 16, /* further back, a tokeniser does not care what follows */
    MAX_DEFAULT_SEQUENCES = 128,
    MAX_DEFAULT_CHOICE_CELLS = 1 << 14
};

void scoring_release(struct scoring *scoring)
{
    for (size_t i = 0; i < scoring->n_choices; i++) {
        bough_free(scoring->choices[i].tokens);
        free(scoring->choices[i].logprobs);
    }
    free(scoring->choices);
    bough_model_free(scoring->model);
}

static int refuse(const struct scoring *scoring, const struct choice *choice, const char *cause)
{
    if (choice->line) return fail("%s, line %zu: %s", scoring->source, choice->line, cause);
    return fail("choice %zu: %s", choice->index, cause);
}

/* ---- Tokens ------------------------------------------------------------------------------ */

/* The last tokens of the prompt. */
struct tail {
    const bough_token *tokens;
    size_t n_tokens;
};

/* The tail's bytes and then the text, as plain text. The tokens are for bough_free(). */
static bough_status tokenize_after(const bough_model *model, struct tail tail, const char *text,
                                   size_t n_bytes, bough_token **tokens, size_t *n_tokens)
{
    const char *pieces[MAX_TAIL_TOKENS];
    size_t lengths[MAX_TAIL_TOKENS], n_all = n_bytes;
    for (size_t i = 0; i < tail.n_tokens; i++) {
        bough_status status = bough_token_get_bytes(model, tail.tokens[i], &pieces[i], &lengths[i]);
        if (status != BOUGH_OK) return status;
        n_all += lengths[i];
    }
    char *joined = malloc(n_all + 1), *end = joined;
    if (!joined) return BOUGH_ENOMEM;
    for (size_t i = 0; i < tail.n_tokens; i++) end = mempcpy(end, pieces[i], lengths[i]);
    memcpy(end, text, n_bytes);
    bough_status status =
        bough_tokenize(model, joined, n_all, BOUGH_TOKENIZE_CONTINUE, tokens, n_tokens);
    free(joined);
    return status;
}

static size_t count_common(struct tail tail, const bough_token *tokens, size_t n_tokens)
{
    size_t n = 0;
    while (n < least(tail.n_tokens, n_tokens) && tokens[n] == tail.tokens[n]) n++;
    return n;
}

/* The longest that comes out the same when its bytes are tokenised, so it has no control token and
 * cuts no character. It leaves the first token, since the second is scored by its logits. */
static struct tail find_tail(const struct scoring *scoring)
{
    size_t n = least(MAX_TAIL_TOKENS, scoring->n_prompt_tokens - 1);
    struct tail tail = {scoring->prompt + scoring->n_prompt_tokens - n, n};
    for (; tail.n_tokens > 0; tail.tokens++, tail.n_tokens--) {
        bough_token *again = NULL;
        bool same = tokenize_after(scoring->model, tail, "", 0, &again, &n) == BOUGH_OK &&
                    n == tail.n_tokens && count_common(tail, again, n) == n;
        bough_free(again);
        if (same) break;
    }
    return tail;
}

static int tokenize_choice(const struct scoring *scoring, struct tail tail, struct choice *choice)
{
    bough_status status = tokenize_after(scoring->model, tail, choice->text, choice->n_bytes,
                                         &choice->tokens, &choice->n_tokens);
    if (status == BOUGH_ENOMEM) return fail("out of memory");
    if (status != BOUGH_OK) {
        /* Alone, so that the message counts bytes from the choice's own start. */
        bough_tokenize(scoring->model, choice->text, choice->n_bytes, BOUGH_TOKENIZE_CONTINUE,
                       &choice->tokens, &choice->n_tokens);
        return refuse(scoring, choice, bough_last_error());
    }
    if (count_common(tail, choice->tokens, choice->n_tokens) == choice->n_tokens)
        return refuse(scoring, choice, "it gives no tokens");
    choice->logprobs = calloc(choice->n_tokens, sizeof *choice->logprobs);
    return choice->logprobs ? EXIT_OK : fail("out of memory");
}

int scoring_tokenize(struct scoring *scoring)
{
    const struct tail tail = find_tail(scoring);
    struct choice *end = scoring->choices + scoring->n_choices;
    size_t n_kept = tail.n_tokens;
    for (struct choice *choice = scoring->choices; choice < end; choice++) {
        TRY(tokenize_choice(scoring, tail, choice));
        n_kept = least(n_kept, count_common(tail, choice->tokens, choice->n_tokens));
    }
    scoring->n_prompt_tokens -= tail.n_tokens - n_kept;
    for (struct choice *choice = scoring->choices; choice < end; choice++) {
        choice->n_tokens -= n_kept;
        memmove(choice->tokens, choice->tokens + n_kept, choice->n_tokens * sizeof(bough_token));
    }
    return EXIT_OK;
}

/* ---- Decoding ---------------------------------------------------------------------------- */

static int fit_tree(const struct scoring *scoring, bough_tree_options *options)
{
    bough_model_info info;
    TRY_EXIT(bough_model_get_info(scoring->model, &info, sizeof info));
    size_t n_all = 0, n_most = 0;
    for (size_t i = 0; i < scoring->n_choices; i++) {
        n_all += scoring->choices[i].n_tokens;
        if (scoring->choices[i].n_tokens > n_most) n_most = scoring->choices[i].n_tokens;
    }
    size_t n_longest = scoring->n_prompt_tokens + n_most;
    static const char subject[] = "the prompt and the longest choice have";
    if (n_longest > (size_t)info.n_context)
        return fail("%s %zu tokens, but the model's context is %d", subject, n_longest,
                    info.n_context);
    if (options->n_cells && n_longest > (size_t)options->n_cells)
        return fail("%s %zu tokens, but -c gives the cache %d cells", subject, n_longest,
                    options->n_cells);
    if (!options->n_sequences)
        options->n_sequences = (int32_t)least(scoring->n_choices, MAX_DEFAULT_SEQUENCES);
    size_t n_more = least(n_all - n_most, n_most * (size_t)(options->n_sequences - 1));
    if (!options->n_cells)
        options->n_cells = (int32_t)(n_longest + least(n_more, MAX_DEFAULT_CHOICE_CELLS));
    return EXIT_OK;
}

/* A model can have several end tokens, and any of them will do. */
static int score_end(bough_tree *tree, bough_branch branch, double *logprob)
{
    const bough_model *model = bough_tree_get_model(tree);
    double probability = 0, surprisal;
    for (bough_token end = BOUGH_NO_TOKEN; (end = next_end_token(model, end)) != BOUGH_NO_TOKEN;) {
        TRY_EXIT(bough_branch_get_surprisal(tree, branch, end, &surprisal));
        probability += exp(-surprisal);
    }
    *logprob = log(probability);
    return EXIT_OK;
}

/* Scores as many choices from `*next` on as fit the tree together, and moves past them. */
static int score_some(struct scoring *scoring, bough_tree *tree, bough_branch root, size_t *next)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(tree, &info, sizeof info));
    struct choice *choices = scoring->choices + *next;
    bough_run runs[BOUGH_MAX_SEQUENCES];
    size_t n = 0, n_most = least(scoring->n_choices - *next, (size_t)info.n_sequences);
    for (size_t n_cells = scoring->n_prompt_tokens; n < n_most; n++) {
        n_cells += choices[n].n_tokens;
        if (n_cells > (size_t)info.n_cells) break;
        runs[n] = (bough_run){0, choices[n].tokens, choices[n].n_tokens,
                              scoring->with_end ? 0 : BOUGH_DECODE_NO_LOGITS, choices[n].logprobs};
        TRY_EXIT(bough_branch_fork(tree, root, 0, &runs[n].branch));
    }
    TRY_EXIT(bough_tree_decode(tree, runs, n));
    for (size_t i = 0; i < n; i++) {
        struct choice *choice = &choices[i];
        if (scoring->with_end) TRY(score_end(tree, runs[i].branch, &choice->end_logprob));
        choice->logprob = choice->end_logprob;
        for (size_t at = 0; at < choice->n_tokens; at++) choice->logprob += choice->logprobs[at];
        if (isnan(choice->logprob)) choice->logprob = -INFINITY; /* a damaged model */
        TRY_EXIT(bough_branch_prune(tree, runs[i].branch));
    }
    *next += n;
    return EXIT_OK;
}

static int score_all(struct scoring *scoring, bough_tree *tree)
{
    bough_branch root;
    TRY_EXIT(bough_branch_create(tree, NULL, &root));
    TRY_EXIT(bough_branch_prefill(tree, root, scoring->prompt, scoring->n_prompt_tokens, 0));
    int code = EXIT_OK;
    for (size_t next = 0; next < scoring->n_choices && code == EXIT_OK;)
        code = score_some(scoring, tree, root, &next);
    return code;
}

int scoring_decode(struct scoring *scoring, bough_tree_options options)
{
    TRY(fit_tree(scoring, &options));
    bough_tree *tree;
    TRY_EXIT(bough_tree_create(scoring->model, &options, &tree));
    int code = score_all(scoring, tree);
    bough_tree_free(tree);
    return code;
}
