#include "engine/encoder.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/encoder_types.h"
#include "engine/model.h"
#include "engine/runtime.h"
#include "engine/setup.h"
#include "engine/swap.h"
#include "kernels/kernels.h"

#include <llama.h>
#include <string.h>

enum {
    DEFAULT_MAX_CONTEXT = 8192,
    DEFAULT_PACKED = 512,
    DEFAULT_SEQUENCES = 64,
    MIN_CONTEXT = 8 /* room for a pair's special tokens, and something between them */
};

struct encoder {
    struct llama_context *llama;
    llama_memory_t memory; /* NULL if it keeps none */
    struct swap *swap;
    struct llama_batch batch;
    llama_seq_id sequence_ids[BOUGH_MAX_SEQUENCES]; /* 0, 1, 2, ..., for the batch to point at */
    struct weights_seen *seen;                      /* set for the pass that looks for them */
    struct token_types types;                       /* in use if the batch has rows */
    bough_abort_fn should_abort;
    void *abort_user;
};

/* ---- Options ----------------------------------------------------------------------------- */

static bough_status read_pooling(const bough_model *model, bough_pooling given,
                                 bough_pooling *pooling)
{
    if ((unsigned)given > BOUGH_POOL_RANK)
        return FAIL(BOUGH_EINVAL, "pooling is %d, which is no bough_pooling", (int)given);
    *pooling = given != BOUGH_POOL_NONE ? given : model->pooling;
    if (*pooling != BOUGH_POOL_NONE) return BOUGH_OK;
    return FAIL(BOUGH_EUNSUPPORTED,
                "this %s model %s, so a pooling has to be chosen to embed with it",
                model->architecture,
                model->causal ? "is made for generating text" : "does not say how it is pooled");
}

static bough_status check_model(const bough_model *model, bough_pooling pooling)
{
    if (model->vocab_only)
        return FAIL(BOUGH_EINVAL,
                    "an encoder needs weights, and the model was loaded with vocab_only");
    if (model->tokens.n_tokens == 0 ||
        (llama_model_has_encoder(model->llama) && llama_model_has_decoder(model->llama)))
        return FAIL(BOUGH_EUNSUPPORTED, "this %s model is no text encoder", model->architecture);
    if (pooling != BOUGH_POOL_RANK) return BOUGH_OK;

    if (llama_model_chat_template(model->llama, "rerank"))
        return FAIL(BOUGH_EUNSUPPORTED,
                    "this %s model reads a pair through a prompt template, which is not supported",
                    model->architecture);
    uint32_t n_labels = llama_model_n_cls_out(model->llama);
    if (n_labels != 1)
        return FAIL(BOUGH_EUNSUPPORTED, "this %s model has %u labels, and a reranker has one",
                    model->architecture, n_labels);
    return BOUGH_OK;
}

static struct frame read_frame(const bough_model *model)
{
    struct frame frame = {BOUGH_NO_TOKEN, BOUGH_NO_TOKEN, BOUGH_NO_TOKEN};
    if (!model->vocab) return frame;
    const struct llama_vocab *vocab = llama_model_get_vocab(model->llama);
    if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_WPM) /* whatever its flags say */
        return (struct frame){llama_vocab_bos(vocab), llama_vocab_sep(vocab), BOUGH_NO_TOKEN};
    if (llama_vocab_get_add_bos(vocab)) frame.open = llama_vocab_bos(vocab);
    if (llama_vocab_get_add_eos(vocab)) frame.close = llama_vocab_eos(vocab);
    if (llama_vocab_get_add_sep(vocab)) frame.between = llama_vocab_sep(vocab);
    return frame;
}

static bough_status read_shape(const bough_model *model, const bough_encoder_options *options,
                               struct encoder_shape *shape)
{
    bough_encoder_info *info = &shape->info;
    TRY(read_pooling(model, options->pooling, &info->pooling));
    TRY(check_model(model, info->pooling));
    TRY(setup_count("n_context", options->n_context, DEFAULT_MAX_CONTEXT,
                    MIN(model->n_context, BOUGH_MAX_CELLS), &info->n_context));
    TRY(setup_count("n_microbatch", options->n_microbatch, DEFAULT_PACKED, BOUGH_MAX_CELLS,
                    &shape->n_packed));
    TRY(setup_count("n_sequences", options->n_sequences, DEFAULT_SEQUENCES, BOUGH_MAX_SEQUENCES,
                    &info->n_sequences));
    TRY(setup_threads(options->n_threads, &info->n_threads));
    if (info->n_context < MIN_CONTEXT)
        return FAIL(BOUGH_EINVAL, "n_context is %d, and has to be at least %d", info->n_context,
                    MIN_CONTEXT);
    info->n_sequences = MIN(info->n_sequences, shape->n_packed);

