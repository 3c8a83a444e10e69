#include "tree/rig.h"

#include "base/error.h"
#include "engine/model.h"
#include "support/spellings.h"

#include <llama.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

bough_model *model;
bough_tree *tree;
struct spy spy;

static struct llama_context *stock, *watched; /* the second is the one that ran the last pass */
static int n_polls; /* of should_abort in this pass, or -1 between passes */

/* ---- The spy, put in place by the linker ------------------------------------------------- */

int32_t __wrap_llama_decode(struct llama_context *context, struct llama_batch batch);
float *__real_llama_get_logits_ith(struct llama_context *context, int32_t index);
const float *__wrap_llama_get_logits_ith(struct llama_context *context, int32_t index);
void __real_llama_memory_seq_cp(llama_memory_t memory, int from, int to, int start, int end);
void __wrap_llama_memory_seq_cp(llama_memory_t memory, int from, int to, int start, int end);
bough_status __real_bough_matcher_get_mask(const bough_matcher *matcher, uint32_t *mask, size_t n);
bough_status __wrap_bough_matcher_get_mask(const bough_matcher *matcher, uint32_t *mask, size_t n);

int32_t __wrap_llama_decode(struct llama_context *context, struct llama_batch batch)
{
    int n_outputs = 0;
    for (int32_t i = 0; i < batch.n_tokens; i++) n_outputs += batch.logits[i];
    spy.most_outputs = MAX(spy.most_outputs, n_outputs);
    spy.most_tokens = MAX(spy.most_tokens, batch.n_tokens);
    spy.n_passes++;
    watched = context;
    n_polls = 0;
    int32_t result = __real_llama_decode(context, batch);
    n_polls = -1;
    return spy.n_passes == spy.fail_pass ? -3 : result;
}

const float *__wrap_llama_get_logits_ith(struct llama_context *context, int32_t index)
{
    return spy.logits ? spy.logits : __real_llama_get_logits_ith(context, index);
}

void __wrap_llama_memory_seq_cp(llama_memory_t memory, int from, int to, int start, int end)
{
    spy.n_copies++;
    __real_llama_memory_seq_cp(memory, from, to, start, end);
}

bough_status __wrap_bough_matcher_get_mask(const bough_matcher *matcher, uint32_t *mask, size_t n)
{
    if (++spy.n_masks != spy.fail_mask) return __real_bough_matcher_get_mask(matcher, mask, n);
    memset(mask, 0, n * sizeof *mask);
    return FAIL(BOUGH_ELIMIT, "the spy's limit");
}

static bool should_abort(void *user)
{
    const struct spy *plan = user;
    if (n_polls < 0) return plan->n_passes > 0 && plan->n_passes == plan->abort_after_pass;
    return plan->n_passes == plan->abort_in_pass && ++n_polls > 5;
}

/* ---- The tree ---------------------------------------------------------------------------- */

void rig_open(bough_model *opened, bough_tree_options options)
{
    rig_close();
    model = opened;
    options.size = sizeof options;
    options.n_threads = MAX(options.n_threads, 1);
    options.should_abort = should_abort;
    options.abort_user = &spy;
    assert_ok(bough_tree_create(model, &options, &tree));
}

void rig_free_tree(void)
{
    bough_tree_free(tree);
    tree = NULL;
    watched = NULL;
}

void rig_close(void)
{
    if (stock) llama_free(stock);
    bough_model_free(model); /* first: the tree has to keep it alive */
    bough_tree_free(tree);
    stock = watched = NULL;
    model = NULL;
    tree = NULL;
    spy = (struct spy){0};
    n_polls = -1;
}

int rig_teardown(void **state)
{
    (void)state;
    rig_close();
    return 0;
}

const bough_token *words(int salt)
{
    enum { N_SALTS = 256 };
    static bough_token tokens[TINY_CONTEXT + N_SALTS];
    struct rng rng = {7};
    for (size_t i = 0; i < COUNT_OF(tokens); i++) tokens[i] = rng_int(&rng, 0, TINY_VOCAB - 1);
    return &tokens[salt * 37 % N_SALTS];
}

const float *row_of(bough_token name)
{
    static float rows[N_ROWS][TINY_WIDTH];
    struct rng rng = {11};
    for (size_t i = 0; rows[N_ROWS - 1][TINY_WIDTH - 1] == 0; i++)
        rows[i / TINY_WIDTH][i % TINY_WIDTH] = rng_float(&rng, -0.15F, 0.15F);
    return rows[ROW(0) - name];
}

bough_sampling seeded(uint64_t seed)
{
    bough_sampling sampling;
    bough_sampling_init(&sampling, sizeof sampling);
    sampling.has_seed = true;
    sampling.seed = seed;
    return sampling;
}

