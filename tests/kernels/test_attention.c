/* Plans against their masks, and every tier against a softmax in doubles that knows no plan. */
#include "base/util.h"
#include "kernels/attention.h"
#include "kernels/kernels.h"
#include "kernels/stored.h"
#include "kernels/threads.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HIDDEN = 0xFC00, MAX_BRANCHES = 150 };
enum mask_kind { MASK_TREE, MASK_CAUSAL, MASK_WINDOW, MASK_NOISE, MASK_NONE, N_MASK_KINDS };

/* Token t is the tip of branch t of a random tree. Each cell belongs to one branch or is empty, and
 * is seen from there down. Half of them are the root's, as a prompt's would be. */
static void fill_tree_mask(struct rng *rng, uint16_t *mask, int n_tokens, int n_cells)
{
    int parents[MAX_BRANCHES] = {-1}, n_inner = rng_int(rng, 1, n_tokens);
    for (int t = 1; t < n_tokens; t++) parents[t] = rng_int(rng, 0, MIN(t, n_inner) - 1);
    for (int c = 0; c < n_cells; c++) {
        int owner = rng_int(rng, 0, 1) ? 0 : rng_int(rng, -1, n_tokens - 1);
        for (int t = 0; t < n_tokens; t++) {
            int above = t;
            while (above > owner) above = parents[above];
            mask[t * n_cells + c] = owner >= 0 && above == owner ? 0 : HIDDEN;
        }
    }
}

static uint16_t *make_mask(struct rng *rng, enum mask_kind kind, int n_tokens, int n_cells)
{
    if (kind == MASK_NONE) return NULL;
    uint16_t *mask = poisoned(sizeof *mask * n_tokens * n_cells);
    if (kind == MASK_TREE) {
        fill_tree_mask(rng, mask, n_tokens, n_cells);
        return mask;
    }
    int window = kind == MASK_WINDOW ? rng_int(rng, 1, 80) : n_cells, density = rng_int(rng, 1, 9);
    for (int t = 0; t < n_tokens; t++) {
        for (int c = 0; c < n_cells; c++) {
            int back = n_cells - n_tokens + t - c;
            bool seen =
                kind == MASK_NOISE ? rng_int(rng, 0, 9) < density : back >= 0 && back < window;
            mask[t * n_cells + c] = seen ? 0 : HIDDEN;
        }
    }
    return mask;
}

/* ---- Plans ---- */

TEST(a_plan_holds_each_visible_pair_once)
{
    struct rng rng = rng_start(1);
    for (int round = 0; round < 100; round++) {
        int n_tokens = round < 10 ? PLAN_TOKENS : rng_int(&rng, 1, PLAN_TOKENS);
        int n_cells = rng_int(&rng, 1, 3000);
        uint16_t *mask = make_mask(&rng, round % N_MASK_KINDS, n_tokens, n_cells);
        struct plan *plan = poisoned(plan_bytes(n_cells));
        plan_make(plan, (const char *)mask, n_cells * sizeof *mask, n_tokens, n_cells);

        uint64_t *covered = calloc(n_cells, sizeof *covered);
        for (const struct segment *s = plan->segments; s < plan->segments + plan->n_segments; s++) {
            for (size_t i = 0; i < s->n_cells; i++) {
                uint64_t tokens = s->tokens & (s->seen_by ? s->seen_by[s->cells[i]] : UINT64_MAX);
                CHECK(!(covered[s->cells[i]] & tokens), "round %d: a pair twice", round);
                covered[s->cells[i]] |= tokens;
            }
        }
        for (int c = 0; c < n_cells; c++)
            for (int t = 0; t < PLAN_TOKENS; t++)
                CHECK((covered[c] >> t & 1) == (t < n_tokens && !(mask && mask[t * n_cells + c])),
                      "round %d, token %d, cell %d", round, t, c);
        free(covered);
        free(plan);
        free(mask);
    }
}

/* Two groups of eight branches under one prompt, with the cells interleaved as steps leave them. */
TEST(a_shared_cell_is_listed_once)
{
    enum { N_TOKENS = 16, PROMPT = 100, GROUPS = 40, OWN = 5 * N_TOKENS };
    enum { N_CELLS = PROMPT + GROUPS + OWN };
    static uint16_t mask[N_TOKENS][N_CELLS];
    for (int t = 0; t < N_TOKENS; t++) {
        for (int c = PROMPT; c < N_CELLS; c++) {
            bool seen = c < PROMPT + GROUPS ? c % 2 == t / 8 : c % N_TOKENS == t;
            mask[t][c] = seen ? 0 : HIDDEN;
        }
    }
    struct plan *plan = poisoned(plan_bytes(N_CELLS));
    plan_make(plan, (const char *)mask, sizeof *mask, N_TOKENS, N_CELLS);
    assert_int_equal(plan->n_segments, 1 + 2 + N_TOKENS);
    size_t n_listed = 0;
    for (size_t s = 0; s < plan->n_segments; s++) {
        assert_null(plan->segments[s].seen_by);
        n_listed += plan->segments[s].n_cells;
    }
    assert_int_equal(n_listed, N_CELLS);
    free(plan);
}

