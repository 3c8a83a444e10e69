#include "support/tiny_model.h"

#include "engine/model.h"
#include "engine/runtime.h"
#include "support/spellings.h"
#include "support/test.h"

#include <gguf.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *architecture;
} kinds[] = {
    [TINY_PLAIN] = {"plain", "llama"},
    [TINY_EXPERTS] = {"experts", "llama"},
    [TINY_SLIDING] = {"sliding", "gemma2"},
    [TINY_RECURRENT] = {"recurrent", "mamba"},
    [TINY_BERT] = {"bert", "bert"},
    [TINY_T5_ENCODER] = {"t5 encoder", "t5encoder"},
    [TINY_MROPE] = {"M-RoPE", "qwen2vl"},
    [TINY_HYBRID] = {"hybrid", "jamba"},
    [TINY_NARROW_HEADS] = {"narrow heads", "llama"},
    [TINY_HYBRID_SLIDING] = {"hybrid and sliding", "lfm2"},
    [TINY_NOT_CAUSAL] = {"not causal", "llama"},
    [TINY_GEMMA_EMBEDDING] = {"gemma embedding", "gemma-embedding"},
    [TINY_LLAMA_EMBED] = {"llama embed", "llama-embed"},
    [TINY_LONG_ROPE] = {"LongRoPE", "phi3"},
};

const char *tiny_kind_name(enum tiny_kind kind)
{
    return kinds[kind].name;
}

struct metadata {
    struct gguf_context *gguf;
    const char *architecture;
    char key[96];
};

static const char *key(struct metadata *metadata, const char *name)
{
    snprintf(metadata->key, sizeof metadata->key, "%s.%s", metadata->architecture, name);
    return metadata->key;
}

static void set_count(struct metadata *metadata, const char *name, uint32_t value)
{
    gguf_set_val_u32(metadata->gguf, key(metadata, name), value);
}

static void set_float(struct metadata *metadata, const char *name, float value)
{
    gguf_set_val_f32(metadata->gguf, key(metadata, name), value);
}

static struct gguf_context *describe(enum tiny_kind kind)
{
    struct metadata m = {gguf_init_empty(), kinds[kind].architecture, ""};
    gguf_set_val_str(m.gguf, "general.architecture", m.architecture);
    gguf_set_val_str(m.gguf, "tokenizer.ggml.model", "no_vocab");
    set_count(&m, "vocab_size", TINY_VOCAB);
    set_count(&m, "context_length", TINY_CONTEXT);
    set_count(&m, "embedding_length", TINY_WIDTH);
    set_count(&m, "block_count", 2);
    set_count(&m, "feed_forward_length", 128);
    set_count(&m, "attention.head_count", kind == TINY_NARROW_HEADS ? 4 : 2);
    set_float(&m, "attention.layer_norm_rms_epsilon", 1e-5F);

    if (kind == TINY_BERT) set_float(&m, "attention.layer_norm_epsilon", 1e-5F);
    if (kind == TINY_T5_ENCODER) set_count(&m, "attention.relative_buckets_count", 32);
    if (kind == TINY_EXPERTS) {
        set_count(&m, "expert_count", 4);
        set_count(&m, "expert_used_count", 2);
    }
    if (kind == TINY_SLIDING) {
        set_count(&m, "attention.sliding_window", TINY_WINDOW);
        set_count(&m, "attention.sliding_window_pattern", 2);
        /* Low enough to matter at these weights. */
        set_float(&m, "attn_logit_softcapping", 2);
        set_float(&m, "final_logit_softcapping", 5);
    }
    if (kind == TINY_RECURRENT || kind == TINY_HYBRID) {
        set_count(&m, "ssm.conv_kernel", 4);
        set_count(&m, "ssm.inner_size", 128);
        set_count(&m, "ssm.state_size", 16);
        set_count(&m, "ssm.time_step_rank", 4);
    }
    if (kind == TINY_HYBRID_SLIDING) {
        set_count(&m, "attention.sliding_window", TINY_WINDOW);
        set_count(&m, "shortconv.l_cache", 3);
    }
    if (kind == TINY_HYBRID || kind == TINY_HYBRID_SLIDING) {
        const uint32_t by_layer[] = {0, 2}; /* no heads: a recurrent layer */
        gguf_set_arr_data(m.gguf, key(&m, "attention.head_count_kv"), GGUF_TYPE_UINT32, by_layer,
                          2);
    }
    if (kind == TINY_MROPE) {
        const int32_t sections[] = {4, 6, 6, 0};
        gguf_set_arr_data(m.gguf, key(&m, "rope.dimension_sections"), GGUF_TYPE_INT32, sections, 4);
    }
    if (kind == TINY_GEMMA_EMBEDDING) {
        set_count(&m, "attention.sliding_window", TINY_WINDOW);
        set_count(&m, "attention.sliding_window_pattern", 2);
        const char *const sizes[] = {"dense_2_feat_in", "dense_2_feat_out", "dense_3_feat_in",
                                     "dense_3_feat_out"};
        for (size_t i = 0; i < 4; i++) set_count(&m, sizes[i], TINY_WIDTH);
    }
    if (kind == TINY_LONG_ROPE)
        set_count(&m, "rope.scaling.original_context_length", TINY_CONTEXT / 2);
    if (kind == TINY_NOT_CAUSAL) gguf_set_val_bool(m.gguf, key(&m, "attention.causal"), false);
    return m.gguf;
}

