/* Llama and its close kin, from transformers' names to llama.cpp's. Defaults are transformers'. */
#include "base/alloc.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/recipe.h"
#include "hub/tokenizer.h"

#include <math.h>

enum { MAX_HEAD_SIZE = 4096 };

struct family {
    const char *architecture;
    const char *source_prefix;
    bool is_llama; /* llama.cpp rotates adjacent pairs, and takes rope factors and every bias */
    bool always_qkv_bias;
    bool has_head_norms;
    bool always_windowed;     /* without use_sliding_window */
    size_t default_head_size; /* 0: the width over the heads */
};

struct sizes {
    struct stack stack;
    size_t n_vocab, n_kv_heads, head_size, n_context;
};

static bough_status read_sizes(const struct recipe *recipe, const struct family *family,
                               const json_t *config, struct sizes *sizes)
{
    *sizes = (struct sizes){.n_context = 2048};
    TRY(config_count(recipe, config, "vocab_size", &sizes->n_vocab));
    TRY(config_stack(recipe, config, &sizes->stack));
    TRY(config_count(recipe, config, "max_position_embeddings", &sizes->n_context));
    sizes->n_kv_heads = sizes->stack.n_heads;
    TRY(config_count(recipe, config, "num_key_value_heads", &sizes->n_kv_heads));
    sizes->head_size = family->default_head_size ? family->default_head_size
                                                 : sizes->stack.width / sizes->stack.n_heads;
    TRY(config_count(recipe, config, "head_dim", &sizes->head_size));

    if (sizes->stack.n_heads % sizes->n_kv_heads != 0)
        return FAIL(BOUGH_EFORMAT,
                    "%s/config.json: num_attention_heads is not a multiple of num_key_value_heads",
                    recipe->folder);
    if (sizes->head_size % 2 != 0 || sizes->head_size > MAX_HEAD_SIZE)
        return FAIL(BOUGH_EFORMAT,
                    "%s/config.json: head_dim is %zu; it must be even and at most %d",
                    recipe->folder, sizes->head_size, MAX_HEAD_SIZE);
    if (family->always_qkv_bias && sizes->head_size * sizes->stack.n_heads != sizes->stack.width)
        return config_refuse(recipe, "a head_dim of its own in", family->architecture);
    return BOUGH_OK;
}

static bough_status check_features(const struct recipe *recipe, const struct family *family,
                                   const json_t *config)
{
    if (field(config, "hidden_act") && !field_is(config, "hidden_act", "silu") &&
        !field_is(config, "hidden_act", "swish"))
        return config_refuse(recipe, "hidden_act", text_of(field(config, "hidden_act")));
    if (field_is_true(config, "rope_interleaved"))
        return config_refuse(recipe, "rope_interleaved", "");
    if (family->has_head_norms && field_is_true(config, "attention_bias"))
        return config_refuse(recipe, "attention_bias in", family->architecture);
    return BOUGH_OK;
}

/* Llama 3 slows long wavelengths by `factor`, keeps short ones, and blends those between. */
static bough_status add_llama3_factors(struct recipe *recipe, const json_t *rope, double base,
                                       double factor, const struct sizes *sizes)
{
    double low = 0, high = 0, n_trained = 0;
    TRY(config_real(recipe, rope, "low_freq_factor", &low));
    TRY(config_real(recipe, rope, "high_freq_factor", &high));
    TRY(config_real(recipe, rope, "original_max_position_embeddings", &n_trained));
    size_t n = sizes->head_size / 2;
    float *divisors = mem_alloc(n, sizeof *divisors);
    if (!divisors) return FAIL_NO_MEMORY();
    for (size_t i = 0; i < n; i++) {
        double turns = n_trained / (2 * M_PI * pow(base, (double)i / (double)n));
        double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
        divisors[i] = (float)(1 / ((1 - kept) / factor + kept));
    }
    return recipe_add(recipe, &(struct tensor_recipe){.name = "rope_freqs.weight",
                                                      .shape = {.n_rows = n},
                                                      .values = divisors});
}

static bool differs(const json_t *object, const char *key, double usual)
{
    return field(object, key) && json_number_value(field(object, key)) != usual;
}

static bough_status set_yarn(struct recipe *recipe, const json_t *rope, double factor,
                             struct sizes *sizes)
{
    /* llama.cpp reads none of these from a Llama file. */
    static const struct {
        const char *key;
        double usual;
    } fixed[] = {{"beta_fast", 32},
                 {"beta_slow", 1},
                 {"attention_factor", NAN},
                 {"mscale", NAN},
                 {"mscale_all_dim", NAN}};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (differs(rope, fixed[i].key, fixed[i].usual))
            return config_refuse(recipe, "yarn rope scaling with its own", fixed[i].key);
    if (json_is_false(field(rope, "truncate")) || factor < 1)
        return config_refuse(recipe, "yarn rope scaling without truncate, or a factor under 1,",
                             "");

