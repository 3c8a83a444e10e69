/* Branches, their handles and their family links. What a branch holds is state.h's business. */
#ifndef BOUGH_TREE_SLOTS_H
#define BOUGH_TREE_SLOTS_H

#include "grammar/matcher.h"
#include "tree/tracks.h"

typedef uint32_t slot_id;

/* Slot 0 is no branch. It stands in as the parent of the roots, so they need no special cases. */
enum { NO_SLOT = 0 };

/* What a fork inherits, and what a fast-forward takes over. */
struct state {
    node_id tip, decoded; /* the last of its tokens, and the last that is not pending */
    uint32_t n_tokens;
    uint32_t n_pending;
    int32_t start_position, position; /* of its first token, and of the next to be decoded */
    struct row *logits;               /* NULL while tokens are pending */

    bough_sampling sampling;
    uint64_t n_draws; /* accepts since seeding */
    bough_bias *bias; /* NULL, or one with entries */

    bough_matcher matcher; /* past the accepted tokens, pending ones included */
    bough_grammar_order order;
    struct track track;

    /* The pass that gave its logits, and the index there. Pass 0 is none; a fork starts with it. */
    uint64_t output_pass;
    int32_t output_index;
};

struct branch {
    struct state state;
    bough_steer_fn steer;
    void *steer_user;
    int32_t fork_head;
    uint32_t n_rewinds;    /* while this stays the same, its tokens only grow */
    uint64_t n_moves;      /* its decodes, accepts and rewinds */
    uint64_t parent_moves; /* the parent's, at the fork */

    /* The last batched call that named it, and where. */
    uint64_t call;
    size_t call_index;
    bool has_job;

    bool live;
    uint32_t generation;
    uint32_t n_children;
    slot_id parent, first_child, last_child, older, younger; /* a free slot's next is `younger` */
};

struct slots {
    struct branch *branches;
    size_t capacity;
    size_t n_made; /* the highest id yet */
    size_t n_live, n_free;
    slot_id first_free;
    uint32_t first_generation;
    bool steering; /* a steer or unit callback is running, so no branch is found or added */
};

bough_status slots_init(struct slots *slots);
void slots_free(struct slots *slots);

bough_status slots_check_not_steering(const struct slots *slots);

/* Makes sure that `n` more branches can be added. Moves the branches. */
bough_status slots_reserve(struct slots *slots, size_t n);

/* A zeroed branch, as the youngest child of `parent`. */
struct branch *slots_add(struct slots *slots, slot_id parent);

/* Ends a leaf's handle. */
void slots_remove(struct slots *slots, struct branch *branch);

/* Takes a branch from its parent, with all below it, and makes it a root. */
void slots_make_root(struct slots *slots, struct branch *branch);

/* BOUGH_ESTALE unless the handle is of a live branch. */
bough_status slots_find(const struct slots *slots, bough_branch handle, struct branch **branch);

slot_id slots_id(const struct slots *slots, const struct branch *branch);

/* 0 for NO_SLOT. */
bough_branch slots_handle(const struct slots *slots, slot_id id);
bough_branch slots_handle_of(const struct slots *slots, const struct branch *branch);

#endif
