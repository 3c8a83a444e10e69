/* What holds for every method: settings, budgets, and every way that a search can end. */
#include "search/toy.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { N_METHODS = BOUGH_SEARCH_SMC + 1, N_MODES = 2 * N_METHODS };

/* Each method by tokens, and then by units. */
static bough_search_options mode_on(bough_branch root, int mode, const char *stop)
{
    toy_track(root, stop, mode < N_METHODS ? 0 : 'b');
    bough_search_options options = toy_options((bough_search_method)(mode % N_METHODS), 4);
    options.max_tokens = 8;
    options.max_children = 3;
    return options;
}

static const char *all_texts(char *joined, size_t capacity)
{
    size_t n = 0;
    for (size_t i = 0; i < found.n && n < capacity; i++)
        n += (size_t)snprintf(joined + n, capacity - n, "%s|", found.candidates[i]->text);
    return joined;
}

TEST(a_seed_gives_one_result_and_another_seed_another)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    for (int mode = 0; mode < N_MODES; mode++) {
        bough_search_options options = mode_on(root, mode, NULL);
        char texts[3][512];
        for (uint64_t i = 0; i < 3; i++) {
            assert_ok(bough_branch_reseed(tree, root, i / 2));
            assert_ok(search_from(root, &options));
            all_texts(texts[i], sizeof texts[i]);
        }
        assert_string_equal(texts[0], texts[1]);
        assert_int_equal(strcmp(texts[0], texts[2]) == 0, mode == BOUGH_SEARCH_BEAM);
    }
}

static void ban_a_after_b(const bough_steer_info *info, float *logits, void *letters)
{
    const bough_token *a = letters;
    if (info->tokens[info->n_tokens - 1] == a[1]) logits[a[0]] = -INFINITY;
}

TEST(grammar_bias_steer_and_stop_strings_hold)
{
    bough_branch root = toy_open(TINY_PLAIN, 2);
    bough_token letters[] = {token_for("a"), token_for("b")};
    set_gbnf(root, "root ::= \"c\" [abc]{2,6}");
    BIAS(root, {token_for(END), -INFINITY});
    assert_ok(bough_branch_set_steer(tree, root, ban_a_after_b, letters));
    for (int mode = 0; mode < N_MODES; mode++) {
        bough_search_options options = mode_on(root, mode, "bc");
        options.width = 12;
        assert_ok(search_from(root, &options));
        size_t n_stopped = 0;
        for (size_t i = 0; i < found.n && found.candidates[i]->finish; i++) {
            const bough_candidate *got = found.candidates[i];
            assert_int_equal(got->finish, BOUGH_FINISH_STOP);
            assert_true(got->text[0] == 'c' && !strstr(got->text, "ba") &&
                        !strstr(got->text, "bc"));
            assert_true(got->n_tokens == 7 || got->n_tokens == got->n_bytes + 2);
            n_stopped += got->n_tokens > got->n_bytes;
        }
        assert_true(n_stopped > 0);
    }
}

TEST(a_reply_ends_with_its_grammar_at_the_limit_and_is_incomplete_short_of_it)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    set_gbnf(root, "root ::= \"abc\" | \"bbbb\"");
    bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 4);
    options.max_tokens = 3;
    BIAS(root, {token_for("b"), 5});
    assert_ok(search_from(root, &options));
    assert_int_equal(found.n, 2);
    assert_true(found.candidates[0]->complete && found.candidates[0]->finish == BOUGH_FINISH_STOP);
    assert_true(!found.candidates[1]->complete &&
                found.candidates[1]->finish == BOUGH_FINISH_LENGTH);
}

TEST(a_dead_end_costs_one_reply_and_is_an_error_only_if_all_meet_it)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for("c"), -INFINITY});
    for (int mode = 0; mode < N_MODES; mode++) {
        bough_search_options options = mode_on(root, mode, NULL);
        options.width = options.max_children = 24;
        options.budget_tokens = 0;
        set_gbnf(root, "root ::= \"ac\" | \"ba\"");
        assert_ok(search_from(root, &options));
        assert_int_equal(found.n, 1);
        assert_string_equal(found.candidates[0]->text, "ba");
        set_gbnf(root, "root ::= [ab] \"c\"");
        assert_fails(search_from(root, &options), BOUGH_ENOTOKEN, "grammar allows is banned");
    }
}

