#include "pick.h"

#include "program.h"

#include <stdlib.h>
#include <string.h>

static void find_answer(const bough_answer_pattern *pattern, struct reply *reply)
{
    if (bough_answer_find(pattern, reply->text ? reply->text : "", reply->n_bytes, &reply->answer,
                          &reply->n_answer_bytes) == BOUGH_OK)
        return;
    notice("--answer: %s", bough_last_error());
    reply->answer = NULL;
    reply->n_answer_bytes = 0;
}

static bool agree(const struct reply *a, const struct reply *b)
{
    return a->answer && b->answer && a->n_answer_bytes == b->n_answer_bytes &&
           memcmp(a->answer, b->answer, a->n_answer_bytes) == 0;
}

static bool beats(const struct reply *a, const struct reply *b, enum pick_rule rule,
                  bool needs_answer)
{
    if (rule == PICK_SEARCH) return a->index < b->index;
    if (a->failed != b->failed) return b->failed;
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
        size_t n_votes = 0;
        for (size_t i = first; i < end; i++)
            if (replies[i].answer && !replies[i].failed)
                n_votes += replies[i].n_samples ? replies[i].n_samples : 1;
        for (size_t i = first; i < end; i++) replies[i].n_votes = n_votes;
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

bool pick(enum pick_rule rule, const bough_answer_pattern *pattern, struct outcome *outcome)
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
