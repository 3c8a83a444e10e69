/* Beam search. By tokens, each beam proposes its likeliest next ones. By units, each draws
 * max_children samples. Either way the new replies wait in `resting` until all beams have had their
 * turn, and the best of them are the next beams. */
#include "base/util.h"
#include "search/search.h"

#include <math.h>
#include <stdlib.h>

struct proposal {
    double key;
    uint32_t beam; /* its index in `resting` */
    bough_choice choice;
};

struct beam {
    struct proposal *proposals; /* with room for twice as many as are wanted */
    size_t n_proposals, n_wanted, n_each;
    double floor; /* a proposal at or below this has no chance */
    /* The merits of the best `width` replies that have finished and passed, unordered. */
    double *finished;
    size_t n_finished, worst;
};

static bough_status start_beam(bough_search *search)
{
    struct beam *beam = search->beam = mem_alloc(1, sizeof *beam);
    if (!beam) return FAIL_NO_MEMORY();
    beam->finished = mem_alloc((size_t)search->options.width, sizeof *beam->finished);
    return beam->finished ? BOUGH_OK : FAIL_NO_MEMORY();
}

static void release(bough_search *search)
{
    samples_release(search);
    if (!search->beam) return;
    bough_free(search->beam->proposals);
    bough_free(search->beam->finished);
    bough_free(search->beam);
    search->beam = NULL;
}

/* ---- Choosing the beams ------------------------------------------------------------------ */

static double likelihood_of(const bough_search *search, const struct head *head)
{
    return search_likelihood(search, spot_of(search, head)->adjusted, spot_of(search, head)->depth);
}

/* What finished and growing replies can be compared by. */
static double merit_of(const bough_search *search, const struct head *head)
{
    double score = spot_of(search, head)->score;
    return search->options.scores_unfinished && !isnan(score) ? score : likelihood_of(search, head);
}

static void note_finished(bough_search *search, const struct head *head)
{
    struct beam *beam = search->beam;
    bough_candidate *candidate = spot_of(search, head)->candidate;
    candidate->n_samples = head->n;
    if (!candidate->passed || !candidate->complete) return;
    double merit = merit_of(search, head);
    if (beam->n_finished < (size_t)search->options.width) {
        if (beam->n_finished && merit < beam->finished[beam->worst]) beam->worst = beam->n_finished;
        beam->finished[beam->n_finished++] = merit;
    } else if (merit > beam->finished[beam->worst]) {
        beam->finished[beam->worst] = merit;
        for (size_t i = 0; i < beam->n_finished; i++)
            if (beam->finished[i] < beam->finished[beam->worst]) beam->worst = i;
    }
}

/* The usual rule: there is a beam's width of replies, and none that grows is as good so far. */
static bool has_enough(const bough_search *search)
{
    const struct beam *beam = search->beam;
    if (beam->n_finished < (size_t)search->options.width) return false;
    for (size_t i = 0; i < search->ready.n; i++)
        if (merit_of(search, &search->ready.items[i]) >= beam->finished[beam->worst]) return false;
    return true;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct head *a = left, *b = right;
    if (a->weight != b->weight) return a->weight > b->weight ? -1 : 1;
    return a->spot < b->spot ? -1 : 1;
}

static int by_origin(const void *left, const void *right)
{
    const struct head *a = left, *b = right;
    if (a->origin != b->origin) return a->origin < b->origin ? -1 : 1;
    return heaviest_first(a, b);
}

/* Puts `resting` in the order of merit. */
static void order(bough_search *search)
{
    struct head *heads = search->resting.items;
    size_t n = search->resting.n;
    if (n < 2) return;
    for (size_t i = 0; i < n; i++) heads[i].weight = likelihood_of(search, &heads[i]);
    qsort(heads, n, sizeof *heads, by_origin);
    for (size_t i = 0, rank = 0; i < n; i++) {
        const struct spot *spot = spot_of(search, &heads[i]);
        rank = i > 0 && heads[i].origin == heads[i - 1].origin ? rank + 1 : 0;
        double loss = (double)rank * search->options.diversity;
        heads[i].weight = isnan(spot->score)
                              ? search_likelihood(search, spot->adjusted - loss, spot->depth)
                              : spot->score - loss;
    }
    qsort(heads, n, sizeof *heads, heaviest_first);
}

static bough_status start_round(bough_search *search)
{
    order(search);
    uint32_t n_each = search->by_units ? (uint32_t)search->options.max_children : 1;
    for (uint32_t i = 0; i < search->resting.n; i++) {
        struct head *head = &search->resting.items[i];
        head->origin = i;
        head->first = i * n_each;
        head->n = n_each;
        if (i < (uint32_t)search->options.width)
            TRY(heads_take(&search->ready, head));
        else
            head_give_up(search, head);
    }
    search->resting.n = 0;
    if (search->by_units) samples_reseed(search);

    if (search->ready.n == 0 || has_enough(search)) {
        search->info.end = BOUGH_SEARCH_FINISHED;
        while (search->ready.n > 0) head_give_up(search, &search->ready.items[--search->ready.n]);
    } else if (search->options.stop_early && candidates_leader_is_safe(search, &search->ready)) {
        search->info.end = BOUGH_SEARCH_DECIDED;
    }
    return BOUGH_OK;
}

