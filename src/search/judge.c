/* Reranking with a generative model, on the public tree API. A prompt is a head, which has the
 * query and is read once, the document, and a tail that asks the question. */
#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"

#include <math.h>
#include <string.h>

/* Small models rank by examples that they can continue. Asked the same in its chat format,
 * SmolLM2-360M-Instruct does no better than chance. */
static const char INSTRUCTIONS[] = "Decide whether each document is relevant to its query.\n\n"
                                   "Query: What is the capital of Peru?\n"
                                   "Document: Penguins cannot fly.\n"
                                   "Relevant: No\n\n"
                                   "Query: What is the capital of Peru?\n"
                                   "Document: Lima is Peru's capital and largest city.\n"
                                   "Relevant: Yes\n\n"
                                   "Query: how long to boil an egg\n"
                                   "Document: A soft egg takes five minutes in boiling water.\n"
                                   "Relevant: Yes\n\n"
                                   "Query: how long to boil an egg\n"
                                   "Document: The museum is closed on Mondays.\n"
                                   "Relevant: No";

enum { YES, NO };

struct tokens {
    bough_token *items;
    size_t count;
};

struct bough_judge {
    const bough_model *model; /* the tree keeps it alive */
    bough_tree *tree;
    char *opening; /* all that comes before the query */
    struct tokens tail;
    bough_token answers[2];
    int32_t n_vocab;
    size_t n_cells;
    size_t max_prompt; /* tokens */
    size_t max_forks;  /* that are decoded together */
};

/* One call's prompts. */
struct hearing {
    bough_judge *judge;
    struct tokens head;
    struct tokens *rests; /* [n_documents]: a document and the tail */
    size_t n_documents;
    bough_usage usage;
};

/* Tokenises a text together with what is around it, so that no merge at a border is lost. */
static bough_status tokenize_between(const bough_model *model, const char *before, bough_input text,
                                     const char *after, unsigned flags, struct tokens *tokens)
{
    /* Alone first, so that an error's offset or size is the text's own. */
    bough_token *alone;
    TRY(bough_tokenize(model, text.text, text.n, 0, &alone, &(size_t){0}));
    bough_free(alone);

    char *joined = mem_printf("%s%*s%s", before, (int)text.n, "", after);
    if (!joined) return FAIL_NO_MEMORY();
    size_t n_bytes = strlen(joined);
    memcpy(joined + strlen(before), text.text, text.n); /* it may hold a NUL */
    bough_status status =
        bough_tokenize(model, joined, n_bytes, flags, &tokens->items, &tokens->count);
    bough_free(joined);
    return status;
}

static bough_status tokenize_after(const bough_model *model, const char *before, const char *text,
                                   struct tokens *tokens)
{
    if (!*text) return FAIL(BOUGH_EINVAL, "a judge's question and answers cannot be empty");
    return tokenize_between(model, before, (bough_input){.text = text, .n = strlen(text)}, "",
                            BOUGH_TOKENIZE_CONTINUE, tokens);
}

/* ---- Making one -------------------------------------------------------------------------- */

void bough_judge_options_init(bough_judge_options *options, size_t size)
{
    const bough_judge_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

static bough_status read_answers(bough_judge *judge, const bough_model *model, const char *yes,
                                 const char *no)
{
    const char *words[] = {[YES] = yes, [NO] = no};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        struct tokens tokens;
        TRY(tokenize_after(model, " ", words[i], &tokens));
        judge->answers[i] = tokens.count > 0 ? tokens.items[0] : BOUGH_NO_TOKEN;
        bough_free(tokens.items);
    }
    if (judge->answers[YES] != judge->answers[NO]) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "\" %s\" and \" %s\" start with the same token", yes, no);
}

