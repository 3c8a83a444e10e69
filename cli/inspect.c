/* `bough inspect`: draws a snapshot, a line for each branch, with no model. Branches come depth
 * first, so nothing here recurses, and each is printed as soon as it is read. */
#include "commands.h"
#include "draw.h"
#include "flags.h"
#include "program.h"
#include "result.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COLUMNS = 1 << 16, MAX_NAME_COLUMNS = 48 };

struct view {
    int32_t top, max_depth, n_columns; /* -1 unless given */
    bool json;

    bough_snapshot *snapshot;
    bough_snapshot_info info;
    struct drawing drawing;
    size_t n_leaves, deepest;
    size_t top_depth;
};

struct node {
    size_t index;
    size_t leaf; /* its number among the leaves, if it is one */
    size_t level;
    size_t n_hidden; /* branches below it that --depth leaves out */
    bough_snapshot_branch branch;
    size_t n_own, n_rows; /* the tokens that it adds to its parent, and the rows among those */
    size_t n_scored;      /* these two count from the root */
    double logprob;
};

#define VIEW(field) .offset = offsetof(struct view, field)

static const struct flag inspect_flags[] = {
    {0, "top", "N", "only branch N and those below it", FLAG_INT, VIEW(top), 0, INT32_MAX},
    {0, "depth", "N", "only N levels below the top (all)", FLAG_INT, VIEW(max_depth), 0, INT32_MAX},
    {0, "width", "N", "columns in a line (the terminal's, or 120)", FLAG_INT, VIEW(n_columns), 1,
     MAX_COLUMNS},
    {0, "json", NULL, "print one JSON object, with all texts and settings", FLAG_SWITCH,
     VIEW(json)},
    {0},
};

static const char *const cache_types[] = {"f16", "q8_0", "q4_0"};
static const char *const grammar_kinds[] = {"gbnf", "regex", "schema"};

static int read_text(struct view *view, const struct node *node, const char **text, size_t *n_bytes)
{
    bough_text_cursor cursor = {node->branch.n_inherited, 0};
    return exit_code(bough_snapshot_get_text(view->snapshot, node->index, &cursor,
                                             BOUGH_TEXT_FINAL | BOUGH_TEXT_CONTROL, text, n_bytes));
}

/* ---- JSON -------------------------------------------------------------------------------- */

static json_t *sampling_json(const bough_sampling *sampling)
{
    return json_pack("{s:f, s:i, s:f, s:f, s:f, s:f, s:f, s:f, s:i, s:b, s:o}", "temp",
                     sampling->temperature, "top_k", sampling->top_k, "typical_p",
                     sampling->typical_p, "top_p", sampling->top_p, "min_p", sampling->min_p,
                     "repeat_penalty", sampling->repeat_penalty, "frequency_penalty",
                     sampling->frequency_penalty, "presence_penalty", sampling->presence_penalty,
                     "penalty_window", sampling->penalty_window, "ignore_eos", sampling->ignore_end,
                     "seed", result_seed(sampling->seed));
}

static json_t *index_or_null(bool has, size_t index)
{
    return has ? json_integer((json_int_t)index) : json_null();
}

static int print_node_json(struct view *view, const struct node *node)
{
    const bough_snapshot_branch *branch = &node->branch;
    bough_sampling sampling;
    TRY_EXIT(bough_snapshot_get_sampling(view->snapshot, node->index, &sampling, sizeof sampling));
    const bough_token *tokens;
    size_t n_tokens, n_bytes;
    TRY_EXIT(bough_snapshot_get_tokens(view->snapshot, node->index, branch->n_inherited, &tokens,
                                       &n_tokens));
    json_t *own = result_tokens(tokens, n_tokens);
    const char *text;
    if (read_text(view, node, &text, &n_bytes) != EXIT_OK) {
        json_decref(own);
        return EXIT_BAD_INPUT;
    }
    json_t *object = json_pack(
        "{s:I, s:o, s:I, s:o, s:I, s:s%, s:o, s:I, s:o, s:s?, s:I, s:o}", "index",
        (json_int_t)node->index, "parent",
        index_or_null(branch->parent != BOUGH_NO_PARENT, branch->parent), "depth",
        (json_int_t)branch->depth, "leaf", index_or_null(branch->n_children == 0, node->leaf),
        "inherited", (json_int_t)branch->n_inherited, "text", text, n_bytes, "tokens", own,
        "pending", (json_int_t)branch->n_pending, "logprob", result_logprob(node->logprob),
        "grammar", branch->has_grammar ? grammar_kinds[branch->grammar_kind] : NULL, "biases",
        (json_int_t)branch->n_bias_entries, "sampling", sampling_json(&sampling));
    return result_print(object, "");
}

