/* What has been read or generated, kept for later prompts that start the same way.
 *
 * An entry is an idle branch. The tree stores what branches share once, and frees it with the last
 * of them, so the entries form a prefix tree with no further structure here. */
#ifndef SERVER_SCHED_CACHE_H
#define SERVER_SCHED_CACHE_H

#include "sched/units.h"

enum { CACHE_MAX_ENTRIES = 1024 }; /* a look-up compares the prompt with each */

struct cache {
    bough_tree *tree;
    double max_seconds;
    size_t max_tokens;
    size_t max_parked_bytes; /* of the whole tree */

    size_t n_entries; /* oldest first, in all three arrays */
    bough_branch branches[CACHE_MAX_ENTRIES];
    struct units units[CACHE_MAX_ENTRIES];
    double made_at[CACHE_MAX_ENTRIES];
    size_t n_tokens; /* as of the last trim */
    bool changed;    /* since then */
};

/* A branch that starts with the first `n_shared` units of a prompt; 0 and 0 for none. */
struct match {
    bough_branch branch;
    size_t n_shared;
};

struct match cache_find(const struct cache *cache, struct units prompt);

/* Takes over `units`, and a root that has decoded just those and accepted nothing. */
void cache_put(struct cache *cache, bough_branch branch, struct units units, double now);

/* Drops the oldest entries until the rest are within all limits. */
void cache_trim(struct cache *cache, double now);

/* When the oldest entry expires; infinity with none. */
double cache_next_expiry(const struct cache *cache);

void cache_clear(struct cache *cache);

#endif
