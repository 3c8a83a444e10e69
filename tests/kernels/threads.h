/* Runs a kernel on a team of real threads, as the engine does. */
#ifndef BOUGH_TESTS_KERNELS_THREADS_H
#define BOUGH_TESTS_KERNELS_THREADS_H

#include "kernels/team.h"

enum { MAX_TEST_THREADS = 3 };

/* Each worker's scratch is exactly `scratch_bytes`, and full of NaNs. */
void run_team(size_t n_threads, size_t scratch_bytes, void (*kernel)(struct worker *, void *),
              void *user);

/* Aligned memory full of NaNs, so that reading what was never written shows. Free it with free().
 */
void *poisoned(size_t n_bytes);

#endif
