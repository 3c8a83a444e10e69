/* An open snapshot. All of it is checked and copied when it is opened, but for the note, logits,
 * cells and states, which stay where they lie. Arrays by number have an unused item 0. */
#ifndef BOUGH_SNAPSHOT_SNAPSHOT_H
#define BOUGH_SNAPSHOT_SNAPSHOT_H

#include "base/alloc.h"
#include "grammar/origin.h"
#include "snapshot/format.h"
#include "tree/history.h"
#include "tree/text.h"

struct saved_logits {
    const uint8_t *values; /* floats, not aligned; NULL if they were dropped */
    bool edited;
};

/* What a node has beside its entry. */
struct saved_node {
    struct place_record before;
    struct track_record track;
    bool has_child, is_tip;
    bool is_end; /* of a branch's decoded tokens */
    bool decoded, has_cell;
    bool lasting;    /* its checkpoint is */
    uint32_t logits; /* its checkpoint's */
    const uint8_t *cell, *state;
};

struct saved_branch {
    struct branch_record record;
    bough_sampling sampling;
    struct track_record track;
    node_id decoded;
    uint32_t depth, n_children, youngest; /* item 0 has the roots as its children */
};

struct bough_snapshot {
    char *name; /* for messages */
    const uint8_t *bytes;
    size_t n_bytes;
    bool mapped;

    struct model_record model;
    char architecture[MAX_NAME_BYTES + 1], model_name[MAX_NAME_BYTES + 1];
    struct form_record form;
    const void *note;
    size_t n_note_bytes;
    bough_token *map; /* ascending; NULL for none */
    size_t n_kept;

    /* The tokens that occur, ascending, and a table of them by their index there. */
    bough_token *piece_tokens;
    struct token_table pieces;

    struct origin **grammars;
    bough_bias **biases;
    bough_tracker **trackers; /* NULL without any */
    struct saved_logits *logits;
    struct history history; /* a node's id is its number */
    struct saved_node *nodes;
    struct saved_branch *branches;
    size_t n_grammars, n_biases, n_logits, n_trackers, n_nodes, n_branches;

    size_t n_cells, n_cells_stored, n_checkpoints;
    size_t max_tokens, max_decoded, max_bias_entries;
    bool has_rows;

    bough_token *lent_tokens;
    size_t lent_capacity;
    struct text_buffers text;
};

static inline bough_grammar_order place_order(struct place_record place)
{
    return place.flags & PLACE_SAMPLE_FIRST ? BOUGH_SAMPLE_FIRST : BOUGH_MASK_FIRST;
}

static inline bough_tracker *snapshot_tracker(const bough_snapshot *snapshot,
                                              struct track_record track)
{
    return track.tracker ? snapshot->trackers[track.tracker] : NULL;
}

/* The index of a token in `pieces`, or BOUGH_NO_TOKEN. */
bough_token snapshot_find_piece(const bough_snapshot *snapshot, bough_token token);

/* ---- Reading sections -------------------------------------------------------------------- */

/* The bytes of a section that are left. */
struct unread {
    const uint8_t *at;
    size_t n_bytes;
};

#define MALFORMED(...) FAIL(BOUGH_EFORMAT, __VA_ARGS__)

/* Moves past `count` items, and lends them. */
bough_status unread_take(struct unread *rest, uint64_t count, uint64_t size, const uint8_t **items);

bough_status unread_copy(struct unread *rest, void *record, size_t n_bytes);

#define READ(rest, record) unread_copy(rest, &(record), sizeof(record))

/* Reads how many items there are, which the section has to have room for. */
bough_status unread_count(struct unread *rest, size_t least_bytes_each, uint32_t *count);

/* Lends a string that ends in a NUL. */
bough_status unread_string(struct unread *rest, const char **string);

/* Each reads one section, after those before it in SECTION_LIST. What it allocates is bounded by
 * the section's size, and is the snapshot's to free. */
bough_status snapshot_read_model(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_form(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_note(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_map(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_pieces(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_grammars(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_biases(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_logits(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_nodes(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_branches(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_cells(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_checkpoints(bough_snapshot *snapshot, struct unread *rest);
bough_status snapshot_read_tracks(bough_snapshot *snapshot, struct unread *rest);

#endif
