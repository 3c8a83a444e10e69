/* A tracker reads plain bytes. It never changes: whoever reads with it keeps the two states. */
#ifndef BOUGH_TRACK_TRACKER_H
#define BOUGH_TRACK_TRACKER_H

#include "track/stops.h"

#include <stdatomic.h>

struct bough_tracker {
    atomic_size_t n_holders;
    bough_tracker_options options; /* with its own stops, and n_state_bytes set for every unit */
    struct stops stops;
};

/* One more holder; bough_tracker_free() takes one away. NULL is passed through. */
bough_tracker *tracker_retain(bough_tracker *tracker);

/* Whether these bytes show that a unit has ended. `n_after` then gets how many bytes have come
 * since the last such end, which can be more than these. `state` is zeros at first. */
bool tracker_read_units(const bough_tracker *tracker, void *state, const char *bytes,
                        size_t n_bytes, size_t *n_after);

#endif
