/* A libFuzzer target: the stop strings' automaton finds what a plain search does, and the ends of
 * units lie in the text and never go back. The input is the stop strings and then the text, parted
 * by NULs. */
#include "track/tracker.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* 1 + the index of the first of the longest stop strings that the text ends with, or 0. */
static size_t stop_at_end(const bough_tracker_options *options, const char *text, size_t n_bytes)
{
    size_t found = 0, longest = 0;
    for (size_t i = 0; i < options->n_stops; i++) {
        size_t length = strlen(options->stops[i]);
        if (length <= longest || length > n_bytes ||
            memcmp(text + n_bytes - length, options->stops[i], length) != 0)
            continue;
        found = i + 1;
        longest = length;
    }
    return found;
}

static void check_stops(const bough_tracker *tracker, const char *text, size_t n_bytes)
{
    size_t n_expected = 0, expected = 0;
    while (n_expected < n_bytes && !expected)
        expected = stop_at_end(&tracker->options, text, ++n_expected);
    uint32_t state = 0;
    if (stops_read(&tracker->stops, &state, text, n_bytes) != n_expected ||
        tracker->stops.states[state].stop != expected)
        abort();
}

static void check_units(const bough_tracker *tracker, const char *text, size_t n_bytes)
{
    void *state = calloc(1, tracker->options.n_state_bytes);
    for (size_t n_read = 1, end = 0, n_after; state && n_read <= n_bytes; n_read++) {
        if (!tracker_read_units(tracker, state, text + n_read - 1, 1, &n_after)) continue;
        if (n_after > n_read - end) abort();
        end = n_read - n_after;
    }
    free(state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *stops[BOUGH_MAX_STOPS], *text = (const char *)data, *end = text + size;
    bough_tracker_options options;
    bough_tracker_options_init(&options, sizeof options);
    options.stops = stops;
    while (options.n_stops < BOUGH_MAX_STOPS && memchr(text, '\0', (size_t)(end - text))) {
        stops[options.n_stops++] = text;
        text += strlen(text) + 1;
    }
    for (options.unit = BOUGH_UNIT_LINE; options.unit <= BOUGH_UNIT_PARAGRAPH; options.unit++) {
        bough_tracker *tracker;
        if (bough_tracker_create(&options, &tracker) != BOUGH_OK) return 0;
        check_stops(tracker, text, (size_t)(end - text));
        check_units(tracker, text, (size_t)(end - text));
        bough_tracker_free(tracker);
    }
    return 0;
}
