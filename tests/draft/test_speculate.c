/* Drafters: the text is that of plain generation, and guesses are made where they pay. */
#include "support/real_model.h"
#include "tree/rig.h"

#include <math.h>
#include <string.h>

enum { MAX_BRANCHES = 4, N_TOKENS = 48 };

/* Takes over `draft`, which may be NULL. At a cost of 0, every guess is made. */
static bough_drafter *drafter_of(bough_model *draft, float token_cost, int32_t max_guesses)
{
    bough_drafter_options options;
    bough_drafter_options_init(&options, sizeof options);
    options.model = draft;
    options.token_cost = token_cost;
    options.max_guesses = max_guesses;
    bough_drafter *drafter;
    assert_ok(bough_drafter_create(tree, &options, &drafter));
    bough_model_free(draft);
    return drafter;
}

static bough_drafter_stats stats_of(const bough_drafter *drafter)
{
    bough_drafter_stats stats;
    assert_ok(bough_drafter_get_stats(drafter, &stats, sizeof stats));
    return stats;
}

/* Until each has gained exactly `n_tokens`. */
static void speculate(bough_drafter *drafter, const bough_branch *branches, size_t n,
                      size_t n_tokens)
{
    bough_branch running[MAX_BRANCHES];
    size_t left[MAX_BRANCHES], gained[MAX_BRANCHES];
    for (size_t i = 0; i < n; i++) running[i] = branches[i], left[i] = n_tokens;
    for (size_t n_running = n; n_running > 0;) {
        assert_ok(bough_tree_speculate(tree, drafter, running, n, left, gained));
        for (size_t i = 0; i < n; i++) {
            assert_true(running[i] ? gained[i] >= 1 && gained[i] <= left[i] : gained[i] == 0);
            if (running[i] && (left[i] -= gained[i]) == 0) running[i] = 0, n_running--;
        }
    }
}

/* Speculates on `n` forks of the root, and compares them with twins that do not. Returns how many
 * of them differ: rounding can tip a draw, and the texts then part for good. */
static size_t n_differing(bough_drafter *drafter, bough_branch root, size_t n, size_t n_tokens)
{
    bough_branch branches[MAX_BRANCHES], twins[MAX_BRANCHES];
    assert_ok(bough_branch_fork_many(tree, root, 0, n, branches));
    assert_ok(bough_branch_fork_many(tree, root, 0, n, twins));
    speculate(drafter, branches, n, n_tokens);
    size_t n_differ = 0, first = info_of(root).n_tokens, count;
    for (size_t i = 0; i < n; i++) {
        bough_token plain[4 * N_TOKENS];
        const bough_token *tokens;
        generate(twins[i], n_tokens, plain);
        assert_ok(bough_branch_get_tokens(tree, branches[i], first, &tokens, &count));
        assert_int_equal(count, n_tokens);
        n_differ += memcmp(tokens, plain, n_tokens * sizeof *plain) != 0;
        assert_ok(bough_branch_prune(tree, twins[i]));
        assert_ok(bough_branch_prune(tree, branches[i]));
    }
    return n_differ;
}

static bough_branch prompt_with(size_t n, float temperature, float repeat_penalty)
{
    bough_branch root = prompt(n);
    bough_sampling sampling = seeded(9);
    sampling.temperature = temperature;
    sampling.repeat_penalty = repeat_penalty;
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    return root;
}

/* The same weights guess right only if the mirror has the branch's tokens, penalties and draws. */
TEST(a_model_that_drafts_for_itself_is_right)
{
    for (enum tiny_kind kind = TINY_PLAIN; kind <= TINY_SLIDING; kind++) {
        OPEN(kind, .n_cells = 512);
        bough_drafter *drafter = drafter_of(tiny_model(kind), 0, 5);
        assert_int_equal(n_differing(drafter, prompt_with(20, 0, 1.5F), 1, N_TOKENS), 0);
        assert_true(n_differing(drafter, prompt_with(30, 0.9F, 1.3F), 4, N_TOKENS) <= 1);
        bough_drafter_stats stats = stats_of(drafter);
        assert_true(stats.n_guessed > 3 * N_TOKENS && stats.n_right > 0.95 * stats.n_guessed);
        bough_drafter_free(drafter);
        expect_free_cells_usable();
    }
}

