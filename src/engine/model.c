#include "engine/model.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "engine/fingerprint.h"
#include "engine/header.h"
#include "engine/runtime.h"
#include "engine/vocab.h"

#include <gguf.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void bough_model_options_init(bough_model_options *options, size_t size)
{
    const bough_model_options defaults = {.gpu_layers = -1};
    sized_init(options, size, &defaults, sizeof defaults);
}

/* Says why llama.cpp refused a file. The header is parsed a second time only here, where the time
 * does not count. */
static bough_status explain_refusal(const char *path, size_t n_bytes)
{
    struct gguf_context *header;
    TRY(header_read(path, n_bytes, &header));
    bool has_weights = gguf_get_n_tensors(header) > 0;
    gguf_free(header);
    if (!has_weights) return FAIL(BOUGH_EFORMAT, "%s holds no weights (%s)", path, engine_cause());
    return FAIL(BOUGH_EENGINE, "cannot load %s: %s", path, engine_cause());
}

/* Without a callback of ours, llama.cpp logs a dot for each percent. */
static bool keep_loading(float progress, void *user)
{
    (void)progress, (void)user;
    return true;
}

/* For a file that has no name inside. The folder is where a download has the model's. */
static void name_after_file(bough_model *model, const char *path)
{
    const char *start = path + strlen(path);
    for (int n_slashes = 0; start > path; start--)
        if (start[-1] == '/' && ++n_slashes == 2) break;
    snprintf(model->name, sizeof model->name, "%s", start);
}

bough_status bough_model_load(const char *path, const bough_model_options *options,
                              bough_model **model)
{
    REQUIRE(path);
    REQUIRE(model);
    bough_model_options chosen;
    bough_model_options_init(&chosen, sizeof chosen);
    TRY(sized_read(&chosen, sizeof chosen, options, "bough_model_options"));
    if (chosen.gpu_layers < -1)
        return FAIL(BOUGH_EINVAL, "gpu_layers is %d; it must be -1 or more", chosen.gpu_layers);
    size_t n_bytes = 0;
    TRY(header_check_file(path, &n_bytes));

    engine_begin();
    struct llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = chosen.gpu_layers;
    params.vocab_only = chosen.vocab_only;
    params.use_extra_bufts = false; /* they repack weights; our kernels read the plain layouts */
    params.progress_callback = keep_loading;
    struct llama_model *llama = llama_model_load_from_file(path, params);
    if (!llama) return explain_refusal(path, n_bytes);
    bough_model *made;
    TRY(model_adopt(llama, chosen.vocab_only, &made));
    if (!*made->name) name_after_file(made, path);
    bough_status status = chosen.vocab_only ? BOUGH_OK : fingerprint_add_weights(made, path);
    if (status == BOUGH_OK)
        *model = made;
    else
        bough_model_free(made);
    return status;
}

/* A model loaded without its weights has no hyperparameters, but it has the file's keys. */
static int32_t read_count(const bough_model *model, const char *name)
{
    char key[128], value[32];
    snprintf(key, sizeof key, "%s.%s", model->architecture, name);
    if (llama_model_meta_val_str(model->llama, key, value, sizeof value) < 0) return 0;
    return (int32_t)strtol(value, NULL, 10);
}

static bool has_setting(const bough_model *model, const char *name, const char *wanted)
{
    char key[128], value[32] = "";
    snprintf(key, sizeof key, "%s.%s", model->architecture, name);
    llama_model_meta_val_str(model->llama, key, value, sizeof value);
    return strcmp(value, wanted) == 0;
}

/* `names` ends in NULL. */
static bool is_one_of(const bough_model *model, const char *const *names)
{
    while (*names && strcmp(*names, model->architecture) != 0) names++;
    return *names != NULL;
}

