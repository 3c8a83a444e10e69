#include "embed/packing.h"

#include "base/alloc.h"
#include "base/util.h"

#include <math.h>
#include <string.h>

/* The inputs that are still to be read, in a list for each length. Links are an index plus 1. */
struct waiting {
    size_t *first; /* [n_context + 1] */
    size_t *next;  /* [n_items] */
    int32_t longest;
};

/* Inputs that are read together, each as a sequence. */
struct group {
    size_t items[BOUGH_MAX_SEQUENCES];
    int32_t n_items, n_tokens;
};

/* The stretch of one input that a pass holds. */
struct piece {
    int32_t sequence, from, to;
};

/* Each pass takes the longest inputs that still fit, so it comes out full. Then the kernels' tiles
 * have no ragged edge, and llama.cpp does not make its output buffer again for a larger pass: that
 * has a row of logits for each token, and is cleared. */
static void take_group(struct waiting *waiting, const struct encoder_shape *shape,
                       struct group *group)
{
    group->n_items = group->n_tokens = 0;
    int32_t room = MAX(shape->n_packed, waiting->longest);
    for (int32_t length = waiting->longest;
         length > 0 && group->n_items < shape->info.n_sequences;) {
        size_t link = waiting->first[length];
        if (link) {
            waiting->first[length] = waiting->next[link - 1];
            group->items[group->n_items++] = link - 1;
            group->n_tokens += length;
        }
        length = link ? MIN(length, room - group->n_tokens) : length - 1;
    }
}

static void pool(const struct encoder_shape *shape, const float *rows, struct piece piece,
                 int32_t length, float *vector)
{
    size_t width = (size_t)shape->info.width;
    int32_t from = shape->info.pooling == BOUGH_POOL_LAST ? length - 1 : 0;
    int32_t to = shape->info.pooling == BOUGH_POOL_FIRST ? 1 : length;
    float weight = 1 / (float)(to - from);
    for (int32_t position = MAX(from, piece.from); position < MIN(to, piece.to); position++) {
        const float *row = rows + (size_t)(position - piece.from) * width;
        for (size_t i = 0; i < width; i++) vector[i] += weight * row[i];
    }
}

static bough_status run_pieces(struct encoder *encoder, const struct inputs *inputs,
                               const struct group *group, const struct piece *pieces,
                               size_t n_pieces, float *results)
{
    for (const struct piece *piece = pieces; piece < pieces + n_pieces; piece++)
        for (int32_t position = piece->from; position < piece->to; position++) {
            bool in_document;
            bough_token token =
                inputs_token(inputs, group->items[piece->sequence], position, &in_document);
            encoder_add(encoder, token, position, piece->sequence, in_document);
        }
    TRY(encoder_run(encoder));

    const struct encoder_shape *shape = inputs->shape;
    size_t width = (size_t)shape->info.width;
    const float *rows = shape->traits.pooled ? NULL : encoder_rows(encoder);
    for (const struct piece *piece = pieces; piece < pieces + n_pieces; piece++) {
        size_t index = group->items[piece->sequence];
        if (!rows) {
            results[index] = encoder_score(encoder, piece->sequence);
            continue;
        }
        pool(shape, rows, *piece, inputs_length(inputs, index), results + index * width);
        rows += (size_t)(piece->to - piece->from) * width;
    }
    return BOUGH_OK;
}

static bough_status run_group(struct encoder *encoder, const struct inputs *inputs,
                              const struct group *group, float *results)
{
    int32_t n_microbatch = inputs->shape->info.n_microbatch;
    struct stream_shape stream = {.n_cells = (size_t)group->n_tokens};
    TRY(placement_check(inputs->shape->traits, stream, (size_t)n_microbatch));
    encoder_forget(encoder);

    struct piece pieces[BOUGH_MAX_SEQUENCES];
    if (group->n_tokens <= n_microbatch) {
        for (int32_t i = 0; i < group->n_items; i++)
            pieces[i] = (struct piece){i, 0, inputs_length(inputs, group->items[i])};
        return run_pieces(encoder, inputs, group, pieces, (size_t)group->n_items, results);
    }
    /* One long input, which the model can read a part at a time. */
    for (int32_t from = 0; from < group->n_tokens; from += n_microbatch) {
        pieces[0] = (struct piece){0, from, MIN(from + n_microbatch, group->n_tokens)};
        TRY(run_pieces(encoder, inputs, group, pieces, 1, results));
    }
    return BOUGH_OK;
}

static bough_status run_all(struct encoder *encoder, const struct inputs *inputs,
                            struct waiting *waiting, float *results)
{
    for (size_t index = inputs->n_items; index-- > 0;) {
        int32_t length = inputs_length(inputs, index);
        waiting->next[index] = waiting->first[length];
        waiting->first[length] = index + 1;
    }
    struct group group;
    for (waiting->longest = inputs->shape->info.n_context; waiting->longest > 0; waiting->longest--)
        while (waiting->first[waiting->longest]) {
            take_group(waiting, inputs->shape, &group);
            TRY(run_group(encoder, inputs, &group, results));
        }
    return BOUGH_OK;
}

bough_status packing_run(struct encoder *encoder, const struct inputs *inputs, float *results)
{
    if (inputs->n_items == 0) return BOUGH_OK;
    size_t width = (size_t)inputs->shape->info.width;
    memset(results, 0, inputs->n_items * width * sizeof *results);

    size_t n_lengths = (size_t)inputs->shape->info.n_context + 1;
    size_t *links = mem_alloc(n_lengths + inputs->n_items, sizeof *links);
    if (!links) return FAIL_NO_MEMORY();
    struct waiting waiting = {.first = links, .next = links + n_lengths};
    bough_status status = run_all(encoder, inputs, &waiting, results);
    bough_free(links);
    TRY(status);

    for (size_t i = 0; i < inputs->n_items * width; i++)
        if (!isfinite(results[i]))
            return FAIL(BOUGH_EENGINE, "the model gave %f for input %zu; its file may be damaged",
                        (double)results[i], i / width);
    return BOUGH_OK;
}