TEST(a_drafter_follows_a_rewind_and_waves)
{
    for (int uses_model = 0; uses_model < 2; uses_model++) {
        OPEN(TINY_PLAIN, .n_cells = 512, .n_sequences = 2);
        bough_drafter *drafter = drafter_of(uses_model ? tiny_model(TINY_PLAIN) : NULL, 0, 5);
        bough_branch root = prompt_with(20, 0, 1);
        assert_true(n_differing(drafter, root, 4, N_TOKENS) <= 1);

        /* Once to fewer tokens than it has seen, and once to as many but others. */
        const size_t n_others[] = {1, N_TOKENS};
        for (size_t i = 0; i < COUNT_OF(n_others); i++) {
            speculate(drafter, &root, 1, N_TOKENS);
            assert_ok(bough_branch_rewind(tree, root, 10));
            read_on(root, words(1), 10 + n_others[i]);
        }
        bough_drafter_stats before = stats_of(drafter);
        speculate(drafter, &root, 1, N_TOKENS);
        bough_drafter_stats after = stats_of(drafter);
        assert_true(!uses_model ||
                    after.n_right - before.n_right > 0.9 * (after.n_guessed - before.n_guessed));
        assert_ok(bough_tree_flush(tree, &root, 1));
        expect_fresh(root);
        bough_drafter_free(drafter);
    }
}

static void speculate_again(const bough_steer_info *info, float *logits, void *drafter)
{
    (void)logits;
    assert_fails(bough_tree_speculate(tree, drafter, &info->branch, 1, NULL, &(size_t){0}),
                 BOUGH_EINVAL, "a callback cannot call its tree");
}

TEST(a_step_from_within_a_step_is_refused_and_disturbs_no_guess)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_drafter *drafter = drafter_of(tiny_model(TINY_PLAIN), 0, 3);
    bough_branch root = prompt_with(5, 0, 1);
    assert_ok(bough_branch_set_steer(tree, root, speculate_again, drafter));
    speculate(drafter, &root, 1, 9);
    assert_int_equal(stats_of(drafter).n_right, 6);
    bough_drafter_free(drafter);
}

/* The rewind is a child's, and reaches the branch that the drafter knows by a fast-forward. */
TEST(a_drafter_follows_a_rewind_from_before_a_save)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(10), loaded[2];
    generate(root, 1, NULL);
    assert_ok(bough_branch_rewind(tree, fork_of(root), 3));
    void *bytes;
    size_t n;
    bough_snapshot *snapshot;
    assert_ok(bough_tree_save_memory(tree, NULL, &bytes, &n));
    assert_ok(bough_snapshot_open_memory(bytes, n, &snapshot));
    assert_ok(bough_tree_load(tree, snapshot, loaded));
    bough_snapshot_free(snapshot);
    bough_free(bytes);

    bough_drafter *drafter = drafter_of(NULL, 0, 3);
    spy.abort_after_pass = spy.n_passes;
    assert_fails(bough_tree_speculate(tree, drafter, loaded, 1, NULL, &n), BOUGH_EABORTED, "");
    spy.abort_after_pass = 0;
    assert_ok(bough_branch_fast_forward(tree, loaded[0], loaded[1]));
    speculate(drafter, loaded, 1, 4);
    assert_int_equal(info_of(loaded[0]).n_tokens, 3 + 4);
    bough_drafter_free(drafter);
}

TEST(a_branch_with_rows_goes_on_under_either_draft)
{
    for (int uses_model = 0; uses_model < 2; uses_model++) {
        OPEN(TINY_PLAIN, .n_cells = 512);
        bough_drafter *drafter = drafter_of(uses_model ? tiny_model(TINY_PLAIN) : NULL, 0, 5);
        bough_branch root = prompt_with(2, 0, 1);
        const bough_segment stream[] = {{.rows = row_of(ROW(0)), .n = 3, .width = TINY_WIDTH},
                                        {words(0), .n = 1}};
        assert_ok(bough_branch_place(tree, root, stream, 2, 0, NULL, 0));
        /* The token that the rows followed before. */
        assert_ok(bough_branch_accept(tree, root, words(0)[1]));
        assert_int_equal(n_differing(drafter, root, 1, N_TOKENS), 0);
        bough_drafter_free(drafter);
    }
}

TEST(wrong_guesses_change_no_token)
{
    for (int uses_model = 0; uses_model < 2; uses_model++) {
        OPEN(TINY_PLAIN, .n_cells = 1024);
        bough_drafter *drafter = drafter_of(uses_model ? tiny_model(TINY_SLIDING) : NULL, 0, 12);
        assert_int_equal(n_differing(drafter, prompt_with(200, 0, 1.1F), 1, 3 * N_TOKENS), 0);
        assert_true(n_differing(drafter, prompt_with(300, 0.4F, 1), 4, N_TOKENS) <= 1);
        bough_drafter_stats stats = stats_of(drafter);
        assert_true(stats.n_guessed > stats.n_right + 20);
        bough_drafter_free(drafter);
        prompt(100);
        expect_free_cells_usable();
    }
}