static bough_status settle(bough_search *search)
{
    for (size_t i = 0; i < search->grown.n; i++) {
        struct head *head = &search->grown.items[i];
        if (head->finish != BOUGH_FINISH_NONE)
            note_finished(search, head);
        else if (spot_of(search, head)->failed)
            head_give_up(search, head);
        else
            TRY(heads_take(head->at_unit_end ? &search->resting : &search->ready, head));
    }
    return search->ready.n == 0 ? start_round(search) : BOUGH_OK;
}

/* ---- By units ---------------------------------------------------------------------------- */

static bough_status start_by_units(bough_search *search, struct head *root)
{
    TRY(start_beam(search));
    return samples_start(search, root,
                         (size_t)search->options.width * (size_t)search->options.max_children);
}

const struct method unit_beam_method = {start_by_units, samples_expand, settle, .release = release};

/* ---- By tokens --------------------------------------------------------------------------- */

static bough_status start_by_tokens(bough_search *search, struct head *root)
{
    TRY(start_beam(search));
    struct beam *beam = search->beam;
    root->n = 1;
    size_t width = (size_t)search->options.width;
    if (search->options.scores_unfinished) {
        /* The scorer's favourite may be an unlikely beam, so it sees the children of each. */
        beam->n_each = (size_t)search->options.max_children;
        beam->n_wanted = width * beam->n_each;
    } else {
        beam->n_each = beam->n_wanted = 2 * width; /* up to half of them end their replies */
    }
    beam->floor = -INFINITY;
    beam->proposals = mem_alloc(2 * beam->n_wanted, sizeof *beam->proposals);
    if (!beam->proposals) return FAIL_NO_MEMORY();
    return RESERVE(search->choices, search->choices_capacity, beam->n_each);
}

static int best_proposal_first(const void *left, const void *right)
{
    const struct proposal *a = left, *b = right;
    if (a->key != b->key) return a->key > b->key ? -1 : 1;
    if (a->beam != b->beam) return a->beam < b->beam ? -1 : 1;
    return a->choice.token - b->choice.token;
}

static void keep_wanted(struct beam *beam)
{
    qsort(beam->proposals, beam->n_proposals, sizeof *beam->proposals, best_proposal_first);
    if (beam->n_proposals < beam->n_wanted) return;
    beam->n_proposals = beam->n_wanted;
    beam->floor = beam->proposals[beam->n_wanted - 1].key;
}

static bough_status propose(bough_search *search, struct head *head)
{
    struct beam *beam = search->beam;
    size_t n = beam->n_each;
    TRY(bough_branch_get_top_tokens(search->tree, head->branch, 0, search->choices, n, &n, NULL));
    if (n == 0) return head_end_stuck(search, head);

    for (size_t rank = 0; rank < n; rank++) {
        bough_choice choice = search->choices[rank];
        double key = spot_of(search, head)->adjusted + search_bounded(choice.adjusted) -
                     (double)rank * search->options.diversity;
        if (key <= beam->floor) break;
        beam->proposals[beam->n_proposals++] =
            (struct proposal){key, (uint32_t)search->resting.n, choice};
        if (beam->n_proposals == 2 * beam->n_wanted) keep_wanted(beam);
    }
    return heads_take(&search->resting, head);
}

static bough_status grow_the_best(bough_search *search)
{
    struct beam *beam = search->beam;
    keep_wanted(beam);
    size_t n_enough = search->options.scores_unfinished ? SIZE_MAX : (size_t)search->options.width;
    size_t n_growing = 0, n_ended = 0;
    for (size_t i = 0; i < beam->n_proposals && MAX(n_growing, n_ended) < n_enough; i++) {
        const struct proposal *proposal = &beam->proposals[i];
        TRY(head_grow(search, &search->resting.items[proposal->beam], proposal->choice, ROOT_SPOT));
        ++*(search->grown.items[search->grown.n - 1].finish ? &n_ended : &n_growing);
    }
    for (size_t i = 0; i < search->resting.n; i++)
        if (spot_of(search, &search->resting.items[i])->first_child == ROOT_SPOT)
            head_give_up(search, &search->resting.items[i]);
    heads_clear(search, &search->resting);
    beam->n_proposals = 0;
    beam->floor = -INFINITY;
    return BOUGH_OK;
}

static bough_status expand_by_tokens(bough_search *search)
{
    for (size_t i = 0; i < search->batch.n; i++) TRY(propose(search, &search->batch.items[i]));
    return search->ready.n == 0 ? grow_the_best(search) : BOUGH_OK;
}

const struct method token_beam_method = {start_by_tokens, expand_by_tokens, settle,
                                         .release = release};
