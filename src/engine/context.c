#include "engine/context.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/context_parts.h"
#include "engine/model.h"
#include "engine/runtime.h"
#include "engine/setup.h"
#include "engine/swap.h"
#include "kernels/kernels.h"

#include <string.h>

enum {
    CELL_MULTIPLE = 256, /* llama.cpp pads its cache to this */
    DEFAULT_MAX_CELLS = 4096,
    DEFAULT_SEQUENCES = 32,
    DEFAULT_BATCH = 512,
    /* Scoring wants logits after every token. llama.cpp's buffer for them grows and never shrinks,
     * so a pass gets only enough rows to keep the matmuls efficient. */
    SCORING_OUTPUTS = 32,
};

/* ---- Making one -------------------------------------------------------------------------- */

static bough_status not_a_generator(const bough_model *model)
{
    const char *purpose = model->pooling == BOUGH_POOL_NONE   ? "not one"
                          : model->pooling == BOUGH_POOL_RANK ? "for reranking"
                                                              : "for embedding";
    return FAIL(BOUGH_EUNSUPPORTED, "a tree needs a causal decoder, and this %s model is %s",
                model->architecture, purpose);
}

static bough_status check_model(const bough_model *model)
{
    if (model->vocab_only)
        return FAIL(BOUGH_EINVAL, "a tree needs weights, and the model was loaded with vocab_only");
    return model->causal && model->tokens.n_tokens > 0 ? BOUGH_OK : not_a_generator(model);
}

static bough_status read_shape(const bough_model *model, const bough_tree_options *options,
                               struct context_shape *shape)
{
    int32_t n_cells = MIN(MAX(model->n_context, 1), DEFAULT_MAX_CELLS);
    TRY(setup_count("n_cells", options->n_cells, n_cells, BOUGH_MAX_CELLS, &shape->n_cells));
    TRY(setup_count("n_sequences", options->n_sequences, DEFAULT_SEQUENCES, BOUGH_MAX_SEQUENCES,
                    &shape->n_sequences));
    TRY(setup_count("n_microbatch", options->n_microbatch, DEFAULT_BATCH, INT32_MAX,
                    &shape->n_microbatch));
    TRY(setup_count("n_batch", options->n_batch, MAX(DEFAULT_BATCH, shape->n_microbatch), INT32_MAX,
                    &shape->n_batch));
    TRY(setup_threads(options->n_threads, &shape->n_threads));

    shape->n_cells = ROUND_UP(shape->n_cells, CELL_MULTIPLE);
    shape->n_batch = MIN(shape->n_batch, shape->n_cells);
    shape->n_microbatch = MIN(shape->n_microbatch, shape->n_batch);
    shape->n_outputs = MAX(shape->n_sequences, SCORING_OUTPUTS);
    shape->cache_type = options->cache_type;
    return BOUGH_OK;
}

/* A sliding layer reuses a cell that has left the window if only one sequence has it. After that
 * the sequence can be neither cut nor shared from an earlier position, and a batch of several
 * micro-batches even loses cells that it still needs. So there each of our sequences is two of
 * llama.cpp's, and a window keeps its cells as full attention does. */
static void number_sequences(struct context *context, const bough_model *model,
                             struct context_shape *shape)
{
    int32_t n_spares = context->recurrent ? 2 : 1;
    context->ids_each = llama_model_n_swa(model->llama) > 0 ? 2 : 1;
    shape->n_sequences =
        MIN(shape->n_sequences, (BOUGH_MAX_SEQUENCES - n_spares) / context->ids_each);
    context->scratch = shape->n_sequences * context->ids_each;
    context->empty = context->scratch + n_spares - 1;
    for (llama_seq_id id = 0; id < BOUGH_MAX_SEQUENCES; id++) context->ids[id] = id;
}

static bough_status read_cache_type(bough_cache_type ours, enum ggml_type *theirs)
{
    switch (ours) {
    case BOUGH_CACHE_F16: *theirs = GGML_TYPE_F16; return BOUGH_OK;
    case BOUGH_CACHE_Q8_0: *theirs = GGML_TYPE_Q8_0; return BOUGH_OK;
    case BOUGH_CACHE_Q4_0: *theirs = GGML_TYPE_Q4_0; return BOUGH_OK;
    }
    return FAIL(BOUGH_EINVAL, "cache_type is %d, which is no bough_cache_type", (int)ours);
}

static struct llama_context_params engine_params(const struct context *context,
                                                 const struct context_shape *shape,
                                                 enum ggml_type cache_type)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = (uint32_t)shape->n_cells;
    params.n_seq_max = (uint32_t)context->empty + 1;
    params.n_batch = (uint32_t)shape->n_batch;
    params.n_ubatch = (uint32_t)shape->n_microbatch;
    params.n_threads = params.n_threads_batch = shape->n_threads;
    params.type_k = params.type_v = cache_type;
    params.kv_unified = true; /* or a copy of a sequence would not share its cells */
    params.swa_full = true;   /* so that sliding layers have room whenever the others do */
    params.no_perf = true;

    /* Our attention kernel replaces the flash node, and a quantised cache has no other. */
    bool needs_flash = context->swap || cache_type != GGML_TYPE_F16;
    params.flash_attn_type =
        needs_flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_AUTO;
    if (context->swap) {
        params.cb_eval = swap_node;
        params.cb_eval_user_data = context->swap;
    }

    /* A recurrent pass moves the states of idle sequences around too, as part of its graph.
     * Stopping half-way would lose those, so such a model stops only between passes. */
    if (!context->recurrent) {
        params.abort_callback = context->should_abort;
        params.abort_callback_data = context->abort_user;
    }
    return params;
}

