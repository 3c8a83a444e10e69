/* Biases and their batch, as the rest of the library sees them. The bias*.c files need src/base and
 * libc alone. A NULL bias is an empty one throughout. */
#ifndef BOUGH_SAMPLE_BIAS_H
#define BOUGH_SAMPLE_BIAS_H

#include "bough.h"

#include <math.h>

/* The one definition of adding a bias. A plain sum would make NaN of a banned infinity. */
static inline float bias_add(float logit, float value)
{
    return value == -INFINITY ? value : logit + value;
}

/* One more hold, for bough_bias_free() to give up. */
bough_bias *bias_retain(bough_bias *bias);

/* Never the same for two biases, as an address can be after a free. 0 for every empty one. */
uint64_t bias_serial(const bough_bias *bias);

/* By ascending token, one entry each. Never NULL. */
const bough_bias_entry *bias_entries(const bough_bias *bias, size_t *n_entries);

bool bias_bans(const bough_bias *bias, bough_token token);

/* Refuses a bias that was made for another vocabulary, or has too many entries. */
bough_status bias_check_fits(const bough_bias *bias, int32_t n_vocab, int32_t max_entries);

enum { BIAS_LEAST_MAX_ENTRIES = 1024 };

/* What an option for the most entries in a bias comes out as. `name` is for the error. */
bough_status bias_read_max_entries(const char *name, int32_t given, int32_t *max_entries);

/* Whether a slot holds the bias now, and the first that does. */
bool bias_batch_find(const bough_bias_batch *batch, const bough_bias *bias, size_t *slot);

/* The checks of bough_bias_batch_apply(), for a batch that has `n_slots` set. */
bough_status bias_check_rows(size_t n_slots, size_t n_rows, size_t rows_per_slot,
                             size_t first_slot);

#endif
