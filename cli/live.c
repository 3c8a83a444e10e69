/* Between frames the cursor rests at the top of the view, and every terminal mode is as we found
 * it. So a frame needs no memory of the last one, which a resize would have rewrapped, and there is
 * nothing to restore when the process is suspended or killed. */
#include "live.h"

#include "program.h"
#include "screen.h"

#include <stdlib.h>

/* Without automatic wrapping, a terminal that finds a character wider than we do loses the end of
 * a row rather than our count of rows. */
#define FRAME_BEGIN "\033[?25l\033[?7l\r"
#define FRAME_END "\033[?7h\033[?25h"
#define ERASE_ROW "\033[K"
#define ERASE_BELOW "\033[J"

enum { FRAME_MS = 30, MIN_COLUMNS_FOR_SCORES = 40, MIN_TEXT_COLUMNS = 2 };

struct frame {
    FILE *out;
    struct screen screen;
    int n_rows_below; /* drawn so far under the status row */
    int index_width;
    bool shows_scores;
    int n_text_columns;
};

struct live live_start(const struct job *job)
{
    if (job->search.active)
        return (struct live){.search = screen_of(stderr).is_terminal ? job : NULL};
    struct live live = {.streams = job->n_branches == 1 && !job->json};
    if (live.streams || job->model.verbose) return live; /* the log would be drawn over */
    if (!job->json && screen_of(stdout).is_terminal)
        live.terminal = stdout;
    else if (screen_of(stderr).is_terminal)
        live.terminal = stderr;
    if (live.terminal) live.first_shown = calloc((size_t)job->n_branches, sizeof *live.first_shown);
    if (!live.first_shown) live.terminal = NULL;
    return live;
}

static void next_row(struct frame *frame)
{
    fputs("\r\n" ERASE_ROW, frame->out);
    frame->n_rows_below++;
}

static void draw_note(const struct frame *frame, const char *note)
{
    fprintf(frame->out, "%s%.*s%s", frame->screen.dim, frame->screen.n_columns - 1, note,
            frame->screen.plain);
}

static void draw_status(const struct frame *frame, const struct outcome *outcome)
{
    char status[160], done[32] = "";
    if (outcome->n_done) snprintf(done, sizeof done, ", %zu done", outcome->n_done);
    if (!outcome->prompt_read)
        snprintf(status, sizeof status, " reading %zu prompt tokens", outcome->n_prompt_tokens);
    else
        snprintf(status, sizeof status, " %zu of %zu running%s, step %zu, %.0f tokens/s",
                 outcome->n_running, outcome->n_replies, done, outcome->n_steps,
                 outcome->n_steps
                     ? 1e3 * (double)outcome->n_generated / (elapsed_ms() - outcome->prefilled_ms)
                     : 0);
    fputs(ERASE_ROW, frame->out);
    draw_note(frame, status);
}

static void draw_margin(struct frame *frame, const struct reply *reply, size_t index, bool is_first)
{
    char label[32] = "", score[32] = "";
    if (is_first) snprintf(label, sizeof label, "%zu", index);
    if (is_first && reply->n_tokens) snprintf(score, sizeof score, "%.2f", reply_mean(reply));
    const struct screen *screen = &frame->screen;
    next_row(frame);
    fprintf(frame->out, "%s%*s ", screen_branch_style(screen, index), frame->index_width, label);
    if (frame->shows_scores) fprintf(frame->out, "%6.6s ", score);
    fprintf(frame->out, "%s%s ", reply->done ? "┃" : "│", screen->plain);
}

static int count_rows(const struct frame *frame, const struct reply *reply, size_t at)
{
    int n_rows = 0;
    for (; at < reply->n_bytes; n_rows++)
        at += screen_wrap(reply->text + at, reply->n_bytes - at, frame->n_text_columns);
    return n_rows;
}

/* Draws the end of a reply, as one paragraph. It scrolls up, or in a single row to the left. */
static void draw_reply(struct frame *frame, const struct reply *reply, size_t index, int max_rows,
                       size_t *first_shown)
{
    draw_margin(frame, reply, index, true);
    if (reply->n_bytes == 0) return;
    if (max_rows == 1) {
        size_t at = screen_tail(reply->text, reply->n_bytes, frame->n_text_columns);
        screen_write_row(frame->out, reply->text + at, reply->n_bytes - at);
        return;
    }
    int row = max_rows - count_rows(frame, reply, *first_shown);
    if (row > 0) row = 0;
    for (size_t at = *first_shown, length; at < reply->n_bytes; at += length, row++) {
        length = screen_wrap(reply->text + at, reply->n_bytes - at, frame->n_text_columns);
        if (row == 0) *first_shown = at;
        if (row > 0) draw_margin(frame, reply, index, false);
        if (row >= 0) screen_write_row(frame->out, reply->text + at, length);
    }
}

