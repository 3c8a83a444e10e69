#include "stops.h"

#include "program.h"

#include <stdlib.h>
#include <string.h>

/* A note is this and then the strings, each with its NUL. */
static const char note_start[] = "bough run --stop";

static size_t read_note(const bough_snapshot_info *info, const char **strings)
{
    const char *note = info->note;
    size_t n_bytes = info->n_note_bytes, n_strings = 0;
    if (n_bytes < sizeof note_start || note[n_bytes - 1] || strcmp(note, note_start) != 0) return 0;
    for (size_t at = sizeof note_start; at < n_bytes && n_strings < BOUGH_MAX_STOPS;
         at += strlen(note + at) + 1)
        strings[n_strings++] = note + at;
    return n_strings;
}

static int write_note(const char *const *strings, size_t n_strings, struct stops *stops)
{
    if (n_strings == 0) return EXIT_OK;
    FILE *out = open_memstream(&stops->note, &stops->n_note_bytes);
    if (!out) return fail("out of memory");
    fwrite(note_start, 1, sizeof note_start, out);
    for (size_t i = 0; i < n_strings; i++) fwrite(strings[i], 1, strlen(strings[i]) + 1, out);
    return fclose(out) == 0 ? EXIT_OK : fail("out of memory");
}

static bool is_saved_note(const struct stops *stops, const bough_snapshot_info *info)
{
    return stops->n_note_bytes == info->n_note_bytes &&
           memcmp(stops->note, info->note, stops->n_note_bytes) == 0;
}

int stops_prepare(const struct job *job, const struct saved *saved, struct stops *stops)
{
    const char *saved_strings[BOUGH_MAX_STOPS];
    bough_tracker_options options;
    bough_tracker_options_init(&options, sizeof options);
    options.stops = job->stops.n_items ? job->stops.items : saved_strings;
    options.n_stops =
        job->stops.n_items ? job->stops.n_items : read_note(&saved->info, saved_strings);
    options.unit = job->search.unit;
    if ((options.n_stops || options.unit) &&
        bough_tracker_create(&options, &stops->tracker) != BOUGH_OK)
        return fail("--stop: %s", bough_last_error());

    TRY(write_note(options.stops, options.n_stops, stops));
    if (job->save && stops->n_note_bytes > BOUGH_MAX_NOTE_BYTES)
        return fail("--save takes stop strings of up to %zu bytes in all",
                    BOUGH_MAX_NOTE_BYTES - sizeof note_start - options.n_stops);
    stops->goes_on = !job_has_prompt(job) && !options.unit &&
                     (job->stops.n_items == 0 || is_saved_note(stops, &saved->info));
    return EXIT_OK;
}

void stops_release(struct stops *stops)
{
    bough_tracker_free(stops->tracker);
    free(stops->note);
}
