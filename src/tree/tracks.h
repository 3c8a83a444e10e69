/* Trackers on branches. Each node has a mark, which says what the tracker had found once that token
 * was there, so a fork copies a pointer and a rewind reads nothing again. The marks lie beside the
 * nodes, and a tree that has never had a tracker has none. */
#ifndef BOUGH_TREE_TRACKS_H
#define BOUGH_TREE_TRACKS_H

#include "track/tracker.h"
#include "tree/history.h"

struct track {
    bough_tracker *tracker; /* NULL: none */
    uint32_t first;         /* how many tokens the branch had when it was set */
};

struct state;

/* Makes the marks wide enough for a tracker, which may be NULL. Call it before history_reserve().
 */
bough_status tracks_make_room(bough_tree *tree, const bough_tracker *tracker);

/* The track that a node was made under. It gets no hold. */
struct track tracks_at(const bough_tree *tree, node_id node);

/* Every new node of a tree needs one of these two: its token is read, or it stands in for a node
 * with the same tokens. */
void tracks_mark(bough_tree *tree, node_id node, struct track track);
void tracks_copy(bough_tree *tree, node_id node, node_id original);

bool tracks_stopped(const bough_tree *tree, const struct state *state);

/* How many of these tokens the state could accept without going past one that stops it. */
size_t tracks_until_stop(const bough_tree *tree, const struct state *state,
                         const bough_token *tokens, size_t n);

/* Where the text that BOUGH_TEXT_STOP lets out ends. */
bough_text_cursor tracks_text_end(const bough_tree *tree, const struct state *state, bool final);

#endif
