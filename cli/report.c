#include "report.h"

#include "program.h"
#include "result.h"
#include "screen.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SHOWN_ANSWER_COLUMNS = 40, MAX_LISTED_WITH_A_PICK = 64 };

static const char *finish_of(const struct reply *reply)
{
    return reply->stopped ? "stop" : "length";
}

const char *report_search_end(bough_search_end end)
{
    static const char *const names[] = {
        [BOUGH_SEARCH_RUNNING] = "running",     [BOUGH_SEARCH_FINISHED] = "finished",
        [BOUGH_SEARCH_DECIDED] = "decided",     [BOUGH_SEARCH_PASSED] = "passed",
        [BOUGH_SEARCH_TOKENS] = "tokens",       [BOUGH_SEARCH_SECONDS] = "seconds",
        [BOUGH_SEARCH_CANCELLED] = "cancelled", [BOUGH_SEARCH_FAILED] = "failed"};
    return names[end];
}

bool report_has_match(const struct job *job, const struct outcome *outcome)
{
    if (outcome->n_replies == 0 || !outcome->answered) return false;
    return !job->verify.command || !outcome->replies[outcome->picked].failed;
}

/* ---- JSON -------------------------------------------------------------------------------- */

static json_t *reply_json(const struct job *job, const struct reply *reply, bool has_grammar)
{
    json_t *object =
        json_pack("{s:s%, s:o, s:o, s:s}", "text", reply->text ? reply->text : "", reply->n_bytes,
                  "tokens", result_tokens(reply->tokens, reply->n_tokens), "logprob",
                  result_logprob(reply->logprob), "finish", finish_of(reply));
    if (has_grammar) object = result_add(object, "complete", json_boolean(!reply->cut_short));
    if (job->search.active) {
        object = result_add(object, "score", result_logprob(reply->score));
        object = result_add(object, "passed", json_boolean(!reply->failed));
        object = result_add(object, "finished", json_boolean(!reply->unfinished));
        object = result_add(object, "samples", json_integer((json_int_t)reply->n_samples));
        object = result_add(object, "weight", result_logprob(reply->weight));
    }
    if (!job->answer) return object;
    return result_add(object, "answer",
                      reply->answer ? json_stringn(reply->answer, reply->n_answer_bytes)
                                    : json_null());
}

static json_t *draft_json(const struct outcome *outcome)
{
    return json_pack("{s:I, s:I, s:I}", "guessed", (json_int_t)outcome->draft.n_guessed, "kept",
                     (json_int_t)outcome->draft.n_right, "steps", (json_int_t)outcome->n_steps);
}

static json_t *search_json(const struct job *job, const bough_search_info *info)
{
    return json_pack("{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:f, s:f, s:f}", "method",
                     method_names[job->search.options.method], "end", report_search_end(info->end),
                     "candidates", (json_int_t)info->n_candidates, "pruned",
                     (json_int_t)info->n_pruned, "steps", (json_int_t)info->n_steps, "tokens",
                     (json_int_t)info->n_tokens, "budget_tokens", (json_int_t)info->budget_tokens,
                     "resamplings", (json_int_t)info->n_resamplings, "log_evidence",
                     result_logprob(info->log_evidence), "seconds", info->seconds, "model_seconds",
                     info->model_seconds, "scorer_seconds", info->scorer_seconds);
}

static json_t *verifier_json(const struct verify_tally *tally)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "runs", (json_int_t)tally->n_runs, "passed",
                     (json_int_t)tally->n_passed, "timeouts", (json_int_t)tally->n_timeouts,
                     "floods", (json_int_t)tally->n_floods, "signals",
                     (json_int_t)tally->n_signals);
}

