/* Idefics3 and SmolVLM: a Llama, and a SigLIP encoder that becomes the projector file as mtmd reads
 * it. Defaults are transformers'. */
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/recipe.h"
#include "hub/tokenizer.h"

#include <math.h>

#define TEXT "model.text_model."
#define VISION "model.vision_model."
#define CONNECTOR "model.connector."
#define PREPROCESSOR "preprocessor_config.json"

enum { N_CHANNELS = 3, MAX_EDGE = 16384 /* pixels; eight times SmolVLM's longest */ };

static bool is_outside_projector(const char *name)
{
    return !starts_with(name, VISION) && !starts_with(name, CONNECTOR);
}

static bool is_outside_text(const char *name)
{
    return !is_outside_projector(name) || llama_is_spare(name);
}

bough_status idefics3_recipe(struct recipe *recipe)
{
    /* mtmd puts these around every image. */
    static const char *const markers[] = {"<fake_token_around_image>", "<global-img>", NULL};
    const json_t *config = field(recipe->config, "text_config"),
                 *type = field(config, "model_type");
    if (type && strcmp(text_of(type), "llama") != 0)
        return config_refuse(recipe, "a text model of type", text_of(type));
    size_t n_vocab;
    TRY(inner_llama_recipe(recipe, config, TEXT, &n_vocab));
    recipe->is_spare = is_outside_text;
    return bpe_import(recipe, n_vocab, markers);
}

struct sizes {
    struct stack stack;
    size_t tile_edge, patch_edge; /* in pixels */
    size_t merge_edge;            /* a square of this many patches a side becomes one row */
    size_t text_width;
};

static bough_status read_sizes(const struct recipe *recipe, const json_t *config,
                               struct sizes *sizes)
{
    *sizes = (struct sizes){.stack = {12, 1152, 3072, 16}, 224, 32, 2, 0};
    size_t n_channels = N_CHANNELS;
    TRY(config_stack(recipe, config, &sizes->stack));
    TRY(config_check_heads(recipe, &sizes->stack));
    TRY(config_count(recipe, config, "image_size", &sizes->tile_edge));
    TRY(config_count(recipe, config, "patch_size", &sizes->patch_edge));
    TRY(config_count(recipe, config, "num_channels", &n_channels));
    TRY(config_count(recipe, recipe->config, "scale_factor", &sizes->merge_edge));
    TRY(config_count(recipe, field(recipe->config, "text_config"), "hidden_size",
                     &sizes->text_width));

    if (n_channels != N_CHANNELS) return config_refuse(recipe, "num_channels other than 3", "");
    /* mtmd takes a square matrix for the sign of an old file, and swaps the two of the layer. */
    if (sizes->stack.ffn_width == sizes->stack.width)
        return config_refuse(recipe, "a vision intermediate_size equal to hidden_size", "");
    if (sizes->tile_edge > MAX_EDGE)
        return FAIL(BOUGH_ELIMIT, "%s/config.json: image_size is above %d", recipe->folder,
                    MAX_EDGE);
    if (sizes->tile_edge % (sizes->patch_edge * sizes->merge_edge) == 0) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT,
                "%s/config.json: image_size is not a multiple of patch_size times scale_factor",
                recipe->folder);
}

static bough_status refuse_preprocessing(const struct recipe *recipe, const char *what)
{
    return FAIL(BOUGH_EUNSUPPORTED, "%s/" PREPROCESSOR ": %s is not supported", recipe->folder,
                what);
}

/* Sets image_mean or image_std, from one number or one for each channel. */
static bough_status set_channels(const struct recipe *recipe, const json_t *settings, bool is_std)
{
    const char *key = is_std ? "image_std" : "image_mean";
    const json_t *given = field(settings, key);
    float values[N_CHANNELS];
    for (size_t i = 0; i < N_CHANNELS; i++) {
        const json_t *value =
            json_array_size(given) == N_CHANNELS ? json_array_get(given, i) : given;
        double number = given ? json_number_value(value) : 0.5;
        if ((given && !json_is_number(value)) || fabs(number) > UINT8_MAX ||
            (is_std && number < 1e-6))
            return FAIL(BOUGH_EFORMAT, "%s/" PREPROCESSOR ": %s must be three %snumbers up to 255",
                        recipe->folder, key, is_std ? "positive " : "");
        values[i] = json_is_false(field(settings, "do_normalize")) ? (float)is_std : (float)number;
    }
    writer_set_f32s(recipe->writer, is_std ? ".image_std" : ".image_mean", values, N_CHANNELS);
    return BOUGH_OK;
}

/* `*edge` comes with the default. */
static bough_status read_edge(const struct recipe *recipe, const json_t *settings, const char *key,
                              uint64_t *edge)
{
    const json_t *size = field(settings, key);
    if (!size || (whole_number(field(size, "longest_edge"), MAX_EDGE, edge) && *edge > 0))
        return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s/" PREPROCESSOR ": %s must have a longest_edge from 1 to %d",
                recipe->folder, key, MAX_EDGE);
}

