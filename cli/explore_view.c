/* What a session shows: the tree, a branch's text, and the tokens that may come next. */
#include "draw.h"
#include "explore.h"
#include "program.h"
#include "tokens.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_CHOICES = 10,
    BAR_COLUMNS = 20,
    MAX_SHOWN_TOKEN_BYTES = 64,
    MIN_TREE_ROWS = 5,
    OTHER_ROWS = 4 /* the command, two notes of what is left out, and the next prompt */
};

/* ---- The tree ---------------------------------------------------------------------------- */

static int print_number(const struct session *session, const struct screen *screen,
                        bough_branch branch)
{
    size_t number = session_number(session, branch);
    bool is_current = branch == session->current;
    fputs(is_current ? screen->chosen : screen_branch_style(screen, number), stdout);
    int n_columns = printf("%s[%zu]", is_current ? "*" : "", number);
    return n_columns + printf("%s ", screen->plain) - (int)strlen(screen->plain);
}

static int print_facts(const struct session *session, const struct screen *screen,
                       bough_branch branch, size_t n_own)
{
    const bough_metrics metrics = session_own_metrics(session, branch);
    fputs(screen->dim, stdout);
    int n_columns = n_own ? printf("%zu token%s", n_own, plural(n_own)) : printf("empty");
    if (metrics.n_scored)
        n_columns += printf(", mean %.2f", metrics.logprob / (double)metrics.n_scored);
    if (n_own && has_end_token(session->tree, branch)) n_columns += printf(", ended");
    fputs(screen->plain, stdout);
    return n_columns;
}

static int draw_branch(const struct session *session, struct drawing *drawing, struct visit visit)
{
    size_t n_inherited, n_bytes;
    const char *text;
    TRY(session_count_inherited(session, visit.branch, &n_inherited));
    int n_used = draw_guides(drawing, visit.level, visit.is_youngest);
    n_used += print_number(session, &drawing->screen, visit.branch);
    n_used += print_facts(session, &drawing->screen, visit.branch,
                          session_info(session, visit.branch).n_tokens - n_inherited);
    TRY_EXIT(bough_branch_get_text(session->tree, visit.branch,
                                   &(bough_text_cursor){n_inherited, 0}, BOUGH_TEXT_FINAL, &text,
                                   &n_bytes));
    /* A prompt starts with the template's own words, and it is its end that replies go on from. */
    bool is_typed = session_own_metrics(session, visit.branch).n_scored == 0;
    draw_last(drawing, n_used, text, n_bytes, is_typed ? ELIDE_START : ELIDE_MIDDLE);
    return EXIT_OK;
}

static void print_left_out(const struct screen *screen, size_t n)
{
    if (n > 0) printf("%s… %zu more; 'tree' shows all%s\n", screen->dim, n, screen->plain);
}

static int draw_visits(const struct session *session, struct drawing *drawing, struct visit *visits,
                       bool whole)
{
    size_t n, current = 0;
    TRY(session_walk(session, 0, visits, &n));
    while (current < n && visits[current].branch != session->current) current++;
    int n_free = drawing->screen.n_rows - OTHER_ROWS;
    size_t n_rows = n_free > MIN_TREE_ROWS ? (size_t)n_free : MIN_TREE_ROWS;
    if (whole || n_rows > n) n_rows = n;
    size_t first = current > n_rows / 2 ? current - n_rows / 2 : 0;
    if (first > n - n_rows) first = n - n_rows;

    print_left_out(&drawing->screen, first);
    for (size_t i = 0; i < first; i++) draw_skip(drawing, visits[i].level, visits[i].is_youngest);
    for (size_t i = first; i < first + n_rows; i++) TRY(draw_branch(session, drawing, visits[i]));
    print_left_out(&drawing->screen, n - first - n_rows);
    return EXIT_OK;
}

int explore_draw(const struct session *session, bool whole)
{
    bool has_younger[MAX_SESSION_BRANCHES];
    struct drawing drawing = drawing_start();
    drawing.has_younger = has_younger;
    struct visit *visits = calloc(session->n_branches, sizeof *visits);
    int code = visits ? draw_visits(session, &drawing, visits, whole) : fail("out of memory");
    free(visits);
    return code;
}

/* ---- Texts and tokens -------------------------------------------------------------------- */

int explore_show(struct session *session, char *argument)
{
    bough_branch branch;
    const char *text;
    size_t n_bytes;
    TRY(session_find(session, argument, &branch));
    TRY_EXIT(bough_branch_get_text(session->tree, branch, NULL,
                                   BOUGH_TEXT_FINAL | BOUGH_TEXT_CONTROL, &text, &n_bytes));
    screen_write_result(text, n_bytes);
    if (n_bytes == 0 || text[n_bytes - 1] != '\n') putchar('\n');
    return EXIT_OK;
}

static void print_bar(const struct screen *screen, double probability)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    long n_left = lround(probability * BAR_COLUMNS * 8);
    fputs(screen_branch_style(screen, 0), stdout);
    for (int i = 0; i < BAR_COLUMNS; i++, n_left -= 8)
        fputs(eighths[n_left > 8 ? 8 : n_left > 0 ? n_left : 0], stdout);
    fputs(screen->plain, stdout);
}

static int print_choice(const struct session *session, size_t rank, bough_choice choice)
{
    const struct screen screen = screen_of(stdout);
    const char *bytes;
    size_t n_bytes;
    char quoted[4 * MAX_SHOWN_TOKEN_BYTES + 1];
    TRY_EXIT(bough_token_get_bytes(session->model, choice.token, &bytes, &n_bytes));
    bool is_long = n_bytes > MAX_SHOWN_TOKEN_BYTES;
    screen_quote(bytes, is_long ? MAX_SHOWN_TOKEN_BYTES : n_bytes, quoted);
    double probability = exp((double)choice.logprob);
    printf("%3zu %6.2f%% ", rank, 100 * probability);
    print_bar(&screen, probability);
    printf(" \"%s%s\"", quoted, is_long ? "…" : "");
    if (bough_token_is_end(session->model, choice.token))
        printf(" %s(the end)%s", screen.dim, screen.plain);
    putchar('\n');
    return EXIT_OK;
}

int explore_next(struct session *session, char *argument)
{
    bough_choice choices[MAX_CHOICES];
    size_t n = DEFAULT_CHOICES;
    TRY(read_count(argument, "next takes a number of tokens", MAX_CHOICES, &n));
    TRY(explore_list_choices(session, choices, &n));
    for (size_t i = 0; i < n; i++) TRY(print_choice(session, i + 1, choices[i]));
    return EXIT_OK;
}
