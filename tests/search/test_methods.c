/* Each method against the enumerated truth. */
#include "search/toy.h"

#include <math.h>
#include <string.h>

static bool has_no_cc(const char *text)
{
    return !strstr(text, "cc");
}

/* The empty reply, which is the first, has no answer and so ranks last. */
static const struct toy_reply *true_best(double length_penalty, bool (*allows)(const char *))
{
    const struct toy_reply *best = NULL;
    double top = -INFINITY;
    for (const struct toy_reply *reply = toy_replies + 1; reply < toy_replies + N_TOY_REPLIES;
         reply++) {
        double score = reply->logprob / pow(reply->n_tokens, length_penalty);
        if (score <= top || (allows && !allows(reply->text))) continue;
        top = score;
        best = reply;
    }
    CHECK(best, "nothing is allowed");
    return best;
}

/* ---- Beam search ------------------------------------------------------------------------- */

TEST(a_wide_beam_finds_the_true_best_on_every_kind_of_model)
{
    int n_greedy_misses = 0;
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        bough_branch root = toy_open(kind, 8);
        for (int tenths = 0; tenths <= 10; tenths += 5) {
            bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 1);
            options.length_penalty = (float)tenths / 10;
            const struct toy_reply *best = true_best(options.length_penalty, NULL);
            assert_ok(search_from(root, &options));
            n_greedy_misses += strcmp(found.candidates[0]->text, best->text) != 0;

            options.width = 108;
            assert_ok(search_from(root, &options));
            assert_int_equal(found.info.end, BOUGH_SEARCH_FINISHED);
            assert_int_equal(found.n, N_TOY_REPLIES);
            assert_string_equal(found.candidates[0]->text, best->text);
            for (size_t i = 0; i < found.n; i++) {
                const bough_candidate *got = found.candidates[i];
                const struct toy_reply *reply = toy_reply(got->text);
                assert_float_equal(got->logprob, reply->text_logprob, TOLERANCE);
                assert_float_equal(got->score,
                                   reply->logprob / pow(reply->n_tokens, options.length_penalty),
                                   TOLERANCE);
                assert_int_equal(got->finish, got->n_tokens < TOY_LENGTH ? BOUGH_FINISH_STOP
                                                                         : BOUGH_FINISH_LENGTH);
            }
        }
    }
    assert_true(n_greedy_misses > 0);
}

static bool is_two_or_three_without_a(const char *text)
{
    return !strchr(text, 'a') && (strlen(text) == 2 || strlen(text) == 3);
}

TEST(a_beam_finds_the_likeliest_sentence_of_its_grammar_and_bias)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    set_gbnf(root, "root ::= [abc]{2,3}");
    BIAS(root, {token_for("a"), -INFINITY});
    bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 16);
    assert_ok(search_from(root, &options));
    assert_int_equal(found.n, 4 + 8);
    const struct toy_reply *best = true_best(1, is_two_or_three_without_a);
    assert_string_equal(found.candidates[0]->text, best->text);
    assert_float_equal(found.candidates[0]->score, best->logprob / best->n_tokens, TOLERANCE);

    BIAS(root, {token_for("a"), 9});
    assert_ok(search_from(root, &options));
    assert_string_equal(found.candidates[0]->text, "aaa");
    assert_float_equal(found.candidates[0]->logprob, toy_reply("aaa")->text_logprob, TOLERANCE);
}

