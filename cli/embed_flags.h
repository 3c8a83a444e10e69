/* What `embed` and `rerank` share: their flags, a check of their input, and their last line. */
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

/* Refuses an input whose lines end in CR alone, given all of it. A CR among LFs is only text, or a
 * stray one would shift every later line. Returns an exit code. */
int encoding_check_line_ends(const char *name, const char *text, size_t n_bytes);

/* On stderr: how much was read since `start_ms`, and how much of it was cut. */
void encoding_report(size_t n_lines, bough_usage usage, double start_ms);

#endif