/* The second token after a prompt, over many seeds, against the model's own probabilities. */
TEST(sampled_text_keeps_the_distribution)
{
    enum { N_DRAWS = 1200, TOP_K = 4 };
    struct rng rng = rng_start(1);
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_drafter *drafter = drafter_of(tiny_model(TINY_PLAIN), 0, 1);
    bough_branch root = prompt(6);
    bough_sampling sampling = seeded(1);
    sampling.top_k = TOP_K, sampling.top_p = 1, sampling.min_p = 0, sampling.temperature = 1;
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    assert_ok(bough_branch_accept(tree, root, words(0)[6]));

    /* Half have the draft's guess, which goes with the draw, and half a fixed one. */
    static int counts[2][TINY_VOCAB];
    const float *logits = fresh_logits(words(0), 7, 0);
    bough_token best = 0;
    for (bough_token token = 0; token < TINY_VOCAB; token++)
        if (logits[token] > logits[best]) best = token;
    for (int i = 0; i < N_DRAWS; i++) {
        bough_guess guess = {fork_of(root), &best, .n_tokens = 1};
        assert_ok(bough_branch_reseed(tree, guess.branch, rng_next(&rng)));
        size_t n;
        assert_ok(i % 2 ? bough_tree_speculate(tree, drafter, &guess.branch, 1, NULL, &n)
                        : bough_tree_verify(tree, &guess, 1));
        const bough_token *tokens;
        assert_ok(bough_branch_get_tokens(tree, guess.branch, 7, &tokens, &n));
        counts[i % 2][tokens[0]]++;
        assert_ok(bough_branch_prune(tree, guess.branch));
    }
    assert_int_equal(stats_of(drafter).n_guessed, N_DRAWS / 2);
    bough_drafter_free(drafter);

    double weights[TINY_VOCAB], total = 0;
    for (size_t token = 0; token < TINY_VOCAB; token++) {
        int n_better = 0;
        for (size_t other = 0; other < TINY_VOCAB; other++)
            n_better += logits[other] > logits[token];
        total += weights[token] = n_better < TOP_K ? exp((double)logits[token]) : 0;
    }
    for (size_t half = 0; half < 2; half++) {
        double chi_square = 0;
        for (size_t token = 0; token < TINY_VOCAB; token++) {
            double expected = weights[token] / total * N_DRAWS / 2;
            if (expected == 0) assert_int_equal(counts[half][token], 0);
            if (expected > 0) chi_square += pow(counts[half][token] - expected, 2) / expected;
        }
        CHECK(chi_square < 21.1, "chi-square is %g", chi_square); /* 3 degrees, p = 0.0001 */
    }
}

TEST(guesses_that_fail_die_down)
{
    OPEN(TINY_PLAIN, .n_cells = 1024);
    bough_drafter *drafter = drafter_of(NULL, 0.15F, 15);
    bough_branch root = prompt_with(10, 1.5F, 1);
    /* Few tokens, so that lookups find something all the time. */
    static float logits[TINY_VOCAB];
    for (size_t token = 0; token < TINY_VOCAB; token++) logits[token] = token < 16 ? 0 : -99;
    spy.logits = logits;
    speculate(drafter, &root, 1, 480);
    assert_true(stats_of(drafter).n_guessed < 48);
    bough_drafter_free(drafter);
}

TEST(a_lookup_finds_a_siblings_text_and_no_strangers)
{
    OPEN(TINY_PLAIN, .n_cells = 512);
    bough_drafter *drafter = drafter_of(NULL, 0.15F, 15);
    bough_branch root = prompt_with(10, 1, 1), stranger = prompt_with(10, 1, 1);
    bough_branch first = fork_of(root), second = fork_of(root);
    speculate(drafter, &first, 1, N_TOKENS);
    speculate(drafter, &stranger, 1, N_TOKENS);
    assert_true(stats_of(drafter).n_right < 5);
    speculate(drafter, &second, 1, N_TOKENS);
    assert_true(stats_of(drafter).n_right > 0.7 * N_TOKENS);
    bough_drafter_free(drafter);
}

TEST(guesses_keep_to_the_grammar)
{
    for (int uses_model = 0; uses_model < 2; uses_model++) {
        OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 512);
        bough_drafter *drafter =
            drafter_of(uses_model ? tiny_model_with_text(TINY_EXPERTS) : NULL, 0, 6);
        bough_branch root = prompt_under("root ::= (\"#$%&\" [0-9])+ \"!\"{999}");
        assert_true(n_differing(drafter, root, 2, N_TOKENS) <= 1);
        assert_true(stats_of(drafter).n_right > N_TOKENS / 2);
        bough_drafter_free(drafter);
    }
}

