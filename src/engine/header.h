/* What can be told of a GGUF file without loading it. */
#ifndef BOUGH_ENGINE_HEADER_H
#define BOUGH_ENGINE_HEADER_H

#include "bough.h"

struct gguf_context;

/* Fails with the cause that errno has. */
bough_status header_cannot_read(const char *path);

/* Refuses all but a regular file that starts as GGUF does, and gives its size. Parses nothing. */
bough_status header_check_file(const char *path, size_t *n_bytes);

/* Parses the header, and refuses a file that ends before its tensors do. Call engine_begin() before
 * it, and gguf_free() after. */
bough_status header_read(const char *path, size_t n_bytes, struct gguf_context **header);

#endif
