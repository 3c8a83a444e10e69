/* Replies as the caller sees them: making, scoring and ranking them. */
#include "base/util.h"
#include "search/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A candidate, and in the same allocation its tokens and then its text. */
struct record {
    bough_candidate candidate;
    spot_id spot;
    bough_token tokens[];
};

static spot_id spot_id_of(const bough_candidate *candidate)
{
    return ((const struct record *)candidate)->spot;
}

double search_likelihood(const bough_search *search, double adjusted, size_t n_tokens)
{
    return adjusted / pow((double)MAX(n_tokens, 1), search->options.length_penalty);
}

static bough_status make(bough_search *search, const struct head *head, bough_candidate **made)
{
    const struct spot *spot = spot_of(search, head);
    if (bough_token_is_end(search->model, spot->token)) spot = &search->spots[spot->parent];
    bough_candidate candidate = {.n_tokens = spot->depth,
                                 .logprob = spot->logprob,
                                 .finish = head->finish,
                                 .passed = true,
                                 .score = NAN};
    bough_branch_info info;
    TRY(bough_branch_get_info(search->tree, head->branch, &info, sizeof info));
    candidate.complete = info.complete;
    bough_text_cursor cursor = search->text_start;
    const char *text;
    unsigned flags = BOUGH_TEXT_STOP | (head->finish == BOUGH_FINISH_NONE ? 0 : BOUGH_TEXT_FINAL);
    TRY(bough_branch_get_text(search->tree, head->branch, &cursor, flags, &text,
                              &candidate.n_bytes));

    size_t n_token_bytes = candidate.n_tokens * sizeof(bough_token);
    struct record *record = mem_alloc(1, sizeof *record + n_token_bytes + candidate.n_bytes + 1);
    if (!record) return FAIL_NO_MEMORY();
    for (; spot->depth > 0; spot = &search->spots[spot->parent])
        record->tokens[spot->depth - 1] = spot->token;
    candidate.tokens = record->tokens;
    candidate.text = memcpy(record->tokens + candidate.n_tokens, text, candidate.n_bytes);

    /* A pattern that gives up on one reply leaves that one without an answer. */
    bough_status status =
        bough_answer_find(search->options.answer, candidate.text, candidate.n_bytes,
                          &candidate.answer, &candidate.n_answer_bytes);
    if (status == BOUGH_ENOMEM) {
        bough_free(record);
        return status;
    }
    if (status != BOUGH_OK) log_line(BOUGH_LOG_WARNING, "%s", bough_last_error());
    record->candidate = candidate;
    record->spot = head->spot;
    *made = &record->candidate;
    return BOUGH_OK;
}

#define PREFER(ours, theirs)                                                                       \
    if ((ours) != (theirs)) return (ours) > (theirs) ? -1 : 1

static int compare(const bough_candidate *a, const bough_candidate *b)
{
    PREFER(a->passed, b->passed);
    PREFER(a->finish != BOUGH_FINISH_NONE, b->finish != BOUGH_FINISH_NONE);
    PREFER(a->complete, b->complete);
    PREFER(a->weight, b->weight);
    PREFER(a->answer != NULL, b->answer != NULL);
    PREFER(a->score, b->score);
    PREFER(spot_id_of(b), spot_id_of(a));
    return 0;
}

static int best_first(const void *a, const void *b)
{
    return compare(*(bough_candidate *const *)a, *(bough_candidate *const *)b);
}

static bough_status reserve(bough_search *search, size_t n_more)
{
    return mem_reserve(&search->candidates, &search->candidates_capacity,
                       search->info.n_candidates + n_more, sizeof(bough_candidate *));
}

static void keep(bough_search *search, bough_candidate *candidate)
{
    search->spots[spot_id_of(candidate)].candidate = candidate;
    search->candidates[search->info.n_candidates++] = candidate;
    search->ranked = false;
}

static void fill_score(const bough_search *search, bough_candidate *candidate)
{
    const struct spot *spot = &search->spots[spot_id_of(candidate)];
    if (isnan(candidate->score))
        candidate->score = search_likelihood(search, spot->adjusted, spot->depth);
}

