#include "sched/units.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* No token has the top bit. */
static uint64_t hash_block(const bough_segment *block, uint64_t salt)
{
    uint64_t hash = XXH3_64bits_withSeed(block->rows, block->n * block->width * sizeof(float),
                                         salt + block->non_causal);
    if (block->positions)
        hash = XXH3_64bits_withSeed(block->positions,
                                    block->n * block->n_sections * sizeof(int32_t), hash);
    return hash | (uint64_t)1 << 63;
}

bool units_make(const bough_segment *segments, size_t n_segments, size_t n_cells, uint64_t salt,
                struct units *units)
{
    *units = (struct units){malloc(n_cells * sizeof *units->items), 0};
    if (!units->items) return false;
    for (const bough_segment *segment = segments; segment < segments + n_segments; segment++) {
        uint64_t hash = segment->rows ? hash_block(segment, salt) : 0;
        for (size_t i = 0; i < segment->n; i++)
            units->items[units->n++] = segment->rows ? hash : (uint64_t)segment->tokens[i];
    }
    return true;
}

bool units_extend(struct units from, size_t n_kept, const bough_token *tokens, size_t n_tokens,
                  struct units *units)
{
    *units = (struct units){malloc((n_kept + n_tokens) * sizeof *units->items), n_kept + n_tokens};
    if (!units->items) return false;
    memcpy(units->items, from.items, n_kept * sizeof *units->items);
    for (size_t i = 0; i < n_tokens; i++) units->items[n_kept + i] = (uint64_t)tokens[i];
    return true;
}

size_t units_shared(struct units a, struct units b)
{
    size_t n = 0;
    while (n < a.n && n < b.n && a.items[n] == b.items[n]) n++;
    return n;
}
