#include "report.h"

#include "program.h"
#include "result.h"
#include "screen.h"

#include <string.h>
#include <unistd.h>

enum { MAX_SHOWN_ANSWER_COLUMNS = 40, MAX_LISTED_WITH_A_PICK = 64 };

static const char *finish_of(const struct reply *reply)
{
    return reply->stopped ? "stop" : "length";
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
                     method_names[job->search.options.method], "end", search_end_name(info->end),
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
