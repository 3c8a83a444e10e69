/* Placing a stream of tokens and embedding rows: one decode for each segment, undone together. */
#include "base/sized.h"
#include "engine/placement.h"
#include "tree/tree.h"

#include <math.h>

static bough_status check_positions(const bough_model *model, const bough_segment *block)
{
    if (!block->positions) return BOUGH_OK;
    if (block->n_sections != (size_t)model->n_sections)
        return FAIL(BOUGH_EINVAL, "the rows have %zu sections of positions, and the model has %d",
                    block->n_sections, model->n_sections);
    const int32_t *positions = block->positions;
    for (size_t i = 0; i < block->n * block->n_sections; i++) {
        size_t row = i % block->n;
        if (positions[i] < 0 || positions[i] >= model->n_context)
            return FAIL(positions[i] < 0 ? BOUGH_EINVAL : BOUGH_ECONTEXT,
                        "row %zu has position %d, and the model's context is %d", row, positions[i],
                        model->n_context);
        if (block->n_sections == 1 && (size_t)positions[i] != row)
            return FAIL(BOUGH_EINVAL, "row %zu has position %d, but one section counts from 0", row,
                        positions[i]);
        if (i > 0 && i < block->n && positions[i] < positions[i - 1])
            return FAIL(BOUGH_EINVAL, "the first section falls from %d to %d at row %zu",
                        positions[i - 1], positions[i], row);
    }
    return BOUGH_OK;
}

/* A NaN in a cell can reach other branches, through kernels that weight masked cells by 0. */
static bough_status check_block(const bough_model *model, const bough_segment *block)
{
    if (block->width != (size_t)model->input_width)
        return FAIL(BOUGH_EINVAL, "the rows are %zu wide, and the model's input is %d",
                    block->width, model->input_width);
    for (size_t i = 0; i < block->n * block->width; i++)
        if (!isfinite(block->rows[i]))
            return FAIL(BOUGH_EINVAL, "value %zu of row %zu is %g", i % block->width,
                        i / block->width, block->rows[i]);
    return check_positions(model, block);
}

static bough_status check_segment(const bough_tree *tree, const bough_segment *segment)
{
    if (!segment->tokens == !segment->rows)
        return FAIL(BOUGH_EINVAL, "a segment has either tokens or rows");
    if (segment->n > BOUGH_MAX_CELLS)
        return FAIL(BOUGH_EFULL, "the segment needs %zu cells, and there are %d", segment->n,
                    tree->shape.n_cells);
    return segment->rows ? check_block(tree->model, segment)
                         : tree_check_run(tree, segment->tokens, segment->n);
}

static bough_status check_stream(const bough_tree *tree, const struct state *state,
                                 const bough_segment *segments, size_t n_segments)
{
    if (state->n_pending > 0)
        return FAIL(BOUGH_EPENDING, "the branch's accepted tokens have to be decoded first");
    size_t n_positions = 0;
    for (size_t i = 0; i < n_segments; i++) {
        if (segments[i].n == 0) continue;
        TRY(tree_at_index(i, check_segment(tree, &segments[i])));
        n_positions += segments[i].rows ? (size_t)block_n_positions(&segments[i]) : segments[i].n;
    }
    TRY(tree_check_context(tree, state->position, n_positions));

    const struct stream_shape stream = stream_measure(segments, n_segments);
    const struct traits traits = {.keeps_memory = true, .causal = true};
    TRY(placement_check(traits, stream, (size_t)tree->shape.n_microbatch));
    if (state->n_tokens + stream.n_cells <= (size_t)tree->shape.n_cells) return BOUGH_OK;
    return FAIL(BOUGH_EFULL, "the stream needs %zu cells beside the branch's %u, and there are %d",
                stream.n_cells, state->n_tokens, tree->shape.n_cells);
}

/* No replay can pass through rows, so the recurrent state after them is saved for good. */
static bough_status save_state(bough_tree *tree, node_id node)
{
    TRY(park_state(tree, sequence_with_state(tree, node), STORED_LANDMARK));
    tree->history.nodes[node].n_unsaved = 0;
    return BOUGH_OK;
}

static bough_status place_segment(bough_tree *tree, struct branch *branch,
                                  const bough_segment *segment, bool wants_logits)
{
    TRY(decode_begin(tree));
    TRY(decode_add(tree, (struct job){branch, segment->tokens, segment->rows ? segment : NULL,
                                      segment->n, .wants_logits = wants_logits}));
    TRY(decode_run(tree, NULL));
    return segment->rows && tree->shape.recurrent ? save_state(tree, branch->state.decoded)
                                                  : BOUGH_OK;
}

bough_status bough_branch_place(bough_tree *tree, bough_branch branch,
                                const bough_segment *segments, size_t n_segments, unsigned flags,
                                bough_placed *placed, size_t size)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (n_segments > 0) REQUIRE(segments);
    TRY(check_flags(flags, BOUGH_DECODE_NO_LOGITS));
    TRY(check_stream(tree, &found->state, segments, n_segments));
    while (n_segments > 0 && segments[n_segments - 1].n == 0) n_segments--;

    struct undo undo = undo_take(tree, found);
    bough_status status = BOUGH_OK;
    for (size_t i = 0; i < n_segments && status == BOUGH_OK; i++)
        if (segments[i].n > 0)
            status = place_segment(tree, found, &segments[i],
                                   i + 1 == n_segments && !(flags & BOUGH_DECODE_NO_LOGITS));
    const bough_placed ours = {found->state.n_tokens - undo.state.n_tokens,
                               found->state.position - undo.state.position};
    undo_settle(tree, found, &undo, status);
    if (status == BOUGH_OK && placed) sized_write(placed, size, &ours, sizeof ours);
    return status;
}
