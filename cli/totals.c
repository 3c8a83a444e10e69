#include "totals.h"

#include "screen.h"
#include "stats.h"

#include <string.h>

enum { FRAME_MS = 100, BAR_COLUMNS = 20 };

void totals_add(struct totals *totals, const struct outcome *outcome, size_t n_cached_tokens)
{
    totals->n_prompt_tokens += outcome->n_prompt_tokens;
    totals->n_cached_tokens += n_cached_tokens;
    totals->n_generated += outcome->n_generated;
    totals->n_out_of_time += outcome->search.end == BOUGH_SEARCH_SECONDS;
    totals->prefill_ms += outcome->prefilled_ms - outcome->loaded_ms;
    totals->scorer_seconds += outcome->search.scorer_seconds;

    const struct verify_tally *own = &outcome->verified;
    struct verify_tally *all = &totals->verified;
    all->n_runs += own->n_runs;
    all->n_passed += own->n_passed;
    all->n_timeouts += own->n_timeouts;
    all->n_floods += own->n_floods;
    all->n_signals += own->n_signals;
    if (own->complaint[0]) memcpy(all->complaint, own->complaint, sizeof all->complaint);
}

static size_t count_done(const struct totals *totals)
{
    size_t n_done = 0;
    for (size_t i = 0; i < LENGTH_OF(totals->n_by_status); i++) n_done += totals->n_by_status[i];
    return n_done;
}

void totals_show(struct totals *totals, size_t n_running)
{
    if (!totals->shows || elapsed_ms() < totals->next_frame_ms) return;
    totals->next_frame_ms = elapsed_ms() + FRAME_MS;
    size_t n_done = count_done(totals), n_new = n_done - totals->n_kept;
    char line[200], left[48] = "";
    if (totals->n_lines < n_done || totals->n_lines == 0) {
        snprintf(line, sizeof line, " %zu lines done, %zu running", n_done, n_running);
    } else {
        double seconds = (elapsed_ms() - totals->started_ms) / 1e3;
        long n_seconds =
            n_new ? lround(seconds * (double)(totals->n_lines - n_done) / (double)n_new) : 0;
        if (n_new) snprintf(left, sizeof left, ", %ld:%02ld left", n_seconds / 60, n_seconds % 60);
        snprintf(line, sizeof line, " [%-*.*s] %zu of %zu lines, %zu running%s", BAR_COLUMNS,
                 (int)(BAR_COLUMNS * n_done / totals->n_lines), "####################", n_done,
                 totals->n_lines, n_running, left);
    }
    status_show(line, screen_of(stderr).n_columns);
}

void totals_print(const struct totals *totals, const struct job *job, size_t n_steps)
{
    const struct screen screen = screen_of(stderr);
    double ms = elapsed_ms() - totals->started_ms;
    fprintf(stderr, "%slines     %zu done in %.1f s", screen.dim, totals->n_written, ms / 1e3);
    if (totals->n_kept) fprintf(stderr, "; %zu of them by an earlier run", totals->n_kept);
    fprintf(stderr, "\nprompts   %zu tokens, of which %zu were read, in %.0f ms\n",
            totals->n_prompt_tokens, totals->n_prompt_tokens - totals->n_cached_tokens,
            totals->prefill_ms);
    fprintf(stderr, "generated %zu token%s, %zu step%s\n", totals->n_generated,
            plural(totals->n_generated), n_steps, plural(n_steps));
    if (job->verify.command) stats_print_verifier(&totals->verified, totals->scorer_seconds);
    fputs(screen.plain, stderr);
    if (totals->n_out_of_time)
        notice("--budget-seconds ended %zu of the searches", totals->n_out_of_time);
}

int totals_explain(const struct totals *totals, const struct job *job)
{
    size_t n_unmatched = totals->n_by_status[EXIT_NO_MATCH], n_done = count_done(totals);
    const char *complaint = totals->verified.complaint;
    if (n_unmatched)
        notice("%zu of %zu lines have no reply%s%s%s", n_unmatched, n_done,
               job->verify.command ? " that passed --verify"
               : job->answer       ? " with a match for --answer"
                                   : "",
               *complaint ? "; it last said: " : "", complaint);
    if (totals->n_by_status[EXIT_BAD_INPUT])
        return fail("%zu of %zu lines could not be run", totals->n_by_status[EXIT_BAD_INPUT],
                    n_done);
    return n_unmatched ? EXIT_NO_MATCH : EXIT_OK;
}
