/* Steer (S5), its place among the stages (S1), and bias and steer under speculation (B3). */
#include "sample/watch.h"
#include "tree/rig.h"

#include <math.h>
#include <string.h>

/* What a callback saw last, and what it writes. */
struct probe {
    int n_calls;
    bough_steer_info info;
    bough_token last_token;
    float seen[TINY_VOCAB];
    float written[TINY_VOCAB];
};

static void overwrite(const bough_steer_info *info, float *logits, void *user)
{
    struct probe *probe = user;
    probe->n_calls++;
    probe->info = *info;
    probe->last_token = info->tokens[info->n_tokens - 1];
    memcpy(probe->seen, logits, sizeof probe->seen);
    memcpy(logits, probe->written, sizeof probe->written);
}

static void set_steer(bough_branch branch, bough_steer_fn callback, void *user)
{
    assert_ok(bough_branch_set_steer(tree, branch, callback, user));
}

TEST(s1_steer_comes_after_grammar_and_bias_and_before_penalties)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 4);
    bough_token x = token_for("x"), y = token_for("y"), z = token_for("z"), w = token_for("w");
    for (bough_grammar_order order = BOUGH_MASK_FIRST; order <= BOUGH_SAMPLE_FIRST; order++) {
        bough_branch root = prompt_under("root ::= [w-z]+");
        bough_sampling sampling = seeded(1);
        sampling.top_p = 1, sampling.min_p = 0, sampling.temperature = 1;
        sampling.repeat_penalty = 2, sampling.ignore_end = true;
        assert_ok(bough_branch_set_sampling(tree, root, &sampling));
        assert_ok(bough_branch_set_grammar_order(tree, root, order));
        ACCEPT(root, "x");
        assert_ok(bough_tree_flush(tree, &root, 1));
        BIAS(root, {x, 3}, {w, -INFINITY}, {token_for("!"), 100});

        /* Every token that is out gets far more than the three that are left. */
        struct probe probe = {0};
        float expected[TINY_VOCAB];
        const float *raw = logits_of(root);
        for (size_t i = 0; i < TINY_VOCAB; i++) probe.written[i] = 50, expected[i] = -INFINITY;
        probe.written[x] = 4, probe.written[y] = 1, probe.written[z] = 0;
        expected[x] = raw[x] + 3, expected[y] = raw[y], expected[z] = raw[z];
        set_steer(root, overwrite, &probe);

        bough_token token = sample_of(root);
        assert_true(probe.n_calls == 1 && token >= x && token <= z);
        assert_memory_equal(probe.seen, expected, sizeof expected);
        assert_true(probe.info.branch == root && probe.info.n_vocab == TINY_VOCAB);
        assert_true(probe.info.n_tokens == 2 && probe.info.n_accepted == 1);
        assert_int_equal(probe.last_token, x);
        expect_fresh(root);

        assert_ok(bough_branch_accept(tree, root, x));
        assert_int_equal(probe.n_calls, 2);
        double probability = exp(4.0 / 2) / (exp(4.0 / 2) + exp(1) + 1);
        assert_true(fabs(metrics_of(root).last_probability - probability) < 1e-5);
    }
}

TEST(s2_steer_can_take_tokens_out)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt(3);
    bough_token plain = sample_of(root), token;
    struct probe probe = {0};
    for (size_t i = 0; i < TINY_VOCAB; i++) probe.written[i] = i % 2 ? NAN : -INFINITY;
    set_steer(root, overwrite, &probe);
    assert_fails(bough_tree_generate(tree, &root, 1, &token), BOUGH_ENOTOKEN, "banned");

    probe.written[TINY_VOCAB - 1] = -1000;
    assert_int_equal(sample_of(root), TINY_VOCAB - 1);
    uint64_t before = fingerprint(root);
    assert_fails(bough_branch_accept(tree, root, 4), BOUGH_ENOTOKEN, "steer");
    assert_fails(bough_branch_accept(tree, root, 5), BOUGH_ENOTOKEN, "steer");
    assert_true(fingerprint(root) == before);

    set_steer(root, NULL, NULL);
    assert_true(sample_of(root) == plain && !info_of(root).has_steer);
}

TEST(t3_t5_steer_stays_with_its_handle)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    struct probe parents = {.written[5] = 100}, childs = {.written[6] = 100};
    bough_branch root = prompt(3);
    bough_token plain = sample_of(root);
    set_steer(root, overwrite, &parents);
    bough_branch child = fork_of(root);
    assert_true(info_of(root).has_steer && !info_of(child).has_steer);
    assert_true(sample_of(child) == plain && parents.n_calls == 0);

    set_steer(child, overwrite, &childs);
    bough_token token;
    generate(child, 1, &token);
    assert_int_equal(token, 6);
    assert_ok(bough_branch_fast_forward(tree, root, child));
    generate(root, 1, &token);
    assert_true(token == 5 && childs.n_calls == 1);
    assert_false(info_of(fork_of(root)).has_steer); /* in the child's old slot */
}

static void meddle(const bough_steer_info *info, float *logits, void *statuses)
{
    (void)logits;
    bough_status *status = statuses;
    bough_branch made;
    bough_token token;
    status[0] = bough_branch_prune(tree, info->branch);
    status[1] = bough_branch_create(tree, NULL, &made);
    status[2] = bough_tree_generate(tree, &info->branch, 1, &token);
    status[3] = bough_branch_sample(tree, info->branch, &token);
}

