#include "tree/state.h"

#include "tree/tree.h"

void state_retain(bough_tree *tree, const struct state *state)
{
    history_retain(&tree->history, state->tip);
    history_count_end(&tree->history, state->decoded, 1);
    if (state->logits) state->logits->n_refs++;
    matcher_retain(&state->matcher);
    bias_retain(state->bias);
    tracker_retain(state->track.tracker);
}

static void leave_end(bough_tree *tree, node_id decoded)
{
    history_count_end(&tree->history, decoded, -1);
    struct node *node = &tree->history.nodes[decoded];
    if (node->n_ends > 0) return;
    node->lost = false;
    if (node->checkpoint && node->checkpoint->kind == STORED_STATE)
        store_remove(tree, node->checkpoint);
}

void state_release(bough_tree *tree, struct state *state)
{
    leave_end(tree, state->decoded);
    tree_release_list(tree, state->tip);
    rows_release(&tree->rows, &state->logits);
    mask_release_matcher(&tree->mask, &state->matcher);
    state_take_bias(state, NULL);
    state_set_track(state, (struct track){0});
}

void state_set_decoded(bough_tree *tree, struct state *state, node_id decoded)
{
    history_count_end(&tree->history, decoded, 1);
    leave_end(tree, state->decoded);
    state->decoded = decoded;
    state->position =
        decoded == NO_NODE ? state->start_position : tree->history.nodes[decoded].entry.end;
}

struct entry state_next_entry(const struct state *state, bough_token token)
{
    int32_t position = state->position + (int32_t)state->n_pending;
    return (struct entry){token, .order = (uint8_t)state->order, .position = position,
                          .end = position + 1, .before = state->matcher};
}

void state_append(bough_tree *tree, struct state *state, const struct entry *entry)
{
    state->tip = history_append(&tree->history, state->tip, entry);
    tracks_mark(tree, state->tip, state->track);
}

void state_set_track(struct state *state, struct track track)
{
    tracker_retain(track.tracker);
    bough_tracker_free(state->track.tracker);
    state->track = track;
}

void state_take_bias(struct state *state, bough_bias *bias)
{
    bough_bias_free(state->bias);
    state->bias = bias;
}

void state_set_matcher(bough_tree *tree, struct state *state, const bough_matcher *matcher,
                       bough_grammar_order order)
{
    matcher_retain(matcher);
    mask_release_matcher(&tree->mask, &state->matcher);
    state->matcher = *matcher;
    state->order = order;
}

void state_pick_like(bough_tree *tree, struct state *to, const struct state *from)
{
    state_take_bias(to, bias_retain(from->bias));
    state_set_matcher(tree, to, &from->matcher, from->order);
    to->sampling = from->sampling;
    to->n_draws = from->n_draws;
}

bough_status state_check_logits(const struct state *state)
{
    if (state->logits) return BOUGH_OK;
    const char *reason = state->n_pending > 0   ? "its accepted tokens have to be decoded first"
                         : state->n_tokens == 0 ? "it has no tokens yet"
                                                : "they were left out";
    return FAIL(BOUGH_ENOLOGITS, "the branch has no logits: %s", reason);
}

bough_status state_check_whole(const bough_tree *tree, const struct state *state)
{
    if (!tree->history.nodes[state->decoded].lost) return BOUGH_OK;
    return FAIL(BOUGH_EPOISONED, "a failed decode lost the branch's state: replay or prune it");
}

struct undo undo_take(bough_tree *tree, const struct branch *branch)
{
    state_retain(tree, &branch->state);
    return (struct undo){branch->state, branch->n_moves};
}

void undo_settle(bough_tree *tree, struct branch *branch, struct undo *undo, bough_status status)
{
    bool moved = branch->state.decoded != undo->state.decoded;
    if (status != BOUGH_OK) {
        const struct state failed = branch->state;
        branch->state = undo->state;
        branch->n_moves = undo->n_moves;
        undo->state = failed;
    }
    state_release(tree, &undo->state);
    if (status != BOUGH_OK && moved) parking_note_failure(tree, branch->state.decoded);
}
