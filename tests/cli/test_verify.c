#include "../../cli/process.h"
#include "../../cli/program.h"
#include "../../cli/verify.h"

#include "base/util.h"
#include "support/test.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

struct trial {
    struct verify_choice choice;
    const char *line;
    double deadline_ms; /* from now; 0 is none */

    bough_candidate candidates[8];
    struct verify_tally tally;
    char notice[400];
    double ms;
};

static struct trial trial_of(const char *command)
{
    struct trial trial = {.choice = verify_choice_default()};
    trial.choice.command = command;
    trial.choice.timeout_seconds = 60;
    return trial;
}

/* `texts` end in NULL. Whatever happens, no child is left, not even a dead one. */
static bough_status hold(struct trial *trial, const char *const *texts)
{
    bough_candidate *pointers[COUNT_OF(trial->candidates)];
    size_t n = 0;
    for (; texts[n]; n++) {
        trial->candidates[n] = (bough_candidate){.text = texts[n],
                                                 .n_bytes = strlen(texts[n]),
                                                 .finish = BOUGH_FINISH_STOP,
                                                 .passed = true,
                                                 .score = NAN};
        pointers[n] = &trial->candidates[n];
    }
    double start_ms = elapsed_ms();
    struct verifier verifier = {&trial->choice, .verbose = true, trial->line,
                                .deadline_ms =
                                    trial->deadline_ms ? start_ms + trial->deadline_ms : INFINITY,
                                &trial->tally};
    notice_capture(trial->notice, sizeof trial->notice);
    bough_status status = verify_candidates(pointers, n, &verifier);
    notice_capture(NULL, 0);
    trial->ms = elapsed_ms() - start_ms;
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
    return status;
}

#define HOLD(trial, ...) hold(trial, (const char *[]){__VA_ARGS__, NULL})

static char *long_text(size_t n_bytes)
{
    char *text = calloc(n_bytes + 1, 1);
    assert_non_null(text);
    return memset(text, 'a', n_bytes);
}

TEST(the_score_is_the_last_line_that_is_a_number)
{
    const struct {
        const char *printed;
        double score;
    } cases[] = {{"0.25", 0.25},  {" -3e2 \r\n\n", -300}, {"1\n2\n3 passed in 0.1s\n", 2},
                 {"", NAN},       {"score: 4", NAN},      {"nan\ninf\n1e999\n0x10\n-\n", NAN},
                 {"\n\n7\nok", 7}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial trial = trial_of("cat; echo 99 >&2");
        assert_ok(HOLD(&trial, cases[i].printed));
        double score = trial.candidates[0].score;
        CHECK(trial.candidates[0].passed, "case %zu", i);
        CHECK(isnan(cases[i].score) ? isnan(score) : score == cases[i].score, "case %zu", i);
    }
    struct trial trial = trial_of("seq 100000; exit 3");
    assert_ok(HOLD(&trial, ""));
    assert_true(!trial.candidates[0].passed && trial.candidates[0].score == 100000);

    /* The end of a line whose start has been dropped. */
    trial = trial_of("printf 'x%05000d\\n' 1");
    assert_ok(HOLD(&trial, ""));
    assert_true(isnan(trial.candidates[0].score));
}

TEST(a_candidate_is_only_ever_input)
{
    struct trial trial = trial_of("test $# = 0 && test \"$(cat)\" = '$(exit 1); `false` \"'");
    assert_ok(HOLD(&trial, "$(exit 1); `false` \"", "other"));
    assert_true(trial.candidates[0].passed && !trial.candidates[1].passed);

    char *text = long_text(1 << 20);
    trial = trial_of("true");
    assert_ok(HOLD(&trial, text));
    assert_true(trial.candidates[0].passed);
    trial = trial_of("wc -c");
    assert_ok(HOLD(&trial, text));
    assert_true(trial.candidates[0].score == 1 << 20);
    free(text);
}

