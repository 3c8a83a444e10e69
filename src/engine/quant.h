/* The quantisations that a model can be asked for, and llama.cpp's quantiser. */
#ifndef BOUGH_ENGINE_QUANT_H
#define BOUGH_ENGINE_QUANT_H

#include "engine/gguf_writer.h"

enum quant_method {
    QUANT_DIRECT,  /* every matrix has one type, which the GGUF writer makes */
    QUANT_MIXED,   /* quant_convert() picks a type for each matrix */
    QUANT_DOWNLOAD /* it takes an importance matrix or a publisher's own recipe */
};

struct quant {
    const char *name; /* in lower case */
    enum quant_method method;
    int file_type;         /* for general.file_type */
    enum weight_type type; /* for QUANT_DIRECT */
};

/* Looks up `length` bytes of a name in either case. NULL if it is unknown. */
const struct quant *quant_find(const char *name, size_t length);

/* The same for a whole string, failing with a list of the choices. */
bough_status quant_parse(const char *name, const struct quant **quant);

/* Quantises the GGUF `from` into `to`. It can't be stopped. Meanwhile `tick` is called on this
 * thread, at once and then about ten times a second. BOUGH_EIO leaves the cause in errno, and no
 * message. */
bough_status quant_convert(const char *from, const char *to, const struct quant *quant,
                           void (*tick)(void *user), void *user);

#endif