TEST(a_draft_without_room_rests_and_the_branch_goes_on)
{
    OPEN(TINY_PLAIN, .n_cells = 512);
    bough_tree_options small;
    bough_tree_options_init(&small, sizeof small);
    small.n_cells = 256;
    bough_drafter_options options;
    bough_drafter_options_init(&options, sizeof options);
    options.model = model;
    options.tree_options = &small;
    options.token_cost = 0;
    bough_drafter *drafter;
    assert_ok(bough_drafter_create(tree, &options, &drafter));
    assert_int_equal(n_differing(drafter, prompt_with(230, 0, 1.2F), 1, N_TOKENS), 0);
    assert_true(stats_of(drafter).n_right > 0 && stats_of(drafter).n_right < 27);
    rig_close();
    bough_drafter_free(drafter);
}

TEST(bad_drafts_are_refused_by_cause)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_drafter *drafter = drafter_of(NULL, 0.15F, 15), *none;
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(3);
    size_t n;
    assert_fails(bough_tree_speculate(tree, drafter, &root, 1, NULL, &n), BOUGH_EINVAL,
                 "another tree");
    bough_drafter_free(drafter);

    bough_drafter_options options;
    bough_drafter_options_init(&options, sizeof options);
    options.model = tiny_model_with_text(TINY_PLAIN);
    assert_fails(bough_drafter_create(tree, &options, &none), BOUGH_EINVAL, "another vocabulary");
    bough_model_free(options.model);
    options.model = tiny_model(TINY_RECURRENT);
    assert_fails(bough_drafter_create(tree, &options, &none), BOUGH_EUNSUPPORTED, "mamba");
    bough_model_free(options.model);
    options.model = NULL;
    options.max_guesses = BOUGH_MAX_GUESSES + 1;
    assert_fails(bough_drafter_create(tree, &options, &none), BOUGH_EINVAL, "max_guesses");
    options.max_guesses = 1;
    options.token_cost = NAN;
    assert_fails(bough_drafter_create(tree, &options, &none), BOUGH_EINVAL, "token_cost");
}

/* In F16, where the batch's shape moves logits by less than the margins of this text. */
TEST(a_real_model_copies_its_prompt_in_few_passes)
{
    static const char TEXT[] =
        "The ferry leaves the north quay at nine, calls at two islands, and "
        "is back before dusk.\nThe ferry leaves the north quay at nine, calls "
        "at two islands, and is back before dusk.\nThe ferry";
    rig_open(real_model_load("f16", false), (bough_tree_options){.n_cells = 256, .n_threads = 2});
    bough_token *tokens;
    size_t n_tokens;
    assert_ok(bough_tokenize(model, TEXT, strlen(TEXT), 0, &tokens, &n_tokens));
    bough_branch root;
    bough_sampling greedy = seeded(1);
    greedy.temperature = 0;
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_ok(bough_branch_set_sampling(tree, root, &greedy));
    assert_ok(bough_branch_prefill(tree, root, tokens, n_tokens, 0));
    bough_free(tokens);
    bough_drafter *drafter = drafter_of(NULL, 0.15F, 15);
    assert_int_equal(n_differing(drafter, root, 1, 18), 0);
    assert_true(stats_of(drafter).n_steps <= 6);
    bough_drafter_free(drafter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_that_drafts_for_itself_is_right),
        cmocka_unit_test(a_drafter_follows_a_rewind_and_waves),
        cmocka_unit_test(a_step_from_within_a_step_is_refused_and_disturbs_no_guess),
        cmocka_unit_test(a_drafter_follows_a_rewind_from_before_a_save),
        cmocka_unit_test(a_branch_with_rows_goes_on_under_either_draft),
        cmocka_unit_test(wrong_guesses_change_no_token),
        cmocka_unit_test(sampled_text_keeps_the_distribution),
        cmocka_unit_test(guesses_that_fail_die_down),
        cmocka_unit_test(a_lookup_finds_a_siblings_text_and_no_strangers),
        cmocka_unit_test(guesses_keep_to_the_grammar),
        cmocka_unit_test(a_draft_without_room_rests_and_the_branch_goes_on),
        cmocka_unit_test(bad_drafts_are_refused_by_cause),
        cmocka_unit_test(a_real_model_copies_its_prompt_in_few_passes),
    };
    return RUN(tests);
}
