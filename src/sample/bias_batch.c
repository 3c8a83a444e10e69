/* The biases of a batch in CSR form. It keeps their serials and no pointers, so it can tell an
 * unchanged list without holding on to anything. */
#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"
#include "sample/bias.h"
#include "sample/bias_map.h"

enum { WORD_BITS = 64 };

struct bough_bias_batch {
    int32_t n_vocab, max_entries;
    size_t max_slots, row_length;

    size_t n_slots;
    uint64_t *serials; /* [max_slots] */
    int32_t *offsets;  /* [max_slots + 1] */
    int32_t *indices;  /* as many as max_slots full biases need, like `values` */
    float *values;
    uint64_t n_rebuilds;

    /* With a vocabulary map. The last two put a slot's entries in the order of their places. */
    int32_t *places;  /* [n_vocab] */
    float *spread;    /* [row_length] */
    uint64_t *filled; /* a bit for each of `spread`; all clear between slots */
};

static const bough_bias_batch_options DEFAULTS = {
    .size = sizeof DEFAULTS,
    .max_entries = BIAS_LEAST_MAX_ENTRIES,
};

void bough_bias_batch_options_init(bough_bias_batch_options *options, size_t size)
{
    sized_init(options, size, &DEFAULTS, sizeof DEFAULTS);
}

static bough_status read_sizes(bough_bias_batch *batch, const bough_bias_batch_options *options)
{
    if (options->n_vocab < 1)
        return FAIL(BOUGH_EINVAL, "n_vocab is %d, and has to be 1 or more", options->n_vocab);
    if (options->n_vocab > BOUGH_MAX_VOCAB_TOKENS)
        return FAIL(BOUGH_ELIMIT, "n_vocab is %d, and can be at most %d", options->n_vocab,
                    BOUGH_MAX_VOCAB_TOKENS);
    if (options->max_slots < 1)
        return FAIL(BOUGH_EINVAL, "max_slots is %d, and has to be 1 or more", options->max_slots);
    batch->n_vocab = options->n_vocab;
    batch->max_slots = (size_t)options->max_slots;
    batch->row_length = options->vocab_map ? options->n_kept : (size_t)options->n_vocab;
    return bias_read_max_entries("max_entries", options->max_entries, &batch->max_entries);
}

static bough_status build(bough_bias_batch *batch, const bough_bias_batch_options *options)
{
    TRY(read_sizes(batch, options));
    TRY(vocab_map_invert(options->vocab_map, options->n_kept, batch->n_vocab, &batch->places));
    size_t per_slot = MIN((size_t)batch->max_entries, batch->row_length);
    if (batch->max_slots > INT32_MAX / per_slot)
        return FAIL(BOUGH_ELIMIT, "%zu slots of %zu entries are more than %d in all",
                    batch->max_slots, per_slot, INT32_MAX);

    batch->serials = mem_alloc(batch->max_slots, sizeof *batch->serials);
    batch->offsets = mem_alloc(batch->max_slots + 1, sizeof *batch->offsets);
    batch->indices = mem_alloc_aligned(batch->max_slots * per_slot, sizeof *batch->indices);
    batch->values = mem_alloc_aligned(batch->max_slots * per_slot, sizeof *batch->values);
    if (!batch->serials || !batch->offsets || !batch->indices || !batch->values)
        return FAIL_NO_MEMORY();
    if (!batch->places) return BOUGH_OK;
    batch->spread = mem_alloc_aligned(batch->row_length, sizeof *batch->spread);
    batch->filled = mem_alloc(DIV_UP(batch->row_length, WORD_BITS), sizeof *batch->filled);
    return batch->spread && batch->filled ? BOUGH_OK : FAIL_NO_MEMORY();
}

bough_status bough_bias_batch_create(const bough_bias_batch_options *options,
                                     bough_bias_batch **batch)
{
    REQUIRE(options);
    REQUIRE(batch);
    bough_bias_batch_options ours = DEFAULTS;
    TRY(sized_read(&ours, sizeof ours, options, "bough_bias_batch_options"));
    bough_bias_batch *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    bough_status status = build(made, &ours);
    if (status == BOUGH_OK)
        *batch = made;
    else
        bough_bias_batch_free(made);
    return status;
}

void bough_bias_batch_free(bough_bias_batch *batch)
{
    if (!batch) return;
    void *owned[] = {batch->serials, batch->offsets, batch->indices, batch->values,
                     batch->places,  batch->spread,  batch->filled,  batch};
    for (size_t i = 0; i < COUNT_OF(owned); i++) bough_free(owned[i]);
}

/* ---- Rebuilding -------------------------------------------------------------------------- */

/* Both write a slot's entries from `at` on, and return where they end. */
static size_t write_full(bough_bias_batch *batch, const bough_bias *bias, size_t at)
{
    size_t n_entries;
    const bough_bias_entry *entries = bias_entries(bias, &n_entries);
    for (size_t i = 0; i < n_entries; i++, at++) {
        batch->indices[at] = entries[i].token;
        batch->values[at] = entries[i].value;
    }
    return at;
}

