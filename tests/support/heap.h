/* Stands in for malloc(), to count the process's blocks and to refuse some. Beside bough's own it
 * can refuse those of Jansson, PCRE2, libpng, zlib, libjpeg, libexif, libcurl, OpenSSL and the C
 * library, but never llama.cpp's: docs/memory.md says why. Without glibc it sees only bough's. */
#ifndef BOUGH_TESTS_HEAP_H
#define BOUGH_TESTS_HEAP_H

#include <stdbool.h>
#include <stdint.h>

/* Call it once the libraries are loaded. */
void heap_find_libraries(void);

/* `grant` is asked before each of this thread's allocations. NULL ends that. */
void heap_ration(bool (*grant)(const char *library));

/* Of its last few frames, so that `grant` can tell where it is called from. */
uint64_t heap_hash_stack(void);

/* Prints the stack of the first refusal of the last rationing that had one, for addr2line. */
void heap_print_refusal(void);

/* 0 under ASan, which looks for leaks itself. */
long heap_count_blocks(void);

#endif