/* A plain beam search over the table, with the end token out of the way. */
static void expect_beams(int width, double diversity)
{
    struct beam {
        size_t reply;
        double key;
    } beams[9] = {{0, 0}};
    size_t n_beams = 1;
    for (int depth = 0; depth < TOY_LENGTH; depth++) {
        struct beam next[27];
        for (size_t i = 0; i < 3 * n_beams; i++) {
            size_t first = 3 * beams[i / 3].reply + 1, child = first + i % 3;
            next[i] = (struct beam){child, toy_replies[child].text_logprob};
            for (size_t other = first; other < first + 3; other++)
                next[i].key -=
                    diversity * (toy_replies[other].text_logprob > toy_replies[child].text_logprob);
        }
        size_t n_next = 3 * n_beams;
        for (n_beams = 0; n_beams < MIN((size_t)width, n_next); n_beams++) {
            struct beam *best = next;
            for (size_t i = 1; i < n_next; i++) best = next[i].key > best->key ? &next[i] : best;
            beams[n_beams] = *best;
            best->key = -INFINITY;
        }
    }
    assert_int_equal(found.n, n_beams);
    for (size_t i = 0; i < n_beams; i++)
        assert_non_null(found_text(toy_replies[beams[i].reply].text));
}

TEST(a_narrow_beam_keeps_what_a_plain_one_does_with_and_without_diversity)
{
    for (int32_t n_sequences = 2; n_sequences <= 8; n_sequences *= 4) {
        bough_branch root = toy_open(TINY_PLAIN, n_sequences);
        BIAS(root, {token_for(END), -INFINITY});
        for (int i = 0; i < 6; i++) {
            bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 2 + i % 3);
            options.diversity = i < 3 ? 0 : 5;
            spy.n_passes = 0;
            assert_ok(search_from(root, &options));
            expect_beams(options.width, options.diversity);
            if (n_sequences == 8) assert_int_equal(spy.n_passes, TOY_LENGTH - 1);
        }
    }
}

/* The number of letters that are the target's, from the start. */
static bough_status score_beginning(bough_candidate *const *candidates, size_t n, void *target)
{
    for (size_t i = 0; i < n; i++) {
        size_t same = 0;
        while (candidates[i]->text[same] && candidates[i]->text[same] == ((char *)target)[same])
            same++;
        candidates[i]->score = (double)same;
    }
    return BOUGH_OK;
}

static char *least_likely(void)
{
    struct toy_reply *worst = &toy_replies[N_TOY_REPLIES - 1];
    for (struct toy_reply *reply = toy_replies; reply < toy_replies + N_TOY_REPLIES; reply++)
        if (strlen(reply->text) == TOY_LENGTH && reply->logprob < worst->logprob) worst = reply;
    return worst->text;
}

TEST(a_scorer_of_unfinished_replies_leads_a_narrow_beam)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 1);
    options.scorer = score_beginning;
    options.scorer_user = least_likely();
    assert_ok(search_from(root, &options));
    assert_null(found_text(least_likely()));

    BIAS(root, {token_for(END), -INFINITY});
    options.scores_unfinished = true;
    assert_ok(search_from(root, &options));
    assert_string_equal(found.candidates[0]->text, least_likely());
    assert_int_equal(found.info.n_tokens, TOY_LENGTH);
}

static bough_status score_short_units(bough_candidate *const *candidates, size_t n, void *user)
{
    (void)user;
    for (size_t i = 0; i < n; i++) {
        const bough_candidate *seen = candidates[i];
        CHECK(seen->finish || seen->text[seen->n_bytes - 1] == 'b', "'%s' is no unit", seen->text);
        candidates[i]->score = (double)strspn(seen->text, "b");
    }
    return BOUGH_OK;
}

TEST(a_beam_by_units_keeps_the_best_of_each_round)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for(END), -INFINITY});
    toy_track(root, NULL, 'b');
    bough_search_options options = toy_options(BOUGH_SEARCH_BEAM, 1);
    options.max_tokens = 10;
    options.max_children = 48;
    options.scorer = score_short_units;
    options.scores_unfinished = true;
    assert_ok(search_from(root, &options));
    assert_string_equal(found.candidates[0]->text, "bbbbbbbbbb");
    assert_true(found.info.n_pruned > 0);
}

/* ---- MCTS -------------------------------------------------------------------------------- */

static bough_status pass_only(bough_candidate *const *candidates, size_t n, void *target)
{
    for (size_t i = 0; i < n; i++) candidates[i]->passed = strcmp(candidates[i]->text, target) == 0;
    return BOUGH_OK;
}