/* A map may be in any order, and qsort() may allocate. */
static size_t write_mapped(bough_bias_batch *batch, const bough_bias *bias, size_t at)
{
    size_t n_entries, n_left = 0;
    const bough_bias_entry *entries = bias_entries(bias, &n_entries);
    for (size_t i = 0; i < n_entries; i++) {
        int32_t place = batch->places[entries[i].token];
        if (place == ABSENT) continue;
        batch->spread[place] = entries[i].value;
        batch->filled[place / WORD_BITS] |= (uint64_t)1 << place % WORD_BITS;
        n_left++;
    }
    for (size_t word = 0; n_left > 0; word++) {
        for (uint64_t *bits = &batch->filled[word]; *bits; *bits &= *bits - 1, n_left--, at++) {
            size_t place = word * WORD_BITS + (size_t)__builtin_ctzll(*bits);
            batch->indices[at] = (int32_t)place;
            batch->values[at] = batch->spread[place];
        }
    }
    return at;
}

bool bias_batch_find(const bough_bias_batch *batch, const bough_bias *bias, size_t *slot)
{
    uint64_t serial = bias_serial(bias);
    for (*slot = 0; *slot < batch->n_slots; ++*slot)
        if (batch->serials[*slot] == serial) return true;
    return false;
}

/* A bias is warned of when it joins the batch, and not for each slot or at each rebuild. */
static void warn_of_newcomers(const bough_bias_batch *batch, const bough_bias *const *biases,
                              size_t n_slots)
{
    for (size_t i = 0, slot; i < n_slots; i++) {
        if (!biases[i] || bias_batch_find(batch, biases[i], &slot)) continue;
        size_t first = 0;
        while (biases[first] != biases[i]) first++;
        if (first == i) vocab_map_warn(batch->places, biases[i]);
    }
}

static bool holds(const bough_bias_batch *batch, const bough_bias *const *biases, size_t n_slots)
{
    if (n_slots != batch->n_slots) return false;
    for (size_t i = 0; i < n_slots; i++)
        if (bias_serial(biases[i]) != batch->serials[i]) return false;
    return true;
}

bough_status bough_bias_batch_set(bough_bias_batch *batch, const bough_bias *const *biases,
                                  size_t n_slots)
{
    REQUIRE(batch);
    if (n_slots > 0) REQUIRE(biases);
    if (n_slots > batch->max_slots)
        return FAIL(BOUGH_ELIMIT, "there are %zu slots, and the batch was made for at most %zu",
                    n_slots, batch->max_slots);
    if (holds(batch, biases, n_slots)) return BOUGH_OK;
    for (size_t i = 0; i < n_slots; i++) {
        bough_status status = bias_check_fits(biases[i], batch->n_vocab, batch->max_entries);
        if (status != BOUGH_OK) return FAIL(status, "slot %zu: %s", i, bough_last_error());
    }
    if (batch->places) warn_of_newcomers(batch, biases, n_slots);

    for (size_t i = 0, at = 0; i < n_slots; i++) {
        at = batch->places ? write_mapped(batch, biases[i], at) : write_full(batch, biases[i], at);
        batch->offsets[i + 1] = (int32_t)at;
        batch->serials[i] = bias_serial(biases[i]);
    }
    batch->n_slots = n_slots;
    batch->n_rebuilds++;
    return BOUGH_OK;
}

/* ---- Using it ---------------------------------------------------------------------------- */

bough_status bias_check_rows(size_t n_slots, size_t n_rows, size_t rows_per_slot, size_t first_slot)
{
    if (rows_per_slot == 0) return FAIL(BOUGH_EINVAL, "rows_per_slot is 0");
    if (n_rows > 0 &&
        (first_slot >= n_slots || (n_rows - 1) / rows_per_slot >= n_slots - first_slot))
        return FAIL(BOUGH_EINVAL,
                    "%zu rows, %zu to a slot from slot %zu on, pass the %zu slots that are set",
                    n_rows, rows_per_slot, first_slot, n_slots);
    return BOUGH_OK;
}

bough_status bough_bias_batch_apply(const bough_bias_batch *batch, float *logits, size_t n_rows,
                                    size_t rows_per_slot, size_t first_slot)
{
    REQUIRE(batch);
    if (n_rows > 0) REQUIRE(logits);
    TRY(bias_check_rows(batch->n_slots, n_rows, rows_per_slot, first_slot));
    for (size_t r = 0; r < n_rows; r++) {
        float *row = logits + r * batch->row_length;
        size_t slot = first_slot + r / rows_per_slot;
        for (int32_t i = batch->offsets[slot]; i < batch->offsets[slot + 1]; i++)
            row[batch->indices[i]] = bias_add(row[batch->indices[i]], batch->values[i]);
    }
    return BOUGH_OK;
}

bough_status bough_bias_batch_get_csr(const bough_bias_batch *batch, bough_bias_csr *csr,
                                      size_t size)
{
    REQUIRE(batch);
    REQUIRE(csr);
    const bough_bias_csr ours = {
        .n_slots = batch->n_slots,
        .row_length = batch->row_length,
        .offsets = batch->offsets,
        .indices = batch->indices,
        .values = batch->values,
        .n_rebuilds = batch->n_rebuilds,
    };
    sized_write(csr, size, &ours, sizeof ours);
    return BOUGH_OK;
}
