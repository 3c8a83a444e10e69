/* Each call on a tree, with each of its allocations failed in turn. */
#include "support/shortage.h"
#include "tree/rig.h"

#include <string.h>

enum { N = 5 };

static bough_branch root, kids[N];

/* Parking changes the pressure and the rounding, but no branch. */
static uint64_t print_branches(void)
{
    if (!tree) return 0;
    uint64_t sum = pressure().n_branches;
    for (size_t i = 0; i <= N; i++) {
        bough_branch branch = i < N ? kids[i] : root;
        bough_branch_info info;
        if (bough_branch_get_info(tree, branch, &info, sizeof info) == BOUGH_OK)
            sum = 3 * sum + branch_print(branch);
    }
    expect_engine_agrees();
    return sum;
}

static uint64_t print_all(void)
{
    return print_branches() + (root ? fingerprint(root) : 0);
}

static void begin(bough_tree_options options)
{
    options.size = sizeof options;
    options.n_cells = 256;
    options.n_threads = 1;
    if (!options.kernels) options.kernels = "off";
    SURVIVE(bough_tree_create(model, &options, &tree));
    bough_sampling sampling = seeded(1);
    bough_root_options root_options = {sizeof root_options, .sampling = &sampling};
    SURVIVE(bough_branch_create(tree, &root_options, &root));
}

static void end(void)
{
    rig_free_tree();
    root = 0;
    memset(kids, 0, sizeof kids);
}

static void note_logits(bough_branch branch)
{
    const float *logits;
    SURVIVE(bough_branch_get_logits(tree, branch, &logits));
    for (size_t i = 0; i < TINY_VOCAB; i += 5) NOTE_NEAR(logits[i], TOLERANCE);
}

static void edit_logits(void)
{
    const bough_token map[] = {9, 1, 5, 6, 100, 64};
    begin((bough_tree_options){
        .n_sequences = N, .n_batch = 8, .vocab_map = map, .n_kept = COUNT_OF(map)});
    SURVIVE(bough_branch_prefill(tree, root, words(0), 20, 0));
    SURVIVE(bough_branch_set_bias(tree, root, &(bough_bias_entry){5, 1}, 1));
    SURVIVE(bough_branch_fork_many(tree, root, 0, 4, kids));
    SURVIVE(bough_branch_set_bias(tree, kids[2], &(bough_bias_entry){6, 3}, 1));
    SURVIVE(bough_branch_merge_logits(tree, kids[2], kids, 2, -0.25F));
    SURVIVE(bough_branch_set_logits(tree, kids[1], logits_of(kids[2]), TINY_VOCAB));
    SURVIVE(bough_branch_merge_logits(tree, root, kids, 1, 1));
    SURVIVE(bough_branch_capture_logits(tree, root));
    bough_token tokens[4];
    for (int i = 0; i < 3; i++) SURVIVE(bough_tree_generate(tree, kids, 4, tokens));
    SURVIVE(bough_tree_flush(tree, kids, 4));
    SURVIVE(bough_branch_merge_logits(tree, kids[2], kids, 1, 0.5F));
    SURVIVE(bough_branch_replay(tree, kids[2]));
    for (int i = 0; i < 300; i++) SURVIVE(bough_branch_accept(tree, kids[3], 1));
    NOTE_HASH(print_all());
    end();
}

static void lift_ones(const bough_steer_info *info, float *logits, void *user)
{
    (void)user;
    logits[1] += (float)info->n_tokens;
}

static void read_settings(bough_branch branch)
{
    bough_tree_info all;
    bough_branch_info info;
    bough_sampling sampling;
    bough_metrics metrics;
    bough_boundary boundary;
    const bough_bias_entry *entries;
    size_t n;
    bool any;
    bough_cost cost;
    SURVIVE(bough_tree_set_profiling(tree, true));
    SURVIVE(bough_tree_get_cost(tree, BOUGH_PART_MATMUL, &cost, sizeof cost));
    SURVIVE(bough_tree_get_info(tree, &all, sizeof all));
    SURVIVE(bough_branch_get_info(tree, branch, &info, sizeof info));
    SURVIVE(bough_branch_get_sampling(tree, branch, &sampling, sizeof sampling));
    SURVIVE(bough_branch_get_metrics(tree, branch, &metrics, sizeof metrics));
    SURVIVE(bough_branch_get_boundary(tree, branch, &boundary, sizeof boundary));
    SURVIVE(bough_branch_get_bias(tree, branch, &entries, &n));
    SURVIVE(bough_tree_has_bias(tree, kids, N, &any));
    NOTE(all.n_branches + info.n_tokens + sampling.top_k + boundary.n_units + n + any);
    NOTE(metrics.logprob);
}

