/* The tree, as the rest of the library sees it. */
#ifndef BOUGH_TREE_TREE_H
#define BOUGH_TREE_TREE_H

#include "engine/context.h"
#include "engine/model.h"
#include "engine/vocab_text.h"
#include "tree/biases.h"
#include "tree/decode.h"
#include "tree/mask.h"
#include "tree/parking.h"
#include "tree/sequences.h"
#include "tree/state.h"
#include "tree/text.h"

/* What the reading calls lend. Nothing else writes here, so it may be passed to the next call. */
struct lent {
    bough_branch *children;
    bough_token *tokens;
    struct text_buffers text;
    float *priors;
    size_t children_capacity, tokens_capacity, priors_capacity;
};

/* Buffers that every jump forward reuses. */
struct jumps {
    struct jump *items; /* one for each handle of the call */
    size_t capacity;
    struct token_list tokens; /* of each in turn, */
    bough_matcher *places;    /* and the grammar after each */
    size_t places_capacity;
};

struct bough_tree {
    bough_model *model;
    struct context *context;
    struct context_shape shape;
    struct slots slots;
    struct history history;
    struct sequences sequences;
    struct store store;
    struct parking parking;
    struct rows rows;
    struct decoder decoder;
    struct sampler *sampler;
    struct biases biases;
    bough_token *steered_tokens; /* [shape.n_cells], which a branch with logits cannot pass */
    struct mask mask;
    struct jumps jumps;
    struct lent lent;
};

/* How most public calls begin: returns unless `handle` is a live branch of a tree. */
#define FIND(tree, handle, branch)                                                                 \
    do {                                                                                           \
        REQUIRE(tree);                                                                             \
        TRY(slots_find(&(tree)->slots, handle, branch));                                           \
    } while (0)

static inline int32_t tree_free_cells(const bough_tree *tree)
{
    return tree->shape.n_cells - tree->history.n_cells;
}

/* How many more tokens fit the model's context after the state's, pending ones included. */
static inline size_t state_room(const bough_tree *tree, const struct state *state)
{
    int64_t room = (int64_t)tree->model->n_context - state->position - state->n_pending;
    return room > 0 ? (size_t)room : 0;
}

bough_status tree_check_token(const bough_tree *tree, bough_token token);
bough_status tree_check_run(const bough_tree *tree, const bough_token *tokens, size_t n);
bough_status tree_check_context(const bough_tree *tree, int32_t position, size_t n_positions);
bough_status tree_check_row_length(const bough_tree *tree, size_t n_logits);

/* Passes a status on. The message of a failure gains the index in the batched call. */
bough_status tree_at_index(size_t index, bough_status status);

/* The next two are for a branch that has its logits at hand. The first gives the tree's sampler the
 * row, with all that comes before the filters. The second leaves it with the distribution that the
 * token is from. */
bough_status pick_begin(bough_tree *tree, const struct branch *branch, const uint32_t *mask);
bough_status pick_at(bough_tree *tree, const struct branch *branch, bough_draw place,
                     bough_token *token);

/* Whether a pick starts without the grammar's mask. */
bool pick_samples_first(const struct branch *branch);

/* Adds a pending token, for which a node has been reserved, and moves the branch's grammar to
 * `after`, a later place in the same one. Only what `entry` says of the token itself is read. */
void branch_accept(bough_tree *tree, struct branch *branch, struct entry entry,
                   bough_matcher after);

/* Samples and accepts a token, for a branch that has its logits at hand and a reserved node. */
bough_status branch_advance(bough_tree *tree, struct branch *branch, bough_token *token);

/* As bough_branch_rewind(), to at most the tokens that it has. */
bough_status branch_rewind(bough_tree *tree, struct branch *branch, uint32_t n_tokens);

/* As bough_branch_get_metrics(), for a list. */
bough_metrics tally_metrics(const struct tally *tally);

#endif