static bool count_down(bough_search *search, void *n_left)
{
    assert_fails(bough_search_step(search), BOUGH_EINVAL, "callback");
    bough_search_info info;
    assert_ok(bough_search_get_info(search, &info, sizeof info));
    assert_true(info.n_running > 0 && info.end == BOUGH_SEARCH_RUNNING);
    return --*(int *)n_left > 0;
}

static void expect_unfinished(bough_search_end end)
{
    assert_int_equal(found.info.end, end);
    assert_true(found.n > 0 && found.candidates[0]->n_tokens > 0);
    assert_int_equal(found.candidates[0]->finish, BOUGH_FINISH_NONE);
    assert_int_equal(found.candidates[0]->n_bytes, found.candidates[0]->n_tokens);
}

TEST(budgets_cancelling_and_failures_leave_the_best_so_far)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for(END), -INFINITY});
    for (int mode = 0; mode < N_MODES; mode++) {
        const bough_search_options plain = mode_on(root, mode, NULL);
        bough_search_options options = plain;
        options.budget_tokens = 6;
        assert_ok(search_from(root, &options));
        expect_unfinished(BOUGH_SEARCH_TOKENS);
        assert_int_equal(found.info.n_tokens, 6);

        options = plain;
        options.budget_seconds = 1e-9;
        assert_ok(search_from(root, &options));
        expect_unfinished(BOUGH_SEARCH_SECONDS);

        options = plain;
        options.progress = count_down;
        options.progress_user = &(int){3};
        assert_ok(search_from(root, &options));
        expect_unfinished(BOUGH_SEARCH_CANCELLED);
        assert_int_equal(found.info.n_steps, 3);

        spy.abort_in_pass = spy.n_passes + 2;
        assert_int_equal(search_from(root, &plain), BOUGH_EABORTED);
        expect_unfinished(BOUGH_SEARCH_CANCELLED);
        spy.abort_in_pass = 0;
        spy.fail_pass = spy.n_passes + 2;
        assert_int_equal(search_from(root, &plain), BOUGH_EENGINE);
        expect_unfinished(BOUGH_SEARCH_FAILED);
    }
}

static struct {
    char seen[4096];
    bough_status status;
    bool passes;
} script;

static bough_status scripted(bough_candidate *const *candidates, size_t n, void *user)
{
    (void)user;
    for (size_t i = 0; i < n; i++) {
        assert_true(candidates[i]->passed && isnan(candidates[i]->score));
        char key[32];
        snprintf(key, sizeof key, "<%s %d>", candidates[i]->text, candidates[i]->finish);
        CHECK(!strstr(script.seen, key), "%s was scored twice", key);
        size_t used = strlen(script.seen);
        snprintf(script.seen + used, sizeof script.seen - used, "%s", key);
        candidates[i]->passed = script.passes;
    }
    return script.status;
}

static bough_status search_scripted(bough_branch root, bough_search_options *options,
                                    bough_status status, bool passes)
{
    script.seen[0] = '\0';
    script.status = status;
    script.passes = passes;
    options->scorer = scripted;
    return search_from(root, options);
}

TEST(a_scorer_sees_each_reply_once_and_can_end_the_search)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    for (int mode = 0; mode < N_MODES; mode++) {
        bough_search_options options = mode_on(root, mode, NULL);
        assert_ok(search_scripted(root, &options, BOUGH_OK, false));
        assert_false(found.candidates[0]->passed);
        size_t n_tokens = found.info.n_tokens;
        assert_fails(search_scripted(root, &options, BOUGH_EIO, true), BOUGH_EIO, "scorer");
        assert_true(found.n > 0 && !found.candidates[0]->passed);

        options.stop_on_pass = true;
        assert_ok(search_scripted(root, &options, BOUGH_OK, true));
        assert_int_equal(found.info.end, BOUGH_SEARCH_PASSED);
        assert_true(found.candidates[0]->passed && found.info.n_tokens < n_tokens);

        options.stop_on_pass = false;
        options.scores_unfinished = true;
        assert_ok(search_scripted(root, &options, BOUGH_OK, true));
    }
}