static bough_status start(struct context *context, const bough_model *model,
                          const bough_tree_options *options, struct context_shape *shape)
{
    enum ggml_type cache_type;
    TRY(check_model(model));
    TRY(read_shape(model, options, shape));
    TRY(read_cache_type(options->cache_type, &cache_type));
    context->n_sections = model->n_sections;
    context->long_rope = model->long_rope_above > 0 && shape->n_cells > model->long_rope_above;
    TRY(batch_init(&context->batch, (size_t)shape->n_batch, (size_t)model->n_sections));

    TRY(swap_create(options->kernels, shape->n_threads, &context->swap));
    swap_set_profile(context->swap, &context->profile);
    shape->kernels = swap_kernels(context->swap);
    shape->kernels_name = context->swap ? shape->kernels->name : "off";
    if (options->vocab_map) {
        TRY(kept_init(&context->kept, options->vocab_map, options->n_kept,
                      (size_t)model->tokens.n_tokens));
        swap_keep_rows(context->swap, &context->kept);
    }

    context->should_abort = options->should_abort;
    context->abort_user = options->abort_user;
    context->recurrent = shape->recurrent =
        llama_model_is_recurrent(model->llama) || llama_model_is_hybrid(model->llama);
    number_sequences(context, model, shape);

    engine_begin();
    context->llama = llama_init_from_model(model->llama, engine_params(context, shape, cache_type));
    if (!context->llama)
        return FAIL(BOUGH_EENGINE, "cannot make a context of %d %s cells and %d sequences: %s",
                    shape->n_cells, ggml_type_name(cache_type), shape->n_sequences, engine_error());
    context->memory = llama_get_memory(context->llama);
    return context->memory ? BOUGH_OK : not_a_generator(model);
}

bough_status context_create(const bough_model *model, const bough_tree_options *options,
                            struct context **context, struct context_shape *shape)
{
    struct context *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    bough_status status = start(made, model, options, shape);
    if (status == BOUGH_OK)
        *context = made;
    else
        context_free(made);
    return status;
}

void context_free(struct context *context)
{
    if (!context) return;
    if (context->llama) llama_free(context->llama);
    swap_free(context->swap);
    kept_release(&context->kept);
    bough_free(context->format.parts);
    bough_free(context->blob);
    bough_free(context->cell_order);
    batch_release(&context->batch);
    bough_free(context);
}

/* ---- Passes ------------------------------------------------------------------------------ */

int32_t context_add(struct context *context, bough_token token, int32_t position, int32_t sequence,
                    bool wants_logits)
{
    struct llama_batch *batch = &context->batch;
    int32_t index = batch->n_tokens++;
    batch->token[index] = token;
    batch->pos[index] = position;
    batch->n_seq_id[index] = context->ids_each;
    batch->seq_id[index] = context->ids + (ptrdiff_t)sequence * context->ids_each;
    batch->logits[index] = (int8_t)wants_logits;
    return index;
}

static bough_status decode(struct context *context, struct llama_batch batch)
{
    int result = PASS_ABORTED;
    if (!context->should_abort || !context->should_abort(context->abort_user)) {
        context->n_passes++;
        engine_begin();
        swap_begin_decode(context->swap);
        profile_begin_pass(&context->profile);
        result = llama_decode(context->llama, batch);
        if (context->profile.on) profile_charge(&context->profile, BOUGH_PART_ENGINE);
    }
    context->lost_states = context->recurrent && result < 0;
    TRY(pass_status(result, batch.n_tokens));
    if (context->format.knowledge != BLOB_UNSEEN) return BOUGH_OK;
    return cells_learn(context, batch.seq_id[0][0], batch.pos[0]);
}

static struct llama_batch take_batch(struct context *context)
{
    struct llama_batch batch = context->batch;
    context->batch.n_tokens = 0;
    return batch;
}

bough_status context_run(struct context *context)
{
    return decode(context, take_batch(context));
}

bough_status context_run_rows(struct context *context, const struct row_pass *pass)
{
    const bough_segment *block = pass->block;
    for (size_t i = 0; i < pass->n; i++)
        context_add(context, 0, 0, pass->sequence, pass->wants_logits && i + 1 == pass->n);
    struct llama_batch batch = take_batch(context);
    batch.token = NULL;
    batch.embd = (float *)block->rows + pass->first * block->width; /* which it only reads */
    /* Both lists of positions go section by section, but with different lengths. */
    for (size_t section = 0; section < (size_t)context->n_sections; section++)
        for (size_t i = 0; i < pass->n; i++)
            batch.pos[section * pass->n + i] =
                pass->position + block_position(block, section, pass->first + i);

    llama_set_causal_attn(context->llama, !block->non_causal);
    bough_status status = decode(context, batch);
    llama_set_causal_attn(context->llama, true);
    return status;
}

bough_status context_probe(struct context *context)
{
    context_add(context, 0, 0, 0, false);
    bough_status status = context_run(context);
    context_cut(context, 0, 0);
    return status;
}

struct profile *context_profile(struct context *context)
{
    return &context->profile;
}

uint64_t context_pass(const struct context *context)
{
    return context->n_passes;
}

const float *context_logits(struct context *context, int32_t index)
{
    const float *logits = llama_get_logits_ith(context->llama, index);
    /* The ban comes last, since a softcap would make minus infinity finite. */
    return context->kept.tokens ? kept_logits(&context->kept, logits) : logits;
}

bool context_lost_states(const struct context *context)
{
    return context->lost_states;
}
