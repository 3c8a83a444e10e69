/* Every allocation of bough's own goes through here, so that tests can count and fail them.
 * All of it is freed with bough_free(). A size that overflows fails like any other. */
#ifndef BOUGH_BASE_ALLOC_H
#define BOUGH_BASE_ALLOC_H

#include "base/error.h"

enum { CACHE_LINE = 64 };

/* Zeroed. NULL means failure, also for a count of 0. */
void *mem_alloc(size_t count, size_t size);

/* Not zeroed, so pages that are never written cost nothing; starts on a cache line. */
void *mem_alloc_aligned(size_t count, size_t size);

/* A formatted string, or NULL. */
PRINTF_LIKE(1) char *mem_printf(const char *format, ...);

/* Makes room for `count` items in the array whose pointer is at `array`, growing it geometrically.
 * New items are not zeroed. On failure the array is as it was. */
bough_status mem_reserve(void *array, size_t *capacity, size_t count, size_t size);

#define RESERVE(array, capacity, count) mem_reserve(&(array), &(capacity), count, sizeof *(array))

/* For tests: `hook` is asked before each allocation, and false fails it. NULL removes it. */
void mem_set_hook(bool (*hook)(size_t n_bytes, void *user), void *user);

#endif