TEST(a_reply_is_left_when_the_scorer_gives_all_of_them_up)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    set_gbnf(root, "root ::= [ac] \"b\" [abc]+");
    for (int mode = 0; mode < N_MODES; mode++) {
        bough_search_options options = mode_on(root, mode, NULL);
        options.scores_unfinished = true;
        assert_ok(search_scripted(root, &options, BOUGH_OK, false));
        expect_unfinished(BOUGH_SEARCH_FINISHED);
        assert_true(found.n == 1 && !found.candidates[0]->passed);
    }
}

TEST(replies_that_do_not_fit_the_cache_together_take_turns)
{
    OPEN(TINY_PLAIN, .n_cells = 256, .n_sequences = 8);
    bough_branch root = prompt(220);
    for (bough_search_method method = 0; method <= BOUGH_SEARCH_SMC; method++) {
        bough_search_options options = toy_options(method, 3);
        options.max_tokens = 1000;
        options.budget_tokens = 3 * (size_t)37;
        assert_ok(search_from(root, &options));
        assert_int_equal(found.candidates[0]->finish, BOUGH_FINISH_LENGTH);
        assert_int_equal(found.candidates[0]->n_tokens, 256 - 220 + 1);
    }
}

TEST(searches_share_passes_and_outlive_their_branch_and_tree)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for(END), -INFINITY});
    ACCEPT(root, "a");
    bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 3);
    assert_ok(search_from(root, &options));
    char alone[64], together[64];
    all_texts(alone, sizeof alone);

    bough_search *searches[2];
    for (size_t i = 0; i < 2; i++)
        assert_ok(bough_search_create(tree, root, &options, &searches[i]));
    assert_ok(bough_branch_prune(tree, root));
    for (int step = 0; step < TOY_LENGTH; step++) {
        bough_branch all[6];
        size_t n_all = 0, n;
        for (size_t i = 0; i < 2; i++, n_all += n) {
            const bough_branch *branches;
            assert_ok(bough_search_get_branches(searches[i], &branches, &n));
            memcpy(all + n_all, branches, n * sizeof *all);
        }
        assert_ok(bough_tree_flush(tree, all, n_all));
        int n_passes = spy.n_passes;
        for (size_t i = 0; i < 2; i++) assert_ok(bough_search_step(searches[i]));
        assert_int_equal(spy.n_passes, n_passes);
    }
    assert_int_equal(pressure().n_branches + (size_t)pressure().n_cells_used, 0);
    rig_close();
    bough_search_free(searches[0]);
    bough_search_free(found.search);
    found.search = searches[1];
    read_found();
    assert_string_equal(all_texts(together, sizeof together), alone);
    char *text;
    assert_ok(bough_search_write_tree(found.search, BOUGH_SEARCH_DOT, &text, &(size_t){0}));
    bough_free(text);
}