/* Leaves the object open, at the start of its list of branches. */
static int print_head_json(const struct view *view)
{
    const bough_snapshot_info *info = &view->info;
    fputs("{\"snapshot\": ", stdout);
    return result_print(
        json_pack("{s:I, s:I, s:s, s:s, s:o, s:s, s:o, s:I, s:I, s:I, s:I}", "version",
                  (json_int_t)info->version, "bytes", (json_int_t)info->n_bytes, "model",
                  info->model_name, "architecture", info->architecture, "fingerprint",
                  json_sprintf("%016" PRIx64, info->fingerprint), "cache_type",
                  cache_types[info->cache_type], "kept_tokens",
                  index_or_null(info->vocab_map != NULL, info->n_kept), "branches",
                  (json_int_t)info->n_branches, "leaves", (json_int_t)view->n_leaves, "tokens",
                  (json_int_t)info->n_tokens, "cells", (json_int_t)info->n_cells_stored),
        ", \"branches\": [");
}

/* ---- For people -------------------------------------------------------------------------- */

static void print_head(const struct view *view)
{
    const bough_snapshot_info *info = &view->info;
    fputs("model     ", stdout);
    draw_text(info->model_name, strlen(info->model_name), MAX_NAME_COLUMNS, ELIDE_MIDDLE);
    fputs(*info->model_name ? " (" : "(", stdout);
    draw_text(info->architecture, strlen(info->architecture), MIN_TEXT_COLUMNS, ELIDE_MIDDLE);
    printf(")\nfile      version %" PRIu32 ", %.1f MiB, %zu cell%s in %s", info->version,
           (double)info->n_bytes / (1 << 20), info->n_cells_stored, plural(info->n_cells_stored),
           cache_types[info->cache_type]);
    if (info->vocab_map) printf(", %zu kept tokens", info->n_kept);
    printf("\ntree      %zu branch%s, %zu %s, %zu token%s\n\n", info->n_branches,
           info->n_branches == 1 ? "" : "es", view->n_leaves,
           view->n_leaves == 1 ? "leaf" : "leaves", info->n_tokens, plural(info->n_tokens));
}

static int print_facts(const struct node *node)
{
    const bough_snapshot_branch *branch = &node->branch;
    size_t n_tokens = node->n_own - node->n_rows;
    int n_columns = printf("%zu token%s", n_tokens, plural(n_tokens));
    if (node->n_rows) n_columns += printf(", %zu row%s", node->n_rows, plural(node->n_rows));
    if (node->n_scored) n_columns += printf(", mean %.3g", node->logprob / (double)node->n_scored);
    if (branch->has_grammar) n_columns += printf(", %s", grammar_kinds[branch->grammar_kind]);
    if (branch->n_bias_entries) n_columns += printf(", bias");
    if (node->n_hidden) n_columns += printf(", %zu below", node->n_hidden);
    return n_columns;
}

static int print_node(struct view *view, const struct node *node)
{
    const char *text;
    size_t n_bytes;
    TRY(read_text(view, node, &text, &n_bytes));
    const struct screen *screen = &view->drawing.screen;
    int n_used = draw_guides(&view->drawing, node->level, node->branch.is_youngest);
    n_used += printf("%zu ", node->index);
    if (node->branch.n_children == 0) {
        fputs(screen_branch_style(screen, node->leaf), stdout);
        n_used += printf("[%zu] ", node->leaf);
        fputs(screen->plain, stdout);
    }
    fputs(screen->dim, stdout);
    n_used += print_facts(node);
    fputs(screen->plain, stdout);
    draw_last(&view->drawing, n_used, text, n_bytes, ELIDE_MIDDLE);
    return EXIT_OK;
}

/* ---- Walking ----------------------------------------------------------------------------- */

static int get_branch(const struct view *view, size_t index, bough_snapshot_branch *branch)
{
    return exit_code(bough_snapshot_get_branch(view->snapshot, index, branch, sizeof *branch));
}

static int survey(struct view *view)
{
    for (size_t i = 0; i < view->info.n_branches; i++) {
        bough_snapshot_branch branch;
        TRY(get_branch(view, i, &branch));
        view->n_leaves += branch.n_children == 0;
        if (branch.depth > view->deepest) view->deepest = branch.depth;
        if (view->top >= 0 && i == (size_t)view->top) view->top_depth = branch.depth;
    }
    view->drawing.has_younger = calloc(view->deepest + 1, sizeof(bool));
    return view->drawing.has_younger ? EXIT_OK : fail("out of memory");
}

