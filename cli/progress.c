#include "progress.h"

#include "program.h"
#include "screen.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REDRAW_MS = 100, BAR_COLUMNS = 16, ITEM_COLUMNS = 20 };

/* A download of unknown size, such as the list of files, is shown once it is this large. */
enum { WORTH_SHOWING_BYTES = 1000000 };

static const char *const verbs[] = {[BOUGH_PULL_WAIT] = "waiting for another pull of",
                                    [BOUGH_PULL_DOWNLOAD] = "downloading",
                                    [BOUGH_PULL_IMPORT] = "importing",
                                    [BOUGH_PULL_QUANTIZE] = "quantising"};

/* Starts zeroed. */
struct progress {
    bool active;
    bool on_terminal;
    bough_pull_stage stage;
    char item[256];
    uint64_t done_at_start, done, total;
    double started_ms, drawn_ms;
};

struct size_text {
    char text[32];
};

static struct size_text size_text(double n_bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; n_bytes >= 999.5 && unit + 1 < LENGTH_OF(units); unit++) n_bytes /= 1000;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.3g %s", n_bytes, units[unit]);
    return size;
}

/* The line is all ASCII and is cut to the terminal's width, so that it never wraps. */
static void draw(struct progress *progress, void (*show)(const char *line, int n_columns))
{
    progress->drawn_ms = elapsed_ms();
    double seconds = (progress->drawn_ms - progress->started_ms) / 1e3;
    double done = (double)progress->done, gained = done - (double)progress->done_at_start;
    char bar[64] = "", rate[64] = "", line[512];
    if (progress->total) {
        double share = done / (double)progress->total;
        snprintf(bar, sizeof bar, "[%-*.*s] %3d%% of ", BAR_COLUMNS, (int)(share * BAR_COLUMNS),
                 "################", (int)(share * 100));
    }
    if (gained > 0 && seconds > 0)
        snprintf(rate, sizeof rate, ", %s/s", size_text(gained / seconds).text);
    size_t n_item = strlen(progress->item);
    snprintf(line, sizeof line, "%-11s %-*s %s%s%s", verbs[progress->stage], ITEM_COLUMNS,
             progress->item + (n_item > ITEM_COLUMNS ? n_item - ITEM_COLUMNS : 0), bar,
             size_text(progress->total ? (double)progress->total : done).text, rate);
    for (char *c = line; *c; c++)
        if (*c < ' ' || *c > '~') *c = '?';

    show(line, screen_of(stderr).n_columns);
}

/* Ends the bar's line, if one is open. */
static void progress_end(struct progress *progress)
{
    if (progress->active && progress->on_terminal) draw(progress, status_finish);
    progress->active = false;
}

static void start(struct progress *progress, bough_pull_stage stage, const char *item,
                  uint64_t done, uint64_t total)
{
    progress_end(progress);
    *progress =
        (struct progress){.active = true,
                          .on_terminal = stage != BOUGH_PULL_WAIT && screen_of(stderr).is_terminal,
                          .stage = stage,
                          .done_at_start = done,
                          .started_ms = elapsed_ms(),
                          .drawn_ms = -REDRAW_MS};
    snprintf(progress->item, sizeof progress->item, "%s", item);
    if (progress->on_terminal) return;
    if (stage != BOUGH_PULL_DOWNLOAD || total == 0)
        notice("%s %s", verbs[stage], item);
    else if (done == 0)
        notice("%s %s (%s)", verbs[stage], item, size_text((double)total).text);
    else
        notice("resuming %s at %s of %s", item, size_text((double)done).text,
               size_text((double)total).text);
}

static void progress_show(struct progress *progress, bough_pull_stage stage, const char *item,
                          uint64_t done, uint64_t total)
{
    if (!progress->active || stage != progress->stage ||
        strncmp(item, progress->item, sizeof progress->item - 1) != 0) {
        if (stage == BOUGH_PULL_DOWNLOAD && total == 0 && done < WORTH_SHOWING_BYTES) return;
        start(progress, stage, item, done, total);
    }
    progress->done = done;
    progress->total = total;
    if (progress->on_terminal && elapsed_ms() - progress->drawn_ms >= REDRAW_MS)
        draw(progress, status_show);
}

static bool on_progress(bough_pull_stage stage, const char *item, uint64_t done, uint64_t total,
                        void *progress)
{
    progress_show(progress, stage, item, done, total);
    if (!interrupted(NULL)) return true;
    if (stage != BOUGH_PULL_QUANTIZE) return false;
    /* The quantiser may go on for minutes, and the cache is safe against a kill. */
    progress_end(progress);
    _Exit(EXIT_INTERRUPTED);
}

bough_status pull_with_progress(const char *name, const char *quant, char **path)
{
    struct progress progress = {0};
    bough_pull_options options;
    bough_pull_options_init(&options, sizeof options);
    options.quant = quant;
    options.progress = on_progress;
    options.progress_user = &progress;

    interrupt_defer(true);
    bough_status status = bough_pull(name, &options, path);
    interrupt_defer(false);
    progress_end(&progress);
    if (status != BOUGH_OK || !interrupted(NULL)) return status;
    bough_free(*path);
    *path = NULL;
    return BOUGH_EABORTED;
}