    /* The engine pools only for a head. Its own pooling would need a decoder's input whole too, and
     * with it a row of logits for each token. */
    bool ranks = info->pooling == BOUGH_POOL_RANK;
    info->width = ranks ? 1 : llama_model_n_embd_out(model->llama);
    shape->traits = (struct traits){.keeps_memory = true, .causal = model->causal, .pooled = ranks};
    shape->frame = read_frame(model);
    return BOUGH_OK;
}

/* ---- Making one -------------------------------------------------------------------------- */

/* A decoder's graph ends in logits for every token, which nothing reads. */
static bool is_unused(const struct ggml_tensor *node)
{
    return node->op == GGML_OP_MUL_MAT && strcmp(node->name, "result_output") == 0 &&
           ggml_backend_buffer_is_host(node->buffer);
}

static bool see_node(struct ggml_tensor *node, bool ask, void *user)
{
    struct encoder *encoder = user;
    if (encoder->seen) weights_note(encoder->seen, node);
    if (!encoder->swap) return false;
    if (is_unused(node)) node->op = GGML_OP_NONE;
    return swap_node(node, ask, encoder->swap);
}

static bough_status make_context(struct encoder *encoder, const bough_model *model,
                                 struct encoder_shape *shape)
{
    bough_encoder_info *info = &shape->info;
    struct stream_shape longest = {.n_cells = (size_t)info->n_context};
    size_t n_needed = placement_choose(shape->traits, longest, (size_t)shape->n_packed).n_needed;
    info->n_microbatch = MAX(shape->n_packed, (int32_t)n_needed);

    struct llama_context_params params = llama_context_default_params();
    params.embeddings = true;
    params.pooling_type = shape->traits.pooled ? LLAMA_POOLING_TYPE_RANK : LLAMA_POOLING_TYPE_NONE;
    params.n_ctx = (uint32_t)MAX(info->n_context, info->n_microbatch);
    params.n_batch = params.n_ubatch = (uint32_t)info->n_microbatch;
    params.n_seq_max = (uint32_t)info->n_sequences;
    params.n_threads = params.n_threads_batch = info->n_threads;
    params.kv_unified = true; /* or each sequence would get only its share of the cells */
    params.swa_full = true;
    params.no_perf = true;
    if (encoder->swap) params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    params.cb_eval = see_node;
    params.cb_eval_user_data = encoder;

    engine_begin();
    if (encoder->llama) llama_free(encoder->llama);
    encoder->llama = llama_init_from_model(model->llama, params);
    if (!encoder->llama)
        return FAIL(BOUGH_EENGINE, "cannot make an encoder for inputs of %d tokens: %s",
                    info->n_context, engine_error());
    /* T5's encoder is given a cache that it never uses. */
    encoder->memory =
        llama_model_has_encoder(model->llama) ? NULL : llama_get_memory(encoder->llama);
    return BOUGH_OK;
}

/* llama.cpp runs whatever part of a head there is, and passes the first value off as the score. */
static bough_status check_head(const bough_model *model, const struct weights_seen *seen)
{
    if (!seen->has_pooler && !seen->has_classifier)
        return FAIL(BOUGH_EUNSUPPORTED,
                    "this %s model is no cross-encoder: it has no head to score with",
                    model->architecture);
    if (strcmp(model->architecture, "bert") == 0 && !(seen->has_pooler && seen->has_classifier))
        return FAIL(BOUGH_EFORMAT,
                    "this bert model's head lacks its %s, so its scores would mean nothing; import "
                    "it again from its safetensors",
                    seen->has_pooler ? "classifier" : "pooler, which llama.cpp's converter drops");
    return BOUGH_OK;
}

