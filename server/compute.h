/* Turns on the cores for encoders and projectors. */
#ifndef SERVER_COMPUTE_H
#define SERVER_COMPUTE_H

#include "call.h"

/* Runs `work` while nothing else computes, unless the call is wanted no more by then. It may be on
 * another thread, and notes its faults in the call. Says whether all is well. */
bool compute(struct call *call, void (*work)(struct call *call, void *user), void *user);

#endif