static bough_status set_preprocessing(const struct recipe *recipe, const json_t *settings,
                                      const struct sizes *sizes)
{
    const json_t *factor = field(settings, "rescale_factor");
    if (json_is_false(field(settings, "do_rescale")) ||
        (factor && fabs(json_number_value(factor) * UINT8_MAX - 1) > 1e-4))
        return refuse_preprocessing(recipe, "a rescale_factor other than 1/255");
    TRY(set_channels(recipe, settings, false));
    TRY(set_channels(recipe, settings, true));

    uint64_t tile_edge = 364, longest_edge = 4 * tile_edge;
    TRY(read_edge(recipe, settings, "max_image_size", &tile_edge));
    TRY(read_edge(recipe, settings, "size", &longest_edge));
    if (tile_edge != sizes->tile_edge)
        return refuse_preprocessing(recipe, "a max_image_size other than config.json's image_size");
    /* With 0, mtmd makes the overview alone. Any other edge adds at least one tile to that. */
    bool splits = !json_is_false(field(settings, "do_image_splitting"));
    writer_set_u32(recipe->writer, ".preproc_image_size", (uint32_t)(splits ? longest_edge : 0));
    return BOUGH_OK;
}

static bough_status set_metadata(const struct recipe *recipe, const json_t *config,
                                 const struct sizes *sizes)
{
    double epsilon = 1e-6;
    TRY(config_real(recipe, config, "layer_norm_eps", &epsilon));
    struct gguf_writer *writer = recipe->writer;
    writer_set_architecture(writer, "clip.vision"); /* for the keys below */
    writer_set_string(writer, "general.architecture", "clip");
    writer_set_string(writer, "general.type", "mmproj");
    writer_set_string(writer, "clip.projector_type", "idefics3");
    writer_set_bool(writer, "clip.has_vision_encoder", true);
    writer_set_bool(writer, "clip.use_gelu", true); /* or it would be the sigmoid kind */
    recipe_set_stack(recipe, &sizes->stack);
    writer_set_f32(writer, ".attention.layer_norm_epsilon", (float)epsilon);
    writer_set_u32(writer, ".image_size", (uint32_t)sizes->tile_edge);
    writer_set_u32(writer, ".patch_size", (uint32_t)sizes->patch_edge);
    writer_set_u32(writer, ".projector.scale_factor", (uint32_t)sizes->merge_edge);
    writer_set_u32(writer, ".projection_dim", (uint32_t)sizes->text_width);

    json_t *settings;
    TRY(file_read_json(recipe->folder, PREPROCESSOR, true, &settings));
    bough_status status = set_preprocessing(recipe, settings, sizes);
    json_decref(settings);
    return status;
}

static bough_status add_embeddings(struct recipe *recipe, const struct sizes *sizes)
{
    size_t width = sizes->stack.width, side = sizes->patch_edge, n_across = sizes->tile_edge / side;
    const struct tensor_recipe tensors[] = {
        {"v.patch_embd.weight", VISION "embeddings.patch_embedding.weight", .always_f32 = true,
         .shape = {width, N_CHANNELS * side * side, side}},
        {"v.patch_embd.bias", VISION "embeddings.patch_embedding.bias", .shape = {.n_rows = width}},
        {"v.position_embd.weight", VISION "embeddings.position_embedding.weight",
         .always_f32 = true, .shape = {n_across * n_across, width, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(tensors); i++) TRY(recipe_add(recipe, &tensors[i]));
    return BOUGH_OK;
}

static bough_status add_layers(struct recipe *recipe, const struct sizes *sizes)
{
    size_t width = sizes->stack.width, ffn = sizes->stack.ffn_width;
    const struct module modules[] = {
        {"ln1", "layer_norm1", width, 0, 0, true},
        {"attn_q", "self_attn.q_proj", width, width, 0, true},
        {"attn_k", "self_attn.k_proj", width, width, 0, true},
        {"attn_v", "self_attn.v_proj", width, width, 0, true},
        {"attn_out", "self_attn.out_proj", width, width, 0, true},
        {"ln2", "layer_norm2", width, 0, 0, true},
        {"ffn_up", "mlp.fc1", ffn, width, 0, true},
        {"ffn_down", "mlp.fc2", width, ffn, 0, true},
    };
    for (size_t layer = 0; layer < sizes->stack.n_layers; layer++)
        TRY(recipe_add_layer(recipe, "v.blk", VISION "encoder.layers", layer, modules,
                             COUNT_OF(modules)));

    size_t merged_width = width * sizes->merge_edge * sizes->merge_edge;
    const struct module ends[] = {
        {"v.post_ln", VISION "post_layernorm", width, 0, 0, true},
        {"mm.model.fc", CONNECTOR "modality_projection.proj", sizes->text_width, merged_width, 0,
         false},
    };
    return recipe_add_modules(recipe, "", "", ends, COUNT_OF(ends));
}

bough_status idefics3_projector_recipe(struct recipe *recipe)
{
    const json_t *config = field(recipe->config, "vision_config");
    recipe->is_spare = is_outside_projector;
    struct sizes sizes;
    TRY(config_check_gelu(recipe, config));
    TRY(read_sizes(recipe, config, &sizes));
    TRY(set_metadata(recipe, config, &sizes));
    TRY(add_embeddings(recipe, &sizes));
    return add_layers(recipe, &sizes);
}
