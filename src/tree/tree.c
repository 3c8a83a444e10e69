/* Making a tree, and what its calls have in common. */
#include "tree/tree.h"

#include "base/sized.h"
#include "sample/sampler.h"

/* Dropped logits cost one token to compute again, but a whole replay on a recurrent model. */
enum { LOGITS_BYTES = 16 << 20, RECURRENT_LOGITS_BYTES = 1 << 30 };

void bough_tree_options_init(bough_tree_options *options, size_t size)
{
    const bough_tree_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

static bough_status build(bough_tree *tree, const bough_tree_options *options)
{
    TRY(slots_init(&tree->slots));
    TRY(history_start(&tree->history));
    TRY(biases_read_options(&tree->biases, options, tree->model->tokens.n_tokens));
    TRY(context_create(tree->model, options, &tree->context, &tree->shape));

    const struct context_shape *shape = &tree->shape;
    size_t n_vocab = (size_t)tree->model->tokens.n_tokens, n_sequences = (size_t)shape->n_sequences;
    size_t logits_bytes = shape->recurrent ? RECURRENT_LOGITS_BYTES : LOGITS_BYTES;
    if (options->max_logits_bytes) logits_bytes = options->max_logits_bytes;
    /* A decode of several passes has old and new logits for each sequence at once. */
    rows_init(&tree->rows, shape->kernels, n_vocab, 2 * n_sequences,
              n_sequences + logits_bytes / (n_vocab * sizeof(float)));
    TRY(parking_init(tree, options));
    TRY(sampler_create(shape->kernels, n_vocab, &tree->sampler));
    TRY(mask_init(&tree->mask, n_vocab));
    TRY(decoder_init(tree));
    TRY(biases_make_batch(&tree->biases, (int32_t)n_vocab, shape->n_sequences));
    tree->steered_tokens = mem_alloc_aligned((size_t)shape->n_cells, sizeof *tree->steered_tokens);
    if (!tree->steered_tokens) return FAIL_NO_MEMORY();

    /* Enough for a full cache and a step of generation on each sequence, which has a pending token,
     * the copy that is decoded, and the next token. */
    return history_reserve(&tree->history, (size_t)shape->n_cells + 3 * n_sequences);
}

bough_status bough_tree_create(bough_model *model, const bough_tree_options *options,
                               bough_tree **tree)
{
    REQUIRE(model);
    REQUIRE(tree);
    bough_tree_options ours = {0};
    TRY(sized_read(&ours, sizeof ours, options, "bough_tree_options"));

    bough_tree *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->model = bough_model_retain(model);
    bough_status status = build(made, &ours);
    if (status == BOUGH_OK)
        *tree = made;
    else
        bough_tree_free(made);
    return status;
}

void bough_tree_free(bough_tree *tree)
{
    if (!tree) return;
    /* Nothing is cut from a cache that is about to go. */
    for (int32_t i = 0; tree->context && i < tree->shape.n_sequences; i++)
        sequence_set_tip(tree, i, NO_NODE);
    for (size_t id = 1; id <= tree->slots.n_made; id++)
        if (tree->slots.branches[id].live) state_release(tree, &tree->slots.branches[id].state);
    parking_free(&tree->parking);
    rows_free(&tree->rows);
    slots_free(&tree->slots);
    history_free(&tree->history);
    decoder_free(&tree->decoder);
    sampler_free(tree->sampler);
    biases_free(&tree->biases);
    bough_free(tree->steered_tokens);
    mask_free(&tree->mask);
    bough_free(tree->jumps.items);
    bough_free(tree->jumps.places);
    bough_free(tree->jumps.tokens.items);
    bough_free(tree->lent.priors);
    bough_free(tree->lent.children);
    bough_free(tree->lent.tokens);
    text_buffers_free(&tree->lent.text);
    context_free(tree->context);
    bough_model_free(tree->model);
    bough_free(tree);
}

bough_model *bough_tree_get_model(const bough_tree *tree)
{
    return tree ? tree->model : NULL;
}

bough_status bough_tree_get_info(const bough_tree *tree, bough_tree_info *info, size_t size)
{
    REQUIRE(tree);
    REQUIRE(info);
    const bough_tree_info ours = {
        .n_cells = tree->shape.n_cells,
        .n_cells_used = tree->history.n_cells,
        .n_cells_free = tree_free_cells(tree),
        .n_sequences = tree->shape.n_sequences,
        .n_sequences_used = sequences_n_used(tree),
        .n_batch = tree->shape.n_batch,
        .n_microbatch = tree->shape.n_microbatch,
        .n_threads = tree->shape.n_threads,
        .n_vocab = tree->model->tokens.n_tokens,
        .n_branches = tree->slots.n_live,
        .n_resident = sequences_n_resident(tree),
        .kernels = tree->shape.kernels_name,
        .max_bias_entries = tree->biases.max_entries,
        .n_bias_rebuilds = biases_n_rebuilds(&tree->biases),
        .n_parked_bytes = tree->store.n_bytes,
        .n_logits_bytes = tree->rows.n_held * tree->rows.n_vocab * sizeof(float),
        .n_replayed = tree->parking.n_replayed,
    };
    sized_write(info, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status tree_check_token(const bough_tree *tree, bough_token token)
{
    int32_t n_vocab = tree->model->tokens.n_tokens;
    if (token >= 0 && token < n_vocab) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "token %d is not in the vocabulary of %d", token, n_vocab);
}

bough_status tree_check_run(const bough_tree *tree, const bough_token *tokens, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (tree_check_token(tree, tokens[i]) != BOUGH_OK)
            return FAIL(BOUGH_EINVAL, "%s (place %zu of the run)", bough_last_error(), i);
    return BOUGH_OK;
}

bough_status tree_check_context(const bough_tree *tree, int32_t position, size_t n_positions)
{
    int32_t n_context = tree->model->n_context;
    if (n_positions <= (size_t)(n_context - position)) return BOUGH_OK;
    return FAIL(BOUGH_ECONTEXT, "%zu tokens from position %d pass the model's context of %d",
                n_positions, position, n_context);
}

bough_status tree_check_row_length(const bough_tree *tree, size_t n_logits)
{
    if (n_logits == tree->rows.n_vocab) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "there are %zu logits, and the vocabulary has %zu tokens", n_logits,
                tree->rows.n_vocab);
}

bough_status tree_at_index(size_t index, bough_status status)
{
    if (status == BOUGH_OK) return BOUGH_OK;
    return FAIL(status, "at index %zu: %s", index, bough_last_error());
}