static bough_status start(bough_judge *judge, bough_model *model,
                          const bough_judge_options *options)
{
    TRY(read_answers(judge, model, options->yes ? options->yes : "Yes",
                     options->no ? options->no : "No"));
    TRY(tokenize_after(model, "\n",
                       options->question ? options->question : "Relevant:", &judge->tail));
    judge->opening =
        mem_printf("%s\n\nQuery: ", options->instructions ? options->instructions : INSTRUCTIONS);
    if (!judge->opening) return FAIL_NO_MEMORY();

    bough_tree_options sizes;
    bough_tree_options_init(&sizes, sizeof sizes);
    TRY(sized_read(&sizes, sizeof sizes, options->tree_options, "bough_tree_options"));
    sizes.vocab_map = judge->answers; /* so the output layer computes two rows */
    sizes.n_kept = COUNT_OF(judge->answers);
    TRY(bough_tree_create(model, &sizes, &judge->tree));

    bough_model_info about;
    bough_tree_info tree;
    TRY(bough_model_get_info(model, &about, sizeof about));
    TRY(bough_tree_get_info(judge->tree, &tree, sizeof tree));
    judge->model = model;
    judge->n_vocab = about.n_vocab;
    judge->n_cells = (size_t)tree.n_cells;
    judge->max_prompt = (size_t)MIN(about.n_context, tree.n_cells);
    judge->max_forks = (size_t)MAX(tree.n_sequences - 1, 1);
    return BOUGH_OK;
}

bough_status bough_judge_create(bough_model *model, const bough_judge_options *options,
                                bough_judge **judge)
{
    REQUIRE(model);
    REQUIRE(judge);
    bough_judge_options chosen;
    bough_judge_options_init(&chosen, sizeof chosen);
    TRY(sized_read(&chosen, sizeof chosen, options, "bough_judge_options"));
    bough_judge *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    bough_status status = start(made, model, &chosen);
    if (status == BOUGH_OK)
        *judge = made;
    else
        bough_judge_free(made);
    return status;
}

void bough_judge_free(bough_judge *judge)
{
    if (!judge) return;
    bough_tree_free(judge->tree);
    bough_free(judge->opening);
    bough_free(judge->tail.items);
    bough_free(judge);
}

/* ---- Prompts ----------------------------------------------------------------------------- */

static bough_status read_query(struct hearing *hearing, const bough_input *query)
{
    const bough_judge *judge = hearing->judge;
    if (!query->text || query->tokens)
        return FAIL(BOUGH_EINVAL, "a judge's query has to be a text");
    bough_status status = tokenize_between(judge->model, judge->opening, *query,
                                           "\nDocument:", BOUGH_TOKENIZE_BOS, &hearing->head);
    if (status != BOUGH_OK) return FAIL(status, "the query: %s", bough_last_error());
    size_t n_around = hearing->head.count + judge->tail.count;
    if (n_around < judge->max_prompt) return BOUGH_OK;
    return FAIL(BOUGH_ECONTEXT,
                "the query has %zu tokens with the instructions, and the judge's context is %zu",
                n_around, judge->max_prompt);
}

static bough_status make_rest(struct hearing *hearing, size_t index, const bough_token *tokens,
                              size_t n_tokens, bool truncate)
{
    const bough_judge *judge = hearing->judge;
    for (size_t i = 0; i < n_tokens; i++)
        if (tokens[i] < 0 || tokens[i] >= judge->n_vocab)
            return FAIL(BOUGH_EINVAL,
                        "document %zu has token %d at %zu, outside the vocabulary of %d", index,
                        tokens[i], i, judge->n_vocab);
    size_t n_around = hearing->head.count + judge->tail.count, room = judge->max_prompt - n_around;
    if (n_tokens > room && !truncate)
        return FAIL(BOUGH_ECONTEXT,
                    "document %zu has %zu tokens with the query, and the judge's context is %zu",
                    index, n_tokens + n_around, judge->max_prompt);
    hearing->usage.n_truncated += n_tokens > room;
    n_tokens = MIN(n_tokens, room);

    struct tokens *rest = &hearing->rests[index];
    rest->count = n_tokens + judge->tail.count;
    rest->items = mem_alloc(rest->count, sizeof *rest->items);
    if (!rest->items) return FAIL_NO_MEMORY();
    memcpy(rest->items, tokens, n_tokens * sizeof *tokens);
    memcpy(rest->items + n_tokens, judge->tail.items, judge->tail.count * sizeof *tokens);
    hearing->usage.n_tokens += rest->count;
    return BOUGH_OK;
}

