/* The inside of a context, for context.c, context_memory.c and cells.c. */
#ifndef BOUGH_ENGINE_CONTEXT_PARTS_H
#define BOUGH_ENGINE_CONTEXT_PARTS_H

#include "engine/cells.h"
#include "engine/context.h"
#include "engine/kept.h"
#include "engine/profile.h"

#include <llama.h>

enum { MAX_CACHES = 2 }; /* of cells: a model with a window has one more for those layers */

/* One layer's keys, values or recurrent state, as llama.cpp announces it in a blob. */
struct part {
    int32_t type;
    uint32_t n_bytes; /* in one cell, or in the state */
};

/* The parts of one of llama.cpp's memories. */
struct section {
    uint32_t n_layers;
    size_t first_part, n_parts;
    size_t n_bytes; /* of all its parts */
};

/* How llama.cpp writes a sequence out. Learnt from the first pass. */
struct blob_format {
    enum { BLOB_UNSEEN, BLOB_KNOWN, BLOB_STRANGE } knowledge;
    uint32_t magic;
    size_t n_caches;
    struct section caches[MAX_CACHES], state;
    struct part *parts;
    size_t n_parts, parts_capacity;
    struct cell_layout layout;
};

struct context {
    struct llama_context *llama;
    llama_memory_t memory;
    struct profile profile;
    struct swap *swap;
    struct kept kept; /* zeroed for the full vocabulary */
    struct llama_batch batch;
    uint64_t n_passes;
    bough_abort_fn should_abort;
    void *abort_user;
    bool recurrent; /* wholly or in some layers */
    bool long_rope; /* its keys are rotated with the long one of two sets of factors */
    bool lost_states;
    int32_t n_sections;

    /* Our sequence s is llama.cpp's `ids_each` sequences from s * ids_each on. After them come
     * `scratch`, empty between calls, and on a recurrent model `empty`, which always is. */
    int32_t ids_each;
    llama_seq_id scratch, empty;
    llama_seq_id ids[BOUGH_MAX_SEQUENCES]; /* 0, 1, 2, ..., for the batch to point at */

    struct blob_format format;
    uint8_t *blob;
    uint64_t *cell_order;
    size_t blob_capacity, cell_order_capacity;
};

/* Gives all of `sequence`'s ids the cells of llama.cpp's sequence `from` at positions `start` to
 * `end` (-1 for all), and its recurrent state or lack of one. */
void context_share_id(struct context *context, llama_seq_id from, int32_t sequence, int32_t start,
                      int32_t end);

/* Learns the format from llama.cpp's sequence `id`, which has just decoded `position`. */
bough_status cells_learn(struct context *context, llama_seq_id id, int32_t position);

/* Decodes one token into an empty cache and takes it back, to learn the format. */
bough_status context_probe(struct context *context);

#endif