/* Takes over a candidate that the scorer has seen. */
static void file(bough_search *search, bough_candidate *candidate)
{
    struct spot *spot = &search->spots[spot_id_of(candidate)];
    spot->judged = search->options.scorer != NULL;
    spot->failed = !candidate->passed;
    if (!isnan(candidate->score)) spot->score = search_bounded(candidate->score);
    fill_score(search, candidate);

    if (candidate->finish != BOUGH_FINISH_NONE) {
        keep(search, candidate);
        if (!search->leader || compare(candidate, search->leader) < 0) search->leader = candidate;
    } else if (spot->failed && (!search->fallback || compare(candidate, search->fallback) < 0)) {
        bough_free(search->fallback);
        search->fallback = candidate;
    } else {
        bough_free(candidate);
    }
}

static bool needs_judging(const bough_search *search, const struct head *head)
{
    const struct spot *spot = spot_of(search, head);
    if (head->finish != BOUGH_FINISH_NONE) return !spot->candidate;
    return search->options.scores_unfinished && head->at_unit_end && !spot->judged;
}

static bough_status gather(bough_search *search, size_t *n)
{
    for (size_t i = 0; i < search->grown.n; i++) {
        const struct head *head = &search->grown.items[i];
        if (!needs_judging(search, head)) continue;
        /* Only the rollouts of MCTS can meet, and it has few that are not at their ends. */
        bool met = false;
        for (size_t k = 0; search->mcts && search->by_units && k < *n; k++)
            met |= spot_id_of(search->unjudged[k]) == head->spot;
        if (met) continue;
        TRY(make(search, head, &search->unjudged[*n]));
        ++*n;
    }
    return BOUGH_OK;
}

static bough_status call_scorer(bough_search *search, size_t n)
{
    const bough_search_options *options = &search->options;
    if (!options->scorer || n == 0) return BOUGH_OK;
    double before = clock_seconds();
    bough_status status = options->scorer(search->unjudged, n, options->scorer_user);
    search->info.scorer_seconds += clock_seconds() - before;
    if (status == BOUGH_OK) return BOUGH_OK;
    return FAIL(status, "the scorer failed: %s", bough_status_message(status));
}

bough_status candidates_judge(bough_search *search)
{
    TRY(reserve(search, search->grown.n));
    TRY(mem_reserve(&search->unjudged, &search->unjudged_capacity, search->grown.n,
                    sizeof(bough_candidate *)));
    size_t n = 0;
    bough_status status = gather(search, &n);
    if (status == BOUGH_OK) status = call_scorer(search, n);
    for (size_t i = 0; i < n; i++)
        if (status == BOUGH_OK)
            file(search, search->unjudged[i]);
        else
            bough_free(search->unjudged[i]);
    return status;
}

bough_status candidates_add_unfinished(bough_search *search, const struct head *head)
{
    const struct spot *spot = spot_of(search, head);
    if (!head->branch || spot->candidate || head->spot == ROOT_SPOT) return BOUGH_OK;
    TRY(reserve(search, 1));
    bough_candidate *candidate;
    TRY(make(search, head, &candidate));
    candidate->passed = !search->options.scorer;
    candidate->score = spot->score;
    candidate->n_samples = head->n;
    fill_score(search, candidate);
    keep(search, candidate);
    return BOUGH_OK;
}

bough_status candidates_fall_back(bough_search *search)
{
    if (search->info.n_candidates > 0 || !search->fallback) return BOUGH_OK;
    TRY(reserve(search, 1));
    keep(search, search->fallback);
    search->fallback = NULL;
    return BOUGH_OK;
}

void candidates_rank(bough_search *search)
{
    if (search->ranked || search->info.n_candidates == 0) return;
    if (search->method->weigh) search->method->weigh(search);
    qsort(search->candidates, search->info.n_candidates, sizeof(bough_candidate *), best_first);
    search->ranked = true;
}

bool candidates_leader_is_safe(const bough_search *search, const struct heads *heads)
{
    const bough_candidate *leader = search->leader;
    if (search->options.scorer || !search->only_falls) return false;
    if (!leader || !leader->complete || !leader->answer) return false;
    /* At best its further tokens cost nothing, and it has as many or as few as suits it. */
    for (size_t i = heads->n; i-- > 0;) {
        const struct spot *spot = spot_of(search, &heads->items[i]);
        size_t n_tokens =
            search->options.length_penalty > 0 ? (size_t)search->options.max_tokens : spot->depth;
        if (search_likelihood(search, spot->adjusted, n_tokens) >= leader->score) return false;
    }
    return true;
}
