#include "track/tracker.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "base/utf8.h"
#include "base/util.h"
#include "track/sentences.h"

#include <string.h>

/* ---- Units ------------------------------------------------------------------------------- */

/* Whether the unit so far, and its last line, have more than blanks. */
struct lines {
    bool unit_has_text, line_has_text;
};

static bool lines_read(struct lines *lines, bough_unit unit, char byte)
{
    if (byte != '\n') {
        if (byte != ' ' && (byte < '\t' || byte > '\r')) *lines = (struct lines){true, true};
        return false;
    }
    bool ends = lines->unit_has_text && (unit == BOUGH_UNIT_LINE || !lines->line_has_text);
    *lines = (struct lines){.unit_has_text = lines->unit_has_text && !ends};
    return ends;
}

static bool read_custom(const bough_tracker_options *options, void *state, const char *bytes,
                        size_t n_bytes, size_t *n_after)
{
    ptrdiff_t n_before = options->find_unit(state, bytes, n_bytes, options->user);
    if (n_before < 0) return false;
    *n_after = n_bytes - MIN((size_t)n_before, n_bytes);
    return true;
}

bool tracker_read_units(const bough_tracker *tracker, void *state, const char *bytes,
                        size_t n_bytes, size_t *n_after)
{
    bough_unit unit = tracker->options.unit;
    if (unit == BOUGH_UNIT_NONE || n_bytes == 0) return false;
    if (unit == BOUGH_UNIT_CUSTOM)
        return read_custom(&tracker->options, state, bytes, n_bytes, n_after);
    bool found = false;
    for (size_t i = 0; i < n_bytes; i++) {
        size_t n_since = 0;
        bool ends = unit == BOUGH_UNIT_SENTENCE ? sentences_read(state, bytes[i], &n_since)
                                                : lines_read(state, unit, bytes[i]);
        if (ends) *n_after = n_since + (n_bytes - 1 - i);
        found |= ends;
    }
    return found;
}

/* ---- Making one -------------------------------------------------------------------------- */

void bough_tracker_options_init(bough_tracker_options *options, size_t size)
{
    const bough_tracker_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

static bough_status check_stop(const char *stop, size_t index)
{
    if (!stop || !*stop)
        return FAIL(BOUGH_EINVAL, "stop string %zu is %s", index, stop ? "empty" : "NULL");
    size_t n_bytes = strnlen(stop, BOUGH_MAX_STOP_BYTES + 1);
    if (n_bytes > BOUGH_MAX_STOP_BYTES)
        return FAIL(BOUGH_ELIMIT, "stop string %zu has more than %d bytes", index,
                    BOUGH_MAX_STOP_BYTES);
    size_t n_valid = utf8_valid_prefix(stop, n_bytes);
    if (n_valid == n_bytes) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "stop string %zu is not UTF-8, at byte %zu", index, n_valid);
}

static bough_status check_stops(const bough_tracker_options *options)
{
    if (options->n_stops > BOUGH_MAX_STOPS)
        return FAIL(BOUGH_ELIMIT, "there are %zu stop strings, and the most is %d",
                    options->n_stops, BOUGH_MAX_STOPS);
    if (options->n_stops > 0 && !options->stops) return FAIL(BOUGH_EINVAL, "`stops` is NULL");
    for (size_t i = 0; i < options->n_stops; i++) TRY(check_stop(options->stops[i], i));
    return BOUGH_OK;
}

static bough_status check_unit(const bough_tracker_options *options)
{
    if ((unsigned)options->unit > BOUGH_UNIT_CUSTOM)
        return FAIL(BOUGH_EINVAL, "unknown unit %d", (int)options->unit);
    if (options->unit != BOUGH_UNIT_CUSTOM) {
        if (!options->find_unit) return BOUGH_OK;
        return FAIL(BOUGH_EINVAL, "find_unit is set, and the unit is not BOUGH_UNIT_CUSTOM");
    }
    if (!options->find_unit) return FAIL(BOUGH_EINVAL, "BOUGH_UNIT_CUSTOM needs find_unit");
    if (options->n_state_bytes <= BOUGH_MAX_TRACKER_STATE) return BOUGH_OK;
    return FAIL(BOUGH_ELIMIT, "n_state_bytes is %zu, and the most is %d", options->n_state_bytes,
                BOUGH_MAX_TRACKER_STATE);
}

static size_t state_bytes(const bough_tracker_options *options)
{
    if (options->unit == BOUGH_UNIT_CUSTOM) return options->n_state_bytes;
    return options->unit == BOUGH_UNIT_SENTENCE ? sizeof(struct sentence_state)
                                                : sizeof(struct lines);
}

/* One block: the tracker, the list of its stop strings, and their bytes. */
static bough_tracker *allocate(const bough_tracker_options *options)
{
    size_t n_bytes = sizeof(bough_tracker) + options->n_stops * sizeof(char *);
    for (size_t i = 0; i < options->n_stops; i++) n_bytes += strlen(options->stops[i]) + 1;
    bough_tracker *tracker = mem_alloc(1, n_bytes);
    if (!tracker) return NULL;
    const char **stops = (const char **)(tracker + 1);
    char *end = (char *)(stops + options->n_stops);
    for (size_t i = 0; i < options->n_stops; i++) {
        stops[i] = end;
        end = stpcpy(end, options->stops[i]) + 1;
    }
    atomic_init(&tracker->n_holders, 1);
    tracker->options = *options;
    tracker->options.stops = stops;
    tracker->options.n_state_bytes = state_bytes(options);
    return tracker;
}

bough_status bough_tracker_create(const bough_tracker_options *options, bough_tracker **tracker)
{
    REQUIRE(tracker);
    bough_tracker_options ours = {0};
    TRY(sized_read(&ours, sizeof ours, options, "bough_tracker_options"));
    TRY(check_stops(&ours));
    TRY(check_unit(&ours));
    bough_tracker *made = allocate(&ours);
    if (!made) return FAIL_NO_MEMORY();
    bough_status status = stops_build(&made->stops, ours.stops, ours.n_stops);
    if (status == BOUGH_OK)
        *tracker = made;
    else
        bough_tracker_free(made);
    return status;
}

bough_tracker *tracker_retain(bough_tracker *tracker)
{
    if (tracker) atomic_fetch_add_explicit(&tracker->n_holders, 1, memory_order_relaxed);
    return tracker;
}

void bough_tracker_free(bough_tracker *tracker)
{
    if (!tracker || atomic_fetch_sub(&tracker->n_holders, 1) > 1) return;
    stops_free(&tracker->stops);
    bough_free(tracker);
}
