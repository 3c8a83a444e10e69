/* A line is read, waits for room in the tree, runs beside others, and waits for the lines before it
 * to be written. Only a window of lines is in memory. */
#include "lines.h"

#include "lanes.h"
#include "line.h"
#include "output.h"
#include "program.h"
#include "report.h"
#include "result.h"
#include "screen.h"
#include "settings.h"
#include "totals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

/* How far the others may get ahead of one slow line. */
enum { MAX_ENTRIES = 1024, MAX_HELD_BYTES = 64 << 20 };

enum { PIPE_WAIT_MS = 100 };

/* A line that has been read, until its result is written. */
struct entry {
    struct label label;
    size_t number;
    char *result; /* NULL until it is done, and from then on all else is */
    char *text, *tree_path;
    struct span id; /* within `text` */
    struct lane *lane;
};

struct session {
    const struct job *job;
    struct assets assets;
    uint64_t settings;
    const char *name; /* of the input */
    struct jsonl reader;
    bool at_end;
    struct output output;
    struct lanes lanes;
    struct totals totals;

    struct entry entries[MAX_ENTRIES]; /* a ring */
    size_t first, n_entries, n_read, n_held_bytes;
    struct entry *waiting; /* the assets' prompt is its own */
};

static struct entry *entry_at(struct session *session, size_t i)
{
    return &session->entries[(session->first + i) % MAX_ENTRIES];
}

static void release_work(struct entry *entry)
{
    if (entry->lane) outcome_release(&entry->lane->outcome);
    free(entry->lane);
    free(entry->text);
    free(entry->tree_path);
    *entry = (struct entry){entry->label, entry->number, .result = entry->result};
}

/* ---- Results ----------------------------------------------------------------------------- */

static int settle(struct session *session, struct entry *entry, int status, json_t *fields)
{
    entry->label.status = status;
    entry->result = output_format(&entry->label, entry->id, fields);
    release_work(entry);
    if (!entry->result) return fail("out of memory");
    session->n_held_bytes += strlen(entry->result);
    session->totals.n_by_status[status]++;
    return EXIT_OK;
}

/* A message may quote bytes that are no UTF-8, or be cut inside a character. */
static json_t *message_json(const char *message)
{
    json_t *string = json_string(message);
    if (string) return string;
    char quoted[4 * sizeof((struct outcome *)0)->error + 1];
    screen_quote(message, least(strlen(message), sizeof quoted / 4), quoted);
    return json_string(quoted);
}

static int settle_error(struct session *session, struct entry *entry, const char *message)
{
    notice("%s, line %zu: %s", session->name, entry->number, message);
    return settle(
        session, entry, EXIT_BAD_INPUT,
        json_pack("{s:I, s:o}", "line", (json_int_t)entry->number, "error", message_json(message)));
}

static int settle_lane(struct session *session, struct entry *entry)
{
    struct lane *lane = entry->lane;
    struct outcome *outcome = &lane->outcome;
    if (lane->status == BOUGH_EABORTED) return EXIT_INTERRUPTED;
    if (outcome->verified.error[0] || lane->status == BOUGH_ENOMEM)
        return fail("%s", outcome->error);
    if (lane->status != BOUGH_OK) return settle_error(session, entry, outcome->error);
    if (outcome->tree_error[0]) return fail("--tree: %s", outcome->tree_error);
    if (outcome->n_cramped)
        notice("%s, line %zu: the cache is full, which cut %zu of %zu branches short; raise -c",
               session->name, entry->number, outcome->n_cramped, outcome->n_replies);

    totals_add(&session->totals, outcome, lane->n_cached_tokens);
    json_t *fields = result_add(report_json(session->job, outcome), "cached_tokens",
                                json_integer((json_int_t)lane->n_cached_tokens));
    return settle(session, entry, report_has_match(session->job, outcome) ? EXIT_OK : EXIT_NO_MATCH,
                  fields);
}

