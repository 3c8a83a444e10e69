/* The explored tree, as JSON or for Graphviz. A node is a stretch of tokens in which nothing forks
 * and nothing was scored. */
#include "base/utf8.h"
#include "search/search.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

struct buffer {
    char *bytes;
    size_t n, capacity;
};

static bough_status append(struct buffer *buffer, const char *bytes, size_t n)
{
    TRY(RESERVE(buffer->bytes, buffer->capacity, buffer->n + n + 1));
    memcpy(buffer->bytes + buffer->n, bytes, n);
    buffer->n += n;
    buffer->bytes[buffer->n] = '\0';
    return BOUGH_OK;
}

static bough_status append_text(struct buffer *buffer, const char *text)
{
    return append(buffer, text, strlen(text));
}

struct node {
    size_t id, parent; /* the root is 0 */
    spot_id first, last;
    char carried[UTF8_MAX_BYTES]; /* the start of a character that its parent ends in */
    size_t n_carried;
};

struct writer {
    bough_search *search;
    struct buffer out, bytes, text;
    struct node *nodes; /* each comes after its parent */
    size_t n_nodes, capacity;
};

static bool ends_node(const bough_search *search, spot_id id)
{
    const struct spot *spot = &search->spots[id];
    return id == ROOT_SPOT || spot->judged || spot->candidate || spot->first_child == ROOT_SPOT ||
           search->spots[spot->first_child].sibling != ROOT_SPOT;
}

/* Finds the node's end and its text, and what it hands on to its children. */
static bough_status read_node(struct writer *writer, struct node *node, struct node *child)
{
    const bough_search *search = writer->search;
    struct buffer *bytes = &writer->bytes;
    bytes->n = writer->text.n = 0;
    TRY(append(bytes, node->carried, node->n_carried));
    TRY(append(&writer->text, "", 0));
    for (node->last = node->first; node->id > 0;
         node->last = search->spots[node->last].first_child) {
        const char *piece;
        size_t n_bytes;
        TRY(bough_token_get_bytes(search->model, search->spots[node->last].token, &piece,
                                  &n_bytes));
        TRY(append(bytes, piece, n_bytes));
        if (ends_node(search, node->last)) break;
    }

    *child = (struct node){.parent = node->id};
    for (size_t at = 0, length; at < bytes->n; at += length) {
        enum utf8_kind kind = utf8_next(bytes->bytes + at, bytes->n - at, &length);
        if (kind == UTF8_UNFINISHED && search->spots[node->last].first_child != ROOT_SPOT)
            memcpy(child->carried, bytes->bytes + at, child->n_carried = length);
        else if (kind == UTF8_WHOLE)
            TRY(append(&writer->text, bytes->bytes + at, length));
        else
            TRY(append_text(&writer->text, UTF8_REPLACEMENT));
    }
    return BOUGH_OK;
}

static const char *state_of(const bough_search *search, const struct spot *spot)
{
    if (spot->candidate && spot->candidate == search->candidates[0]) return "best";
    if (spot->candidate && spot->candidate->finish != BOUGH_FINISH_NONE) return "finished";
    if (spot->first_child != ROOT_SPOT) return "inner";
    return spot->pruned ? "pruned" : "open";
}

/* NaN if it has none of its own. */
static double score_of(const struct spot *spot)
{
    if (spot->candidate) return search_bounded(spot->candidate->score);
    return spot->judged ? spot->score : NAN;
}

/* ---- JSON -------------------------------------------------------------------------------- */

static int append_json(const char *bytes, size_t n, void *buffer)
{
    return append(buffer, bytes, n) == BOUGH_OK ? 0 : -1;
}

static json_t *tokens_of(const bough_search *search, const struct node *node)
{
    json_t *tokens = json_array();
    for (spot_id id = node->first; node->id > 0; id = search->spots[id].first_child) {
        if (json_array_append_new(tokens, json_integer(search->spots[id].token)) != 0) {
            json_decref(tokens);
            return NULL;
        }
        if (id == node->last) break;
    }
    return tokens;
}

static bough_status write_json(struct writer *writer, const struct node *node)
{
    const struct spot *spot = &writer->search->spots[node->last];
    double score = score_of(spot);
    TRY(append_text(&writer->out, node->id > 0 ? ",\n" : "{\"nodes\": [\n"));
    json_t *json = json_pack("{sI so ss% so sf sI ss so so}", "id", (json_int_t)node->id, "parent",
                             node->id > 0 ? json_integer((json_int_t)node->parent) : json_null(),
                             "text", writer->text.bytes, writer->text.n, "tokens",
                             tokens_of(writer->search, node), "logprob", spot->logprob, "visits",
                             (json_int_t)spot->n_visits, "state", state_of(writer->search, spot),
                             "score", isnan(score) ? json_null() : json_real(score), "passed",
                             spot->judged ? json_boolean(!spot->failed) : json_null());
    int failed =
        !json || json_dump_callback(json, append_json, &writer->out, JSON_REAL_PRECISION(7));
    json_decref(json);
    return failed ? FAIL_NO_MEMORY() : BOUGH_OK;
}