static void read_lists(bough_branch branch)
{
    const bough_branch *children;
    const bough_token *tokens;
    const char *text;
    float logprobs[3];
    size_t n;
    SURVIVE(bough_branch_get_children(tree, root, &children, &n));
    NOTE(n);
    SURVIVE(bough_branch_get_tokens(tree, branch, 0, &tokens, &n));
    NOTE_ARRAY(tokens, n);
    bough_text_cursor cursor = {1, 0};
    SURVIVE(bough_branch_get_text(tree, branch, &cursor, BOUGH_TEXT_STOP, &text, &n));
    NOTE_ARRAY(text, n);
    SURVIVE(bough_branch_get_logprobs(tree, branch, logprobs, COUNT_OF(logprobs)));
    NOTE_ARRAY(logprobs, COUNT_OF(logprobs));
    SURVIVE(bough_tree_count_cells(tree, &branch, 1, &n));
    NOTE(n);
}

static ptrdiff_t every_third_token(void *state, const char *bytes, size_t n_bytes, void *user)
{
    (void)bytes, (void)user;
    return ++*(int *)state % 3 ? -1 : (ptrdiff_t)n_bytes;
}

static void shape_a_tree(void)
{
    begin((bough_tree_options){.n_sequences = 4});
    SURVIVE(bough_branch_prefill(tree, root, words(0), 6, 0));
    const char *stops[] = {"the cat", "at!"};
    bough_tracker_options options = {
        sizeof options, stops, COUNT_OF(stops), BOUGH_UNIT_CUSTOM, every_third_token,
        sizeof(int),    NULL};
    bough_tracker *tracker;
    SURVIVE(bough_tracker_create(&options, &tracker));
    SURVIVE(bough_branch_set_tracker(tree, root, tracker));
    bough_tracker_free(tracker);

    bough_sampling sampling = seeded(3);
    sampling.repeat_penalty = 1.5F;
    sampling.typical_p = 0.9F;
    sampling.penalty_window = 200;
    sampling.ignore_end = true;
    SURVIVE(bough_branch_fork(tree, root, 0, &kids[0]));
    SURVIVE(bough_branch_set_sampling(tree, kids[0], &sampling));
    SURVIVE(bough_branch_set_steer(tree, kids[0], lift_ones, NULL));
    SURVIVE(bough_branch_reseed(tree, kids[0], 5));
    for (int i = 0; i < 6; i++) {
        bough_token token;
        SURVIVE(bough_branch_sample(tree, kids[0], &token));
        SURVIVE(bough_branch_accept(tree, kids[0], token));
        SURVIVE(bough_branch_decode(tree, kids[0], token));
    }
    read_settings(kids[0]);
    read_lists(kids[0]);

    SURVIVE(bough_branch_fork(tree, kids[0], BOUGH_FORK_STEER, &kids[1]));
    SURVIVE(bough_branch_decode(tree, kids[1], 20));
    SURVIVE(bough_branch_fast_forward(tree, kids[0], kids[1]));
    SURVIVE(bough_branch_forget_accepts(tree, kids[0]));
    bough_branch crowd[70]; /* more than the first table of slots holds */
    SURVIVE(bough_branch_fork_many(tree, kids[0], 0, COUNT_OF(crowd), crowd));
    SURVIVE(bough_branch_prune(tree, crowd[3]));
    SURVIVE(bough_branch_fork(tree, root, BOUGH_FORK_DETACHED, &kids[2]));
    NOTE_HASH(print_all());
    SURVIVE(bough_branch_prune_subtree(tree, kids[0]));
    SURVIVE(bough_branch_keep_only(tree, root));
    NOTE_HASH(print_all());
    end();
}

