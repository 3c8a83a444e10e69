/* Fails each allocation of some work in turn. The work is a function that makes its objects, puts
 * its public calls in SURVIVE(), notes what they give, and frees everything. */
#ifndef BOUGH_TESTS_SHORTAGE_H
#define BOUGH_TESTS_SHORTAGE_H

#include "support/test.h"

/* Runs `work` once with all the memory that it wants. Then, for each allocation under its guarded
 * calls, runs it twice more: with that one refused, and with all from there to the call's end
 * refused. The allocations are bough's own and those of the libraries in support/heap.h.
 *
 * The test fails unless each call gives BOUGH_OK or BOUGH_ENOMEM, each run notes what the first one
 * did, and no block is left. `witness` may be NULL, or hashes what a failed call must not change.
 * It is not asked before a failure in the same run, so the caches that it fills hide nothing. */
void fail_each_allocation(void (*work)(void), uint64_t (*witness)(void));

/* The same for work that is too long for that: of the allocations that are made through the same
 * last few calls, only the first is failed. */
void fail_each_call_stack(void (*work)(void));

/* Whether the call ran out of memory. For one that promises less than to change nothing. */
#define STARVED(call) (shortage_begin(false), shortage_end(call, #call))

/* If the call runs out of memory, it has changed nothing and works the second time. */
#define SURVIVE(call) (shortage_begin(true), shortage_end(call, #call) ? assert_ok(call) : (void)0)

void shortage_begin(bool is_atomic);
bool shortage_end(bough_status status, const char *call);

#define NOTE(number) note_number((double)(number), 0, __LINE__)
#define NOTE_NEAR(number, tolerance) note_number(number, tolerance, __LINE__)
#define NOTE_HASH(hash) note_number((double)((hash) >> 16), 0, __LINE__)
#define NOTE_ARRAY(items, n) NOTE_HASH(hash_bytes(items, (n) * sizeof *(items)))

void note_number(double number, double tolerance, int line);
uint64_t hash_bytes(const void *bytes, size_t n_bytes);

#endif
