/* Structs that cross the API with their size, so that programs built against an older, shorter
 * struct keep working. */
#ifndef BOUGH_BASE_SIZED_H
#define BOUGH_BASE_SIZED_H

#include "bough.h"

/* Copies a result struct into the caller's, which may be shorter or longer (the rest is zeroed). */
void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* The same for an init function: also sets the leading `size` field. NULL is ignored. */
void sized_init(void *theirs, size_t their_size, const void *defaults, size_t our_size);

/* Lays the caller's options, if not NULL, over `ours`, which holds the defaults. `type` names the
 * struct in the error for one that was never initialised or comes from a newer header. */
bough_status sized_read(void *ours, size_t our_size, const void *theirs, const char *type);

#endif