/* ---- Attention ---- */

struct problem {
    struct attention attention;
    struct stored keys, values, queries;
    uint16_t *mask;
    float sinks[32];
    const struct kernels *kernels;
    void *plans, *partials;
    bool planned;
};

static struct cache_view view_of(const struct stored *stored, size_t size, size_t n_kv_heads)
{
    return (struct cache_view){stored->data, stored->format, size, n_kv_heads * stored->row_bytes,
                               stored->row_bytes};
}

static void make_problem(struct rng *rng, int round, struct problem *p)
{
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                                           GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q5_1};
    enum ggml_type type = types[round % COUNT_OF(types)];
    int unit = MAX((int)ggml_blck_size(type), HEAD_MULTIPLE);
    size_t key_size = unit * rng_int(rng, 1, 96 / unit), size = unit * rng_int(rng, 1, 96 / unit);
    int n_tokens = round % 7 == 0 ? rng_int(rng, 60, MAX_BRANCHES) : rng_int(rng, 1, 18);
    int n_cells = round % 7 == 1 ? rng_int(rng, 700, 1100) : rng_int(rng, 1, 200);
    size_t n_kv_heads = rng_int(rng, 1, 2), n_heads = n_kv_heads * rng_int(rng, 1, 5);

    *p = (struct problem){
        .keys = stored_random(rng, type, n_cells * n_kv_heads, key_size, false),
        .values = stored_random(rng, type, n_cells * n_kv_heads, size, false),
        .queries = stored_random(rng, GGML_TYPE_F32, n_tokens * n_heads, key_size, false),
        .mask = make_mask(rng, round % 2 ? MASK_TREE : round / 2 % N_MASK_KINDS, n_tokens, n_cells),
    };
    for (size_t h = 0; h < n_heads; h++) p->sinks[h] = rng_float(rng, -3, 6);
    p->attention = (struct attention){
        n_tokens,
        n_cells,
        n_heads,
        n_kv_heads,
        p->queries.data,
        n_heads * p->queries.row_bytes,
        p->queries.row_bytes,
        view_of(&p->keys, key_size, n_kv_heads),
        view_of(&p->values, size, n_kv_heads),
        (const char *)p->mask,
        n_cells * sizeof *p->mask,
        .sinks = rng_int(rng, 0, 3) ? NULL : p->sinks,
        /* The large scale spreads the scores over hundreds, so that most weights underflow. */
        .scale = rng_int(rng, 0, 3) ? rng_float(rng, 0.1F, 2) : 40,
        .softcap = rng_int(rng, 0, 3) ? 0 : rng_float(rng, 1, 30),
    };
}

static void attend_exactly(const struct problem *p, size_t token, size_t head, double *out)
{
    const struct attention *a = &p->attention;
    size_t key_size = a->keys.head_size, size = a->values.head_size;
    const float *query = p->queries.values + (token * a->n_heads + head) * key_size;
    double total = a->sinks ? exp((double)a->sinks[head]) : 0;
    memset(out, 0, size * sizeof *out);
    for (size_t c = 0; c < a->n_cells; c++) {
        if (p->mask && p->mask[token * a->n_cells + c]) continue;
        size_t row = c * a->n_kv_heads + head / (a->n_heads / a->n_kv_heads);
        double score = 0;
        for (size_t i = 0; i < key_size; i++)
            score += query[i] * p->keys.values[row * key_size + i];
        score *= a->scale;
        double weight = exp(a->softcap != 0 ? a->softcap * tanh(score / a->softcap) : score);
        total += weight;
        for (size_t i = 0; i < size; i++) out[i] += weight * p->values.values[row * size + i];
    }
    for (size_t i = 0; i < size && total > 0; i++) out[i] /= total;
}

static void work(struct worker *worker, void *user)
{
    struct problem *p = user;
    attention_run(p->kernels, &p->attention, p->plans, p->planned, p->partials, worker);
}