    size_t n_trained = sizes->n_context;
    TRY(config_count(recipe, rope, "original_max_position_embeddings", &n_trained));
    writer_set_u32(recipe->writer, ".rope.scaling.original_context_length", (uint32_t)n_trained);
    sizes->n_context = MAX(sizes->n_context, (size_t)fmin((double)n_trained * factor, INT32_MAX));
    return BOUGH_OK;
}

static bough_status set_rope(struct recipe *recipe, const struct family *family,
                             const json_t *config, struct sizes *sizes)
{
    /* transformers 5 moved rope_theta and rope_scaling into rope_parameters. */
    const json_t *rope = field(config, "rope_scaling");
    if (!rope) rope = field(config, "rope_parameters");
    double base = 10000;
    TRY(config_real(recipe, config, "rope_theta", &base));
    TRY(config_real(recipe, field(config, "rope_parameters"), "rope_theta", &base));
    TRY(config_real(recipe, rope, "rope_theta", &base));
    if (differs(config, "partial_rotary_factor", 1) || differs(rope, "partial_rotary_factor", 1))
        return config_refuse(recipe, "partial_rotary_factor", "");
    writer_set_f32(recipe->writer, ".rope.freq_base", (float)base);
    writer_set_u32(recipe->writer, ".rope.dimension_count", (uint32_t)sizes->head_size);

    const char *type = text_of(field(rope, field(rope, "rope_type") ? "rope_type" : "type"));
    bool untyped = !*type && (!rope || json_is_object(rope)) &&
                   json_object_size(rope) == (field(rope, "rope_theta") ? 1U : 0U);
    if (untyped || strcmp(type, "default") == 0) return BOUGH_OK;
    bool yarn = strcmp(type, "yarn") == 0, llama3 = strcmp(type, "llama3") == 0 && family->is_llama;
    if (!yarn && !llama3 && strcmp(type, "linear") != 0)
        return config_refuse(recipe, "rope scaling", *type ? type : "without a type");

    double factor = 0;
    TRY(config_real(recipe, rope, "factor", &factor));
    if (llama3) return add_llama3_factors(recipe, rope, base, factor, sizes);
    writer_set_string(recipe->writer, ".rope.scaling.type", type);
    writer_set_f32(recipe->writer, ".rope.scaling.factor", (float)factor);
    return yarn ? set_yarn(recipe, rope, factor, sizes) : BOUGH_OK;
}

/* llama.cpp runs these architectures with full attention, which is right up to the window. */
static bough_status limit_to_window(const struct recipe *recipe, const struct family *family,
                                    struct sizes *sizes)
{
    if (!family->always_windowed && !field_is_true(recipe->config, "use_sliding_window"))
        return BOUGH_OK;
    if (json_is_null(json_object_get(recipe->config, "sliding_window"))) return BOUGH_OK;
    size_t window = 4096;
    TRY(config_count(recipe, recipe->config, "sliding_window", &window));
    sizes->n_context = MIN(sizes->n_context, window);
    return BOUGH_OK;
}

static bough_status set_metadata(struct recipe *recipe, const json_t *config,
                                 const struct sizes *sizes)
{
    double epsilon = 1e-6;
    TRY(config_real(recipe, config, "rms_norm_eps", &epsilon));
    struct gguf_writer *writer = recipe->writer;
    writer_set_f32(writer, ".attention.layer_norm_rms_epsilon", (float)epsilon);
    writer_set_u32(writer, ".vocab_size", (uint32_t)sizes->n_vocab);
    writer_set_u32(writer, ".context_length", (uint32_t)sizes->n_context);
    recipe_set_stack(recipe, &sizes->stack);
    writer_set_u32(writer, ".attention.head_count_kv", (uint32_t)sizes->n_kv_heads);
    writer_set_u32(writer, ".attention.key_length", (uint32_t)sizes->head_size);
    writer_set_u32(writer, ".attention.value_length", (uint32_t)sizes->head_size);
    return BOUGH_OK;
}

