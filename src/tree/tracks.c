#include "tree/tracks.h"

#include "base/sized.h"
#include "base/util.h"
#include "tree/tree.h"

#include <stdalign.h>
#include <string.h>

/* A bough_text_cursor in half the room. */
struct spot {
    uint32_t token, byte;
};

/* The unit's own state follows it. */
struct mark {
    /* The branch's just before this token; it has a hold. */
    alignas(max_align_t) struct track track;
    struct spot unit_end, stop_start;
    uint32_t n_units, stop_state;
    bool has_accepted, at_unit_end;
};

static struct mark *mark_at(const bough_tree *tree, node_id node)
{
    return (struct mark *)(tree->history.marks + node * tree->history.mark_bytes);
}

bough_status tracks_make_room(bough_tree *tree, const bough_tracker *tracker)
{
    if (!tracker) return BOUGH_OK;
    size_t n_bytes = sizeof(struct mark) + tracker->options.n_state_bytes;
    return history_widen_marks(&tree->history, ROUND_UP(n_bytes, alignof(struct mark)));
}

struct track tracks_at(const bough_tree *tree, node_id node)
{
    return tree->history.marks ? mark_at(tree, node)->track : (struct track){0};
}

/* ---- Reading tokens ---------------------------------------------------------------------- */

static const char *text_of(const bough_tree *tree, bough_token token, size_t *n_bytes)
{
    const struct token_table *table = &tree->model->tokens;
    const char *bytes = table_bytes(table, token, n_bytes);
    if (table_is_silent(table, token)) *n_bytes = 0;
    return bytes;
}

/* The place in a list that has `n_after` bytes of accepted text after it. */
static struct spot spot_before(const bough_tree *tree, node_id tip, size_t n_after)
{
    const struct node *nodes = tree->history.nodes;
    for (; n_after > 0; tip = nodes[tip].parent) {
        size_t n_bytes = 0;
        if (nodes[tip].entry.accepted) text_of(tree, nodes[tip].entry.token, &n_bytes);
        if (n_bytes > n_after)
            return (struct spot){nodes[tip].depth - 1, (uint32_t)(n_bytes - n_after)};
        n_after -= n_bytes;
    }
    return (struct spot){nodes[tip].depth, 0};
}

static const struct stop_state *stop_state_of(const struct mark *mark)
{
    return &mark->track.tracker->stops.states[mark->stop_state];
}

static void read_token(bough_tree *tree, node_id node, struct mark *mark)
{
    const bough_tracker *tracker = mark->track.tracker;
    size_t n_bytes, n_after;
    const char *bytes = text_of(tree, tree->history.nodes[node].entry.token, &n_bytes);
    mark->has_accepted = true;

    tree->slots.steering = true;
    mark->at_unit_end = tracker_read_units(tracker, mark + 1, bytes, n_bytes, &n_after);
    tree->slots.steering = false;
    if (mark->at_unit_end) {
        mark->n_units++;
        mark->unit_end = spot_before(tree, node, n_after);
    }

    size_t n_read = stops_read(&tracker->stops, &mark->stop_state, bytes, n_bytes);
    size_t stop = stop_state_of(mark)->stop;
    if (n_read > 0 && stop)
        mark->stop_start =
            spot_before(tree, node, n_bytes - n_read + strlen(tracker->options.stops[stop - 1]));
}

void tracks_copy(bough_tree *tree, node_id node, node_id original)
{
    if (!tree->history.marks) return;
    memcpy(mark_at(tree, node), mark_at(tree, original), tree->history.mark_bytes);
    tracker_retain(mark_at(tree, node)->track.tracker);
}

void tracks_mark(bough_tree *tree, node_id node, struct track track)
{
    if (!tree->history.marks) return;
    const struct node *made = &tree->history.nodes[node];
    struct mark *mark = mark_at(tree, node);
    if (track.tracker && track.first < made->depth - 1) {
        tracks_copy(tree, node, made->parent);
    } else {
        memset(mark, 0, tree->history.mark_bytes);
        mark->track = (struct track){tracker_retain(track.tracker), track.first};
        mark->unit_end.token = track.first;
    }
    if (track.tracker && made->entry.accepted)
        read_token(tree, node, mark);
    else if (!mark->has_accepted)
        mark->unit_end.token = made->depth; /* a prompt is no part of the first unit */
}

/* ---- What was found ---------------------------------------------------------------------- */

/* For a state with a tracker. */
static struct mark last_mark(const bough_tree *tree, const struct state *state)
{
    if (state->track.first < state->n_tokens) return *mark_at(tree, state->tip);
    return (struct mark){state->track, .unit_end = {state->n_tokens, 0}};
}

bool tracks_stopped(const bough_tree *tree, const struct state *state)
{
    if (!state->track.tracker) return false;
    const struct mark mark = last_mark(tree, state);
    return stop_state_of(&mark)->stop != 0;
}

size_t tracks_until_stop(const bough_tree *tree, const struct state *state,
                         const bough_token *tokens, size_t n)
{
    if (!state->track.tracker) return n;
    struct mark mark = last_mark(tree, state);
    size_t n_taken = 0;
    while (n_taken < n && !stop_state_of(&mark)->stop) {
        size_t n_bytes;
        const char *bytes = text_of(tree, tokens[n_taken++], &n_bytes);
        stops_read(&mark.track.tracker->stops, &mark.stop_state, bytes, n_bytes);
    }
    return n_taken;
}

static bough_text_cursor cursor_at(struct spot spot)
{
    return (bough_text_cursor){spot.token, spot.byte};
}

bough_text_cursor tracks_text_end(const bough_tree *tree, const struct state *state, bool final)
{
    if (!state->track.tracker) return (bough_text_cursor){state->n_tokens, 0};
    const struct mark mark = last_mark(tree, state);
    if (stop_state_of(&mark)->stop) return cursor_at(mark.stop_start);
    return cursor_at(spot_before(tree, state->tip, final ? 0 : stop_state_of(&mark)->n_bytes));
}

bough_status bough_branch_get_boundary(const bough_tree *tree, bough_branch branch,
                                       bough_boundary *boundary, size_t size)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(boundary);
    bough_boundary ours = {0};
    if (found->state.track.tracker) {
        const struct mark mark = last_mark(tree, &found->state);
        size_t stop = stop_state_of(&mark)->stop;
        ours = (bough_boundary){
            .has_tracker = true,
            .unit = mark.track.tracker->options.unit,
            .n_units = mark.n_units,
            .at_unit_end = mark.at_unit_end,
            .unit_end = cursor_at(mark.unit_end),
            .stopped = stop != 0,
            .stop = stop ? stop - 1 : 0,
            .stop_start = cursor_at(mark.stop_start),
        };
    }
    sized_write(boundary, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status bough_branch_set_tracker(bough_tree *tree, bough_branch branch, bough_tracker *tracker)
{
    struct branch *found;
    FIND(tree, branch, &found);
    TRY(tracks_make_room(tree, tracker));
    state_set_track(&found->state, (struct track){tracker, found->state.n_tokens});
    return BOUGH_OK;
}