/* ---- Graphviz ---------------------------------------------------------------------------- */

/* A label reads backslashes and HTML's entities, and does not wrap by itself. */
static bough_status write_label(struct writer *writer)
{
    enum { LINE_BYTES = 40, MOST_BYTES = 2000 }; /* Graphviz 2 reads no string of over 16 KiB */
    const struct buffer *text = &writer->text;
    size_t at = 0;
    for (size_t line = 0, length; at < text->n && at < MOST_BYTES; at += length) {
        const char *character = text->bytes + at;
        utf8_next(character, text->n - at, &length);
        bool wraps = at - line >= (*character == ' ' ? LINE_BYTES : 2 * LINE_BYTES);
        if (wraps) TRY(append_text(&writer->out, "\\l"));
        if (wraps || *character == '\n') line = at;
        const char *escape = *character == '\n'                ? "\xC2\xB6\\l" /* a pilcrow */
                             : *character == '"'               ? "\\\""
                             : *character == '\\'              ? "\\\\"
                             : *character == '&'               ? "&amp;"
                             : (unsigned char)*character < ' ' ? " "
                                                               : NULL;
        TRY(escape ? append_text(&writer->out, escape) : append(&writer->out, character, length));
    }
    return append_text(&writer->out, at < text->n ? "...\\l" : "\\l");
}

static bough_status write_dot(struct writer *writer, const struct node *node)
{
    if (node->id == 0)
        return append_text(&writer->out, "digraph search {\n  rankdir=LR;\n"
                                         "  node [shape=box, fontname=\"sans-serif\"];\n"
                                         "  0 [label=\"prompt\", shape=ellipse];\n");
    const struct spot *spot = &writer->search->spots[node->last];
    const char *state = state_of(writer->search, spot);
    const char *style = strcmp(state, "best") == 0 ? ", style=filled, fillcolor=palegreen"
                        : spot->failed             ? ", color=red"
                        : spot->pruned ? ", style=dashed, color=gray50, fontcolor=gray50"
                                       : "";
    char line[256];
    snprintf(line, sizeof line, "  %zu -> %zu;\n  %zu [label=\"", node->parent, node->id, node->id);
    TRY(append_text(&writer->out, line));
    TRY(write_label(writer));
    int n = snprintf(line, sizeof line, "logprob %.3g", spot->logprob);
    if (spot->n_visits > 0) n += sprintf(line + n, ", visits %u", spot->n_visits);
    if (!isnan(score_of(spot))) n += sprintf(line + n, ", score %.3g", score_of(spot));
    snprintf(line + n, sizeof line - (size_t)n, "\\l\"%s];\n", style);
    return append_text(&writer->out, line);
}

/* ---- The walk ---------------------------------------------------------------------------- */

static bough_status add_children(struct writer *writer, spot_id last, struct node child)
{
    const struct spot *spots = writer->search->spots;
    size_t n = 0;
    for (spot_id id = spots[last].first_child; id != ROOT_SPOT; id = spots[id].sibling) n++;
    TRY(RESERVE(writer->nodes, writer->capacity, writer->n_nodes + n));
    child.id = writer->n_nodes += n;
    for (spot_id id = spots[last].first_child; id != ROOT_SPOT; id = spots[id].sibling) {
        child.first = id;
        child.id--;
        writer->nodes[child.id] = child;
    }
    return BOUGH_OK;
}

static bough_status write_all(struct writer *writer, bool as_json)
{
    TRY(RESERVE(writer->nodes, writer->capacity, 1));
    writer->nodes[writer->n_nodes++] = (struct node){0};
    for (size_t i = 0; i < writer->n_nodes; i++) {
        struct node node = writer->nodes[i], child;
        TRY(read_node(writer, &node, &child));
        TRY((as_json ? write_json : write_dot)(writer, &node));
        TRY(add_children(writer, node.last, child));
    }
    return append_text(&writer->out, as_json ? "\n]}\n" : "}\n");
}

bough_status bough_search_write_tree(bough_search *search, bough_search_format format, char **text,
                                     size_t *n_bytes)
{
    REQUIRE(search);
    REQUIRE(text);
    REQUIRE(n_bytes);
    if (format != BOUGH_SEARCH_JSON && format != BOUGH_SEARCH_DOT)
        return FAIL(BOUGH_EINVAL, "format is %d, which is no bough_search_format", (int)format);
    candidates_rank(search);
    struct writer writer = {search, .n_nodes = 0};
    bough_status status = write_all(&writer, format == BOUGH_SEARCH_JSON);
    if (status == BOUGH_OK) {
        *text = writer.out.bytes;
        *n_bytes = writer.out.n;
    } else {
        bough_free(writer.out.bytes);
    }
    bough_free(writer.bytes.bytes);
    bough_free(writer.text.bytes);
    bough_free(writer.nodes);
    return status;
}