static bough_status read_document(struct hearing *hearing, size_t index,
                                  const bough_input *document, bool truncate)
{
    if (!document->text == !document->tokens)
        return FAIL(BOUGH_EINVAL, "document %zu needs either a text or tokens", index);
    if (document->tokens) return make_rest(hearing, index, document->tokens, document->n, truncate);

    struct tokens tokens;
    bough_status status = tokenize_between(hearing->judge->model, " ", *document, "",
                                           BOUGH_TOKENIZE_CONTINUE, &tokens);
    if (status != BOUGH_OK) return FAIL(status, "document %zu: %s", index, bough_last_error());
    status = make_rest(hearing, index, tokens.items, tokens.count, truncate);
    bough_free(tokens.items);
    return status;
}

/* ---- Scoring ----------------------------------------------------------------------------- */

/* Scores as many documents from `*next` on as the cache holds at once. */
static bough_status score_some(const struct hearing *hearing, bough_branch head, size_t *next,
                               float *scores)
{
    const bough_judge *judge = hearing->judge;
    bough_run runs[BOUGH_MAX_SEQUENCES] = {{0}};
    size_t n_runs = 0, n_free = judge->n_cells - hearing->head.count;
    for (; n_runs < judge->max_forks && *next + n_runs < hearing->n_documents; n_runs++) {
        const struct tokens *rest = &hearing->rests[*next + n_runs];
        if (rest->count > n_free) break;
        n_free -= rest->count;
        runs[n_runs] = (bough_run){.tokens = rest->items, .n_tokens = rest->count};
        TRY(bough_branch_fork(judge->tree, head, BOUGH_FORK_NO_LOGITS, &runs[n_runs].branch));
    }
    TRY(bough_tree_decode(judge->tree, runs, n_runs));

    for (size_t i = 0; i < n_runs; i++, ++*next) {
        float logits[COUNT_OF(judge->answers)];
        TRY(bough_branch_get_logits_at(judge->tree, runs[i].branch, judge->answers,
                                       COUNT_OF(logits), logits));
        TRY(bough_branch_prune(judge->tree, runs[i].branch));
        scores[*next] = logits[YES] - logits[NO];
        if (!isfinite(scores[*next]))
            return FAIL(BOUGH_EENGINE,
                        "the model gave %f for document %zu; its file may be damaged",
                        (double)scores[*next], *next);
    }
    return BOUGH_OK;
}

static bough_status hear(struct hearing *hearing, const bough_input *query,
                         const bough_input *documents, size_t n_documents, bool truncate,
                         float *scores)
{
    TRY(read_query(hearing, query));
    if (n_documents == 0) return BOUGH_OK;
    hearing->rests = mem_alloc(n_documents, sizeof *hearing->rests);
    if (!hearing->rests) return FAIL_NO_MEMORY();
    hearing->n_documents = n_documents;
    for (size_t i = 0; i < n_documents; i++)
        TRY(read_document(hearing, i, &documents[i], truncate));

    bough_tree *tree = hearing->judge->tree;
    bough_branch head;
    TRY(bough_branch_create(tree, NULL, &head));
    bough_status status = bough_branch_prefill(tree, head, hearing->head.items, hearing->head.count,
                                               BOUGH_DECODE_NO_LOGITS);
    hearing->usage.n_tokens += hearing->head.count;
    for (size_t next = 0; status == BOUGH_OK && next < n_documents;)
        status = score_some(hearing, head, &next, scores);
    bough_branch_prune_subtree(tree, head);
    return status;
}

bough_status bough_judge_rerank(bough_judge *judge, const bough_input *query,
                                const bough_input *documents, size_t n_documents, unsigned flags,
                                float *scores, bough_usage *usage, size_t size)
{
    REQUIRE(judge);
    REQUIRE(query);
    if (n_documents > 0) REQUIRE(documents);
    if (n_documents > 0) REQUIRE(scores);
    TRY(check_flags(flags, BOUGH_ENCODE_TRUNCATE));

    struct hearing hearing = {.judge = judge};
    bough_status status =
        hear(&hearing, query, documents, n_documents, flags & BOUGH_ENCODE_TRUNCATE, scores);
    if (status == BOUGH_OK && usage) sized_write(usage, size, &hearing.usage, sizeof hearing.usage);
    for (size_t i = 0; i < hearing.n_documents; i++) bough_free(hearing.rests[i].items);
    bough_free(hearing.rests);
    bough_free(hearing.head.items);
    return status;
}
