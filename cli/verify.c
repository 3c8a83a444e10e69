#include "verify.h"

#include "process.h"
#include "program.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHOICE(field) .offset = offsetof(struct verify_choice, field)

enum { DEFAULT_TIMEOUT_SECONDS = 10, MAX_TROUBLE_NOTICES = 3 };

/* Linux refuses to start a program with a variable of 128 KiB. */
enum { MAX_VARIABLE_BYTES = 100000 };

/* The shell's exit statuses. */
enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, FIRST_SIGNAL = 128, N_PLAIN_SIGNALS = 32 };

const struct flag verify_flags[] = {
    {0, "verify", "COMMAND", "gets a reply on stdin; exit 0 passes it", FLAG_TEXT, CHOICE(command)},
    {0, "verify-timeout", "S", "seconds after which it is killed, and fails (10)", FLAG_FLOAT,
     CHOICE(timeout_seconds), 0.001, 1e6},
    {0, "verify-partial", NULL, "it also gets unfinished replies, at each --unit", FLAG_SWITCH,
     CHOICE(partial)},
    {0},
};

const struct flag verify_jobs_flags[] = {
    {0, "verify-jobs", "N", "how many may run at once (1)", FLAG_INT, CHOICE(n_jobs), 1,
     MAX_PROCESSES},
    {0},
};

/* One at a time, since many a command works in a file of a fixed name. */
struct verify_choice verify_choice_default(void)
{
    return (struct verify_choice){.timeout_seconds = DEFAULT_TIMEOUT_SECONDS, .n_jobs = 1};
}

/* ---- The environment --------------------------------------------------------------------- */

struct environment {
    char **variables;
    char **finish; /* the one of them that differs from run to run */
    char *input;
};

static bool is_ours(const char *variable)
{
    static const char *const starts[] = {"BOUGH_INPUT=", "BOUGH_INPUT_FILE=", "BOUGH_FINISH="};
    for (size_t i = 0; i < LENGTH_OF(starts); i++)
        if (strncmp(variable, starts[i], strlen(starts[i])) == 0) return true;
    return false;
}

static bool environment_make(const char *line, struct environment *environment)
{
    size_t n_inherited = 0;
    while (environ[n_inherited]) n_inherited++;
    char **next = environment->variables = (char **)calloc(n_inherited + 4, sizeof *next);
    if (!next) return false;
    for (size_t i = 0; i < n_inherited; i++)
        if (!is_ours(environ[i])) *next++ = environ[i];
    environment->finish = next++;
    if (!line) return true;
    *next++ = "BOUGH_INPUT_FILE=/dev/fd/3";
    if (strlen(line) > MAX_VARIABLE_BYTES) return true;
    if (asprintf(next, "BOUGH_INPUT=%s", line) < 0) return false;
    environment->input = *next;
    return true;
}

/* ---- Verdicts ---------------------------------------------------------------------------- */

/* Cuts the last line that is not blank from the tail, and gives it without the blanks around it.
 * NULL if there is no more. */
static const char *take_line(struct outlet *outlet)
{
    char *start = outlet->tail, *end = start + outlet->n_tail_bytes;
    while (end > start && isspace((unsigned char)end[-1])) end--;
    if (end == start) return NULL;
    *end = '\0';
    char *line = end;
    while (line > start && line[-1] != '\n') line--;
    outlet->n_tail_bytes = (size_t)(line - start);
    while (isspace((unsigned char)*line)) line++;
    return line;
}

/* The last line that is a number and nothing else, so that "3 passed in 0.1s" is no score. */
static double find_score(struct outlet *out)
{
    bool is_cut = out->n_total_bytes > out->n_tail_bytes; /* then so may the first line be */
    double score;
    for (const char *line; (line = take_line(out)) && (out->n_tail_bytes || !is_cut);)
        if (read_decimal(line, &score) && isfinite(score)) return score;
    return NAN;
}

static void tell(const struct verifier *verifier, const char *what, const char *complaint)
{
    char where[48] = "";
    if (verifier->line) snprintf(where, sizeof where, "line %zu: ", verifier->line_number);
    notice("%sthe verifier %s%s%.200s", where, what, complaint ? ": " : "",
           complaint ? complaint : "");
}

/* The shell reports the death of its child as an exit status. */
static int signal_of(const struct process *process)
{
    if (process->state == PROCESS_SIGNALLED) return process->code;
    int number = process->code - FIRST_SIGNAL;
    return number > 0 && number < N_PLAIN_SIGNALS ? number : 0;
}

/* Counts and describes a run that did not end by itself. False for any other. */
static bool find_trouble(const struct verifier *verifier, const struct process *process, char *what,
                         size_t size)
{
    int number = signal_of(process);
    if (process->state == PROCESS_TIMED_OUT) {
        verifier->tally->n_timeouts++;
        snprintf(what, size, "timed out after %g s (--verify-timeout), and was killed",
                 verifier->choice->timeout_seconds);
    } else if (process->state == PROCESS_FLOODED) {
        verifier->tally->n_floods++;
        snprintf(what, size, "flooded its output with over %d MiB, and was killed", MAX_OUTPUT_MIB);
    } else if (number) {
        verifier->tally->n_signals++;
        snprintf(what, size, "died of signal %d (%s)", number, strsignal(number));
    } else {
        return false;
    }
    return true;
}

