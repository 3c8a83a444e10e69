/* What `embed` and `rerank` share: their flags and their last line. */
#ifndef BOUGH_CLI_EMBED_FLAGS_H
#define BOUGH_CLI_EMBED_FLAGS_H

#include "bough.h"
#include "flags.h"

struct encoding {
    bough_encoder_options options;
    bool truncate;
};

extern const struct flag encoding_flags[]; /* into a struct encoding */

struct encoding encoding_default(void);

/* On stderr: how much was read since `start_ms`, and how much of it was cut. */
void encoding_report(size_t n_lines, bough_usage usage, double start_ms);

#endif
