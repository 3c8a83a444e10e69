/* Reranking with a generative model, on the public tree API. A prompt is a head, which has the
 * query and is read once, the document, and a tail that asks the question. */
#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"

#include <math.h>
#include <string.h>

#define INSTRUCTIONS "Decide whether a document answers a query."
#define QUESTION "Does the document answer the query? Reply Yes or No."

enum { YES, NO };

struct bough_judge {
    const bough_model *model; /* the tree keeps it alive */
    bough_tree *tree;
    char *instructions, *question;
    bough_token answers[2];
    int32_t n_vocab;
    bool chats;
    size_t n_cells;
    size_t max_prompt; /* tokens */
    size_t max_forks;  /* that are decoded together */
};

struct tokens {
    bough_token *items;
    size_t count;
};

/* One call's prompts. */
struct hearing {
    bough_judge *judge;
    struct tokens probes[2]; /* whole prompts, each with a document of one letter */
    size_t n_head, n_tail;   /* what they share at either end */
    struct tokens *rests;    /* [n_documents]: a document and the tail */
    size_t n_documents;
    bough_usage usage;
};

/* ---- Making one -------------------------------------------------------------------------- */

void bough_judge_options_init(bough_judge_options *options, size_t size)
{
    const bough_judge_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

static bough_status first_token(const bough_model *model, const char *word, bough_token *token)
{
    struct tokens tokens;
    TRY(bough_tokenize(model, word, strlen(word), BOUGH_TOKENIZE_CONTINUE, &tokens.items,
                       &tokens.count));
    *token = tokens.count > 0 ? tokens.items[0] : BOUGH_NO_TOKEN;
    bough_free(tokens.items);
    return tokens.count > 0 ? BOUGH_OK : FAIL(BOUGH_EINVAL, "a judge's answer cannot be empty");
}

static bough_status start(bough_judge *judge, bough_model *model,
                          const bough_judge_options *options)
{
    const char *yes = options->yes ? options->yes : "Yes", *no = options->no ? options->no : "No";
    TRY(first_token(model, yes, &judge->answers[YES]));
    TRY(first_token(model, no, &judge->answers[NO]));
    if (judge->answers[YES] == judge->answers[NO])
        return FAIL(BOUGH_EINVAL, "\"%s\" and \"%s\" start with the same token", yes, no);
    judge->instructions =
        mem_printf("%s", options->instructions ? options->instructions : INSTRUCTIONS);
    judge->question = mem_printf("%s", options->question ? options->question : QUESTION);
    if (!judge->instructions || !judge->question) return FAIL_NO_MEMORY();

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
    judge->chats = about.has_chat_template;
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
    bough_free(judge->instructions);
    bough_free(judge->question);
    bough_free(judge);
}

/* ---- Prompts ----------------------------------------------------------------------------- */

/* The query goes in by its length, since it may hold a NUL. */
static bough_status lay_out(const bough_judge *judge, const bough_input *query, char document,
                            struct tokens *prompt)
{
    char *text =
        mem_printf("%s\n\nQuery: %*s\n\nDocument:\n%c\n\n%s%s", judge->instructions, (int)query->n,
                   "", document, judge->question, judge->chats ? "" : "\n\nAnswer:\n");
    if (!text) return FAIL_NO_MEMORY();
    const bough_message message = {"user", text, strlen(text)};
    memcpy(text + strlen(judge->instructions) + strlen("\n\nQuery: "), query->text, query->n);
    bough_status status =
        judge->chats
            ? bough_tokenize_chat(judge->model, &message, 1, &prompt->items, &prompt->count)
            : bough_tokenize(judge->model, text, message.n_bytes, BOUGH_TOKENIZE_BOS,
                             &prompt->items, &prompt->count);
    bough_free(text);
    return status;
}

/* Two prompts that differ in their document alone show where it goes, in any chat format. */
static bough_status find_ends(struct hearing *hearing, const bough_input *query)
{
    if (!query->text || query->tokens)
        return FAIL(BOUGH_EINVAL, "a judge's query has to be a text");
    struct tokens *a = &hearing->probes[0], *b = &hearing->probes[1];
    /* Alone first, so that an error's offset is one in the query. */
    bough_status status =
        bough_tokenize(hearing->judge->model, query->text, query->n, 0, &a->items, &a->count);
    if (status != BOUGH_OK) return FAIL(status, "the query: %s", bough_last_error());
    bough_free(a->items);
    a->items = NULL;

    TRY(lay_out(hearing->judge, query, 'A', a));
    TRY(lay_out(hearing->judge, query, 'B', b));
    size_t n_shared = MIN(a->count, b->count), n_head = 0, n_tail = 0;
    while (n_head < n_shared && a->items[n_head] == b->items[n_head]) n_head++;
    while (n_head + n_tail < n_shared &&
           a->items[a->count - 1 - n_tail] == b->items[b->count - 1 - n_tail])
        n_tail++;
    hearing->n_head = n_head;
    hearing->n_tail = n_tail;
    if (n_head + n_tail < hearing->judge->max_prompt) return BOUGH_OK;
    return FAIL(BOUGH_ECONTEXT,
                "the query has %zu tokens with the instructions, and the judge's context is %zu",
                n_head + n_tail, hearing->judge->max_prompt);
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
    size_t n_around = hearing->n_head + hearing->n_tail, room = judge->max_prompt - n_around;
    if (n_tokens > room && !truncate)
        return FAIL(BOUGH_ECONTEXT,
                    "document %zu has %zu tokens with the query, and the judge's context is %zu",
                    index, n_tokens + n_around, judge->max_prompt);
    hearing->usage.n_truncated += n_tokens > room;
    n_tokens = MIN(n_tokens, room);

    struct tokens *rest = &hearing->rests[index];
    const struct tokens *probe = &hearing->probes[0];
    rest->count = n_tokens + hearing->n_tail;
    rest->items = mem_alloc(rest->count, sizeof *rest->items);
    if (!rest->items) return FAIL_NO_MEMORY();
    memcpy(rest->items, tokens, n_tokens * sizeof *tokens);
    memcpy(rest->items + n_tokens, probe->items + probe->count - hearing->n_tail,
           hearing->n_tail * sizeof *tokens);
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
    bough_status status = bough_tokenize(hearing->judge->model, document->text, document->n,
                                         BOUGH_TOKENIZE_CONTINUE, &tokens.items, &tokens.count);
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
    size_t n_runs = 0, n_free = judge->n_cells - hearing->n_head;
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
        TRY(bough_branch_logits_at(judge->tree, runs[i].branch, judge->answers, COUNT_OF(logits),
                                   logits));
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
    TRY(find_ends(hearing, query));
    if (n_documents == 0) return BOUGH_OK;
    hearing->rests = mem_alloc(n_documents, sizeof *hearing->rests);
    if (!hearing->rests) return FAIL_NO_MEMORY();
    hearing->n_documents = n_documents;
    for (size_t i = 0; i < n_documents; i++)
        TRY(read_document(hearing, i, &documents[i], truncate));

    bough_tree *tree = hearing->judge->tree;
    bough_branch head;
    TRY(bough_branch_create(tree, NULL, &head));
    bough_status status = bough_branch_prefill(tree, head, hearing->probes[0].items,
                                               hearing->n_head, BOUGH_DECODE_NO_LOGITS);
    hearing->usage.n_tokens += hearing->n_head;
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
    if (flags & ~(unsigned)BOUGH_ENCODE_TRUNCATE)
        return FAIL(BOUGH_EINVAL, "bough_judge_rerank: unknown flags in 0x%x", flags);

    struct hearing hearing = {.judge = judge};
    bough_status status =
        hear(&hearing, query, documents, n_documents, flags & BOUGH_ENCODE_TRUNCATE, scores);
    if (status == BOUGH_OK && usage) sized_write(usage, size, &hearing.usage, sizeof hearing.usage);
    for (size_t i = 0; i < hearing.n_documents; i++) bough_free(hearing.rests[i].items);
    bough_free(hearing.rests);
    bough_free(hearing.probes[0].items);
    bough_free(hearing.probes[1].items);
    return status;
}
