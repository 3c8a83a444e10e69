/* Stop strings as one Aho-Corasick automaton, so that a text is read once however many there are.
 * A state is the longest end of the text so far that some stop string starts with; 0 is none. */
#ifndef BOUGH_TRACK_STOPS_H
#define BOUGH_TRACK_STOPS_H

#include "bough.h"

struct stop_state {
    uint32_t first_child, sibling;
    uint32_t fallback; /* the state of its longest proper end */
    uint16_t n_bytes;
    uint16_t stop; /* 1 + the index of the longest stop string that it ends with, or 0 */
    uint8_t byte;  /* its last */
};

struct stops {
    struct stop_state *states;
};

/* For strings that are within the limits and not empty. Free it after a failure too. */
bough_status stops_build(struct stops *stops, const char *const *strings, size_t n);
void stops_free(struct stops *stops);

/* Moves `state` on until a stop string is complete, and never after that. Returns how many of the
 * bytes it read. */
size_t stops_read(const struct stops *stops, uint32_t *state, const char *bytes, size_t n_bytes);

#endif