json_t *report_json(const struct job *job, const struct outcome *outcome)
{
    json_t *branches = json_array();
    for (size_t i = 0; i < outcome->n_replies; i++)
        branches =
            result_append(branches, reply_json(job, &outcome->replies[i], outcome->has_grammar));

    json_t *picked = outcome->n_replies ? json_integer((json_int_t)outcome->picked) : json_null();
    json_t *root = json_pack("{s:I, s:o, s:o, s:o, s:{s:f, s:f, s:f}}", "prompt_tokens",
                             (json_int_t)outcome->n_prompt_tokens, "branches", branches, "picked",
                             picked, "seed", result_seed(outcome->seed), "timing", "load_ms",
                             job->input ? 0 : outcome->loaded_ms, "prefill_ms",
                             outcome->prefilled_ms - outcome->loaded_ms, "decode_ms",
                             elapsed_ms() - outcome->prefilled_ms);
    if (job->draft) root = result_add(root, "draft", draft_json(outcome));
    if (job->search.active) root = result_add(root, "search", search_json(job, &outcome->search));
    if (job->verify.command) root = result_add(root, "verifier", verifier_json(&outcome->verified));
    return root;
}

/* ---- For people -------------------------------------------------------------------------- */

static void print_answer(FILE *out, const struct job *job, const struct reply *reply)
{
    if (job->answer && reply->answer) {
        size_t n_shown =
            screen_wrap(reply->answer, reply->n_answer_bytes, MAX_SHOWN_ANSWER_COLUMNS);
        fputs(", answer \"", out);
        screen_write_row(out, reply->answer, n_shown);
        fputs(n_shown < reply->n_answer_bytes ? "...\"" : "\"", out);
    } else if (job->answer) {
        fputs(", no answer", out);
    }
    if (job->pick == PICK_VOTE && reply->answer)
        fprintf(out, ", %zu vote%s", reply->n_votes, plural(reply->n_votes));
}

static void print_standing(FILE *out, const struct job *job, const struct reply *reply)
{
    bough_search_method method = job->search.options.method;
    if (job->verify.command) fputs(reply->failed ? ", not passed" : ", passed", out);
    if (reply->n_samples > 1) fprintf(out, ", %zu times", reply->n_samples);
    if (method == BOUGH_SEARCH_VOTE || method == BOUGH_SEARCH_SMC)
        fprintf(out, ", weight %.3g", reply->weight);
}

static void print_heading(FILE *out, const struct screen *screen, const struct job *job,
                          const struct reply *reply, size_t index, const char *style)
{
    fprintf(out, "%s[%zu]", style, index);
    if (job->search.active)
        fprintf(out, " score %.4g", reply->score);
    else if (reply->n_tokens)
        fprintf(out, " mean %.3f", reply_mean(reply));
    fprintf(out, "%s%s  logprob %.2f, %zu token%s, %s", screen->plain, screen->dim, reply->logprob,
            reply->n_tokens, plural(reply->n_tokens),
            reply->unfinished ? "unfinished" : finish_of(reply));
    if (reply->cut_short) fputs(", incomplete", out);
    if (job->search.active) print_standing(out, job, reply);
    print_answer(out, job, reply);
    fputs(screen->plain, out);
}

/* Indents each line of the text, and wraps it to the screen. */
static void print_body(FILE *out, const struct screen *screen, const struct reply *reply,
                       const char *style)
{
    const int indent = 4;
    for (size_t at = 0; at < reply->n_bytes;) {
        const char *row = reply->text + at, *line_end = memchr(row, '\n', reply->n_bytes - at);
        size_t n_line = line_end ? (size_t)(line_end - row) + 1 : reply->n_bytes - at;
        size_t length = screen_wrap(row, n_line, screen->n_columns - indent - 1);
        if (*row != '\n') fprintf(out, "%*s%s", indent, "", style);
        screen_write_row(out, row, length);
        fprintf(out, "%s\n", *style ? screen->plain : "");
        at += length;
    }
}

static size_t count_samples(const struct outcome *outcome)
{
    size_t n_samples = 0;
    for (size_t i = 0; i < outcome->n_replies; i++)
        n_samples += outcome->replies[i].n_samples ? outcome->replies[i].n_samples : 1;
    return n_samples;
}