/* Takes the results of the lanes that have ended, and writes those whose turn it is. */
static int write_results(struct session *session)
{
    int code = EXIT_OK;
    for (size_t i = 0; i < session->n_entries && code == EXIT_OK; i++) {
        struct entry *entry = entry_at(session, i);
        if (entry->lane && entry->lane->has_ended) code = settle_lane(session, entry);
    }
    for (struct entry *entry; session->n_entries && (entry = entry_at(session, 0))->result;) {
        TRY(output_write(&session->output, entry->label.index, entry->result));
        session->n_held_bytes -= strlen(entry->result);
        free(entry->result);
        session->first++;
        session->n_entries--;
        session->totals.n_written++;
    }
    return code;
}

/* ---- Reading ----------------------------------------------------------------------------- */

/* "tree.dot" becomes "tree.12.dot". */
static char *name_tree(const char *path, size_t index)
{
    const char *slash = strrchr(path, '/'), *dot = strrchr(slash ? slash : path, '.');
    int n_stem = (int)(dot ? (size_t)(dot - path) : strlen(path));
    char *name;
    return asprintf(&name, "%.*s.%zu%s", n_stem, path, index, path + n_stem) < 0 ? NULL : name;
}

static int lay_out(struct session *session, const struct line *line)
{
    const struct job *job = session->job;
    struct prompt *prompt = &session->assets.prompt;
    if (line->prompt) {
        int code = prompt_set(job, "\"prompt\"", json_string_value(line->prompt),
                              json_string_length(line->prompt), prompt);
        return code == EXIT_OK ? assets_lay_out(job, &session->assets) : code;
    }
    if (job->raw) return fail("\"messages\" need the chat template, which --raw omits");
    char *messages = strndup(line->messages.bytes, line->messages.n_bytes);
    if (!messages) return fail("out of memory");
    prompt->input.name = "\"messages\"";
    prompt->messages = messages;
    int code = assets_lay_out(job, &session->assets);
    prompt->messages = NULL;
    free(messages);
    return code;
}

static int make_lane(const struct job *job, struct entry *entry, const struct line *line)
{
    const char *tree_path = job->search.tree_path;
    entry->tree_path = tree_path ? name_tree(tree_path, entry->label.index) : NULL;
    entry->lane = calloc(1, sizeof *entry->lane);
    if (!entry->lane || (tree_path && !entry->tree_path)) return fail("out of memory");
    entry->lane->seed = line->seed;
    entry->lane->max_tokens = (size_t)(line->max_tokens ? line->max_tokens : job->max_tokens);
    entry->lane->line = entry->text;
    entry->lane->line_number = entry->number;
    entry->lane->tree_path = entry->tree_path;
    return EXIT_OK;
}

/* Leaves the entry waiting, or settles it as a bad line. */
static int prepare(struct session *session, struct entry *entry, const struct jsonl_line *source)
{
    char error[sizeof entry->lane->outcome.error];
    snprintf(error, sizeof error, "it is longer than the limit of %d MiB", MAX_LINE_MIB);
    if (!source->text) return settle_error(session, entry, error);
    entry->text = malloc(source->n_bytes + 1);
    if (!entry->text) return fail("out of memory");
    memcpy(entry->text, source->text, source->n_bytes + 1);

    struct line line;
    notice_capture(error, sizeof error);
    bool is_good = line_parse(entry->text, source->n_bytes, &line) == EXIT_OK &&
                   lay_out(session, &line) == EXIT_OK;
    notice_capture(NULL, 0);
    json_decref(line.prompt);
    entry->id = line.id;
    if (!is_good) return settle_error(session, entry, error);
    session->waiting = entry;
    return make_lane(session->job, entry, &line);
}

static int take_line(struct session *session, const struct jsonl_line *source)
{
    struct entry *entry = entry_at(session, session->n_entries);
    *entry = (struct entry){
        {session->n_read++, session->settings, .line = XXH3_64bits(source->text, source->n_bytes)},
        .number = source->number};
    bool found;
    int code = output_find(&session->output, &entry->label, &found, &entry->result);
    if (code == EXIT_OK && found) {
        session->totals.n_by_status[entry->label.status]++;
        session->totals.n_kept++;
        if (!entry->result) {
            session->totals.n_written++;
            return EXIT_OK;
        }
        session->n_held_bytes += strlen(entry->result);
    }
    session->n_entries++;
    return code != EXIT_OK || found ? code : prepare(session, entry, source);
}

