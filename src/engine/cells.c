/* llama.cpp saves a sequence as a blob, in the machine's byte order:
 *
 *   blob:  magic, sequence, each cache, then the recurrent state if the model has one
 *   cache: 1 (streams), count; unless that is 0: count cells, 0 (not transposed), layers, parts
 *   cell:  position, 1, with M-RoPE x and y, sequence
 *   state: count (0 or 1), count times position and 0, then 0 (not transposed), layers, parts
 *   part:  type, size (64 bits), count times that many bytes
 *
 * A cache has a part of keys for each layer, and then as many of values or none. A blob is restored
 * only whole and into an empty sequence, so every move goes through the scratch sequence. */
#include "engine/cells.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/context_parts.h"
#include "engine/runtime.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    WORD = sizeof(uint32_t),
    BLOB_HEAD = 2 * WORD,
    EMPTY_CACHE = 2 * WORD,
    STATE_HEAD = 3 * WORD, /* with a count of 1 */
    LAYERS_HEAD = 2 * WORD,
    PART_HEAD = 3 * WORD,
    BYTES_PER_CALL = 4 << 20,
};

static uint32_t word_at(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static uint8_t *put(uint8_t *at, const void *bytes, size_t n_bytes)
{
    memcpy(at, bytes, n_bytes);
    return at + n_bytes;
}

static uint8_t *put_word(uint8_t *at, uint32_t word)
{
    return put(at, &word, sizeof word);
}

static size_t cell_head(const struct context *context)
{
    return (size_t)(context->n_sections > 1 ? 5 : 3) * WORD;
}

static size_t cache_size(const struct context *context, const struct section *cache, size_t n)
{
    if (n == 0) return EMPTY_CACHE;
    return EMPTY_CACHE + LAYERS_HEAD + cache->n_parts * PART_HEAD +
           n * (cell_head(context) + cache->n_bytes);
}

static size_t blob_size(const struct context *context, size_t n_cells, bool with_state)
{
    const struct blob_format *format = &context->format;
    size_t size = BLOB_HEAD;
    for (size_t i = 0; i < format->n_caches; i++)
        size += cache_size(context, &format->caches[i], n_cells);
    if (!context->recurrent) return size;
    size += LAYERS_HEAD + format->state.n_parts * PART_HEAD;
    return size + (with_state ? STATE_HEAD + format->state.n_bytes : WORD);
}

static void clear_scratch(struct context *context)
{
    llama_memory_seq_rm(context->memory, context->scratch, -1, -1);
}

/* Writes the scratch sequence into the blob, and clears it. */
static bough_status save_scratch(struct context *context, size_t size)
{
    bough_status status = RESERVE(context->blob, context->blob_capacity, size);
    engine_begin();
    if (status == BOUGH_OK &&
        llama_state_seq_get_data(context->llama, context->blob, size, context->scratch) != size)
        status = FAIL(BOUGH_EENGINE, "llama.cpp failed to copy cells out: %s", engine_error());
    clear_scratch(context);
    return status;
}

static bough_status load_blob(struct context *context, size_t size, int32_t sequence)
{
    engine_begin();
    bool loaded =
        llama_state_seq_set_data(context->llama, context->blob, size, context->scratch) == size;
    if (loaded) context_share_id(context, context->scratch, sequence, -1, -1);
    clear_scratch(context); /* a failure leaves cells behind too */
    if (loaded) return BOUGH_OK;
    return FAIL(BOUGH_EENGINE, "llama.cpp failed to take cells back: %s", engine_error());
}

/* ---- Learning the format ----------------------------------------------------------------- */

struct reader {
    const uint8_t *at, *end;
};

static const uint8_t *take(struct reader *reader, size_t n_bytes)
{
    if (n_bytes > (size_t)(reader->end - reader->at)) return NULL;
    reader->at += n_bytes;
    return reader->at - n_bytes;
}

/* With no parts for each layer, it reads as many as there are. */
static bool read_section(struct blob_format *format, struct reader *reader, size_t count,
                         size_t parts_each_layer, struct section *section)
{
    const uint8_t *head = take(reader, LAYERS_HEAD);
    if (!head || word_at(head) != 0) return false;
    *section = (struct section){word_at(head + WORD), .first_part = format->n_parts};
    while (parts_each_layer ? section->n_parts < parts_each_layer * section->n_layers
                            : reader->at < reader->end) {
        uint64_t n_bytes;
        if (format->n_parts == format->parts_capacity || !(head = take(reader, PART_HEAD)))
            return false;
        memcpy(&n_bytes, head + WORD, sizeof n_bytes);
        if (n_bytes > UINT32_MAX || !take(reader, count * n_bytes)) return false;
        format->parts[format->n_parts++] = (struct part){(int32_t)word_at(head), (uint32_t)n_bytes};
        section->n_parts++;
        section->n_bytes += n_bytes;
    }
    return true;
}

/* Bit i of `keys_only` guesses that cache i has no values, as with latent attention. */
static bool read_format(struct context *context, size_t size, unsigned keys_only)
{
    struct blob_format *format = &context->format;
    struct reader reader = {context->blob + BLOB_HEAD, context->blob + size};
    format->n_parts = 0;
    for (size_t i = 0; i < format->n_caches; i++) {
        const uint8_t *head = take(&reader, EMPTY_CACHE);
        if (!head || word_at(head) != 1) return false;
        size_t count = word_at(head + WORD);
        if (count == 0 || !take(&reader, count * cell_head(context)) ||
            !read_section(format, &reader, count, keys_only >> i & 1 ? 1 : 2, &format->caches[i]))
            return false;
    }
    if (!context->recurrent) return reader.at == reader.end;
    const uint8_t *head = take(&reader, STATE_HEAD);
    return head && word_at(head) == 1 && read_section(format, &reader, 1, 0, &format->state);
}

bough_status cells_learn(struct context *context, llama_seq_id id, int32_t position)
{
    enum { MAX_LAYERS = 512, MAX_PARTS = 2 * MAX_LAYERS * (MAX_CACHES + 1) }; /* llama.cpp's most */
    struct blob_format *format = &context->format;
    TRY(RESERVE(format->parts, format->parts_capacity, MAX_PARTS));
    /* With nothing in it, a cache starts with 1 and a state with 0. */
    size_t size = llama_state_seq_get_size(context->llama, context->scratch);
    TRY(save_scratch(context, size));
    format->n_caches = 0;
    for (size_t at = BLOB_HEAD; at + EMPTY_CACHE <= size && word_at(context->blob + at) == 1;
         at += EMPTY_CACHE)
        format->n_caches++;

    llama_memory_seq_cp(context->memory, id, context->scratch, position, position + 1);
    size = llama_state_seq_get_size(context->llama, context->scratch);
    TRY(save_scratch(context, size));
    format->magic = word_at(context->blob);
    format->knowledge = BLOB_STRANGE;
    if (format->n_caches > MAX_CACHES) return BOUGH_OK;
    for (unsigned keys_only = 0; keys_only < 1U << format->n_caches; keys_only++) {
        if (!read_format(context, size, keys_only)) continue;
        format->knowledge = BLOB_KNOWN;
        format->layout = (struct cell_layout){
            .cell_bytes = format->caches[0].n_bytes + format->caches[1].n_bytes,
            .state_bytes = format->state.n_bytes,
            .hash = XXH3_64bits_withSeed(format->parts, format->n_parts * sizeof *format->parts,
                                         context->long_rope),
        };
        break;
    }
    return BOUGH_OK;
}

bough_status cells_layout(struct context *context, struct cell_layout *layout)
{
    if (context->format.knowledge == BLOB_UNSEEN) TRY(context_probe(context));
    if (context->format.knowledge == BLOB_STRANGE)
        return FAIL(BOUGH_EUNSUPPORTED, "this model's kind of cache cannot be parked or saved");
    *layout = context->format.layout;
    return BOUGH_OK;
}

/* ---- Cells ------------------------------------------------------------------------------- */

size_t cells_per_call(const struct context *context)
{
    enum { FEWEST = 32 }; /* a call scans the cache three times */
    return MAX(BYTES_PER_CALL / (context->format.layout.cell_bytes + 1), (size_t)FEWEST);
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* A blob has its cells in the cache's order. Each key is a position and an index there. */
static void sort_cells(const struct context *context, const uint8_t *heads, size_t count)
{
    for (size_t i = 0; i < count; i++)
        context->cell_order[i] = (uint64_t)word_at(heads + i * cell_head(context)) << 32 | i;
    qsort(context->cell_order, count, sizeof *context->cell_order, compare_keys);
}

bough_status cells_get(struct context *context, int32_t sequence, const struct cell_copy *cells,
                       size_t n, size_t n_skipped)
{
    const struct blob_format *format = &context->format;
    if (format->n_caches == 0) return BOUGH_OK;
    llama_memory_seq_cp(context->memory, sequence * context->ids_each, context->scratch,
                        cells[0].position, cells[n - 1].position + 1);
    if (context->recurrent)
        llama_memory_seq_cp(context->memory, context->empty, context->scratch, 0, 0);
    size_t size = context->n_sections > 1
                      ? llama_state_seq_get_size(context->llama, context->scratch)
                      : blob_size(context, n, false);
    TRY(save_scratch(context, size));

    const uint8_t *at = context->blob + BLOB_HEAD;
    size_t count = word_at(at + WORD), offset = 0;
    if (count < n_skipped + n || size != blob_size(context, count, false))
        return FAIL(BOUGH_EENGINE, "llama.cpp has %zu cells where %zu should be", count, n);
    TRY(RESERVE(context->cell_order, context->cell_order_capacity, count));
    const uint64_t *order = context->cell_order + n_skipped;
    for (const struct section *cache = format->caches; cache < format->caches + format->n_caches;
         cache++) {
        sort_cells(context, at + EMPTY_CACHE, count);
        at += EMPTY_CACHE + count * cell_head(context) + LAYERS_HEAD;
        for (size_t part = 0; part < cache->n_parts; part++) {
            size_t n_bytes = format->parts[cache->first_part + part].n_bytes;
            at += PART_HEAD;
            for (size_t i = 0; i < n; i++)
                memcpy(cells[i].record + offset, at + (uint32_t)order[i] * n_bytes, n_bytes);
            at += count * n_bytes;
            offset += n_bytes;
        }
    }
    return BOUGH_OK;
}

/* Writes a section from its layers' head on. `offset` is where it starts in each record. */
static uint8_t *put_section(uint8_t *at, const struct blob_format *format,
                            const struct section *section, const struct cell_copy *cells, size_t n,
                            size_t offset)
{
    const struct part *first = format->parts + section->first_part, *end = first + section->n_parts;
    at = put_word(put_word(at, 0), section->n_layers);
    /* Cell by cell, since the records are far out of the CPU's cache and the blob is not. */
    for (size_t cell = 0; cell < n; cell++) {
        const uint8_t *from = cells[cell].record + offset;
        uint8_t *to = at;
        for (const struct part *part = first; part < end; from += part++->n_bytes) {
            memcpy(to + PART_HEAD + cell * part->n_bytes, from, part->n_bytes);
            to += PART_HEAD + n * part->n_bytes;
        }
    }
    for (const struct part *part = first; part < end; at += n * part++->n_bytes)
        at = put(put_word(at, (uint32_t)part->type), &(uint64_t){part->n_bytes}, sizeof(uint64_t));
    return at;
}

/* Returns where the state goes. M-RoPE's x and y only order the rows of a block while it is being
 * decoded, so a record does without them. */
static uint8_t *put_caches(struct context *context, const struct cell_copy *cells, size_t n)
{
    const struct blob_format *format = &context->format;
    uint8_t *at = put_word(put_word(context->blob, format->magic), (uint32_t)context->scratch);
    for (size_t i = 0, offset = 0; i < format->n_caches; offset += format->caches[i++].n_bytes) {
        at = put_word(put_word(at, 1), (uint32_t)n);
        for (size_t cell = 0; cell < n; cell++, at += cell_head(context)) {
            memset(at, 0, cell_head(context));
            put_word(put_word(at, (uint32_t)cells[cell].position), 1);
        }
        if (n > 0) at = put_section(at, format, &format->caches[i], cells, n, offset);
    }
    return at;
}

bough_status cells_put(struct context *context, int32_t sequence, const struct cell_copy *cells,
                       size_t n)
{
    if (context->format.n_caches == 0) return BOUGH_OK;
    size_t size = blob_size(context, n, false);
    TRY(RESERVE(context->blob, context->blob_capacity, size));
    uint8_t *at = put_caches(context, cells, n);
    if (context->recurrent)
        put_section(put_word(at, 0), &context->format, &context->format.state, NULL, 0, 0);
    return load_blob(context, size, sequence);
}

/* ---- Recurrent states -------------------------------------------------------------------- */

bough_status cells_get_state(struct context *context, int32_t sequence, uint8_t *record)
{
    const struct blob_format *format = &context->format;
    llama_memory_seq_cp(context->memory, sequence * context->ids_each, context->scratch, 0, 0);
    TRY(save_scratch(context, blob_size(context, 0, true)));
    const uint8_t *at =
        context->blob + BLOB_HEAD + format->n_caches * EMPTY_CACHE + STATE_HEAD + LAYERS_HEAD;
    for (size_t i = 0; i < format->state.n_parts; i++) {
        size_t n_bytes = format->parts[format->state.first_part + i].n_bytes;
        record = put(record, at + PART_HEAD, n_bytes);
        at += PART_HEAD + n_bytes;
    }
    return BOUGH_OK;
}

bough_status cells_put_state(struct context *context, int32_t sequence, int32_t end,
                             const uint8_t *record)
{
    size_t size = blob_size(context, 0, true);
    TRY(RESERVE(context->blob, context->blob_capacity, size));
    uint8_t *at = put_word(put_caches(context, NULL, 0), 1);
    at = put_word(put_word(at, (uint32_t)(end - 1)), 0);
    const struct cell_copy state = {.record = (uint8_t *)record};
    put_section(at, &context->format, &context->format.state, &state, 1, 0);
    return load_blob(context, size, sequence);
}
