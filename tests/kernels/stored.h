/* Random rows in ggml's formats. ggml both writes them and reads them back, so the floats are a
 * reference that owes nothing to our decoders. */
#ifndef BOUGH_TESTS_KERNELS_STORED_H
#define BOUGH_TESTS_KERNELS_STORED_H

#include "kernels/formats.h"
#include "support/test.h"

#include <ggml.h>

struct stored {
    struct row_format format;
    size_t row_bytes;
    char *data;    /* starts off a cache line, and ends with its allocation */
    float *values; /* [rows][length] */
    void *memory;
};

/* With `extreme`, values are all at one end of the range or the other, in long runs. */
struct stored stored_random(struct rng *rng, enum ggml_type type, size_t n_rows, size_t length,
                            bool extreme);
void stored_free(struct stored *stored);

#endif