static bough_status judge(const struct verifier *verifier, struct process *process,
                          bough_candidate *candidate)
{
    static size_t n_troubles; /* over all lines of --input */
    struct verify_tally *tally = verifier->tally;
    const char *complaint = take_line(&process->err);
    char what[128];
    tally->n_runs++;
    if (find_trouble(verifier, process, what, sizeof what)) {
        if (++n_troubles <= MAX_TROUBLE_NOTICES || verifier->verbose)
            tell(verifier, what, process->state == PROCESS_FLOODED ? NULL : complaint);
        if (n_troubles == MAX_TROUBLE_NOTICES && !verifier->verbose)
            notice("further failures like these are only counted; --verbose shows each");
        return BOUGH_OK;
    }
    if (process->code == CANNOT_EXECUTE || process->code == NOT_FOUND) {
        snprintf(tally->error, sizeof tally->error, "--verify '%.150s' %s (exit %d)%s%.150s",
                 verifier->choice->command,
                 process->code == NOT_FOUND ? "was not found" : "cannot be executed", process->code,
                 complaint ? ": " : "", complaint ? complaint : "");
        return BOUGH_ENOTFOUND;
    }

    candidate->passed = process->code == 0;
    candidate->score = find_score(&process->out);
    tally->n_passed += candidate->passed;
    if (!candidate->passed && complaint)
        snprintf(tally->complaint, sizeof tally->complaint, "%s", complaint);
    snprintf(what, sizeof what, "exited with %d", process->code);
    if (verifier->verbose) tell(verifier, what, complaint);
    return BOUGH_OK;
}

/* ---- Running ----------------------------------------------------------------------------- */

static bough_status cannot_start(const struct verifier *verifier, const char *cause)
{
    snprintf(verifier->tally->error, sizeof verifier->tally->error,
             "--verify: cannot start /bin/sh with its input in a temporary file: %s", cause);
    return BOUGH_EIO;
}

static bough_status start(const struct verifier *verifier, const struct environment *environment,
                          const bough_candidate *candidate, struct process *process)
{
    static char *const finishes[] = {[BOUGH_FINISH_NONE] = "BOUGH_FINISH=none",
                                     [BOUGH_FINISH_STOP] = "BOUGH_FINISH=stop",
                                     [BOUGH_FINISH_LENGTH] = "BOUGH_FINISH=length"};
    *environment->finish = finishes[candidate->finish];
    const struct command command = {.text = verifier->choice->command,
                                    .environment = environment->variables,
                                    .input = candidate->text,
                                    .n_input_bytes = candidate->n_bytes,
                                    .extra = verifier->line,
                                    .n_extra_bytes = verifier->line ? strlen(verifier->line) : 0,
                                    .timeout_ms = 1e3 * verifier->choice->timeout_seconds};
    int error = process_start(&command, process);
    return error ? cannot_start(verifier, strerror(error)) : BOUGH_OK;
}

static bough_status run_all(const struct verifier *verifier, const struct environment *environment,
                            bough_candidate *const *candidates, size_t n, struct process *processes,
                            size_t n_jobs)
{
    bough_candidate *checked[MAX_PROCESSES] = {0}; /* by each of the processes */
    size_t n_started = 0;
    while (!interrupted(NULL)) {
        bool any_runs = false;
        for (size_t i = 0; i < n_jobs; i++) {
            bough_status status = BOUGH_OK;
            if (checked[i] && processes[i].state != PROCESS_RUNNING) {
                status = judge(verifier, &processes[i], checked[i]);
                checked[i] = NULL;
            }
            if (status == BOUGH_OK && !checked[i] && n_started < n &&
                elapsed_ms() < verifier->deadline_ms) {
                checked[i] = candidates[n_started++];
                status = start(verifier, environment, checked[i], &processes[i]);
            }
            if (status != BOUGH_OK) return status;
            any_runs |= checked[i] != NULL;
        }
        if (!any_runs) break;
        process_poll(processes, n_jobs);
    }
    return BOUGH_OK;
}

bough_status verify_candidates(bough_candidate *const *candidates, size_t n, void *user)
{
    const struct verifier *verifier = user;
    for (size_t i = 0; i < n; i++) candidates[i]->passed = false;

    size_t n_jobs = (size_t)verifier->choice->n_jobs;
    struct process *processes = calloc(n_jobs, sizeof *processes);
    struct environment environment = {0};
    bough_status status = processes && environment_make(verifier->line, &environment)
                              ? run_all(verifier, &environment, candidates, n, processes, n_jobs)
                              : cannot_start(verifier, "out of memory");
    if (processes) process_end_all(processes, n_jobs);
    free(processes);
    free(environment.input);
    free((void *)environment.variables);
    return status;
}
