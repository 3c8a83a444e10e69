#include "pick.h"

#include "program.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct answer_pattern {
    pcre2_code *code;
    pcre2_match_data *match;
};

static const char *describe(int error)
{
    static char message[256];
    pcre2_get_error_message(error, (PCRE2_UCHAR *)message, sizeof message);
    return message;
}

int answer_pattern_compile(const char *regex, struct answer_pattern **pattern)
{
    *pattern = NULL;
    if (!regex) return EXIT_OK;
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)regex, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset, NULL);
    if (!code) return fail("--answer '%s': %s, at offset %zu", regex, describe(error), offset);

    struct answer_pattern made = {code, pcre2_match_data_create_from_pattern(code, NULL)};
    *pattern = made.match ? malloc(sizeof made) : NULL;
    if (!*pattern) {
        pcre2_match_data_free(made.match);
        pcre2_code_free(code);
        return fail("out of memory");
    }
    **pattern = made;
    return EXIT_OK;
}

void answer_pattern_free(struct answer_pattern *pattern)
{
    if (!pattern) return;
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

/* Narrows [*from, *to) to the last match, since a worked reply ends with its result: to the first
 * group that took part in it, if any did. No match leaves it empty. */
static void find_last_match(struct answer_pattern *pattern, const char *text, size_t *from,
                            size_t *to)
{
    size_t n_bytes = *to;
    *to = 0;
    for (size_t at = 0; at < n_bytes;) {
        int n_groups = pcre2_match(pattern->code, (PCRE2_SPTR)text, n_bytes, at,
                                   PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK, pattern->match, NULL);
        if (n_groups == PCRE2_ERROR_NOMATCH) return;
        if (n_groups < 0) {
            notice("--answer gave up on a branch: %s", describe(n_groups));
            *from = *to = 0;
            return;
        }
        const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(pattern->match);
        int group = n_groups > 1; /* it counts up to the last group that took part */
        while (bounds[2 * group] == PCRE2_UNSET) group++;
        *from = bounds[2 * group];
        *to = bounds[2 * group + 1];
        at = bounds[1];
    }
}

static void find_answer(struct answer_pattern *pattern, struct reply *reply)
{
    size_t from = 0, to = reply->n_bytes;
    if (pattern) find_last_match(pattern, reply->text, &from, &to);
    while (from < to && isspace((unsigned char)reply->text[from])) from++;
    while (from < to && isspace((unsigned char)reply->text[to - 1])) to--;
    reply->answer = from < to ? reply->text + from : NULL;
    reply->n_answer_bytes = to - from;
}

static bool agree(const struct reply *a, const struct reply *b)
{
    return a->answer && b->answer && a->n_answer_bytes == b->n_answer_bytes &&
           memcmp(a->answer, b->answer, a->n_answer_bytes) == 0;
}

static bool beats(const struct reply *a, const struct reply *b, enum pick_rule rule,
                  bool needs_answer)
{
    if (a->cut_short != b->cut_short) return b->cut_short;
    if (rule == PICK_VOTE && a->n_votes != b->n_votes) return a->n_votes > b->n_votes;
    if (needs_answer && !a->answer != !b->answer) return a->answer != NULL;
    return reply_mean(a) > reply_mean(b);
}

static int by_answer(const void *left, const void *right)
{
    const struct reply *a = left, *b = right;
    if (a->n_answer_bytes != b->n_answer_bytes)
        return a->n_answer_bytes < b->n_answer_bytes ? -1 : 1;
    return a->answer ? memcmp(a->answer, b->answer, a->n_answer_bytes) : 0;
}

static int by_index(const void *left, const void *right)
{
    const struct reply *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

static void count_votes(struct reply *replies, size_t n_replies)
{
    for (size_t i = 0; i < n_replies; i++) replies[i].index = i;
    qsort(replies, n_replies, sizeof *replies, by_answer);
    for (size_t first = 0, end; first < n_replies; first = end) {
        for (end = first + 1; end < n_replies && agree(&replies[first], &replies[end]);) end++;
        for (size_t i = first; i < end; i++)
            replies[i].n_votes = replies[i].answer ? end - first : 0;
    }
    qsort(replies, n_replies, sizeof *replies, by_index);
}

static bool is_shortlisted(const struct outcome *outcome, enum pick_rule rule,
                           const struct reply *reply)
{
    for (size_t i = 0; i < outcome->n_shortlisted; i++) {
        const struct reply *listed = &outcome->replies[outcome->shortlist[i]];
        if (listed == reply || (rule == PICK_VOTE && agree(listed, reply))) return true;
    }
    return false;
}

static void shortlist(struct outcome *outcome, enum pick_rule rule, bool needs_answer)
{
    while (outcome->n_shortlisted < MAX_SHORTLISTED) {
        const struct reply *best = NULL;
        for (size_t i = 0; i < outcome->n_replies; i++) {
            const struct reply *reply = &outcome->replies[i];
            if (!is_shortlisted(outcome, rule, reply) &&
                (!best || beats(reply, best, rule, needs_answer)))
                best = reply;
        }
        if (!best) return;
        outcome->shortlist[outcome->n_shortlisted++] = best->index;
    }
}

bool pick(enum pick_rule rule, struct answer_pattern *pattern, struct outcome *outcome)
{
    bool answered = false;
    for (size_t i = 0; i < outcome->n_replies; i++) {
        find_answer(pattern, &outcome->replies[i]);
        answered |= outcome->replies[i].answer != NULL;
    }
    count_votes(outcome->replies, outcome->n_replies);
    outcome->n_shortlisted = 0;
    if (rule != PICK_ALL) shortlist(outcome, rule, pattern != NULL);
    outcome->picked = outcome->n_shortlisted ? outcome->shortlist[0] : 0;
    return answered || !pattern;
}