bough_branch prompt(size_t n)
{
    bough_branch root;
    bough_sampling sampling = seeded(1);
    bough_root_options options = {sizeof options, .sampling = &sampling};
    assert_ok(bough_branch_create(tree, &options, &root));
    assert_ok(bough_branch_prefill(tree, root, words(0), n, 0));
    return root;
}

bough_branch fork_of(bough_branch parent)
{
    bough_branch child;
    assert_ok(bough_branch_fork(tree, parent, 0, &child));
    return child;
}

void read_on(bough_branch branch, const bough_token *tokens, size_t n)
{
    assert_ok(bough_branch_prefill(tree, branch, tokens, n, 0));
}

void generate(bough_branch branch, size_t n, bough_token *tokens)
{
    bough_token unused;
    for (size_t i = 0; i < n; i++)
        assert_ok(bough_tree_generate(tree, &branch, 1, tokens ? &tokens[i] : &unused));
}

bough_token sample_of(bough_branch branch)
{
    bough_token token;
    assert_ok(bough_branch_sample(tree, branch, &token));
    return token;
}

bough_branch_info info_of(bough_branch branch)
{
    bough_branch_info info;
    assert_ok(bough_branch_get_info(tree, branch, &info, sizeof info));
    return info;
}

bough_metrics metrics_of(bough_branch branch)
{
    bough_metrics metrics;
    assert_ok(bough_branch_get_metrics(tree, branch, &metrics, sizeof metrics));
    return metrics;
}

bough_boundary boundary_of(bough_branch branch)
{
    bough_boundary boundary;
    assert_ok(bough_branch_get_boundary(tree, branch, &boundary, sizeof boundary));
    return boundary;
}

bough_tree_info pressure(void)
{
    bough_tree_info info;
    assert_ok(bough_tree_get_info(tree, &info, sizeof info));
    assert_int_equal(info.n_cells_used + info.n_cells_free, info.n_cells);
    return info;
}

const float *logits_of(bough_branch branch)
{
    const float *logits;
    assert_ok(bough_branch_get_logits(tree, branch, &logits));
    return logits;
}

/* ---- Text and grammars ------------------------------------------------------------------- */

bough_token token_for(const char *spelling)
{
    return token_spelt(model, spelling);
}

void accept_all(bough_branch branch, const char *const *spellings)
{
    for (; *spellings; spellings++)
        assert_ok(bough_branch_accept(tree, branch, token_for(*spellings)));
}

void set_tracker(bough_branch branch, bough_tracker_options options)
{
    bough_tracker *tracker;
    options.size = sizeof options;
    assert_ok(bough_tracker_create(&options, &tracker));
    assert_ok(bough_branch_set_tracker(tree, branch, tracker));
    bough_tracker_free(tracker);
}

void set_gbnf(bough_branch branch, const char *text)
{
    assert_ok(
        bough_branch_set_grammar_text(tree, branch, BOUGH_GRAMMAR_GBNF, text, strlen(text), NULL));
}

bough_branch prompt_under(const char *gbnf)
{
    bough_branch root = prompt(1);
    set_gbnf(root, gbnf);
    return root;
}

const char *text_from(bough_branch branch, size_t first)
{
    const char *text;
    size_t n_bytes;
    assert_ok(bough_branch_get_text(tree, branch, &(bough_text_cursor){first, 0},
                                    BOUGH_TEXT_FINAL | BOUGH_TEXT_CONTROL, &text, &n_bytes));
    return text;
}

const char *finish(bough_branch branch)
{
    bough_token token = BOUGH_NO_TOKEN;
    for (int i = 0; i < 100 && !bough_token_is_end(model, token); i++) generate(branch, 1, &token);
    return text_from(branch, 1);
}

const char *allowed_by(bough_branch branch)
{
    static char list[8 * TINY_VOCAB];
    float logits[TINY_VOCAB] = {0};
    assert_ok(bough_branch_apply_mask(tree, branch, logits, TINY_VOCAB));
    char *end = list;
    *end = '\0';
    for (bough_token token = 0; token < TINY_VOCAB; token++) {
        size_t n_bytes;
        const char *bytes = table_bytes(&model->tokens, token, &n_bytes);
        if (logits[token] == 0) end += sprintf(end, "%.*s|", (int)n_bytes, bytes);
    }
    return list;
}

/* ---- Checks ------------------------------------------------------------------------------ */

