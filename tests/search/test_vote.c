/* Best-of-N and voting, against a loop of forks. */
#include "search/toy.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bough_answer_pattern *compiled(const char *regex)
{
    bough_answer_pattern *pattern;
    assert_ok(bough_answer_pattern_compile(regex, &pattern));
    return pattern;
}

TEST(the_samples_are_those_of_forks_and_what_they_share_is_decoded_once)
{
    enum { WIDTH = 40 };
    for (int mode = 0; mode < 3; mode++) {
        bough_branch root = toy_open(mode == 1 ? TINY_HYBRID : TINY_PLAIN, 4), forks[WIDTH];
        bough_sampling sampling = seeded(7);
        sampling.presence_penalty = 0.5F;
        assert_ok(bough_branch_set_sampling(tree, root, &sampling));
        if (mode == 2) set_gbnf(root, "root ::= [ab]* \"c\"?");
        if (mode == 2) assert_ok(bough_branch_set_grammar_order(tree, root, BOUGH_SAMPLE_FIRST));
        bough_search_options options = toy_options(BOUGH_SEARCH_BEST, WIDTH);
        assert_ok(search_from(root, &options));

        size_t counts[N_TOY_REPLIES] = {0}, n_steps = 0, n_texts = 0;
        assert_ok(bough_branch_fork_many(tree, root, 0, WIDTH, forks));
        for (size_t i = 0; i < WIDTH; i++) {
            bough_token token = BOUGH_NO_TOKEN;
            for (int k = 0; k < TOY_LENGTH && !bough_token_is_end(model, token); k++, n_steps++)
                generate(forks[i], 1, &token);
            const char *text;
            assert_ok(bough_branch_get_text(tree, forks[i], &(bough_text_cursor){TOY_PROMPT, 0}, 0,
                                            &text, &(size_t){0}));
            n_texts += counts[toy_reply(text) - toy_replies]++ == 0;
        }
        assert_int_equal(found.n, n_texts);
        for (size_t i = 0; i < found.n; i++) {
            const bough_candidate *got = found.candidates[i];
            assert_int_equal(got->n_samples, counts[toy_reply(got->text) - toy_replies]);
            if (i > 0 && got->answer) assert_true(got->score <= found.candidates[i - 1]->score);
        }
        assert_true(found.info.n_tokens < n_steps / 2);
    }
}

static void tally(bool confidence, double votes[3])
{
    votes[0] = votes[1] = votes[2] = 0;
    for (size_t i = 0; i < found.n; i++) {
        const bough_candidate *got = found.candidates[i];
        if (got->n_bytes == 0) continue;
        double each =
            confidence ? exp(toy_reply(got->text)->text_logprob / (double)got->n_bytes) : 1;
        votes[got->text[got->n_bytes - 1] - 'a'] += each * (double)got->n_samples;
    }
}

TEST(a_vote_counts_answers_by_samples_or_by_confidence)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    bough_answer_pattern *last_letter = compiled("[abc]");
    for (int confidence = 0; confidence < 2; confidence++) {
        bough_search_options options = toy_options(BOUGH_SEARCH_VOTE, 50);
        options.answer = last_letter;
        options.confidence = confidence;
        assert_ok(search_from(root, &options));
        double votes[3];
        tally(confidence, votes);
        for (size_t i = 0; i < found.n; i++) {
            const bough_candidate *got = found.candidates[i];
            double expected = got->answer ? votes[*got->answer - 'a'] : 0;
            assert_float_equal(got->weight, expected, 0.1);
            assert_true(got->weight <= found.candidates[0]->weight);
        }
    }
    bough_answer_pattern_free(last_letter);
}

TEST(stopping_early_saves_tokens_and_never_changes_the_winner)
{
    bough_branch root = toy_open(TINY_PLAIN, 4);
    BIAS(root, {token_for("a"), -2}, {token_for("c"), -2}, {token_for(END), -0.5F});
    bough_answer_pattern *last_letter = compiled("[abc]");
    struct rng rng = rng_start(8);
    const bough_search_method methods[] = {BOUGH_SEARCH_VOTE, BOUGH_SEARCH_BEST, BOUGH_SEARCH_BEAM};
    size_t n_saved[3] = {0};
    for (size_t round = 0; round < 45; round++) {
        assert_ok(bough_branch_reseed(tree, root, rng_next(&rng)));
        bough_search_options options = toy_options(methods[round % 3], rng_int(&rng, 3, 12));
        options.max_tokens = 12;
        options.answer = last_letter;
        options.confidence = round % 9 == 0;
        options.length_penalty = (float)rng_int(&rng, 0, 2) / 4;
        assert_ok(search_from(root, &options));
        char winner[16];
        const bough_candidate *best = found.candidates[0];
        snprintf(winner, sizeof winner, "%s",
                 round % 3 || !best->answer ? best->text : best->answer);
        size_t n_tokens = found.info.n_tokens;

        options.stop_early = true;
        assert_ok(search_from(root, &options));
        best = found.candidates[0];
        assert_string_equal(round % 3 || !best->answer ? best->text : best->answer, winner);
        assert_int_equal(found.info.end == BOUGH_SEARCH_DECIDED, found.info.n_tokens < n_tokens);
        n_saved[round % 3] += n_tokens - found.info.n_tokens;
    }
    assert_true(n_saved[0] > 0 && n_saved[1] > 0 && n_saved[2] > 0);
    bough_answer_pattern_free(last_letter);
}

