#include "stats.h"

#include "program.h"
#include "screen.h"

#include <inttypes.h>

static void print_rate(const char *label, size_t n_tokens, double ms)
{
    fprintf(stderr, "%-10s%zu token%s in %.0f ms, %.0f tokens/s", label, n_tokens, plural(n_tokens),
            ms, ms > 0 ? 1e3 * (double)n_tokens / ms : 0);
}

static void print_guesses(const bough_drafter_stats *draft)
{
    fprintf(stderr, "draft     %" PRIu64 " guessed, %" PRIu64 " kept", draft->n_guessed,
            draft->n_right);
    if (draft->n_guessed)
        fprintf(stderr, " (%.0f%%)", 100.0 * (double)draft->n_right / (double)draft->n_guessed);
    fputc('\n', stderr);
}

static void print_prompt(const struct assets *assets, const struct outcome *outcome)
{
    const struct saved *saved = &assets->saved;
    if (saved->snapshot)
        fprintf(stderr, "loaded    %zu %s, %zu token%s\n", saved->n_leaves,
                saved->n_leaves == 1 ? "leaf" : "leaves", saved->info.n_tokens,
                plural(saved->info.n_tokens));
    const struct pictures *pictures = &assets->pictures;
    if (pictures->n_items)
        fprintf(stderr, "pictures  %zu encoded in %.0f ms\n", pictures->n_items,
                pictures->encode_ms);
    if (outcome->n_prompt_tokens == 0) return;
    print_rate("prompt", outcome->n_prompt_tokens * (saved->snapshot ? saved->n_leaves : 1),
               outcome->prefilled_ms - outcome->loaded_ms - pictures->encode_ms);
    fputc('\n', stderr);
}

static void print_cache(const struct outcome *outcome)
{
    fprintf(stderr, "cache     %zu cells at most; %zu without sharing\n", outcome->n_cells,
            outcome->n_cells_unshared);
    if (outcome->n_parked_bytes || outcome->n_replayed)
        fprintf(stderr, "parked    %.1f MiB at most; %" PRIu64 " token%s decoded again\n",
                (double)outcome->n_parked_bytes / (1 << 20), outcome->n_replayed,
                plural(outcome->n_replayed));
}

static void print_search(const struct job *job, const struct outcome *outcome)
{
    const bough_search_info *info = &outcome->search;
    const struct verify_tally *tally = &outcome->verified;
    fprintf(stderr, "search    %s, %zu candidate%s, %zu pruned; end: %s\n",
            method_names[job->search.options.method], info->n_candidates,
            plural(info->n_candidates), info->n_pruned, search_end_name(info->end));
    if (job->verify.command) stats_print_verifier(tally, info->scorer_seconds);
}

void stats_print_verifier(const struct verify_tally *tally, double seconds)
{
    fprintf(stderr, "verifier  %zu of %zu passed, in %.0f ms", tally->n_passed, tally->n_runs,
            1e3 * seconds);
    if (tally->n_timeouts) fprintf(stderr, "; %zu timed out", tally->n_timeouts);
    if (tally->n_floods) fprintf(stderr, "; %zu flooded", tally->n_floods);
    if (tally->n_signals) fprintf(stderr, "; %zu died of a signal", tally->n_signals);
    fputc('\n', stderr);
}

void stats_print(const struct job *job, const struct assets *assets, const struct outcome *outcome)
{
    const struct screen screen = screen_of(stderr);
    fprintf(stderr, "\n%s", screen.dim);
    if (outcome->prompt_read) {
        print_prompt(assets, outcome);
        print_rate("generated", outcome->n_generated,
                   outcome->generated_ms - outcome->prefilled_ms);
        fprintf(stderr, ", %zu step%s\n", outcome->n_steps, plural(outcome->n_steps));
        if (job->draft) print_guesses(&outcome->draft);
        if (job->search.active)
            print_search(job, outcome);
        else
            print_cache(outcome);
    }
    if (outcome->saved)
        fprintf(stderr, "saved     in %.0f ms\n", outcome->saved_ms - outcome->generated_ms);
    fprintf(stderr, "run       loaded in %.0f ms, kernels %s, %d thread%s, seed %" PRIu64 "%s\n",
            outcome->loaded_ms, outcome->kernels, outcome->n_threads,
            plural((size_t)outcome->n_threads), outcome->seed, screen.plain);
}