const float *fresh_logits(const bough_token *tokens, size_t n, int32_t start_position)
{
    if (!stock) {
        struct llama_context_params params = llama_context_default_params();
        params.n_ctx = TINY_CONTEXT;
        params.n_threads = params.n_threads_batch = 1;
        stock = llama_init_from_model(model->llama, params);
        CHECK(stock, "no stock context");
    }
    llama_memory_clear(llama_get_memory(stock), false);
    for (size_t first = 0, end = 0; first < n; first = end) {
        static float rows[TINY_CONTEXT][TINY_WIDTH];
        llama_pos positions[4 * TINY_CONTEXT];
        bool are_rows = tokens[first] < 0;
        for (; end < n && (tokens[end] < 0) == are_rows; end++)
            if (are_rows) memcpy(rows[end - first], row_of(tokens[end]), sizeof *rows);
        size_t n_now = end - first;
        for (size_t i = 0; i < 4 * n_now; i++)
            positions[i] = start_position + (llama_pos)(first + i % n_now);
        struct llama_batch batch = {(int32_t)n_now, .pos = positions};
        batch.token = are_rows ? NULL : (llama_token *)tokens + first;
        batch.embd = are_rows ? rows[0] : NULL;
        assert_int_equal(__real_llama_decode(stock, batch), 0);
    }
    return __real_llama_get_logits_ith(stock, -1);
}

double logprob_in(const float *logits, bough_token token)
{
    double sum = 0;
    for (size_t i = 0; i < TINY_VOCAB; i++) sum += exp((double)logits[i]);
    return logits[token] - log(sum);
}

bough_token best_in(const float *logits)
{
    bough_token best = 0;
    for (bough_token token = 1; token < TINY_VOCAB; token++)
        if (logits[token] > logits[best]) best = token;
    return best;
}

float distance(const float *a, const float *b)
{
    float most = 0;
    for (size_t i = 0; i < TINY_VOCAB; i++) {
        CHECK(isfinite(a[i]) && isfinite(b[i]), "logit %zu is %g and %g", i, a[i], b[i]);
        most = fmaxf(most, fabsf(a[i] - b[i]));
    }
    return most;
}

void expect_logits(const float *got, const float *expected)
{
    CHECK(distance(got, expected) < TOLERANCE, "the logits are %g off", distance(got, expected));
}

void expect_fresh(bough_branch branch)
{
    const bough_token *tokens;
    size_t n;
    int32_t position = info_of(branch).position;
    const float *logits = logits_of(branch);
    assert_ok(bough_branch_get_tokens(tree, branch, 0, &tokens, &n));
    expect_logits(logits, fresh_logits(tokens, n, position - (int32_t)n));
}

static void hash(struct rng *sum, const void *data, size_t n_bytes)
{
    for (size_t i = 0; i < n_bytes; i++) sum->state = rng_next(sum) + ((const uint8_t *)data)[i];
}

uint64_t branch_print(bough_branch branch)
{
    struct rng sum = {0};
    bough_branch_info info = info_of(branch);

    bough_metrics metrics = metrics_of(branch);
    const uint64_t counts[] = {
        info.fork_head,  info.n_children,       info.n_pending, info.position, info.poisoned,
        info.has_logits, pressure().n_branches, info.complete,  info.waiting,  info.grammar_order};
    for (size_t i = 0; i < COUNT_OF(counts); i++) sum.state = rng_next(&sum) + counts[i];
    hash(&sum, &metrics, sizeof metrics);
    bough_boundary boundary = boundary_of(branch);
    const size_t found[] = {boundary.has_tracker, boundary.unit, boundary.n_units,
                            boundary.stopped};
    hash(&sum, found, sizeof found);
    const char *allowed = allowed_by(branch);
    hash(&sum, allowed, strlen(allowed));

    const bough_bias_entry *entries;
    const bough_token *tokens;
    size_t n;
    assert_ok(bough_branch_get_bias(tree, branch, &entries, &n));
    hash(&sum, entries, n * sizeof *entries);
    assert_ok(bough_branch_get_tokens(tree, branch, 0, &tokens, &n));
    hash(&sum, tokens, n * sizeof *tokens);
    if (info.has_logits && !info.logits_dropped) {
        bough_token next = BOUGH_NO_TOKEN;
        bough_branch_sample(tree, branch, &next);
        hash(&sum, &next, sizeof next);
        hash(&sum, logits_of(branch), TINY_VOCAB * sizeof(float));
    }
    return sum.state;
}

uint64_t fingerprint(bough_branch branch)
{
    struct rng sum = {branch_print(branch)};
    bough_tree_info all = pressure();
    const uint64_t counts[] = {all.n_cells_used, all.n_sequences_used, all.n_resident};
    for (size_t i = 0; i < COUNT_OF(counts); i++) sum.state = rng_next(&sum) + counts[i];
    return sum.state;
}

void expect_engine_agrees(void)
{
    if (!watched || llama_model_is_recurrent(model->llama)) return;
    /* Magic, sequence, streams, and the cells of the first cache. */
    static uint32_t blob[1 << 20];
    assert_true(llama_state_seq_get_data(watched, (uint8_t *)blob, sizeof blob, -1) > 0);
    assert_int_equal(pressure().n_cells_used, blob[3]);
}

void expect_free_cells_usable(void)
{
    bough_branch filler = prompt((size_t)pressure().n_cells_free);
    assert_int_equal(pressure().n_cells_free, 0);
    assert_ok(bough_branch_prune(tree, filler));
}
