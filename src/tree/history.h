/* The tokens of every branch, as linked lists that share their beginnings.
 *
 * A node is one token or embedding row, and points at the one before. A shared entry never changes,
 * so a fork copies nothing and a rewind finds all that it restores. A decoded node stands for one
 * cache cell, which is in the cache (resident), in host memory (stored), in both, or to be
 * replayed. The nodes before a resident one are resident too. */
#ifndef BOUGH_TREE_HISTORY_H
#define BOUGH_TREE_HISTORY_H

#include "grammar/matcher.h"

typedef uint32_t node_id;

enum { NO_NODE = 0 }; /* the end of every list. It is a node too, with a depth and `end` of 0 */

/* What is known of a token in a history. */
struct entry {
    bough_token token; /* BOUGH_NO_TOKEN for a row */
    bool accepted;
    bool scored;   /* accepted with logits at hand, which gave the two log-probabilities */
    bool in_block; /* a row that is not its block's last, so no branch can end here */
    uint8_t order; /* the bough_grammar_order beside `before` */
    float logprob;
    float filtered_logprob;
    /* `end` is where the next one goes: position + 1 for a token. Under M-RoPE rows can share a
     * position, and all of a block's have the block's end. */
    int32_t position, end;
    bough_matcher before; /* the branch's as it was just before this token; the node holds it */
};

/* The metrics of a list, which follow from its entries. */
struct tally {
    uint32_t n_accepted, n_scored, n_rows;
    double logprob, filtered_logprob; /* sums over the scored tokens */
    float last_logprob, last_filtered_logprob;
};

struct node {
    struct entry entry;
    struct tally tally;
    node_id parent;     /* in a free node, the next free one */
    node_id jump;       /* further back, so that any ancestor is found in logarithmic time */
    uint32_t depth;     /* how many tokens the list has up to here */
    uint32_t n_refs;    /* its children, and the branches whose tokens end here */
    uint32_t n_ends;    /* the branches whose decoded tokens end here */
    uint32_t n_holders; /* of its cell: its children in the cache, and sequences that end here */
    uint32_t n_unsaved; /* tokens since the last lasting checkpoint */
    bool pinned;        /* it is a row or comes before one, so it cannot be replayed */
    bool lost;          /* the branches that end here are poisoned */
    bool marked;        /* within one walk */
    struct stored *cell, *checkpoint; /* see store.h */
};

struct history {
    struct node *nodes;
    size_t capacity;
    size_t n_made; /* the highest id yet; the pages above it are untouched */
    size_t n_live;
    node_id first_free;
    int32_t n_cells;        /* nodes with holders, */
    size_t n_resident_ends; /* and the sum of their n_ends */
    uint8_t *marks;         /* NULL, or one for each node; see tracks.h */
    size_t mark_bytes, marks_capacity;
};

bough_status history_start(struct history *history);
void history_free(struct history *history);

/* Makes sure that `n` more nodes can be made. The calls that make them cannot fail. */
bough_status history_reserve(struct history *history, size_t n);

/* Makes each mark at least this large. What is new in those of today's nodes is zeros. */
bough_status history_widen_marks(struct history *history, size_t mark_bytes);

/* A new node after `tip`, with a hold of its own on entry->before. The caller's reference to `tip`
 * becomes one to the new node. tree_release_list() gives a reference up. */
node_id history_append(struct history *history, node_id tip, const struct entry *entry);

void history_retain(struct history *history, node_id tip);

/* Frees one node that nothing refers to, and whose matcher and copies have been let go of. */
void history_recycle(struct history *history, node_id id);

/* Counts a branch in (1) or out (-1) at the last of its decoded tokens. */
void history_count_end(struct history *history, node_id decoded, int change);

/* Marks the cells of a whole list as in use, or as no longer used, by one sequence. */
void history_hold_cells(struct history *history, node_id tip);
void history_drop_cells(struct history *history, node_id tip);

/* The last node of the list that is resident, or NO_NODE. */
node_id history_last_resident(const struct history *history, node_id tip);

/* The list's node of that depth, which is at most the tip's. */
node_id history_at(const struct history *history, node_id tip, uint32_t depth);

/* The last node that two lists share. */
node_id history_common(const struct history *history, node_id a, node_id b);

/* The last `n` tokens, oldest first; and their nodes. */
void history_read(const struct history *history, node_id tip, size_t n, bough_token *tokens);
void history_path(const struct history *history, node_id tip, size_t n, node_id *path);

/* As bough_branch_get_tokens(), for a list. They go into a buffer that grows, and is never NULL. */
bough_status history_lend(const struct history *history, node_id tip, size_t first,
                          bough_token **buffer, size_t *capacity, const bough_token **tokens,
                          size_t *n_tokens);

#endif
