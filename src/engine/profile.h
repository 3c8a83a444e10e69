/* Where the time of forward passes goes. The first of the engine's threads keeps it. */
#ifndef BOUGH_ENGINE_PROFILE_H
#define BOUGH_ENGINE_PROFILE_H

#include "base/clock.h"
#include "bough.h"

struct profile {
    bool on;
    bool in_graph; /* one of our ops has run in this pass */
    double mark;   /* up to when the time has been charged */
    bough_cost costs[BOUGH_N_PARTS];
};

static inline void profile_begin_pass(struct profile *profile)
{
    profile->in_graph = false;
    profile->mark = clock_seconds();
}

/* Gives a part the time since the last charge. */
static inline void profile_charge(struct profile *profile, bough_part part)
{
    double now = clock_seconds();
    profile->costs[part].seconds += now - profile->mark;
    profile->mark = now;
}

#endif