static float *solve(struct problem *p, size_t n_threads)
{
    struct attention *a = &p->attention;
    a->out = poisoned(a->n_tokens * a->n_heads * a->values.head_size * sizeof(float));
    p->partials = poisoned(attention_partial_bytes(a, n_threads));
    run_team(n_threads, attention_scratch_bytes(a), work, p);
    free(p->partials);
    p->planned = true;
    return a->out;
}

static bool may_use_words(const struct attention *a)
{
    return a->n_tokens * a->n_heads / a->n_kv_heads >= WORD_QUERIES && a->n_cells >= CELL_TILE &&
           a->keys.head_size % WORD_MULTIPLE == 0 && a->values.head_size % WORD_MULTIPLE == 0;
}

/* Words round the values, and the scores unless those are large. */
static double tolerance(const struct attention *a, size_t tier)
{
    double in_words = a->scale < 10 ? 3e-4 * (1 + a->scale) : 2e-4;
    return 5e-6 * (1 + a->scale) + (tier > 0 && may_use_words(a) ? in_words : 0);
}

TEST(every_tier_gives_the_softmax_of_what_a_token_sees)
{
    struct rng rng = rng_start(2);
    for (int round = 0; round < 140; round++) {
        struct problem p;
        make_problem(&rng, round, &p);
        const struct attention *a = &p.attention;
        size_t size = a->values.head_size, n_rows = a->n_tokens * a->n_heads;
        double *exact = poisoned(n_rows * size * sizeof *exact);
        for (size_t row = 0; row < n_rows; row++)
            attend_exactly(&p, row / a->n_heads, row % a->n_heads, exact + row * size);

        p.plans = poisoned(attention_plan_bytes(a));
        for (size_t tier = 0; (p.kernels = kernels_tier(tier)); tier++) {
            size_t n_threads = (size_t)rng_int(&rng, 1, MAX_TEST_THREADS);
            float *got = solve(&p, n_threads);
            for (size_t i = 0; i < n_rows * size; i++)
                CHECK(fabs(got[i] - exact[i]) < tolerance(a, tier),
                      "%s, round %d, value %zu: %g for %g", p.kernels->name, round, i, got[i],
                      exact[i]);
            if (tier > 0) { /* whichever thread takes which item */
                float *again = solve(&p, n_threads);
                assert_memory_equal(got, again, n_rows * size * sizeof *got);
                free(again);
            }
            free(got);
        }
        free(exact);
        free(p.plans);
        free(p.mask);
        stored_free(&p.keys);
        stored_free(&p.values);
        stored_free(&p.queries);
    }
}

/* Integers have no NaN or infinity, so rounding to them could pass a broken model off as sound. */
TEST(words_treat_what_is_not_a_number_as_floats_do)
{
    enum { N_TOKENS = 32, N_CELLS = 70, SIZE = 64 };
    struct rng rng = rng_start(3);
    for (int round = 0; round < 6; round++) {
        struct stored rows[3];
        for (size_t i = 0; i < 3; i++)
            rows[i] = stored_random(&rng, GGML_TYPE_F32, N_CELLS, SIZE, false);
        ((float *)rows[round % 3].data)[5] = round < 3 ? NAN : INFINITY;
        struct problem p = {.attention = {N_TOKENS, N_CELLS, 1, 1, rows[0].data, rows[0].row_bytes,
                                          0, view_of(&rows[1], SIZE, 1), view_of(&rows[2], SIZE, 1),
                                          .scale = 1}};
        assert_true(may_use_words(&p.attention));
        p.plans = poisoned(attention_plan_bytes(&p.attention));
        for (size_t tier = 1; (p.kernels = kernels_tier(tier)); tier++) {
            struct problem few = p; /* too few for words */
            few.attention.n_tokens = N_TOKENS / 2;
            p.planned = few.planned = false;
            float *expected = solve(&few, 1), *got = solve(&p, 1);
            for (size_t i = 0; i < N_TOKENS / 2 * SIZE; i++)
                CHECK(isfinite(expected[i]) ? fabsf(got[i] - expected[i]) < 1e-3
                                            : !isfinite(got[i]),
                      "%s, round %d, value %zu: %g for %g", p.kernels->name, round, i, got[i],
                      expected[i]);
            free(got);
            free(expected);
        }
        free(p.plans);
        for (size_t i = 0; i < 3; i++) stored_free(&rows[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_holds_each_visible_pair_once),
        cmocka_unit_test(a_shared_cell_is_listed_once),
        cmocka_unit_test(every_tier_gives_the_softmax_of_what_a_token_sees),
        cmocka_unit_test(words_treat_what_is_not_a_number_as_floats_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
