/* `generate`: every leaf at or below the current branch goes on, in one pass a step. */
#include "explore.h"
#include "program.h"
#include "screen.h"
#include "tokens.h"

#include <stdlib.h>
#include <string.h>

struct growth {
    size_t max_tokens;
    bough_unit unit;
    size_t n_leaves, n_running;
    struct visit visits[MAX_SESSION_BRANCHES];
    bough_branch leaves[MAX_SESSION_BRANCHES];
    bough_branch running[MAX_SESSION_BRANCHES]; /* beside them; 0 for one that is done */
    bough_token tokens[MAX_SESSION_BRANCHES];
    bough_text_cursor unshown[MAX_SESSION_BRANCHES];
    bool in_line; /* stdout's last line has not ended */
};

static int read_extent(const char *argument, struct growth *growth)
{
    static const char *const units[] = {[BOUGH_UNIT_LINE] = "line",
                                        [BOUGH_UNIT_SENTENCE] = "sentence",
                                        [BOUGH_UNIT_PARAGRAPH] = "paragraph"};
    for (bough_unit unit = BOUGH_UNIT_LINE; *argument && unit < LENGTH_OF(units); unit++)
        if (strncmp(argument, units[unit], strlen(argument)) == 0) growth->unit = unit;
    if (growth->unit) return EXIT_OK;
    return read_count(argument, "generate takes line, sentence, paragraph or a number of tokens",
                      BOUGH_MAX_CELLS, &growth->max_tokens);
}

static int open_leaf(struct session *session, struct growth *growth, bough_branch leaf)
{
    const bough_branch_info info = session_info(session, leaf);
    if (info.n_children > 0 || info.n_tokens == 0 || has_end_token(session->tree, leaf))
        return EXIT_OK;
    if (!info.has_logits && info.n_pending == 0)
        TRY(decode_code(bough_branch_replay(session->tree, leaf)));
    bough_branch reply = leaf;
    TRY(session_open_reply(session, &reply));
    if (leaf == session->current) session->current = reply;
    size_t i = growth->n_leaves++;
    growth->leaves[i] = growth->running[i] = reply;
    growth->unshown[i].token = info.n_tokens;
    growth->n_running++;
    return EXIT_OK;
}

static int open_leaves(struct session *session, struct growth *growth)
{
    size_t n;
    TRY(session_walk(session, session->current, growth->visits, &n));
    for (size_t i = 0; i < n; i++) TRY(open_leaf(session, growth, growth->visits[i].branch));
    if (growth->n_leaves > 0) return EXIT_OK;
    TRY(session_check_begun(session));
    if (n > 1) return fail("every leaf below has ended; 'fork' starts a new one");
    return fail("the reply has ended; 'say' adds a turn, and 'rewind' goes back into it");
}

static int set_unit(const struct session *session, const struct growth *growth, bough_unit unit)
{
    bough_tracker_options options;
    bough_tracker_options_init(&options, sizeof options);
    options.unit = unit;
    bough_tracker *tracker = NULL;
    bough_status status = unit ? bough_tracker_create(&options, &tracker) : BOUGH_OK;
    for (size_t i = 0; i < growth->n_leaves && status == BOUGH_OK; i++)
        status = bough_branch_set_tracker(session->tree, growth->leaves[i], tracker);
    bough_tracker_free(tracker);
    return exit_code(status);
}

/* Writes what a leaf has gained since the last call. */
static int show_new(const struct session *session, struct growth *growth, size_t i, unsigned flags)
{
    const char *text;
    size_t n_bytes;
    TRY_EXIT(bough_branch_get_text(session->tree, growth->leaves[i], &growth->unshown[i], flags,
                                   &text, &n_bytes));
    screen_write_result(text, n_bytes);
    if (n_bytes > 0) growth->in_line = text[n_bytes - 1] != '\n';
    stdout_flush();
    return EXIT_OK;
}

/* A sentence's end shows only in what follows it, which is taken back. */
static int end_at_unit(const struct session *session, bough_branch *branch)
{
    bough_boundary boundary;
    TRY_EXIT(bough_branch_get_boundary(session->tree, *branch, &boundary, sizeof boundary));
    if (boundary.n_units == 0) return EXIT_OK;
    size_t n_kept = boundary.unit_end.token + (boundary.unit_end.byte > 0);
    TRY_EXIT(bough_branch_rewind(session->tree, *branch, n_kept));
    *branch = 0;
    return EXIT_OK;
}

static int step(const struct session *session, struct growth *growth)
{
    bough_status status =
        bough_tree_generate(session->tree, growth->running, growth->n_leaves, growth->tokens);
    if (status != BOUGH_OK && status != BOUGH_ENOTOKEN) return decode_code(status);
    for (size_t i = 0; i < growth->n_leaves; i++) {
        if (!growth->running[i]) continue;
        bough_token token = growth->tokens[i];
        if (token == BOUGH_NO_TOKEN || bough_token_is_end(session->model, token))
            growth->running[i] = 0;
        else if (growth->unit)
            TRY(end_at_unit(session, &growth->running[i]));
        growth->n_running -= !growth->running[i];
    }
    return EXIT_OK;
}

static int grow(const struct session *session, struct growth *growth)
{
    const struct screen screen = screen_of(stderr);
    bool streams = growth->n_leaves == 1 && growth->unit != BOUGH_UNIT_SENTENCE;
    int code = EXIT_OK;
    for (size_t n = 1; n <= growth->max_tokens && growth->n_running > 0 && code == EXIT_OK; n++) {
        code = interrupted(NULL) ? EXIT_INTERRUPTED : step(session, growth);
        if (code == EXIT_OK && streams) code = show_new(session, growth, 0, 0);
        if (ferror(stdout)) break;
        char status[64];
        snprintf(status, sizeof status, "token %zu, %zu running", n, growth->n_running);
        if (!streams && screen.is_terminal) status_show(status, screen.n_columns);
    }
    status_clear();
    return code;
}

static int show_rest(const struct session *session, struct growth *growth)
{
    const struct screen screen = screen_of(stdout);
    for (size_t i = 0; i < growth->n_leaves; i++) {
        size_t number = session_number(session, growth->leaves[i]);
        if (growth->n_leaves > 1) {
            TRY(session_count_inherited(session, growth->leaves[i], &growth->unshown[i].token));
            printf("%s[%zu]%s ", screen_branch_style(&screen, number), number, screen.plain);
            growth->in_line = true;
        }
        TRY(show_new(session, growth, i, BOUGH_TEXT_FINAL));
        if (growth->in_line) putchar('\n');
    }
    if (!session->quiet) putchar('\n');
    stdout_flush();
    return EXIT_OK;
}

static int generate(struct session *session, struct growth *growth)
{
    TRY(open_leaves(session, growth));
    if (growth->unit) TRY(set_unit(session, growth, growth->unit));
    session->keeps_new = true;
    char cause[512] = ""; /* it would break into the line that is being written */
    notice_capture(cause, sizeof cause);
    int code = grow(session, growth);
    notice_capture(NULL, 0);
    if (growth->unit) TRY(set_unit(session, growth, BOUGH_UNIT_NONE));
    TRY(show_rest(session, growth));
    if (code == EXIT_BAD_INPUT) notice("%s", cause);
    return code;
}

int explore_generate(struct session *session, char *argument)
{
    struct growth *growth = calloc(1, sizeof *growth);
    if (!growth) return fail("out of memory");
    growth->max_tokens = (size_t)session->max_tokens;
    int code = read_extent(argument, growth);
    if (code == EXIT_OK) code = generate(session, growth);
    free(growth);
    return code;
}