static void draw_replies(struct frame *frame, const struct outcome *outcome, struct live *live)
{
    int n_replies = (int)outcome->n_replies, n_rows = frame->screen.n_rows - 1;
    frame->index_width = snprintf(NULL, 0, " %d", n_replies - 1);
    frame->shows_scores = frame->screen.n_columns >= MIN_COLUMNS_FOR_SCORES;
    int margin = frame->index_width + (frame->shows_scores ? 10 : 3);
    frame->n_text_columns = frame->screen.n_columns - margin - 1;
    if (n_rows < 1 || frame->n_text_columns < MIN_TEXT_COLUMNS) return;

    /* Where they do not all fit, the rows go to those that are running. */
    bool all_fit = n_replies <= n_rows;
    int n_shown = 0;
    for (int i = 0; i < n_replies && (all_fit || n_shown < n_rows - 1); i++) {
        if (!all_fit && !outcome->replies[i].running) continue;
        draw_reply(frame, &outcome->replies[i], (size_t)i, all_fit ? n_rows / n_replies : 1,
                   &live->first_shown[i]);
        n_shown++;
    }
    if (all_fit) return;
    char note[64];
    snprintf(note, sizeof note, " and %d more", n_replies - n_shown);
    next_row(frame);
    draw_note(frame, note);
}

/* The frame is put together in memory and written at once, so that it does not flicker. */
static void draw(struct live *live, const struct outcome *outcome)
{
    char *bytes;
    size_t n_bytes;
    struct frame frame = {open_memstream(&bytes, &n_bytes), .screen = screen_of(live->terminal)};
    if (!frame.out) return;
    fputs(FRAME_BEGIN, frame.out);
    draw_status(&frame, outcome);
    if (outcome->prompt_read) draw_replies(&frame, outcome, live);
    fputs(ERASE_BELOW "\r", frame.out);
    if (frame.n_rows_below) fprintf(frame.out, "\033[%dA", frame.n_rows_below);
    fputs(FRAME_END, frame.out);
    if (fclose(frame.out) == 0) fwrite(bytes, 1, n_bytes, live->terminal);
    fflush(live->terminal);
    free(bytes);
}

static void draw_search(const struct job *job, const struct outcome *outcome)
{
    const bough_search_info *info = &outcome->search;
    char line[200], passed[48] = "";
    if (job->verify.command)
        snprintf(passed, sizeof passed, ", %zu passed", outcome->verified.n_passed);
    if (!outcome->prompt_read)
        snprintf(line, sizeof line, " reading %zu prompt tokens", outcome->n_prompt_tokens);
    else
        snprintf(line, sizeof line, " %s: %zu running, %zu finished%s, %zu of %zu tokens, %.1f s",
                 method_names[job->search.options.method], info->n_running, info->n_candidates,
                 passed, info->n_tokens, info->budget_tokens, info->seconds);
    status_show(line, screen_of(stderr).n_columns);
}

static void stream(struct live *live, const struct reply *reply)
{
    if (reply->n_bytes == live->n_streamed) return;
    screen_write_result(reply->text + live->n_streamed, reply->n_bytes - live->n_streamed);
    live->n_streamed = reply->n_bytes;
}

bool live_update(const struct outcome *outcome, void *user)
{
    struct live *live = user;
    if (live->streams) stream(live, &outcome->replies[0]);
    if ((live->terminal || live->search) && elapsed_ms() >= live->next_frame_ms) {
        if (live->search)
            draw_search(live->search, outcome);
        else
            draw(live, outcome);
        if (outcome->prompt_read) live->next_frame_ms = elapsed_ms() + FRAME_MS;
    }
    return stdout_flush();
}

void live_end(struct live *live, const struct outcome *outcome)
{
    free(live->first_shown);
    status_clear();
    if (!outcome->replies) return;
    if (live->streams) {
        stream(live, &outcome->replies[0]);
        putchar('\n');
    }
    if (live->terminal) fputs("\r" ERASE_BELOW, live->terminal);
    stdout_flush();
}
