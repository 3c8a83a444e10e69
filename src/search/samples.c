/* A population of samples. Each has a random stream of its own, and those that have drawn the same
 * tokens so far share a head, so the model works for the different replies alone. A head's samples
 * are a range of `members`, which its children divide among them. */
#include "search/search.h"

#include <stdlib.h>

struct member {
    uint32_t sample;
    bough_choice choice;
};

struct samples {
    uint64_t n_reseeds;
    struct member *members;
    bough_draw *draws;
};

bough_status samples_start(bough_search *search, struct head *root, size_t n_samples)
{
    TRY(RESERVE(search->choices, search->choices_capacity, n_samples));
    struct samples *samples = search->samples = mem_alloc(1, sizeof *samples);
    if (!samples) return FAIL_NO_MEMORY();
    samples->members = mem_alloc(n_samples, sizeof *samples->members);
    samples->draws = mem_alloc(n_samples, sizeof *samples->draws);
    if (!samples->members || !samples->draws) return FAIL_NO_MEMORY();
    for (uint32_t i = 0; i < n_samples; i++) samples->members[i].sample = i;
    root->n = spot_of(search, root)->n_visits = (uint32_t)n_samples;
    return BOUGH_OK;
}

void samples_release(bough_search *search)
{
    if (!search->samples) return;
    bough_free(search->samples->members);
    bough_free(search->samples->draws);
    bough_free(search->samples);
    search->samples = NULL;
}

void samples_reseed(bough_search *search)
{
    search->samples->n_reseeds++;
}

/* At first these are the seeds of bough_branch_fork_many(), so the samples are those of a loop. */
static uint64_t seed_of(const bough_search *search, const struct member *member)
{
    uint64_t seed = bough_seed_derive(search->seed, member->sample);
    return search->samples->n_reseeds ? bough_seed_derive(seed, search->samples->n_reseeds) : seed;
}

static int by_token(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->choice.token != b->choice.token) return a->choice.token - b->choice.token;
    return a->sample < b->sample ? -1 : 1;
}

static bough_status expand(bough_search *search, struct head *head)
{
    struct samples *samples = search->samples;
    struct member *members = samples->members + head->first;
    for (size_t i = 0; i < head->n; i++)
        samples->draws[i] =
            (bough_draw){seed_of(search, &members[i]), spot_of(search, head)->depth};
    double log_mass = 0;
    bool weighs = search->options.method == BOUGH_SEARCH_SMC;
    bough_status status =
        bough_branch_sample_many(search->tree, head->branch, samples->draws, head->n,
                                 search->choices, weighs ? &log_mass : NULL);
    if (status == BOUGH_ENOTOKEN) return head_end_stuck(search, head);
    TRY(status);

    for (size_t i = 0; i < head->n; i++) members[i].choice = search->choices[i];
    qsort(members, head->n, sizeof *members, by_token);
    struct head part = *head;
    part.weight += search_bounded(log_mass);
    for (uint32_t i = 0; i < head->n; i += part.n) {
        part.first = head->first + i;
        part.n = 1;
        while (i + part.n < head->n && members[i + part.n].choice.token == members[i].choice.token)
            part.n++;
        TRY(head_grow(search, &part, members[i].choice, ROOT_SPOT));
        search->spots[search->n_spots - 1].n_visits = part.n;
    }
    return BOUGH_OK;
}

bough_status samples_expand(bough_search *search)
{
    for (size_t i = 0; i < search->batch.n; i++) TRY(expand(search, &search->batch.items[i]));
    return BOUGH_OK;
}
