/* logits.c on stock llama.cpp, which reads the text in batches:
 *
 *     logits_peer MODEL THREADS FLASH EXACT FILE < IDS
 *
 * EXACT keeps the cache in F32, for the reference. */
#include "peer.h"

enum { MAX_TOKENS = 8192, BATCH = 125 };

int main(int argc, char **argv)
{
    check(argc == 6, "usage: logits_peer MODEL THREADS FLASH(0|1) EXACT(0|1) FILE < IDS");
    static llama_token text[MAX_TOKENS];
    int n_tokens = read_tokens(text, MAX_TOKENS);
    struct llama_model *model = load(argv[1]);
    struct llama_context_params params = context_params(number(argv[2]), number(argv[3]));
    params.n_ctx = (uint32_t)n_tokens;
    if (number(argv[4])) params.type_k = params.type_v = GGML_TYPE_F32;
    struct llama_context *context = llama_init_from_model(model, params);
    struct llama_batch batch = llama_batch_init(BATCH, 0, 1);
    FILE *file = fopen(argv[5], "wb");
    check(context && file, "cannot make a context or open the file");

    size_t row_bytes = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model)) * sizeof(float);
    for (int i = 0; i < n_tokens; i++) {
        add(&batch, text[i], i, 0, true);
        if (batch.n_tokens < BATCH && i < n_tokens - 1) continue;
        check(llama_decode(context, batch) == 0, "a decode failed");
        check(fwrite(llama_get_logits(context), row_bytes * (size_t)batch.n_tokens, 1, file) == 1,
              "cannot write the file");
        batch.n_tokens = 0;
    }
    check(fclose(file) == 0, "cannot write the file");
    llama_batch_free(batch);
    llama_free(context);
    llama_model_free(model);
    return 0;
}