static int32_t read_long_rope(const bough_model *model)
{
    static const char *const unmarked[] = {"phi3", "phimoe", "minicpm", "minicpm3", NULL};
    int32_t n_original = read_count(model, "rope.scaling.original_context_length");
    bool has_two =
        has_setting(model, "rope.scaling.type", "longrope") || is_one_of(model, unmarked);
    return has_two && n_original < model->n_context ? n_original : 0;
}

static void read_purpose(bough_model *model)
{
    /* Their graphs attend within one pass alone, and their files need not say so. */
    static const char *const embedders[] = {"gemma-embedding", "llama-embed", NULL};
    model->causal = !has_setting(model, "attention.causal", "false") &&
                    !is_one_of(model, embedders) && !llama_model_has_encoder(model->llama) &&
                    !llama_model_is_diffusion(model->llama);

    switch (read_count(model, "pooling_type")) {
    case LLAMA_POOLING_TYPE_MEAN: model->pooling = BOUGH_POOL_MEAN; break;
    case LLAMA_POOLING_TYPE_CLS: model->pooling = BOUGH_POOL_FIRST; break;
    case LLAMA_POOLING_TYPE_LAST: model->pooling = BOUGH_POOL_LAST; break;
    case LLAMA_POOLING_TYPE_RANK: model->pooling = BOUGH_POOL_RANK; break;
    default: model->pooling = BOUGH_POOL_NONE;
    }
}

bough_status model_adopt(struct llama_model *llama, bool vocab_only, bough_model **model)
{
    bough_model *made = mem_alloc(1, sizeof *made);
    if (!made) {
        llama_model_free(llama);
        return FAIL_NO_MEMORY();
    }
    made->llama = llama;
    atomic_init(&made->n_holders, 1);
    atomic_init(&made->grammar_vocab, NULL);
    made->vocab_only = vocab_only;
    llama_model_meta_val_str(llama, "general.architecture", made->architecture,
                             sizeof made->architecture);
    llama_model_meta_val_str(llama, "general.name", made->name, sizeof made->name);
    made->n_context =
        vocab_only ? read_count(made, "context_length") : llama_model_n_ctx_train(llama);

    made->input_width = llama_model_n_embd_inp(llama);
    enum llama_rope_type rope = llama_model_rope_type(llama);
    made->n_sections = rope == LLAMA_ROPE_TYPE_MROPE || rope == LLAMA_ROPE_TYPE_IMROPE ? 4 : 1;
    made->long_rope_above = read_long_rope(made);
    read_purpose(made);

    bough_status status = vocab_read(made);
    if (status != BOUGH_OK) {
        bough_model_free(made);
        return status;
    }
    fingerprint_start(made);
    *model = made;
    return BOUGH_OK;
}

bough_model *bough_model_retain(bough_model *model)
{
    if (model) atomic_fetch_add(&model->n_holders, 1);
    return model;
}

void bough_model_free(bough_model *model)
{
    if (!model || atomic_fetch_sub(&model->n_holders, 1) > 1) return;
    bough_vocab_free(atomic_load(&model->grammar_vocab));
    vocab_release(model);
    llama_model_free(model->llama);
    bough_free(model);
}

bough_status bough_model_get_info(const bough_model *model, bough_model_info *info, size_t size)
{
    REQUIRE(model);
    REQUIRE(info);
    const bough_model_info ours = {
        .architecture = model->architecture,
        .n_vocab = model->tokens.n_tokens,
        .n_context = model->n_context,
        .n_layers = model->vocab_only ? read_count(model, "block_count")
                                      : llama_model_n_layer(model->llama),
        .n_parameters = llama_model_n_params(model->llama),
        .has_chat_template = llama_model_chat_template(model->llama, NULL) != NULL,
        .input_width = model->input_width,
        .n_sections = model->n_sections,
        .generates = model->causal,
        .fingerprint = model->fingerprint,
        .pooling = model->pooling,
    };
    sized_write(info, size, &ours, sizeof ours);
    return BOUGH_OK;
}