TEST(the_line_comes_in_a_variable_and_a_file)
{
    setenv("BOUGH_INPUT", "inherited", 1);
    struct trial trial = trial_of("test \"${BOUGH_INPUT-none}.$BOUGH_FINISH\" = none.stop");
    assert_ok(HOLD(&trial, ""));
    assert_true(trial.candidates[0].passed);

    trial =
        trial_of("test \"$BOUGH_INPUT\" = \"$(cat $BOUGH_INPUT_FILE)\" && echo ${#BOUGH_INPUT}");
    trial.line = "{\"a\": \"$(b) `c`\"}";
    assert_ok(HOLD(&trial, "", ""));
    assert_true(trial.candidates[1].score == (double)strlen(trial.line));

    char *line = long_text(1 << 18);
    trial = trial_of("test -z \"$BOUGH_INPUT\" && wc -c <$BOUGH_INPUT_FILE");
    trial.line = line;
    assert_ok(HOLD(&trial, ""));
    assert_true(trial.candidates[0].score == 1 << 18);
    free(line);
}

TEST(one_that_is_missing_ends_the_search)
{
    struct trial trial = trial_of("./no-such-verifier");
    assert_int_equal(HOLD(&trial, "", ""), BOUGH_ENOTFOUND);
    assert_non_null(strstr(trial.tally.error, "'./no-such-verifier' was not found"));
    assert_int_equal(trial.tally.n_runs, 1);
    trial = trial_of("/dev/null");
    assert_int_equal(HOLD(&trial, ""), BOUGH_ENOTFOUND);
    assert_non_null(strstr(trial.tally.error, "cannot be executed"));
}

TEST(hangs_floods_and_signals_fail_one_candidate_each)
{
    struct trial trial = trial_of("eval \"$(cat)\"");
    trial.choice.n_jobs = 2;
    assert_ok(HOLD(&trial, "yes", "yes >&2", "kill -s SEGV $$", "sh -c 'kill -s KILL $$'; exit $?",
                   "kill 0", "yes | head -n 1"));
    for (size_t i = 0; i < 6; i++) assert_int_equal(trial.candidates[i].passed, i == 5);
    assert_int_equal(trial.tally.n_floods, 2);
    assert_int_equal(trial.tally.n_signals, 3);

    trial = trial_of("eval \"$(cat)\"");
    trial.choice.timeout_seconds = 0.2F;
    trial.choice.n_jobs = 3;
    assert_ok(HOLD(&trial, "trap '' TERM; sleep 60", "exec >&- 2>&-; sleep 60", "kill -s STOP $$"));
    assert_int_equal(trial.tally.n_timeouts, 3);
    assert_non_null(strstr(trial.notice, "timed out after 0.2 s"));
    assert_true(trial.ms < 20000);
}

TEST(what_it_leaves_behind_is_killed_and_not_waited_for)
{
    struct trial trial = trial_of("eval \"$(cat)\"");
    /* The second leaves the process group. The reader of the pipe sees to it that it has. */
    assert_ok(HOLD(&trial, "sleep 60 & echo $!",
                   "(setsid sh -c 'echo $$; exec sleep 60' &) | head -n 1"));
    for (size_t i = 0; i < 2; i++) {
        assert_true(trial.candidates[i].passed && trial.candidates[i].score > 1);
        assert_int_equal(kill((pid_t)trial.candidates[i].score, 0), -1);
    }
    assert_true(trial.ms < 20000);
}

TEST(jobs_run_together_up_to_their_number_and_none_starts_after_the_deadline)
{
    struct trial trial = trial_of("sleep 0.6");
    trial.choice.n_jobs = 2;
    trial.deadline_ms = 500;
    assert_ok(HOLD(&trial, "", "", ""));
    assert_int_equal(trial.tally.n_runs, 2);
    assert_true(trial.candidates[1].passed && !trial.candidates[2].passed);
}

int main(void)
{
    program_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_score_is_the_last_line_that_is_a_number),
        cmocka_unit_test(a_candidate_is_only_ever_input),
        cmocka_unit_test(the_line_comes_in_a_variable_and_a_file),
        cmocka_unit_test(one_that_is_missing_ends_the_search),
        cmocka_unit_test(hangs_floods_and_signals_fail_one_candidate_each),
        cmocka_unit_test(what_it_leaves_behind_is_killed_and_not_waited_for),
        cmocka_unit_test(jobs_run_together_up_to_their_number_and_none_starts_after_the_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
