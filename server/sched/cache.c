#include "sched/cache.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Among equals, an entry that ends with the match may have its logits or its recurrent state, and
 * a newer one is likelier to be resident. */
struct match cache_find(const struct cache *cache, struct units prompt)
{
    struct match best = {0};
    bool best_is_whole = true;
    for (size_t i = cache->n_entries; i-- > 0;) {
        size_t n_shared = units_shared(cache->units[i], prompt);
        bool is_whole = n_shared == cache->units[i].n;
        if (n_shared < best.n_shared) continue;
        if (n_shared == best.n_shared && (best_is_whole || !is_whole)) continue;
        best = (struct match){cache->branches[i], n_shared};
        best_is_whole = is_whole;
    }
    return best;
}

static void drop(struct cache *cache, size_t i)
{
    bough_branch_prune(cache->tree, cache->branches[i]);
    free(cache->units[i].items);
    size_t n_newer = --cache->n_entries - i;
    memmove(cache->branches + i, cache->branches + i + 1, n_newer * sizeof *cache->branches);
    memmove(cache->units + i, cache->units + i + 1, n_newer * sizeof *cache->units);
    memmove(cache->made_at + i, cache->made_at + i + 1, n_newer * sizeof *cache->made_at);
    cache->changed = true;
}

/* A match renews no entry: the prompt that matched becomes one, and keeps what it shares alive. */
void cache_put(struct cache *cache, bough_branch branch, struct units units, double now)
{
    for (size_t i = cache->n_entries; i-- > 0;)
        if (cache->units[i].n == units.n && units_shared(cache->units[i], units) == units.n)
            drop(cache, i);
    if (cache->n_entries == CACHE_MAX_ENTRIES) drop(cache, 0);
    size_t i = cache->n_entries++;
    cache->branches[i] = branch;
    cache->units[i] = units;
    cache->made_at[i] = now;
    cache->changed = true;
}

static bool is_too_large(struct cache *cache)
{
    if (cache->changed)
        bough_tree_count_cells(cache->tree, cache->branches, cache->n_entries, &cache->n_tokens);
    cache->changed = false;
    bough_tree_info info;
    bough_tree_get_info(cache->tree, &info, sizeof info);
    return cache->n_tokens > cache->max_tokens || info.n_parked_bytes > cache->max_parked_bytes;
}

void cache_trim(struct cache *cache, double now)
{
    while (cache_next_expiry(cache) <= now) drop(cache, 0);
    while (is_too_large(cache) && cache->n_entries > 0) drop(cache, 0);
}

double cache_next_expiry(const struct cache *cache)
{
    return cache->n_entries > 0 ? cache->made_at[0] + cache->max_seconds : INFINITY;
}

void cache_clear(struct cache *cache)
{
    while (cache->n_entries > 0) drop(cache, cache->n_entries - 1);
}
