#include "prefixes.h"

#include "program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONG_REPLAY_TOKENS = 128 }; /* the tree makes no checkpoint after fewer */

struct spelling spelling_of(const struct prompt *prompt)
{
    struct spelling spelling = {calloc(prompt->n_cells + 1, sizeof *spelling.tokens), 0};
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
        double cost = (double)n_own / (double)(prefixes->n_reads - prefixes->kept[i].last_read + 1);
        if (cost >= least_cost) continue;
        least_cost = cost;
        cheapest = i;
    }
    bough_branch_prune(prefixes->tree, prefixes->kept[cheapest].branch);
    free(prefixes->spellings[cheapest].tokens);
    for (size_t i = cheapest; i < last; i++) {
        prefixes->spellings[i] = prefixes->spellings[i + 1];
        prefixes->kept[i] = prefixes->kept[i + 1];
    }
    prefixes->n_kept--;
}

/* Places the prompt's tokens from `first` to `end`. Two spellings never part inside a picture's
 * block, so only a run of tokens is ever cut. */
static bough_status place_part(bough_tree *tree, bough_branch branch, const struct prompt *prompt,
                               size_t first, size_t end)
{
    bough_segment *part = calloc(prompt->n_segments, sizeof *part);
    if (!part) return BOUGH_ENOMEM;
    for (size_t s = 0, at = 0; s < prompt->n_segments; at += prompt->segments[s++].n) {
        part[s] = prompt->segments[s];
        size_t n_before = least(first - least(first, at), part[s].n);
        part[s].n = least(end - least(end, at), part[s].n) - n_before;
        if (part[s].tokens) part[s].tokens += n_before;
    }
    bough_status status = bough_branch_place(tree, branch, part, prompt->n_segments, 0, NULL, 0);
    free(part);
    return status;
}

static uint64_t count_replayed(const bough_tree *tree)
{
    bough_tree_info info = {0};
    bough_tree_get_info(tree, &info, sizeof info);
    return info.n_replayed;
}

static bough_status fork_at(const struct prefixes *prefixes, bough_branch donor, size_t n_shared,
                            bough_branch *branch)
{
    bough_tree *tree = prefixes->tree;
    bough_branch_info origin;
    bough_status status = bough_branch_get_info(tree, prefixes->origin, &origin, sizeof origin);
    if (status == BOUGH_OK)
        status = bough_branch_fork(tree, n_shared ? donor : prefixes->origin, BOUGH_FORK_DETACHED,
                                   branch);
    return status == BOUGH_OK ? bough_branch_rewind(tree, *branch, origin.n_tokens + n_shared)
                              : status;
}

/* Makes the branch for the spelling after the kept ones.
 *
 * A recurrent model goes back by a replay from a checkpoint, and gets one only where a decode ends.
 * So after a long replay, the next prompt with that start decodes its last shared token by itself.
 */
static bough_status read_newest(struct prefixes *prefixes, const struct prompt *prompt,
                                size_t *n_shared)
{
    size_t newest = prefixes->n_kept, closest = 0;
    const struct spelling *spelling = &prefixes->spellings[newest];
    struct kept_prompt *own = &prefixes->kept[newest];
    size_t n_same = find_closest(prefixes->spellings, 0, newest, newest, &closest);
    struct kept_prompt *donor = &prefixes->kept[closest];
    if (n_same) donor->last_read = prefixes->n_reads;

    /* A prompt's own last token is read in any case, for its logits. */
    bool splits = n_same && spelling->tokens[n_same - 1] != BOUGH_NO_TOKEN &&
                  (donor->lacks_checkpoint || n_same == spelling->n_tokens);
    uint64_t n_replayed = count_replayed(prefixes->tree);
    bough_status status = fork_at(prefixes, donor->branch, n_same - splits, &own->branch);
    if (status == BOUGH_OK && splits)
        status = place_part(prefixes->tree, own->branch, prompt, n_same - 1, n_same);
    if (status == BOUGH_OK && n_same < spelling->n_tokens)
        status = place_part(prefixes->tree, own->branch, prompt, n_same, spelling->n_tokens);

    n_replayed = count_replayed(prefixes->tree) - n_replayed;
    own->lacks_checkpoint = !splits && n_replayed >= LONG_REPLAY_TOKENS;
    *n_shared = n_same - least(n_same, splits + n_replayed);
    return status;
}

bough_status prefixes_read(struct prefixes *prefixes, const struct prompt *prompt,
                           bough_branch *root, size_t *n_shared)
{
    size_t newest = prefixes->n_kept;
    prefixes->kept[newest] = (struct kept_prompt){.last_read = ++prefixes->n_reads};
    prefixes->spellings[newest] = spelling_of(prompt);
    if (!prefixes->spellings[newest].tokens) return BOUGH_ENOMEM;
    bough_status status = read_newest(prefixes, prompt, n_shared);
    if (status == BOUGH_OK)
        status = bough_branch_fork(prefixes->tree, prefixes->kept[newest].branch,
                                   BOUGH_FORK_DETACHED, root);
    if (status != BOUGH_OK) {
        bough_branch_prune(prefixes->tree, prefixes->kept[newest].branch);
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
