/* Searches, answers, guesses and the judge, with each allocation failed in turn. */
#include "search/toy.h"
#include "support/shortage.h"

#include <string.h>

enum { N_METHODS = BOUGH_SEARCH_SMC + 1 };

static const bough_tree_options small = {sizeof small, .n_cells = 256, .n_sequences = 4,
                                         .n_threads = 1, .kernels = "off"};

static bough_branch root;
static bough_search_options options;

static bough_status score_by_place_of_c(bough_candidate *const *candidates, size_t n, void *user)
{
    (void)user;
    for (size_t i = 0; i < n; i++) candidates[i]->score = (double)strcspn(candidates[i]->text, "c");
    return BOUGH_OK;
}

static void read_results(bough_search *search)
{
    const bough_candidate *const *candidates;
    size_t n;
    SURVIVE(bough_search_get_candidates(search, &candidates, &n));
    for (size_t i = 0; i < n; i++) {
        NOTE_ARRAY(candidates[i]->text, candidates[i]->n_bytes);
        NOTE(candidates[i]->n_answer_bytes + 100 * candidates[i]->n_samples);
    }
    char *text;
    SURVIVE(bough_search_write_tree(search, (bough_search_format)options.stop_early, &text, &n));
    size_t n_colons = 0; /* its numbers depend on where the cells lay */
    for (size_t i = 0; i < n; i++) n_colons += text[i] == ':' || text[i] == '=';
    NOTE(n_colons);
    bough_free(text);
}

/* A search that has failed has ended, can be read, and does not change the next one. */
static void replace_failed(bough_search **search)
{
    bough_search_info info;
    const bough_candidate *const *candidates;
    char *text;
    size_t n;
    assert_ok(bough_search_get_info(*search, &info, sizeof info));
    assert_int_equal(info.end, BOUGH_SEARCH_FAILED);
    assert_int_equal(pressure().n_branches, 1);
    assert_ok(bough_search_get_candidates(*search, &candidates, &n));
    for (size_t i = 0; i < n; i++)
        assert_int_equal(strlen(candidates[i]->text), candidates[i]->n_bytes);
    assert_ok(bough_search_write_tree(*search, BOUGH_SEARCH_JSON, &text, &n));
    bough_free(text);
    bough_search_free(*search);
    assert_ok(bough_search_create(tree, root, &options, search));
    assert_ok(bough_search_run(*search));
}

static void search_once(void)
{
    bough_search *search;
    bough_search_info info;
    const bough_branch *branches;
    size_t n;
    SURVIVE(bough_search_create(tree, root, &options, &search));
    SURVIVE(bough_search_get_branches(search, &branches, &n));
    if (STARVED(bough_search_step(search)) || STARVED(bough_search_run(search)))
        replace_failed(&search);
    SURVIVE(bough_search_get_info(search, &info, sizeof info));
    NOTE(info.end);
    read_results(search);
    bough_search_free(search);
    assert_int_equal(pressure().n_branches, 1);
    assert_int_equal(pressure().n_cells_used, TOY_PROMPT);
}

static uint64_t print_root(void)
{
    return branch_print(root);
}

TEST(each_method_by_tokens_and_by_units)
{
    bough_answer_pattern *answer;
    assert_ok(bough_answer_pattern_compile("[ab]", &answer));
    root = toy_open(TINY_PLAIN, 8);
    for (int mode = 0; mode < 2 * N_METHODS; mode++) {
        toy_track(root, NULL, mode < N_METHODS ? 0 : 'b');
        options = toy_options((bough_search_method)(mode % N_METHODS), 3);
        options.max_tokens = options.max_children = 3;
        options.budget_tokens = 12;
        options.scorer = score_by_place_of_c;
        options.answer = answer;
        options.stop_early = mode != BOUGH_SEARCH_BEST; /* which alone is written as JSON */
        options.scores_unfinished = mode % 2;
        assert_ok(search_from(root, &options)); /* the tree's own buffers grow once */
        fail_each_allocation(search_once, print_root);
    }
    bough_answer_pattern_free(answer);
}

static void find_an_answer(void)
{
    static const char text[] = "It is 7, or rather 42 .";
    bough_answer_pattern *pattern;
    const char *answer;
    size_t n_bytes;
    SURVIVE(bough_answer_pattern_compile("(?<n>\\d+)", &pattern));
    SURVIVE(bough_answer_find(pattern, text, strlen(text), &answer, &n_bytes));
    NOTE_ARRAY(answer, n_bytes);
    bough_answer_pattern_free(pattern);
}

TEST(answers)
{
    fail_each_allocation(find_an_answer, NULL);
}

static bough_model *draft_model;
static bough_branch pair[2];

static uint64_t print_pair(void)
{
    return branch_print(pair[0]) + branch_print(pair[1]);
}

static void speculate(void)
{
    assert_ok(bough_tree_create(model, &small, &tree));
    bough_branch stem = prompt(5);
    read_on(stem, words(0), 5);
    assert_ok(bough_branch_accept(tree, stem, words(0)[0]));
    assert_ok(bough_branch_fork_many(tree, stem, 0, 2, pair));
    bough_drafter_options draft = {sizeof draft, draft_model, &small, .max_guesses = 3};
    bough_drafter *drafter;
    bough_drafter_stats stats;
    size_t gained[2];
    SURVIVE(bough_drafter_create(tree, &draft, &drafter));
    SURVIVE(bough_tree_speculate(tree, drafter, pair, 2, NULL, gained));
    SURVIVE(bough_drafter_get_stats(drafter, &stats, sizeof stats));
    bough_guess guesses[] = {{pair[0], words(1), .n_tokens = 9},
                             {pair[1], words(2), .n_tokens = 9}};
    SURVIVE(bough_tree_verify(tree, guesses, 2));

    /* Without memory there may be fewer guesses, but the text is the same. */
    for (size_t i = 0; i < 2; i++) {
        const bough_token *tokens;
        size_t n;
        while (info_of(pair[i]).n_tokens < 16) generate(pair[i], 1, NULL);
        assert_ok(bough_branch_get_tokens(tree, pair[i], 0, &tokens, &n));
        NOTE_ARRAY(tokens, 16);
    }
    bough_drafter_free(drafter);
    rig_free_tree();
}

TEST(guesses)
{
    rig_close();
    model = tiny_model(TINY_PLAIN);
    fail_each_allocation(speculate, print_pair);
    draft_model = model;
    fail_each_allocation(speculate, print_pair);
}

static void rerank(void)
{
    const bough_judge_options wording = {sizeof wording, "Say", "ok", "the", "cat", &small};
    const bough_input texts[] = {{.text = "cats", .n = 4}, {.text = "the cat", .n = 7}};
    bough_judge *judge;
    float scores[2];
    SURVIVE(bough_judge_create(model, &wording, &judge));
    SURVIVE(bough_judge_rerank(judge, texts, texts, 2, 0, scores, NULL, 0));
    for (size_t i = 0; i < 2; i++) NOTE_NEAR(scores[i], TOLERANCE);
    bough_judge_free(judge);
}

TEST(the_judge)
{
    rig_close();
    model = tiny_model_with_text(TINY_PLAIN);
    fail_each_allocation(rerank, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_method_by_tokens_and_by_units),
        cmocka_unit_test(answers),
        cmocka_unit_test(guesses),
        cmocka_unit_test(the_judge),
    };
    return RUN(tests);
}