TEST(mcts_finds_a_planted_reward_and_makes_no_reply_twice)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        bough_branch root = toy_open(kind, 8);
        bough_search_options options = toy_options(BOUGH_SEARCH_MCTS, 4);
        options.scorer = pass_only;
        options.scorer_user = least_likely();
        options.budget_tokens = 0;
        spy.most_tokens = 0;
        assert_ok(search_from(root, &options));
        assert_int_equal(found.info.end, BOUGH_SEARCH_FINISHED);
        assert_string_equal(found.candidates[0]->text, least_likely());
        assert_true(found.candidates[0]->passed && !found.candidates[1]->passed);
        assert_int_equal(found.n, N_TOY_REPLIES);
        assert_int_equal(found.info.n_tokens, 1 + 3 + 9 + 27);
        assert_true(spy.most_tokens >= 3);
    }
}

/* One of 3^12 replies, which sampling would take some 100,000 tokens to come near. */
TEST(mcts_follows_a_graded_reward_where_sampling_cannot)
{
    char target[] = "cabbacbcaacb";
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for(END), -INFINITY});
    for (int mode = 0; mode < 3; mode++) {
        bough_search_options options =
            toy_options(mode ? BOUGH_SEARCH_MCTS : BOUGH_SEARCH_BEST, mode ? 4 : 160);
        options.max_tokens = sizeof target - 1;
        options.budget_tokens = 1500;
        options.scorer = score_beginning;
        options.scorer_user = target;
        options.scores_unfinished = options.no_rollouts = mode == 2;
        assert_ok(search_from(root, &options));
        print_message("mode %d: %s after %zu tokens\n", mode, found.candidates[0]->text,
                      found.info.n_tokens);
        assert_int_equal(strcmp(found.candidates[0]->text, target) == 0, mode > 0);
    }
}

TEST(mcts_by_units_finds_a_planted_reward)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for(END), -INFINITY});
    toy_track(root, NULL, 'b');
    for (int no_rollouts = 0; no_rollouts < 2; no_rollouts++) {
        bough_search_options options = toy_options(BOUGH_SEARCH_MCTS, 4);
        options.max_tokens = 6;
        options.max_children = 24;
        options.budget_tokens = 1200;
        options.scorer = score_short_units;
        options.scores_unfinished = true;
        options.no_rollouts = no_rollouts;
        assert_ok(search_from(root, &options));
        assert_string_equal(found.candidates[0]->text, "bbbbbb");
    }
}

TEST(mcts_without_rollouts_shows_its_main_line_when_nothing_has_finished)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for(END), -INFINITY});
    char target[] = "cabbacbcaacb";
    bough_search_options options = toy_options(BOUGH_SEARCH_MCTS, 1);
    options.max_tokens = 100;
    options.budget_tokens = 40;
    options.scorer = score_beginning;
    options.scorer_user = target;
    options.scores_unfinished = options.no_rollouts = true;
    assert_ok(search_from(root, &options));
    assert_int_equal(found.info.end, BOUGH_SEARCH_TOKENS);
    assert_int_equal(found.candidates[0]->finish, BOUGH_FINISH_NONE);
    assert_memory_equal(found.candidates[0]->text, target, 4);
}

/* ---- SMC --------------------------------------------------------------------------------- */

/* After "a" it allows one way on, and after "b" nine. A mask at the first token cannot see that. */
static const char *const LOPSIDED = "root ::= \"aaa\" | \"b\" [abc] [abc]";

static double lopsided_weight(const char *text)
{
    return strlen(text) == 3 && (text[0] == 'b' || strcmp(text, "aaa") == 0);
}

