#include "track/stops.h"

#include "base/alloc.h"

#include <string.h>

static uint32_t child_of(const struct stop_state *states, uint32_t state, uint8_t byte)
{
    uint32_t child = states[state].first_child;
    while (child && states[child].byte != byte) child = states[child].sibling;
    return child;
}

static uint32_t next_state(const struct stop_state *states, uint32_t state, uint8_t byte)
{
    for (;; state = states[state].fallback) {
        uint32_t child = child_of(states, state, byte);
        if (child || state == 0) return child;
    }
}

static uint32_t add_state(struct stop_state *states, uint32_t id, uint32_t parent, uint8_t byte)
{
    states[id] = (struct stop_state){
        .sibling = states[parent].first_child,
        .fallback = parent ? next_state(states, states[parent].fallback, byte) : 0,
        .n_bytes = (uint16_t)(states[parent].n_bytes + 1),
        .byte = byte,
    };
    states[parent].first_child = id;
    return id;
}

bough_status stops_build(struct stops *stops, const char *const *strings, size_t n)
{
    size_t n_bytes = 0;
    for (size_t i = 0; i < n; i++) n_bytes += strlen(strings[i]);
    struct stop_state *states = stops->states = mem_alloc(1 + n_bytes, sizeof *states);
    if (!states) return FAIL_NO_MEMORY();

    /* All strings grow a byte at a time, since a fallback is shorter and has to be there first. */
    uint32_t n_states = 1, tips[BOUGH_MAX_STOPS] = {0};
    for (size_t length = 0, n_placed = 0; n_placed < n_bytes; length++) {
        for (size_t i = 0; i < n; i++) {
            if (states[tips[i]].n_bytes < length || !strings[i][length]) continue;
            uint8_t byte = (uint8_t)strings[i][length];
            uint32_t child = child_of(states, tips[i], byte);
            tips[i] = child ? child : add_state(states, n_states++, tips[i], byte);
            n_placed++;
        }
    }
    for (size_t i = n; i > 0; i--) states[tips[i - 1]].stop = (uint16_t)i;
    for (uint32_t i = 1; i < n_states; i++)
        if (!states[i].stop) states[i].stop = states[states[i].fallback].stop;
    return BOUGH_OK;
}

void stops_free(struct stops *stops)
{
    bough_free(stops->states);
}

size_t stops_read(const struct stops *stops, uint32_t *state, const char *bytes, size_t n_bytes)
{
    size_t n_read = 0;
    while (n_read < n_bytes && !stops->states[*state].stop)
        *state = next_state(stops->states, *state, (uint8_t)bytes[n_read++]);
    return n_read;
}