/* A fork head leaves out the parent's pending tokens, though the child has them too unless it took
 * them back. They are shown once, on the parent. */
static int inherit_pending(struct view *view, struct node *node)
{
    bough_snapshot_branch *branch = &node->branch, parent;
    if (branch->parent == BOUGH_NO_PARENT) return EXIT_OK;
    TRY(get_branch(view, branch->parent, &parent));
    if (!parent.n_pending || parent.n_tokens - parent.n_pending != branch->n_inherited)
        return EXIT_OK;

    const bough_token *tokens;
    size_t first = branch->n_inherited, n_tokens;
    TRY_EXIT(bough_snapshot_get_tokens(view->snapshot, branch->parent, first, &tokens, &n_tokens));
    bough_token *pending = malloc(n_tokens * sizeof *pending);
    if (!pending) return fail("out of memory");
    memcpy(pending, tokens, n_tokens * sizeof *pending);
    int code = exit_code(
        bough_snapshot_get_tokens(view->snapshot, node->index, first, &tokens, &n_tokens));
    for (size_t i = 0; !code && i < n_tokens && i < parent.n_pending && tokens[i] == pending[i];
         i++)
        branch->n_inherited++;
    free(pending);
    return code;
}

static int measure_node(struct view *view, struct node *node)
{
    TRY(inherit_pending(view, node));
    const bough_token *tokens;
    TRY_EXIT(bough_snapshot_get_tokens(view->snapshot, node->index, node->branch.n_inherited,
                                       &tokens, &node->n_own));
    for (size_t i = 0; i < node->n_own; i++) node->n_rows += tokens[i] == BOUGH_NO_TOKEN;
    bough_metrics metrics;
    TRY_EXIT(bough_snapshot_get_metrics(view->snapshot, node->index, &metrics, sizeof metrics));
    node->n_scored = metrics.n_scored;
    node->logprob = metrics.logprob;

    for (size_t i = node->index + 1;
         node->level == (size_t)view->max_depth && i < view->info.n_branches;
         i++, node->n_hidden++) {
        bough_snapshot_branch below;
        TRY(get_branch(view, i, &below));
        if (below.depth <= node->branch.depth) break;
    }
    return EXIT_OK;
}

static int print_nodes(struct view *view)
{
    size_t first = view->top < 0 ? 0 : (size_t)view->top;
    int code = EXIT_OK;
    for (size_t i = 0, leaf = 0; i < view->info.n_branches && !code && !ferror(stdout); i++) {
        struct node node = {i, .leaf = leaf};
        TRY(get_branch(view, i, &node.branch));
        leaf += node.branch.n_children == 0;
        if (i < first) continue;
        if (view->top >= 0 && i > first && node.branch.depth <= view->top_depth) break;
        node.level = node.branch.depth - view->top_depth;
        if (view->max_depth >= 0 && node.level > (size_t)view->max_depth) continue;

        if (view->json && i > first) fputs(", ", stdout);
        code = measure_node(view, &node);
        if (code == EXIT_OK) code = (view->json ? print_node_json : print_node)(view, &node);
    }
    return code;
}

static int inspect(struct view *view, const char *path)
{
    TRY_EXIT(bough_snapshot_open(path, &view->snapshot));
    TRY_EXIT(bough_snapshot_get_info(view->snapshot, &view->info, sizeof view->info));
    if (view->top >= 0 && (size_t)view->top >= view->info.n_branches)
        return fail("--top %d: %s has %zu branches, counted from 0", view->top, path,
                    view->info.n_branches);
    int code = survey(view);
    if (code != EXIT_OK) return code;
    if (!view->json) {
        print_head(view);
        return print_nodes(view);
    }
    code = print_head_json(view);
    if (code == EXIT_OK) code = print_nodes(view);
    if (code == EXIT_OK) puts("]}");
    return code;
}

int command_inspect(int argc, char **argv)
{
    struct view view = {-1, -1, -1, .drawing = drawing_start()};
    const struct flag_group groups[] = {{"Flags", inspect_flags, &view}};
    const struct usage usage = {
        "inspect",
        "FILE",
        "Checks a saved tree and draws it, without loading a model. A line has a branch's\n"
        "number, for a leaf the [index] that 'run --load' gives it, and what it adds.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *path = argv[flags_parse(&usage, argc, argv)];
    if (!path) return fail("FILE is missing; 'bough run --save FILE' writes one");
    if (view.json && view.n_columns >= 0) return fail("--width is for the drawing, not for --json");
    if (view.n_columns >= 0) view.drawing.n_columns = view.n_columns;

    int code = inspect(&view, path);
    bough_snapshot_free(view.snapshot);
    free(view.drawing.has_younger);
    return code;
}
