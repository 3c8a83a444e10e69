/* Writes random weights in the shape of Qwen3-4B, in the types of Q4_K_M: random_model FILE
 *
 * It has heads of 128 and no tokeniser, and takes 2.5 GB. It is for timing alone. */
#include "input.h"

#include <ggml.h>
#include <gguf.h>

enum { LAYERS = 36, WIDTH = 2560, HIDDEN = 9728, HEADS = 32, KV_HEADS = 8, HEAD = 128 };
enum { VOCAB = 151936, MAX_TENSORS = 2 + 11 * LAYERS, POOL_VALUES = 256 * 4099 };

static void add(struct ggml_context *tensors, int layer, const char *name, enum ggml_type type,
                int length, int n_rows)
{
    struct ggml_tensor *tensor = ggml_new_tensor_2d(tensors, type, length, n_rows);
    if (layer < 0)
        ggml_format_name(tensor, "%s.weight", name);
    else
        ggml_format_name(tensor, "blk.%d.%s.weight", layer, name);
}

static void add_layer(struct ggml_context *tensors, int layer)
{
    enum ggml_type finer = layer % 2 ? GGML_TYPE_Q4_K : GGML_TYPE_Q6_K;
    add(tensors, layer, "attn_norm", GGML_TYPE_F32, WIDTH, 1);
    add(tensors, layer, "attn_q_norm", GGML_TYPE_F32, HEAD, 1);
    add(tensors, layer, "attn_k_norm", GGML_TYPE_F32, HEAD, 1);
    add(tensors, layer, "ffn_norm", GGML_TYPE_F32, WIDTH, 1);
    add(tensors, layer, "attn_q", GGML_TYPE_Q4_K, WIDTH, HEADS * HEAD);
    add(tensors, layer, "attn_k", GGML_TYPE_Q4_K, WIDTH, KV_HEADS * HEAD);
    add(tensors, layer, "attn_v", finer, WIDTH, KV_HEADS * HEAD);
    add(tensors, layer, "attn_output", GGML_TYPE_Q4_K, HEADS * HEAD, WIDTH);
    add(tensors, layer, "ffn_gate", GGML_TYPE_Q4_K, WIDTH, HIDDEN);
    add(tensors, layer, "ffn_up", GGML_TYPE_Q4_K, WIDTH, HIDDEN);
    add(tensors, layer, "ffn_down", finer, HIDDEN, WIDTH);
}

static void describe(struct gguf_context *gguf)
{
    gguf_set_val_str(gguf, "general.architecture", "qwen3");
    gguf_set_val_str(gguf, "tokenizer.ggml.model", "no_vocab");
    gguf_set_val_u32(gguf, "qwen3.vocab_size", VOCAB);
    gguf_set_val_u32(gguf, "qwen3.context_length", 32768);
    gguf_set_val_u32(gguf, "qwen3.block_count", LAYERS);
    gguf_set_val_u32(gguf, "qwen3.embedding_length", WIDTH);
    gguf_set_val_u32(gguf, "qwen3.feed_forward_length", HIDDEN);
    gguf_set_val_u32(gguf, "qwen3.attention.head_count", HEADS);
    gguf_set_val_u32(gguf, "qwen3.attention.head_count_kv", KV_HEADS);
    gguf_set_val_u32(gguf, "qwen3.attention.key_length", HEAD);
    gguf_set_val_u32(gguf, "qwen3.attention.value_length", HEAD);
    gguf_set_val_f32(gguf, "qwen3.attention.layer_norm_rms_epsilon", 1e-6F);
}

/* Quantising it all would take minutes, so one pool of each type is written over and over. Its
 * number of blocks is prime, which keeps the rows apart. Each tensor's size needs no padding. */
static void write_values(const struct ggml_tensor *tensor, FILE *file)
{
    static float values[POOL_VALUES];
    static void *pools[GGML_TYPE_COUNT];
    size_t pool_bytes = ggml_row_size(tensor->type, POOL_VALUES);
    if (!pools[tensor->type]) {
        uint32_t state = 1;
        for (size_t i = 0; i < POOL_VALUES; i++) {
            state = state * 1664525 + 1013904223;
            values[i] = tensor->type == GGML_TYPE_F32 ? 1 : (float)(int32_t)state * 0x1p-36F;
        }
        pools[tensor->type] = malloc(pool_bytes);
        check(pools[tensor->type], "out of memory");
        ggml_quantize_chunk(tensor->type, values, pools[tensor->type], 0, 1, POOL_VALUES, NULL);
    }
    for (size_t left = ggml_nbytes(tensor), n; left; left -= n) {
        n = left < pool_bytes ? left : pool_bytes;
        check(fwrite(pools[tensor->type], n, 1, file) == 1, "cannot write the file");
    }
}

int main(int argc, char **argv)
{
    check(argc == 2, "usage: random_model FILE");
    struct ggml_context *tensors =
        ggml_init((struct ggml_init_params){MAX_TENSORS * ggml_tensor_overhead(), NULL, true});
    add(tensors, -1, "token_embd", GGML_TYPE_Q6_K, WIDTH, VOCAB);
    add(tensors, -1, "output_norm", GGML_TYPE_F32, WIDTH, 1);
    for (int layer = 0; layer < LAYERS; layer++) add_layer(tensors, layer);

    struct gguf_context *gguf = gguf_init_empty();
    describe(gguf);
    struct ggml_tensor *first = ggml_get_first_tensor(tensors);
    for (struct ggml_tensor *at = first; at; at = ggml_get_next_tensor(tensors, at))
        gguf_add_tensor(gguf, at);
    check(gguf_write_to_file(gguf, argv[1], true), "cannot write the file");
    FILE *file = fopen(argv[1], "ab");
    check(file, "cannot open the file");
    for (struct ggml_tensor *at = first; at; at = ggml_get_next_tensor(tensors, at))
        write_values(at, file);
    check(fclose(file) == 0, "cannot write the file");
    gguf_free(gguf);
    ggml_free(tensors);
    return 0;
}