/* A branch whose grammar runs out of memory stays behind, and the others go on. */
static void generate_or_catch_up(size_t n)
{
    bough_token tokens[N];
    size_t n_before[N];
    for (size_t i = 0; i < n; i++) n_before[i] = info_of(kids[i]).n_tokens;
    bool failed = STARVED(bough_tree_generate(tree, kids, n, tokens));
    for (size_t i = 0; i < n; i++) {
        assert_int_equal(info_of(kids[i]).n_tokens, n_before[i] + (tokens[i] != BOUGH_NO_TOKEN));
        assert_true(failed || tokens[i] != BOUGH_NO_TOKEN);
        if (tokens[i] == BOUGH_NO_TOKEN) generate(kids[i], 1, NULL);
    }
}

static void follow_a_grammar(void)
{
    static const float flat[TINY_VOCAB];
    static const char gbnf[] =
        "root ::= list \"!\"\nlist ::= [a-z]{3} \", the cat: (\" list? \")\"";
    begin((bough_tree_options){.n_sequences = 4});
    spy.logits = flat;
    read_on(root, words(0), 2);
    SURVIVE(
        bough_branch_set_grammar_text(tree, root, BOUGH_GRAMMAR_GBNF, gbnf, strlen(gbnf), NULL));
    SURVIVE(bough_branch_accept(tree, root, token_for("a")));
    SURVIVE(bough_branch_fork_many(tree, root, 0, 3, kids));
    SURVIVE(bough_branch_set_grammar_order(tree, kids[0], BOUGH_SAMPLE_FIRST));
    for (unsigned step = 0; step < 4; step++) {
        generate_or_catch_up(3);
        SURVIVE(bough_tree_jump_forward(tree, kids, 3, step % 2, NULL, NULL));
    }
    assert_non_null(strstr(text_from(kids[0], 2), ", the cat: ("));
    assert_ok(bough_tree_flush(tree, kids, 3));
    NOTE_HASH(print_all());
    end();
}

/* Leaves the root with no logits at hand, under a grammar that has no mask yet. */
static void make_cold(void)
{
    bough_vocab *vocab;
    bough_grammar *grammar;
    assert_ok(bough_model_get_vocab(model, &vocab));
    assert_ok(bough_grammar_compile(vocab, BOUGH_GRAMMAR_REGEX, "[a-f]+", 6, NULL, &grammar));
    SURVIVE(bough_branch_set_grammar(tree, root, grammar));
    bough_grammar_free(grammar);
    SURVIVE(bough_branch_drop_logits(tree, root));
}

static void weigh_tokens(void)
{
    begin((bough_tree_options){.n_sequences = 2});
    read_on(root, words(0), 4);
    const bough_token a = token_for("a"), *tokens;
    const float *priors;
    float logits[TINY_VOCAB] = {0};
    double numbers[5];
    bool answers[2];
    size_t n;
    make_cold();
    SURVIVE(bough_branch_get_priors(tree, root, &tokens, &priors, &n));
    NOTE_ARRAY(tokens, n);
    NOTE_ARRAY(priors, n);
    make_cold();
    SURVIVE(bough_branch_get_log_sum_exp(tree, root, &numbers[0]));
    make_cold();
    SURVIVE(bough_branch_get_prior(tree, root, a, numbers[0], 0, &numbers[1]));
    make_cold();
    SURVIVE(bough_branch_is_legal(tree, root, a, &answers[0]));
    make_cold();
    SURVIVE(bough_branch_must_end(tree, root, &answers[1]));
    make_cold();
    SURVIVE(bough_branch_apply_mask(tree, root, logits, TINY_VOCAB));
    make_cold();
    SURVIVE(bough_branch_get_logits_at(tree, root, &a, 1, logits));
    make_cold();
    SURVIVE(bough_branch_get_entropy(tree, root, &numbers[2]));
    make_cold();
    SURVIVE(bough_branch_get_surprisal(tree, root, a, &numbers[3]));

    bough_choice choices[6];
    const bough_draw draws[] = {{1, 0}, {2, 0}, {3, 5}};
    make_cold();
    SURVIVE(bough_branch_get_top_tokens(tree, root, 0, choices, 3, &n, &numbers[4]));
    make_cold();
    SURVIVE(bough_branch_sample_many(tree, root, draws, 3, choices + 3, NULL));
    NOTE_ARRAY(choices, COUNT_OF(choices));
    make_cold();
    SURVIVE(bough_branch_score(tree, root, words(1), 3, logits + 1, choices, 2));
    NOTE_ARRAY(choices, COUNT_OF(choices));
    NOTE_ARRAY(logits, TINY_VOCAB);
    NOTE_ARRAY(numbers, COUNT_OF(numbers));
    NOTE_ARRAY(answers, COUNT_OF(answers));
    end();
}