static bool can_read(const struct session *session)
{
    return !session->at_end && session->n_entries < MAX_ENTRIES &&
           session->n_held_bytes < MAX_HELD_BYTES;
}

/* Starts lines for as long as there are some, and room for them. A pipe that has none does not hold
 * up those that have been read, since its writer may be waiting for their results. */
static int start_lines(struct session *session)
{
    while (!interrupted(NULL) && (session->waiting || can_read(session))) {
        totals_show(&session->totals, session->lanes.n_running);
        if (session->waiting) {
            bool admitted;
            bough_status status = lanes_admit(&session->lanes, session->waiting->lane, &admitted);
            if (status == BOUGH_EABORTED) return EXIT_INTERRUPTED;
            if (status != BOUGH_OK) return fail("%s", session->lanes.setup.error);
            if (!admitted) break;
            session->waiting = NULL;
            continue;
        }
        struct jsonl_line line;
        enum jsonl_result result =
            jsonl_next(&session->reader, session->n_entries ? 0 : PIPE_WAIT_MS, &line);
        if (result == JSONL_FAILED)
            return fail("cannot read %s: %s", session->name, strerror(errno));
        session->at_end = result == JSONL_END;
        if (result != JSONL_LINE) break;
        TRY(take_line(session, &line));
    }
    return EXIT_OK;
}

/* ---- The whole --------------------------------------------------------------------------- */

static int work(struct session *session)
{
    int code = EXIT_OK;
    while (code == EXIT_OK && (!session->at_end || session->n_entries)) {
        code = start_lines(session);
        if (code == EXIT_OK && session->lanes.n_running && !interrupted(NULL))
            lanes_step(&session->lanes);
        if (code == EXIT_OK) code = write_results(session);
        if (code == EXIT_OK && interrupted(NULL)) code = EXIT_INTERRUPTED;
        totals_show(&session->totals, session->lanes.n_running);
    }
    status_clear();
    return code;
}

static int run(struct session *session)
{
    const struct job *job = session->job;
    session->lanes.shared = generation_of(job, &session->assets);
    session->totals.started_ms = elapsed_ms();
    interrupt_defer(true);
    int code = work(session);
    if (code == EXIT_OK && session->output.ahead.text)
        notice("warning: %s has results past the last line of %s", job->output, session->name);
    if (code == EXIT_OK && session->n_read == 0) code = fail("%s has no lines", session->name);
    if (code != EXIT_BAD_INPUT) totals_print(&session->totals, job, session->lanes.n_steps);
    if (code == EXIT_INTERRUPTED)
        notice("interrupted%s", job->output ? "; the same command goes on from here" : "");

    lanes_release(&session->lanes);
    for (size_t i = 0; i < session->n_entries; i++) {
        release_work(entry_at(session, i));
        free(entry_at(session, i)->result);
    }
    return code == EXIT_OK ? totals_explain(&session->totals, job) : code;
}

static int open_input(struct session *session)
{
    const char *path = session->job->input;
    session->name = input_name(path);
    int fd = input_is_stdin(path) ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    session->reader = (struct jsonl){fd, .max_bytes = (size_t)MAX_LINE_MIB << 20};
    if (fd < 0) return fail("cannot read %s: %s", path, strerror(errno));
    session->totals.shows = screen_of(stderr).is_terminal;
    if (session->totals.shows) session->totals.n_lines = jsonl_count(fd);
    return EXIT_OK;
}

int lines_run(struct job *job)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session) return fail("out of memory");
    session->job = job;
    int code = open_input(session);
    if (code == EXIT_OK) code = assets_load(job, &session->assets);
    if (code == EXIT_OK) code = settings_hash(job, &session->assets, &session->settings);
    if (code == EXIT_OK) code = output_open(job->output, &session->output);
    if (code == EXIT_OK) code = run(session);
    if (output_close(&session->output) != EXIT_OK) code = EXIT_BAD_INPUT;

    assets_release(&session->assets);
    if (session->reader.fd > STDIN_FILENO) close(session->reader.fd);
    free(session->reader.buffer);
    free(session);
    return code;
}
