#include "../../cli/pick.h"

#include "base/util.h"
#include "support/test.h"

#include <string.h>

struct ballot {
    struct reply replies[8];
    struct outcome outcome;
    bool answered;
};

/* Each reply has 10 tokens, and the mean that is given for it. */
static size_t hold(struct ballot *ballot, enum pick_rule rule, const char *regex,
                   const char *const *texts, const double *means)
{
    *ballot = (struct ballot){.outcome.replies = ballot->replies};
    for (size_t i = 0; texts[i]; i++, ballot->outcome.n_replies++)
        ballot->replies[i] = (struct reply){(char *)texts[i], strlen(texts[i]), .n_tokens = 10,
                                            .logprob = means ? 10 * means[i] : -1};
    bough_answer_pattern *pattern = NULL;
    if (regex) assert_int_equal(bough_answer_pattern_compile(regex, &pattern), BOUGH_OK);
    ballot->answered = pick(rule, pattern, &ballot->outcome);
    bough_answer_pattern_free(pattern);
    return ballot->outcome.picked;
}

TEST(logprob_compares_means_and_puts_empty_replies_last)
{
    struct reply replies[] = {{.n_tokens = 0},
                              {.n_tokens = 1, .logprob = -2},
                              {.n_tokens = 10, .logprob = -5},
                              {.n_tokens = 20, .logprob = -10}};
    struct outcome outcome = {replies, .n_replies = COUNT_OF(replies)};
    assert_true(pick(PICK_LOGPROB, NULL, &outcome));
    assert_int_equal(outcome.picked, 2);
    assert_true(pick(PICK_ALL, NULL, &outcome));
    assert_int_equal(outcome.picked, 0);
}

TEST(a_text_cut_short_of_its_grammar_ranks_last_and_forced_tokens_do_not_count)
{
    struct reply replies[] = {{"a", 1, .n_tokens = 10, .logprob = -1, .cut_short = true},
                              {"a", 1, .n_tokens = 10, .logprob = -1, .cut_short = true},
                              {"b", 1, .n_tokens = 10, .n_forced = 8, .logprob = -4},
                              {"c", 1, .n_tokens = 10, .logprob = -10}};
    struct outcome outcome = {replies, .n_replies = COUNT_OF(replies)};
    assert_true(pick(PICK_LOGPROB, NULL, &outcome));
    assert_int_equal(outcome.picked, 3);
    assert_true(pick(PICK_VOTE, NULL, &outcome));
    assert_int_equal(outcome.picked, 3);
}

TEST(votes_beat_means_which_break_ties)
{
    struct ballot ballot;
    const char *texts[] = {"no", " yes\n", "yes", "Yes", "", "", " ", NULL};
    assert_int_equal(hold(&ballot, PICK_VOTE, NULL, texts, (double[]){-1, -3, -2, -1, 0, 0, 0}), 2);
    assert_int_equal(ballot.replies[1].n_votes, 2);
    assert_int_equal(ballot.replies[4].n_votes, 0);

    const char *tied[] = {"a", "b", "a", "b", NULL};
    assert_int_equal(hold(&ballot, PICK_VOTE, NULL, tied, (double[]){-2, -2, -2, -1}), 3);
    assert_int_equal(hold(&ballot, PICK_VOTE, NULL, tied, NULL), 0);
}

TEST(replies_without_a_match_do_not_count)
{
    struct ballot ballot;
    const char *texts[] = {"none", "none", "none", "so 7", NULL};
    const double means[] = {-2, -1, -2, -3};
    assert_int_equal(hold(&ballot, PICK_VOTE, "\\d+", texts, means), 3);
    assert_int_equal(hold(&ballot, PICK_LOGPROB, "\\d+", texts, means), 3);
    assert_true(ballot.answered);
    assert_int_equal(hold(&ballot, PICK_VOTE, "x", texts, means), 1);
    assert_false(ballot.answered);
}

TEST(the_answer_is_the_last_match_or_its_group)
{
    const char *const cases[][3] = {
        {"\\d+", "12 + 30 = 42.", "42"},     {"\\d*", "12 or 42.", "42"},
        {"= (\\d+)(\\.)", "x = 42.", "42"},  {"is(.*)\\.", "It is  Paris .", "Paris"},
        {"a(1)|b(2)", "a1 b2", "2"},         {"a(1)|b", "a1 b", "b"},
        {"\\w+", "à Besançon!", "Besançon"}, {"^\\w+", "Yes, or no", "Yes"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ballot ballot;
        hold(&ballot, PICK_VOTE, cases[i][0], (const char *[]){cases[i][1], NULL}, NULL);
        assert_int_equal(ballot.replies[0].n_answer_bytes, strlen(cases[i][2]));
        assert_memory_equal(ballot.replies[0].answer, cases[i][2], strlen(cases[i][2]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logprob_compares_means_and_puts_empty_replies_last),
        cmocka_unit_test(a_text_cut_short_of_its_grammar_ranks_last_and_forced_tokens_do_not_count),
        cmocka_unit_test(votes_beat_means_which_break_ties),
        cmocka_unit_test(replies_without_a_match_do_not_count),
        cmocka_unit_test(the_answer_is_the_last_match_or_its_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
