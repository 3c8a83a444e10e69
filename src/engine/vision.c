#include "engine/vision.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "engine/model.h"
#include "engine/runtime.h"
#include "engine/setup.h"
#include "engine/swap.h"

#include <stdlib.h>
#include <string.h>

/* ---- Encoding ---- */

static bool poll_abort(bough_projector *projector)
{
    const bough_projector_options *options = &projector->options;
    if (!projector->aborted && options->should_abort)
        projector->aborted = options->should_abort(options->abort_user);
    return projector->aborted;
}

/* mtmd has no abort callback. But a graph pauses after a node whose result we ask to see, and ends
 * there if we then answer false. Attention gives one pause a layer. */
static bool on_node(struct ggml_tensor *node, bool ask, void *user)
{
    bough_projector *projector = user;
    if (!ask) return !poll_abort(projector);
    const char *op = ggml_op_name(node->op);
    bool pauses = projector->options.should_abort &&
                  (!strcmp(op, "FLASH_ATTN_EXT") || !strcmp(op, "SOFT_MAX"));
    if (projector->swap) swap_node(node, ask, projector->swap);
    return pauses;
}

bough_status projector_encode(bough_projector *projector, const mtmd_input_chunk *block,
                              float *rows)
{
    engine_begin();
    swap_begin_decode(projector->swap);
    projector->aborted = false;
    bool failed = !poll_abort(projector) && mtmd_encode_chunk(projector->mtmd, block) != 0;
    if (projector->aborted) return FAIL(BOUGH_EABORTED, "the picture's encoding was stopped");
    if (failed) return FAIL(BOUGH_EENGINE, "cannot encode the picture: %s", engine_cause());
    size_t n_floats = mtmd_input_chunk_get_n_tokens(block) * (size_t)projector->model->input_width;
    memcpy(rows, mtmd_get_output_embd(projector->mtmd), n_floats * sizeof *rows);
    return BOUGH_OK;
}

/* ---- Loading ---- */

void bough_projector_options_init(bough_projector_options *options, size_t size)
{
    const bough_projector_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

static bough_status settle_options(bough_projector_options *options)
{
    TRY(setup_count("max_edge", options->max_edge, 0, INT32_MAX, &options->max_edge));
    TRY(setup_count("max_rows", options->max_rows, 0, BOUGH_MAX_IMAGE_ROWS, &options->max_rows));
    return setup_threads(options->n_threads, &options->n_threads);
}

static bough_status check_model(const bough_model *model)
{
    if (model->vocab_only)
        return FAIL(BOUGH_EINVAL, "a projector needs a model that was not loaded with vocab_only");
    if (!model->vocab)
        return FAIL(BOUGH_EUNSUPPORTED, "a projector needs a model with a tokeniser");
    return BOUGH_OK;
}

static struct mtmd_context_params engine_params(bough_projector *projector)
{
    const bough_projector_options *options = &projector->options;
    struct mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = !options->cpu_only;
    params.n_threads = options->n_threads;
    params.print_timings = false;
    params.warmup = false; /* it reserves memory for a large picture, whatever ours are */
    if (options->max_rows) params.image_max_tokens = options->max_rows;
    /* Flash attention is left on "auto", which on a CPU makes the node that our kernel replaces. */
    if (projector->swap || options->should_abort) {
        params.cb_eval = on_node;
        params.cb_eval_user_data = projector;
    }
    return params;
}

static bough_status wrong_width(const bough_model *model, const char *path, long width)
{
    return FAIL(
        BOUGH_EINVAL,
        "%s is another model's projector: its rows are %ld wide, and this %s model takes %d", path,
        width, model->architecture, model->input_width);
}

/* mtmd checks the width too, but tells it in its log alone, and then never frees the weights. */
static bough_status load(bough_projector *projector, const struct projector_file *file,
                         const char *path)
{
    const bough_model *model = projector->model;
    if (file->width && file->width != (uint32_t)model->input_width)
        return wrong_width(model, path, file->width);
    projector->mtmd = mtmd_init_from_file(file->path, model->llama, engine_params(projector));
    if (projector->mtmd) return BOUGH_OK;

    static const char before_width[] = "and mmproj (n_embd = ";
    const char *found = strstr(engine_error(), before_width);
    if (found) return wrong_width(model, path, strtol(found + strlen(before_width), NULL, 10));
    return FAIL(BOUGH_EENGINE, "cannot load %s: %s", path, engine_cause());
}

static bough_status start(bough_projector *projector, const char *path)
{
    bough_projector_options *options = &projector->options;
    TRY(swap_create(options->kernels, options->n_threads, &projector->swap));
    options->kernels = NULL; /* the caller's */

    engine_begin();
    struct projector_file file;
    bough_status status = projector_file_open(&file, path, options->max_edge);
    if (status == BOUGH_OK) status = load(projector, &file, path);
    projector_file_close(&file);
    return status;
}

bough_status bough_projector_load(bough_model *model, const char *path,
                                  const bough_projector_options *options,
                                  bough_projector **projector)
{
    REQUIRE(model);
    REQUIRE(path);
    REQUIRE(projector);
    bough_projector_options chosen;
    bough_projector_options_init(&chosen, sizeof chosen);
    TRY(sized_read(&chosen, sizeof chosen, options, "bough_projector_options"));
    TRY(settle_options(&chosen));
    TRY(check_model(model));

    bough_projector *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->model = bough_model_retain(model);
    made->options = chosen;
    bough_status status = start(made, path);
    if (status == BOUGH_OK)
        *projector = made;
    else
        bough_projector_free(made);
    return status;
}

void bough_projector_free(bough_projector *projector)
{
    if (!projector) return;
    mtmd_free(projector->mtmd);
    swap_free(projector->swap);
    bough_model_free(projector->model);
    bough_free(projector);
}