TEST(bad_options_are_refused_by_name)
{
    bough_branch root = toy_open(TINY_PLAIN, 2);
    bough_search_options options;
#define EXPECT_REFUSED(field, value)                                                               \
    options = toy_options(BOUGH_SEARCH_BEAM, 2);                                                   \
    options.field = value;                                                                         \
    assert_fails(search_from(root, &options), BOUGH_EINVAL, #field)
    EXPECT_REFUSED(method, (bough_search_method)N_METHODS);
    EXPECT_REFUSED(width, 0);
    EXPECT_REFUSED(width, BOUGH_MAX_SEARCH_WIDTH + 1);
    EXPECT_REFUSED(max_tokens, 0);
    EXPECT_REFUSED(length_penalty, NAN);
    EXPECT_REFUSED(budget_tokens, SIZE_MAX);
    EXPECT_REFUSED(budget_seconds, 0);
    EXPECT_REFUSED(diversity, -1);
    EXPECT_REFUSED(max_children, 0);
    EXPECT_REFUSED(exploration, INFINITY);
    EXPECT_REFUSED(resample_below, 2);
    EXPECT_REFUSED(stop_on_pass, true);

    options = mode_on(root, N_METHODS + BOUGH_SEARCH_BEAM, "a");
    options.width = BOUGH_MAX_SEARCH_WIDTH;
    assert_fails(search_from(root, &options), BOUGH_ELIMIT, "max_children");
    ACCEPT(root, "a");
    assert_fails(search_from(root, NULL), BOUGH_EINVAL, "stop string");
    assert_ok(bough_branch_rewind(tree, root, 0));
    assert_fails(search_from(root, NULL), BOUGH_ENOLOGITS, "logits");
}

/* The texts on the way to a node, joined. */
static void path_text(const json_t *nodes, const json_t *node, char *text, size_t capacity)
{
    text[0] = '\0';
    for (const json_t *parent; json_is_integer(parent = json_object_get(node, "parent"));) {
        char tail[64];
        snprintf(tail, sizeof tail, "%s", text);
        snprintf(text, capacity, "%s%s", json_string_value(json_object_get(node, "text")), tail);
        assert_true(json_integer_value(parent) < json_integer_value(json_object_get(node, "id")));
        node = json_array_get(nodes, (size_t)json_integer_value(parent));
    }
}

TEST(the_explored_tree_has_every_reply_in_whole_characters)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 8);
    bough_branch root = prompt_under("root ::= [木本] [\"\\\\&]");
    for (bough_search_method method = 0; method <= BOUGH_SEARCH_SMC; method++) {
        bough_search_options options = toy_options(method, 8);
        options.max_tokens = 9;
        assert_ok(search_from(root, &options));
        char *text, path[128];
        size_t n_bytes, n_finished = 0;
        assert_ok(bough_search_write_tree(found.search, BOUGH_SEARCH_JSON, &text, &n_bytes));
        json_t *json = json_loadb(text, n_bytes, 0, NULL), *nodes = json_object_get(json, "nodes");
        for (size_t i = 0; i < json_array_size(nodes); i++) {
            const json_t *node = json_array_get(nodes, i);
            const char *kind = json_string_value(json_object_get(node, "state"));
            if (strcmp(kind, "best") != 0 && strcmp(kind, "finished") != 0) continue;
            path_text(nodes, node, path, sizeof path);
            assert_string_equal(path + 4, END);
            path[4] = '\0';
            assert_int_equal(found_text(path) == found.candidates[0], kind[0] == 'b');
            assert_float_equal(json_real_value(json_object_get(node, "score")),
                               found_text(path)->score, 1e-4);
            n_finished++;
        }
        assert_true(n_finished == found.n && found.n > 1);
        json_decref(json);
        bough_free(text);
    }
}
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_gives_one_result_and_another_seed_another),
        cmocka_unit_test(grammar_bias_steer_and_stop_strings_hold),
        cmocka_unit_test(a_reply_ends_with_its_grammar_at_the_limit_and_is_incomplete_short_of_it),
        cmocka_unit_test(a_dead_end_costs_one_reply_and_is_an_error_only_if_all_meet_it),
        cmocka_unit_test(budgets_cancelling_and_failures_leave_the_best_so_far),
        cmocka_unit_test(a_scorer_sees_each_reply_once_and_can_end_the_search),
        cmocka_unit_test(a_reply_is_left_when_the_scorer_gives_all_of_them_up),
        cmocka_unit_test(replies_that_do_not_fit_the_cache_together_take_turns),
        cmocka_unit_test(searches_share_passes_and_outlive_their_branch_and_tree),
        cmocka_unit_test(bad_options_are_refused_by_name),
        cmocka_unit_test(the_explored_tree_has_every_reply_in_whole_characters),
    };
    return RUN(tests);
}