static bough_status prepare_to_rank(struct encoder *encoder, const bough_model *model,
                                    size_t n_microbatch)
{
    struct weights_seen seen = {0};
    encoder->seen = &seen;
    encoder_add(encoder, 0, 0, 0, false);
    bough_status status = encoder_run(encoder);
    encoder->seen = NULL;
    TRY(status);
    TRY(check_head(model, &seen));

    /* Other tokenisers give a whole pair the first type, even where the model has two. */
    bool is_wordpiece =
        llama_vocab_type(llama_model_get_vocab(model->llama)) == LLAMA_VOCAB_TYPE_WPM;
    if (!is_wordpiece || !seen.tokens || !seen.types || seen.types->ne[1] < 2) return BOUGH_OK;
    TRY(types_init(&encoder->types, &seen));
    encoder->batch.embd = mem_alloc_aligned(n_microbatch, encoder->types.width * sizeof(float));
    return encoder->batch.embd ? BOUGH_OK : FAIL_NO_MEMORY();
}

static bough_status start(struct encoder *encoder, const bough_model *model,
                          const bough_encoder_options *options, struct encoder_shape *shape)
{
    TRY(read_shape(model, options, shape));
    TRY(swap_create(options->kernels, shape->info.n_threads, &encoder->swap));
    shape->info.kernels = encoder->swap ? swap_kernels(encoder->swap)->name : "off";

    /* Only a context tells whether the model keeps memory, and a file may fail to say that it is
     * not causal. The first may then have too small a micro-batch. */
    TRY(make_context(encoder, model, shape));
    shape->traits.keeps_memory = encoder->memory != NULL;
    if (!encoder->memory && shape->info.n_microbatch < shape->info.n_context)
        TRY(make_context(encoder, model, shape));

    TRY(batch_init(&encoder->batch, (size_t)shape->info.n_microbatch, 1));
    for (llama_seq_id id = 0; id < BOUGH_MAX_SEQUENCES; id++) encoder->sequence_ids[id] = id;
    if (shape->traits.pooled)
        TRY(prepare_to_rank(encoder, model, (size_t)shape->info.n_microbatch));
    encoder->should_abort = options->should_abort;
    encoder->abort_user = options->abort_user;
    llama_set_abort_callback(encoder->llama, options->should_abort, options->abort_user);
    return BOUGH_OK;
}

bough_status encoder_create(const bough_model *model, const bough_encoder_options *options,
                            struct encoder **encoder, struct encoder_shape *shape)
{
    *encoder = mem_alloc(1, sizeof **encoder);
    if (!*encoder) return FAIL_NO_MEMORY();
    return start(*encoder, model, options, shape);
}

void encoder_free(struct encoder *encoder)
{
    if (!encoder) return;
    if (encoder->llama) llama_free(encoder->llama);
    swap_free(encoder->swap);
    types_release(&encoder->types);
    bough_free(encoder->batch.embd);
    batch_release(&encoder->batch);
    bough_free(encoder);
}

/* ---- Passes ------------------------------------------------------------------------------ */

void encoder_add(struct encoder *encoder, bough_token token, int32_t position, int32_t sequence,
                 bool in_document)
{
    struct llama_batch *batch = &encoder->batch;
    size_t index = (size_t)batch->n_tokens++;
    batch->token[index] = token;
    batch->pos[index] = position;
    batch->n_seq_id[index] = 1;
    batch->seq_id[index] = &encoder->sequence_ids[sequence];
    batch->logits[index] = true;
    if (batch->embd)
        types_make_row(&encoder->types, token, in_document,
                       batch->embd + index * encoder->types.width);
}

static int run_pass(struct encoder *encoder, struct llama_batch batch)
{
    if (encoder->should_abort && encoder->should_abort(encoder->abort_user)) return PASS_ABORTED;
    engine_begin();
    swap_begin_decode(encoder->swap);
    if (batch.embd) batch.token = NULL;
    return (encoder->memory ? llama_decode : llama_encode)(encoder->llama, batch);
}

bough_status encoder_run(struct encoder *encoder)
{
    struct llama_batch batch = encoder->batch;
    encoder->batch.n_tokens = 0;
    return pass_status(run_pass(encoder, batch), batch.n_tokens);
}

const float *encoder_rows(struct encoder *encoder)
{
    return llama_get_embeddings(encoder->llama);
}

float encoder_score(struct encoder *encoder, int32_t sequence)
{
    return *llama_get_embeddings_seq(encoder->llama, sequence);
}

void encoder_forget(struct encoder *encoder)
{
    if (encoder->memory) llama_memory_clear(encoder->memory, false);
}