TEST(a_reply_that_most_samples_agree_on_is_all_that_an_early_stop_decodes)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    set_gbnf(root, "root ::= \"aaaaaaaa\" | [bc] [abc]{7}");
    BIAS(root, {token_for("a"), 2});
    bough_search_options options = toy_options(BOUGH_SEARCH_VOTE, 64);
    options.max_tokens = 8;
    assert_ok(search_from(root, &options));
    assert_true(found.candidates[0]->n_samples > 32 && found.info.n_tokens > 3 * 8);
    options.stop_early = true;
    assert_ok(search_from(root, &options));
    assert_string_equal(found.candidates[0]->text, "aaaaaaaa");
    assert_int_equal(found.info.n_tokens, 8);
}

static bough_status fail_with_b(bough_candidate *const *candidates, size_t n, void *user)
{
    (void)user;
    for (size_t i = 0; i < n; i++) {
        candidates[i]->passed = !strchr(candidates[i]->text, 'b');
        candidates[i]->score = candidates[i]->passed ? -INFINITY : INFINITY;
    }
    return BOUGH_OK;
}

TEST(a_reply_that_passes_outranks_any_score_and_any_majority)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for("b"), 1.5F}, {token_for(END), -INFINITY});
    for (bough_search_method method = 0; method <= BOUGH_SEARCH_SMC; method++) {
        bough_search_options options = toy_options(method, 100);
        options.max_tokens = 2;
        options.scorer = fail_with_b;
        assert_ok(search_from(root, &options));
        assert_true(found.candidates[0]->passed && !found.candidates[found.n - 1]->passed);
        for (size_t i = 1; i < found.n; i++)
            assert_true(found.candidates[i]->passed <= found.candidates[i - 1]->passed);
    }
}

TEST(weak_samples_are_given_up)
{
    bough_branch root = toy_open(TINY_PLAIN, 32);
    BIAS(root, {token_for(END), -INFINITY}, {token_for("c"), -1});
    bough_search_options options = toy_options(BOUGH_SEARCH_BEST, 24);
    options.max_tokens = 16;
    assert_ok(search_from(root, &options));
    size_t n_tokens = found.info.n_tokens;
    double best = found.candidates[0]->score, median = found.candidates[found.n / 2]->score;

    options.prune_margin = 0.2F;
    options.prune_after = 4;
    assert_ok(search_from(root, &options));
    assert_true(found.info.n_pruned > 0 && found.info.n_tokens < n_tokens * 3 / 4);
    assert_true(found.candidates[0]->score > (best + median) / 2);

    options.prune_after = 16;
    assert_ok(search_from(root, &options));
    assert_int_equal(found.info.n_tokens, n_tokens);
}

static void expect_answer(const char *regex, const char *text, const char *expected)
{
    bough_answer_pattern *pattern = regex ? compiled(regex) : NULL;
    const char *answer;
    size_t n_bytes;
    assert_ok(bough_answer_find(pattern, text, strlen(text), &answer, &n_bytes));
    assert_int_equal(n_bytes, expected ? strlen(expected) : 0);
    if (expected)
        assert_memory_equal(answer, expected, n_bytes);
    else
        assert_null(answer);
    bough_answer_pattern_free(pattern);
}

TEST(an_answer_is_the_last_match_without_its_blanks)
{
    expect_answer(NULL, " \n42 and 木\t", "42 and 木");
    expect_answer(NULL, " \r\n", NULL);
    expect_answer("\\d*", "3 + 4 = 17.", "17");
    expect_answer("x =(.*)|is (\\w+)", "x = 3\nit is 木本!", "木本");
    expect_answer("\\d", "none", NULL);

    bough_answer_pattern *pattern;
    assert_fails(bough_answer_pattern_compile("ab(", &pattern), BOUGH_EINVAL, "offset 3");
    /* Each place in the text is well within PCRE2's limit. */
    pattern = compiled("a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?[bc]");
    const char *answer, *text = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\xFF";
    assert_fails(bough_answer_find(pattern, text, 41, &answer, &(size_t){0}), BOUGH_ELIMIT,
                 "gave up");
    assert_fails(bough_answer_find(pattern, text, 42, &answer, &(size_t){0}), BOUGH_EINVAL,
                 "byte 41");
    bough_answer_pattern_free(pattern);
}
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_samples_are_those_of_forks_and_what_they_share_is_decoded_once),
        cmocka_unit_test(a_vote_counts_answers_by_samples_or_by_confidence),
        cmocka_unit_test(stopping_early_saves_tokens_and_never_changes_the_winner),
        cmocka_unit_test(a_reply_that_most_samples_agree_on_is_all_that_an_early_stop_decodes),
        cmocka_unit_test(a_reply_that_passes_outranks_any_score_and_any_majority),
        cmocka_unit_test(weak_samples_are_given_up),
        cmocka_unit_test(an_answer_is_the_last_match_without_its_blanks),
    };
    return RUN(tests);
}