static void print_pick(FILE *out, const struct screen *screen, const struct job *job,
                       const struct outcome *outcome)
{
    const struct reply *reply = &outcome->replies[outcome->picked];
    fprintf(out, "\n%sPicked [%zu]%s", screen->chosen, outcome->picked, screen->plain);
    if (job->pick == PICK_SEARCH)
        fprintf(out, " by %s%s\n", method_names[job->search.options.method],
                reply->failed ? ", though it has not passed" : "");
    else if (job->pick == PICK_VOTE)
        fprintf(out, " with %zu of %zu votes\n", reply->n_votes, count_samples(outcome));
    else
        fputs(" for the best mean log-probability\n", out);
}

static void print_reply(FILE *out, const struct screen *screen, const struct job *job,
                        const struct outcome *outcome, size_t index)
{
    bool is_picked = job->pick != PICK_ALL && index == outcome->picked;
    print_heading(out, screen, job, &outcome->replies[index], index,
                  is_picked ? screen->chosen : screen_branch_style(screen, index));
    if (is_picked) fprintf(out, "  %spicked%s", screen->chosen, screen->plain);
    fputc('\n', out);
    print_body(out, screen, &outcome->replies[index], is_picked ? screen->bold : "");
}

static void print_shortlist(FILE *out, const struct screen *screen, const struct job *job,
                            const struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_shortlisted; i++)
        print_reply(out, screen, job, outcome, outcome->shortlist[i]);
    fprintf(out, "%sand %zu more, which --pick all or --json shows%s\n", screen->dim,
            outcome->n_replies - outcome->n_shortlisted, screen->plain);
}

/* Those that were still waiting for their first step are only counted. */
static void print_list(FILE *out, const struct screen *screen, const struct job *job,
                       const struct outcome *outcome)
{
    size_t n_listed = outcome->n_replies;
    while (n_listed > 0 && outcome->replies[n_listed - 1].n_tokens == 0 &&
           !outcome->replies[n_listed - 1].stopped)
        n_listed--;
    for (size_t i = 0; i < n_listed; i++) print_reply(out, screen, job, outcome, i);
    if (n_listed < outcome->n_replies)
        fprintf(out, "%s%zu of %zu branches got no token%s\n", screen->dim,
                outcome->n_replies - n_listed, outcome->n_replies, screen->plain);
}

void report_replies(const struct job *job, const struct outcome *outcome)
{
    bool picks = job->pick != PICK_ALL;
    FILE *out = picks && !isatty(STDOUT_FILENO) ? stderr : stdout;
    const struct screen screen = screen_of(out);
    if (picks && outcome->n_replies > MAX_LISTED_WITH_A_PICK)
        print_shortlist(out, &screen, job, outcome);
    else
        print_list(out, &screen, job, outcome);
    if (!picks) return;

    /* Once more, since the picked one may have scrolled away. */
    const struct reply *picked = &outcome->replies[outcome->picked];
    print_pick(out, &screen, job, outcome);
    if (out == stdout) {
        print_body(out, &screen, picked, "");
    } else {
        screen_write_result(picked->text, picked->n_bytes);
        putchar('\n');
    }
}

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
            plural(info->n_candidates), info->n_pruned, report_search_end(info->end));
    if (job->verify.command) report_verifier(tally, info->scorer_seconds);
}

void report_verifier(const struct verify_tally *tally, double seconds)
{
    fprintf(stderr, "verifier  %zu of %zu passed, in %.0f ms", tally->n_passed, tally->n_runs,
            1e3 * seconds);
    if (tally->n_timeouts) fprintf(stderr, "; %zu timed out", tally->n_timeouts);
    if (tally->n_floods) fprintf(stderr, "; %zu flooded", tally->n_floods);
    if (tally->n_signals) fprintf(stderr, "; %zu died of a signal", tally->n_signals);
    fputc('\n', stderr);
}

void report_speed(const struct job *job, const struct assets *assets, const struct outcome *outcome)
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