TEST(s5_a_callback_that_calls_its_tree_is_refused)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch twin = prompt(3), root = fork_of(twin);
    bough_status statuses[4] = {0};
    bough_token got[3], expected[3];
    set_steer(root, meddle, statuses);
    generate(root, 3, got);
    assert_non_null(strstr(bough_last_error(), "a callback cannot call its tree"));
    for (size_t i = 0; i < COUNT_OF(statuses); i++) assert_int_not_equal(statuses[i], BOUGH_OK);
    generate(twin, 3, expected);
    assert_memory_equal(got, expected, sizeof got);
}

/* ---- With guesses ------------------------------------------------------------------------ */

enum { N_PROMPT = 10, N_NEW = 36, N_BRANCHES = 3 };

/* Every fourth token follows from the place and the token before, and no token comes twice in a
 * row. `next` is the place that the callback has to be asked about. */
static void by_place(const bough_steer_info *info, float *logits, void *next)
{
    assert_int_equal(info->n_tokens, (*(size_t *)next)++);
    bough_token last = info->tokens[info->n_tokens - 1];
    if (info->n_tokens % 4 == 0) logits[(last + info->n_tokens) % TINY_VOCAB] += 30;
    logits[last] = -INFINITY;
}

static bough_branch biased(bough_branch root, int which, size_t *next)
{
    bough_bias_entry entries[40];
    for (int i = 0; i < 40; i++)
        entries[i] = (bough_bias_entry){words(which + 1)[i], i < 30 ? -INFINITY : (float)i / 4};
    bough_branch branch = fork_of(root);
    assert_ok(bough_branch_set_bias(tree, branch, entries, COUNT_OF(entries)));
    if (next) *next = N_PROMPT, set_steer(branch, by_place, next);
    return branch;
}

static bough_branch greedy_prompt(void)
{
    bough_branch root = prompt(N_PROMPT);
    bough_sampling sampling = seeded(1);
    sampling.temperature = 0, sampling.repeat_penalty = 1.3F;
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    return root;
}

static void expect_new_tokens(bough_branch branch, const bough_token *expected)
{
    const bough_token *tokens;
    size_t n;
    assert_ok(bough_branch_get_tokens(tree, branch, N_PROMPT, &tokens, &n));
    assert_int_equal(n, N_NEW);
    assert_memory_equal(tokens, expected, n * sizeof *tokens);
}

TEST(b3_every_guessed_row_gets_its_branchs_bias_and_steer)
{
    OPEN(TINY_PLAIN, .n_sequences = 8);
    bough_branch root = greedy_prompt();
    bough_token plain[N_BRANCHES][N_NEW], tokens[N_BRANCHES][6];
    bough_guess guesses[N_BRANCHES];
    size_t next[N_BRANCHES];
    for (int i = 0; i < N_BRANCHES; i++) {
        generate(biased(root, i, &next[i]), N_NEW, plain[i]);
        guesses[i] = (bough_guess){biased(root, i, &next[i]), tokens[i], .n_tokens = 0};
    }
    assert_memory_not_equal(plain[0], plain[1], sizeof plain[0]);
    uint64_t n_rebuilds = pressure().n_bias_rebuilds;
    assert_ok(bough_tree_verify(tree, guesses, N_BRANCHES));

    /* Four right guesses and two wrong ones, so each pass gains five tokens. */
    for (size_t at = 1; at < N_NEW; at += 5) {
        for (int i = 0; i < N_BRANCHES; i++) {
            memcpy(tokens[i], plain[i] + at, 4 * sizeof **tokens);
            tokens[i][4] = tokens[i][5] = (plain[i][at + 4] + 1) % TINY_VOCAB;
            guesses[i].n_tokens = 6;
        }
        assert_ok(bough_tree_verify(tree, guesses, N_BRANCHES));
        if (at == 1) watch();
    }
    assert_int_equal(watched.n_allocations, 0);
    assert_int_equal(pressure().n_bias_rebuilds, n_rebuilds + 1);
    for (int i = 0; i < N_BRANCHES; i++) expect_new_tokens(guesses[i].branch, plain[i]);
}

/* Returns the share of the guesses that were right. */
static double speculate_like_plain(bool uses_model, bool steered)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    size_t place, *next = steered ? &place : NULL;
    bough_token plain[N_NEW];
    bough_branch root = greedy_prompt();
    generate(biased(root, 0, next), N_NEW, plain);

    bough_drafter *drafter;
    bough_drafter_options options = {sizeof options, uses_model ? model : NULL, .max_guesses = 4};
    assert_ok(bough_drafter_create(tree, &options, &drafter));
    bough_branch branch = biased(root, 0, next);
    for (size_t left = N_NEW, gained; left > 0; left -= gained)
        assert_ok(bough_tree_speculate(tree, drafter, &branch, 1, &left, &gained));
    expect_new_tokens(branch, plain);

    bough_drafter_stats stats;
    assert_ok(bough_drafter_get_stats(drafter, &stats, sizeof stats));
    bough_drafter_free(drafter);
    assert_true(stats.n_guessed > 0);
    return (double)stats.n_right / (double)stats.n_guessed;
}

TEST(b3_a_drafter_changes_no_token_and_its_model_knows_the_bias)
{
    assert_true(speculate_like_plain(true, false) == 1);
    assert_true(speculate_like_plain(true, true) < 1);
    speculate_like_plain(false, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(s1_steer_comes_after_grammar_and_bias_and_before_penalties),
        cmocka_unit_test(s2_steer_can_take_tokens_out),
        cmocka_unit_test(t3_t5_steer_stays_with_its_handle),
        cmocka_unit_test(s5_a_callback_that_calls_its_tree_is_refused),
        cmocka_unit_test(b3_every_guessed_row_gets_its_branchs_bias_and_steer),
        cmocka_unit_test(b3_a_drafter_changes_no_token_and_its_model_knows_the_bias),
    };
    return RUN(tests);
}