static void park(void)
{
    begin((bough_tree_options){.n_sequences = 2, .checkpoint_interval = 8});
    const bough_segment stream[] = {{words(1), .n = 3},
                                    {.rows = row_of(ROW(0)), .n = 2, .width = TINY_WIDTH},
                                    {words(2), .n = 4}};
    SURVIVE(bough_branch_place(tree, root, stream, 3, 0, NULL, 0));
    assert_ok(bough_branch_fork_many(tree, root, 0, N, kids));
    for (int i = 0; i < 3; i++) SURVIVE(bough_tree_decode_each(tree, kids, words(i), N));
    SURVIVE(bough_branch_rewind(tree, kids[1], 7));
    SURVIVE(bough_branch_drop_logits(tree, kids[2]));
    SURVIVE(bough_branch_replay(tree, kids[4]));
    SURVIVE(bough_branch_merge_logits(tree, kids[0], kids + 1, 2, 1));
    float logprobs[3];
    const bough_run runs[] = {{kids[2], words(4), 3, 0, logprobs},
                              {kids[4], words(5), .n_tokens = 9}};
    SURVIVE(bough_tree_decode(tree, runs, COUNT_OF(runs)));
    NOTE_NEAR(logprobs[0] + logprobs[2], TOLERANCE);
    SURVIVE(bough_tree_park(tree));
    for (size_t i = 0; i < N; i++) SURVIVE(bough_branch_decode(tree, kids[i], 7));
    for (size_t i = 0; i < N; i++) note_logits(kids[i]);
    end();
}

static void park_for_cells(void)
{
    begin((bough_tree_options){.n_sequences = 3});
    read_on(root, words(0), 4);
    kids[0] = prompt(20);
    SURVIVE(bough_branch_prefill(tree, root, words(3), 240, 0));
    assert_false(info_of(kids[0]).resident);
    SURVIVE(bough_branch_decode(tree, kids[0], 7));
    note_logits(kids[0]);
    end();
}

/* A kernel that gets no memory leaves its node to llama.cpp, which rounds in another way. */
static void use_our_kernels(void)
{
    const bough_token map[] = {0, 5, 10, 15, 100};
    begin((bough_tree_options){
        .n_sequences = N, .kernels = "auto", .vocab_map = map, .n_kept = COUNT_OF(map)});
    SURVIVE(bough_branch_prefill(tree, root, words(0), 40, 0));
    assert_ok(bough_branch_fork_many(tree, root, 0, N, kids));
    SURVIVE(bough_tree_decode_each(tree, kids, words(1), N));
    for (size_t i = 0; i < N; i++) note_logits(kids[i]);
    end();
}

static void sweep(enum tiny_kind kind, void (*work)(void), uint64_t (*witness)(void))
{
    rig_close();
    model = tiny_model_with_text(kind);
    fail_each_allocation(work, witness);
}

TEST(editing_logits)
{
    sweep(TINY_HYBRID, edit_logits, print_all); /* where a late failure would poison */
}

TEST(shaping_and_reading)
{
    sweep(TINY_PLAIN, shape_a_tree, print_all);
}

TEST(grammars)
{
    sweep(TINY_HYBRID, follow_a_grammar, print_all);
}

TEST(priors_and_choices)
{
    sweep(TINY_PLAIN, weigh_tokens, NULL);
}

TEST(parking)
{
    sweep(TINY_SLIDING, park, print_branches);
    sweep(TINY_HYBRID, park, print_branches);
    fail_each_call_stack(park_for_cells);
}

TEST(kernels)
{
    sweep(TINY_PLAIN, use_our_kernels, print_all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(editing_logits), cmocka_unit_test(shaping_and_reading),
        cmocka_unit_test(grammars),       cmocka_unit_test(priors_and_choices),
        cmocka_unit_test(parking),        cmocka_unit_test(kernels),
    };
    return RUN(tests);
}