static bough_status add_layers(struct recipe *recipe, const struct family *family,
                               const json_t *config, const struct sizes *sizes)
{
    size_t width = sizes->stack.width, ffn = sizes->stack.ffn_width, head = sizes->head_size;
    size_t q_width = sizes->stack.n_heads * head, kv_width = sizes->n_kv_heads * head;
    /* transformers rotates element i of a head with element i + head / 2. */
    size_t interleave = family->is_llama ? head : 0;
    bool out_bias = family->is_llama && field_is_true(config, "attention_bias");
    bool ffn_bias = family->is_llama && field_is_true(config, "mlp_bias");
    bool qkv_bias = out_bias || family->always_qkv_bias;
    const struct module modules[] = {
        {"attn_norm", "input_layernorm", width, 0, 0, false},
        {"attn_q", "self_attn.q_proj", q_width, width, interleave, qkv_bias},
        {"attn_k", "self_attn.k_proj", kv_width, width, interleave, qkv_bias},
        {"attn_v", "self_attn.v_proj", kv_width, width, 0, qkv_bias},
        {"attn_output", "self_attn.o_proj", width, q_width, 0, out_bias},
        {"ffn_norm", "post_attention_layernorm", width, 0, 0, false},
        {"ffn_gate", "mlp.gate_proj", ffn, width, 0, ffn_bias},
        {"ffn_up", "mlp.up_proj", ffn, width, 0, ffn_bias},
        {"ffn_down", "mlp.down_proj", width, ffn, 0, ffn_bias},
    };
    const struct module head_norms[] = {{"attn_q_norm", "self_attn.q_norm", head, 0, 0, false},
                                        {"attn_k_norm", "self_attn.k_norm", head, 0, 0, false}};
    char source[SOURCE_NAME_BYTES];
    snprintf(source, sizeof source, "%slayers", family->source_prefix);
    for (size_t layer = 0; layer < sizes->stack.n_layers; layer++) {
        TRY(recipe_add_layer(recipe, "blk", source, layer, modules, COUNT_OF(modules)));
        if (family->has_head_norms)
            TRY(recipe_add_layer(recipe, "blk", source, layer, head_norms, COUNT_OF(head_norms)));
    }
    return BOUGH_OK;
}

static bough_status add_tensors(struct recipe *recipe, const struct family *family,
                                const json_t *config, const struct sizes *sizes)
{
    /* Of two tied matrices, a file may keep either or both. The outermost model does the tying. */
    const json_t *tie = field(recipe->config, "tie_word_embeddings");
    if (!tie) tie = field(config, "tie_word_embeddings");
    struct tensor_shape table = {sizes->n_vocab, sizes->stack.width, 0};
    struct tensor_recipe input = {.name = "token_embd.weight",
                                  .other_source = json_is_true(tie) ? "lm_head.weight" : NULL,
                                  .shape = table};
    snprintf(input.source, sizeof input.source, "%sembed_tokens.weight", family->source_prefix);
    TRY(recipe_add(recipe, &input));
    TRY(add_layers(recipe, family, config, sizes));
    const struct module norm = {"output_norm", "norm", .n_rows = sizes->stack.width};
    TRY(recipe_add_modules(recipe, "", family->source_prefix, &norm, 1));
    if (json_is_true(tie)) return BOUGH_OK;
    return recipe_add(recipe, &(struct tensor_recipe){.name = "output.weight",
                                                      .source = "lm_head.weight",
                                                      .optional = !tie,
                                                      .shape = table});
}

bool llama_is_spare(const char *name)
{
    return strcmp(name, "lm_head.weight") == 0 || ends_with(name, ".rotary_emb.inv_freq");
}

static bough_status describe(struct recipe *recipe, const struct family *family,
                             const json_t *config, size_t *n_vocab)
{
    writer_set_architecture(recipe->writer, family->architecture);
    recipe->is_spare = llama_is_spare;
    struct sizes sizes;
    TRY(check_features(recipe, family, config));
    TRY(read_sizes(recipe, family, config, &sizes));
    TRY(set_rope(recipe, family, config, &sizes));
    TRY(limit_to_window(recipe, family, &sizes));
    TRY(set_metadata(recipe, config, &sizes));
    *n_vocab = sizes.n_vocab;
    return add_tensors(recipe, family, config, &sizes);
}

static bough_status make_recipe(struct recipe *recipe, struct family *family)
{
    size_t n_vocab;
    family->source_prefix = "model.";
    TRY(describe(recipe, family, recipe->config, &n_vocab));
    return bpe_import(recipe, n_vocab, NULL);
}

bough_status inner_llama_recipe(struct recipe *recipe, const json_t *config,
                                const char *source_prefix, size_t *n_vocab)
{
    struct family family = {"llama", .source_prefix = source_prefix, .is_llama = true};
    return describe(recipe, &family, config, n_vocab);
}

bough_status llama_recipe(struct recipe *recipe)
{
    return make_recipe(recipe, &(struct family){"llama", .is_llama = true});
}

bough_status mistral_recipe(struct recipe *recipe)
{
    return make_recipe(recipe,
                       &(struct family){"llama", .is_llama = true, .always_windowed = true});
}

bough_status qwen2_recipe(struct recipe *recipe)
{
    return make_recipe(recipe, &(struct family){"qwen2", .always_qkv_bias = true});
}

bough_status qwen3_recipe(struct recipe *recipe)
{
    return make_recipe(recipe,
                       &(struct family){"qwen3", .has_head_norms = true, .default_head_size = 128});
}
