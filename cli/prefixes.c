#include "prefixes.h"

#include "program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct spelling spelling_of(const struct prompt *prompt)
{
    struct spelling spelling = {malloc((prompt->n_cells + 1) * sizeof *spelling.tokens), 0};
    for (size_t s = 0; spelling.tokens && s < prompt->n_segments; s++) {
        const bough_segment *segment = &prompt->segments[s];
        for (size_t i = 0; i < segment->n; i++)
            spelling.tokens[spelling.n_tokens++] =
                segment->tokens ? segment->tokens[i] : BOUGH_NO_TOKEN;
    }
    return spelling;
}

/* The longest start that spelling `self` shares with another of those from `first` to `end`, and
 * the last one that has it. */
static size_t find_closest(const struct spelling *spellings, size_t first, size_t end, size_t self,
                           size_t *closest)
{
    const struct spelling *own = &spellings[self];
    size_t n_most = 0;
    for (size_t i = first; i < end; i++) {
        if (i == self) continue;
        size_t n = 0, n_both = least(own->n_tokens, spellings[i].n_tokens);
        while (n < n_both && own->tokens[n] == spellings[i].tokens[n]) n++;
        if (n < n_most) continue;
        n_most = n;
        *closest = i;
    }
    return n_most;
}

size_t spellings_count_cells(const struct spelling *spellings, size_t n)
{
    size_t n_cells = 0;
    for (size_t i = 0; i < n; i++)
        n_cells += spellings[i].n_tokens -
                   find_closest(spellings, i - least(i, MAX_PREFIXES), i, i, &(size_t){0});
    return n_cells;
}

/* Losing a prompt costs the tokens that no other has, and matters less the longer it has been idle.
 * So a run of prompts with one start does not push out the only one with another. */
static void drop_cheapest(struct prefixes *prefixes)
{
    size_t cheapest = 0, last = prefixes->n_kept - 1;
    double least_cost = INFINITY;
    for (size_t i = 0; i < last; i++) {
        size_t n_own = prefixes->spellings[i].n_tokens -
                       find_closest(prefixes->spellings, 0, prefixes->n_kept, i, &(size_t){0});
        double cost = (double)n_own / (double)(prefixes->n_reads - prefixes->last_reads[i] + 1);
        if (cost >= least_cost) continue;
        least_cost = cost;
        cheapest = i;
    }
    bough_branch_prune(prefixes->tree, prefixes->branches[cheapest]);
    free(prefixes->spellings[cheapest].tokens);
    for (size_t i = cheapest; i < last; i++) {
        prefixes->spellings[i] = prefixes->spellings[i + 1];
        prefixes->branches[i] = prefixes->branches[i + 1];
        prefixes->last_reads[i] = prefixes->last_reads[i + 1];
    }
    prefixes->n_kept--;
}

/* Two spellings never part inside a picture's block, so only a run of tokens is ever cut. */
static bough_status place_rest(bough_tree *tree, bough_branch branch, const struct prompt *prompt,
                               size_t n_shared)
{
    bough_segment *rest = calloc(prompt->n_segments, sizeof *rest);
    if (!rest) return BOUGH_ENOMEM;
    for (size_t s = 0; s < prompt->n_segments; s++) {
        size_t n_skipped = least(n_shared, prompt->segments[s].n);
        n_shared -= n_skipped;
        rest[s] = prompt->segments[s];
        rest[s].n -= n_skipped;
        if (rest[s].tokens) rest[s].tokens += n_skipped;
    }
    bough_status status = bough_branch_place(tree, branch, rest, prompt->n_segments, 0, NULL, 0);
    free(rest);
    return status;
}

/* Makes the branch for the spelling after the kept ones. */
static bough_status read_newest(struct prefixes *prefixes, const struct prompt *prompt,
                                size_t *n_shared)
{
    size_t newest = prefixes->n_kept, closest = 0;
    const struct spelling *spelling = &prefixes->spellings[newest];
    *n_shared = find_closest(prefixes->spellings, 0, newest, newest, &closest);
    /* The last token is read in any case, for its logits. */
    if (*n_shared == spelling->n_tokens)
        *n_shared -= spelling->tokens[*n_shared - 1] != BOUGH_NO_TOKEN;
    if (*n_shared) prefixes->last_reads[closest] = prefixes->n_reads;

    bough_branch_info origin;
    bough_branch *branch = &prefixes->branches[newest];
    bough_status status =
        bough_branch_get_info(prefixes->tree, prefixes->origin, &origin, sizeof origin);
    if (status == BOUGH_OK)
        status = bough_branch_fork(prefixes->tree,
                                   *n_shared ? prefixes->branches[closest] : prefixes->origin,
                                   BOUGH_FORK_DETACHED, branch);
    if (status == BOUGH_OK)
        status = bough_branch_rewind(prefixes->tree, *branch, origin.n_tokens + *n_shared);
    return status == BOUGH_OK ? place_rest(prefixes->tree, *branch, prompt, *n_shared) : status;
}

/* A recurrent model goes back to a checkpoint, and parked cells may have been dropped. */
static uint64_t count_replayed(const bough_tree *tree)
{
    bough_tree_info info = {0};
    bough_tree_get_info(tree, &info, sizeof info);
    return info.n_replayed;
}

bough_status prefixes_read(struct prefixes *prefixes, const struct prompt *prompt,
                           bough_branch *root, size_t *n_shared)
{
    size_t newest = prefixes->n_kept;
    prefixes->last_reads[newest] = ++prefixes->n_reads;
    prefixes->branches[newest] = 0;
    prefixes->spellings[newest] = spelling_of(prompt);
    if (!prefixes->spellings[newest].tokens) return BOUGH_ENOMEM;
    uint64_t n_replayed = count_replayed(prefixes->tree);
    bough_status status = read_newest(prefixes, prompt, n_shared);
    *n_shared -= least(*n_shared, count_replayed(prefixes->tree) - n_replayed);
    if (status == BOUGH_OK)
        status = bough_branch_fork(prefixes->tree, prefixes->branches[newest], BOUGH_FORK_DETACHED,
                                   root);
    if (status != BOUGH_OK) {
        bough_branch_prune(prefixes->tree, prefixes->branches[newest]);
        free(prefixes->spellings[newest].tokens);
        return status;
    }
    prefixes->n_kept++;
    while (prefixes->n_kept > MAX_PREFIXES ||
           (prefixes->n_kept > 1 &&
            spellings_count_cells(prefixes->spellings, prefixes->n_kept) > prefixes->max_cells))
        drop_cheapest(prefixes);
    return BOUGH_OK;
}

void prefixes_release(struct prefixes *prefixes)
{
    for (size_t i = 0; i < prefixes->n_kept; i++) free(prefixes->spellings[i].tokens);
    prefixes->n_kept = 0;
}