/* The total variation from the model's distribution times `weight`, and that one's mass. */
static double distance_from(double (*weight)(const char *), bool weighted, double *mass)
{
    *mass = 0;
    for (size_t i = 0; i < N_TOY_REPLIES; i++)
        *mass += exp(toy_replies[i].logprob) * weight(toy_replies[i].text);
    double n_samples = 0, sum = 0;
    for (size_t i = 0; i < found.n; i++) n_samples += (double)found.candidates[i]->n_samples;
    for (size_t i = 0; i < N_TOY_REPLIES; i++) {
        const bough_candidate *got = found_text(toy_replies[i].text);
        double share = !got ? 0 : weighted ? got->weight : (double)got->n_samples / n_samples;
        sum += fabs(share - exp(toy_replies[i].logprob) * weight(toy_replies[i].text) / *mass);
    }
    return sum / 2;
}

TEST(smc_approaches_the_conditional_distribution_and_masking_does_not)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    set_gbnf(root, LOPSIDED);
    double mass, last = 1;
    for (int32_t width = 16; width <= 65536; width *= 64) {
        bough_search_options options = toy_options(BOUGH_SEARCH_BEST, width);
        assert_ok(search_from(root, &options));
        double masked = distance_from(lopsided_weight, false, &mass);
        options.method = BOUGH_SEARCH_SMC;
        assert_ok(search_from(root, &options));
        double smc = distance_from(lopsided_weight, true, &mass);
        print_message("%5d samples: masking is %.3f off, SMC %.3f\n", width, masked, smc);
        assert_true(masked > 0.2 && smc < last);
        last = smc;
    }
    assert_true(last < 0.015);
    assert_float_equal(found.info.log_evidence, log(mass), 0.03);
}

static bough_status score_letters(bough_candidate *const *candidates, size_t n, void *user)
{
    (void)user;
    for (size_t i = 0; i < n; i++) {
        candidates[i]->passed = has_no_cc(candidates[i]->text);
        candidates[i]->score = 0;
        for (const char *c = candidates[i]->text; *c; c++) candidates[i]->score += *c == 'c';
    }
    return BOUGH_OK;
}

static double letters_weight(const char *text)
{
    double score = 0;
    for (const char *c = text; *c; c++) score += *c == 'c' ? 1 : *c == 'a' ? -0.5 : 0;
    return has_no_cc(text) * exp(score);
}

TEST(smc_weighs_by_bias_and_scorer_however_often_it_resamples)
{
    bough_branch root = toy_open(TINY_PLAIN, 8);
    BIAS(root, {token_for("a"), -0.5F});
    for (int mode = 0; mode < 8; mode++) {
        bough_search_options options = toy_options(BOUGH_SEARCH_SMC, 30000);
        options.scorer = score_letters;
        options.resample_below = mode & 1 ? 1 : 0;
        options.scores_unfinished = mode & 2;
        toy_track(root, NULL, mode & 4 ? 'b' : 0);
        assert_ok(search_from(root, &options));
        double mass, off = distance_from(letters_weight, true, &mass);
        CHECK(off < 0.04, "mode %d is %.3f off", mode, off);
        assert_float_equal(found.info.log_evidence, log(mass), 0.04);
        assert_int_equal(found.info.n_resamplings > 0, mode & 1);
    }
}
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wide_beam_finds_the_true_best_on_every_kind_of_model),
        cmocka_unit_test(a_beam_finds_the_likeliest_sentence_of_its_grammar_and_bias),
        cmocka_unit_test(a_narrow_beam_keeps_what_a_plain_one_does_with_and_without_diversity),
        cmocka_unit_test(a_scorer_of_unfinished_replies_leads_a_narrow_beam),
        cmocka_unit_test(a_beam_by_units_keeps_the_best_of_each_round),
        cmocka_unit_test(mcts_finds_a_planted_reward_and_makes_no_reply_twice),
        cmocka_unit_test(mcts_follows_a_graded_reward_where_sampling_cannot),
        cmocka_unit_test(mcts_by_units_finds_a_planted_reward),
        cmocka_unit_test(mcts_without_rollouts_shows_its_main_line_when_nothing_has_finished),
        cmocka_unit_test(smc_approaches_the_conditional_distribution_and_masking_does_not),
        cmocka_unit_test(smc_weighs_by_bias_and_scorer_however_often_it_resamples),
    };
    return RUN(tests);
}