static void add_tokeniser(struct gguf_context *gguf)
{
    struct spellings list = {0};
    spellings_add(&list, LLAMA_TOKEN_TYPE_UNKNOWN, "<unk>");
    spellings_add(&list, LLAMA_TOKEN_TYPE_CONTROL, "<s> </s> <|mark|>");
    spellings_add(&list, LLAMA_TOKEN_TYPE_USER_DEFINED, "<tool>");
    spellings_add(&list, LLAMA_TOKEN_TYPE_BYTE, "<0x0A> <0xE6> <0x9C> <0xA8> <0xAC>");
    spellings_add(
        &list, LLAMA_TOKEN_TYPE_NORMAL,
        "▁t he ▁the at ▁c ▁cat ▁cats ok ok▁ @r @ru n: n:m n:x ow 12 123 34 aa ab bc \": é ▁");
    gguf_set_val_str(gguf, "tokenizer.ggml.model", "llama");
    spellings_finish(&list, gguf);
    CHECK(list.count == TINY_VOCAB, "%zu tokens", list.count);
}

static void add_wordpiece(struct gguf_context *gguf)
{
    struct spellings list = {0};
    spellings_add(&list, LLAMA_TOKEN_TYPE_CONTROL, "[PAD] [UNK] [CLS] [SEP] [MASK]");
    spellings_add(&list, LLAMA_TOKEN_TYPE_NORMAL, "▁the ▁cat ▁[ ▁]");
    for (int c = 'a'; c < 'z'; c++)
        spellings_add(&list, LLAMA_TOKEN_TYPE_NORMAL,
                      (char[]){'\xE2', '\x96', '\x81', (char)c, '\0'});
    gguf_set_val_str(gguf, "tokenizer.ggml.model", "bert");
    gguf_set_val_u32(gguf, "tokenizer.ggml.token_type_count", 2);
    gguf_set_val_u32(gguf, "tokenizer.ggml.unknown_token_id", 1);
    gguf_set_val_u32(gguf, "tokenizer.ggml.bos_token_id", 2);
    gguf_set_val_u32(gguf, "tokenizer.ggml.seperator_token_id", 3);
    gguf_set_val_u32(gguf, "tokenizer.ggml.mask_token_id", 4);
    spellings_finish(&list, gguf);
    CHECK(list.count == TINY_VOCAB, "%zu tokens", list.count);
}

static float weight(const char *name, struct rng *rng)
{
    if (strstr(name, "rope_factors_long")) return 4;
    if (strstr(name, "rope_") || strstr(name, "scale")) return 1;
    if (strstr(name, "norm") && !strstr(name, "bias")) return 1;
    if (strstr(name, "ssm_a")) return rng_float(rng, -1, -0.1F);
    if (strstr(name, "conv")) return rng_float(rng, -0.7F, 0.7F);
    return rng_float(rng, -0.15F, 0.15F);
}

/* Seeded by name, so that the order of the calls does not matter. */
static struct rng rng_for(const char *name)
{
    struct rng rng = {0};
    for (const char *c = name; *c; c++) rng.state = rng_next(&rng) + (uint8_t)*c;
    return rng;
}

void tiny_embedding(bough_token token, float *row)
{
    static const char name[] = "token_embd.weight";
    struct rng rng = rng_for(name);
    for (int i = 0; i < (token + 1) * TINY_WIDTH; i++) row[i % TINY_WIDTH] = weight(name, &rng);
}

static void fill(struct ggml_tensor *tensor, void *user)
{
    (void)user;
    struct rng rng = rng_for(tensor->name);

    size_t n = (size_t)ggml_nelements(tensor);
    float *values = malloc(n * sizeof *values);
    CHECK(values && tensor->type == GGML_TYPE_F32, "cannot fill %s", tensor->name);
    for (size_t i = 0; i < n; i++) values[i] = weight(tensor->name, &rng);
    ggml_backend_tensor_set(tensor, values, 0, n * sizeof *values);
    free(values);
}

static bough_model *make(enum tiny_kind kind, bool with_text)
{
    engine_begin();
    struct gguf_context *metadata = describe(kind);
    if (kind == TINY_BERT)
        add_wordpiece(metadata);
    else if (with_text)
        add_tokeniser(metadata);
    struct llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = 0;
    params.use_extra_bufts = false;
    struct llama_model *llama = llama_model_init_from_user(metadata, fill, NULL, params);
    gguf_free(metadata);
    CHECK(llama, "no tiny %s model: %s", kinds[kind].name, engine_error());

    bough_model *model;
    assert_ok(model_adopt(llama, false, &model));
    return model;
}

bough_model *tiny_model(enum tiny_kind kind)
{
    return make(kind, false);
}

bough_model *tiny_model_with_text(enum tiny_kind kind)
{
    return make(kind, true);
}
