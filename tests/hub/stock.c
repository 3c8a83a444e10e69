/* What llama.cpp and mtmd make of an imported file, with none of bough. Prints a JSON line a
 * result. stock embed MODEL                              for each line of stdin, {"tokens",
 * "values"} stock see MODEL PROJECTOR WIDTH HEIGHT FILE    for each chunk of an RGB image, one of
 * the two */
#include <llama.h>
#include <mtmd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 512, MAX_LINE_BYTES = 8192 };

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition))

static _Noreturn void give_up(const char *condition)
{
    fprintf(stderr, "failed: %s\n", condition);
    exit(1);
}

static void print_result(const llama_token *tokens, size_t n_tokens, const float *values,
                         size_t n_values)
{
    printf("{\"tokens\": [");
    for (size_t i = 0; i < n_tokens; i++) printf("%s%d", i ? "," : "", tokens[i]);
    printf("], \"values\": [");
    for (size_t i = 0; i < n_values; i++) printf("%s%.7g", i ? "," : "", values[i]);
    printf("]}\n");
}

static void embed(struct llama_model *model)
{
    struct llama_context_params params = llama_context_default_params();
    params.embeddings = true;
    params.n_threads = params.n_threads_batch = 1;
    params.n_ctx = params.n_batch = params.n_ubatch = MAX_TOKENS;
    struct llama_context *context = llama_init_from_model(model, params);
    CHECK(context);
    size_t n_values = llama_pooling_type(context) == LLAMA_POOLING_TYPE_RANK
                          ? llama_model_n_cls_out(model)
                          : (size_t)llama_model_n_embd(model);

    char line[MAX_LINE_BYTES];
    llama_token tokens[MAX_TOKENS];
    while (fgets(line, sizeof line, stdin)) {
        int32_t n = llama_tokenize(llama_model_get_vocab(model), line, (int32_t)strlen(line),
                                   tokens, MAX_TOKENS, true, true);
        CHECK(n > 0 && llama_decode(context, llama_batch_get_one(tokens, n)) == 0);
        print_result(tokens, (size_t)n, llama_get_embeddings_seq(context, 0), n_values);
    }
    llama_free(context);
}

static mtmd_bitmap *read_image(char **args)
{
    uint32_t width = (uint32_t)strtoul(args[0], NULL, 10);
    uint32_t height = (uint32_t)strtoul(args[1], NULL, 10);
    size_t n_bytes = (size_t)3 * width * height;
    unsigned char *pixels = malloc(n_bytes);
    FILE *file = fopen(args[2], "rb");
    CHECK(pixels && file && fread(pixels, 1, n_bytes, file) == n_bytes);
    fclose(file);
    mtmd_bitmap *bitmap = mtmd_bitmap_init(width, height, pixels);
    free(pixels);
    return bitmap;
}

static void see(const struct llama_model *model, char **args)
{
    struct mtmd_context_params params = mtmd_context_params_default();
    params.n_threads = 1;
    params.use_gpu = params.warmup = false;
    mtmd_context *context = mtmd_init_from_file(args[0], model, params);
    CHECK(context);
    mtmd_bitmap *bitmap = read_image(args + 1);
    mtmd_input_chunks *chunks = mtmd_input_chunks_init();
    mtmd_input_text text = {mtmd_default_marker(), false, true};
    CHECK(mtmd_tokenize(context, chunks, &text, (const mtmd_bitmap *[]){bitmap}, 1) == 0);

    for (size_t i = 0; i < mtmd_input_chunks_size(chunks); i++) {
        const mtmd_input_chunk *chunk = mtmd_input_chunks_get(chunks, i);
        size_t n = mtmd_input_chunk_get_n_tokens(chunk);
        if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT) {
            const llama_token *tokens = mtmd_input_chunk_get_tokens_text(chunk, &n);
            print_result(tokens, n, NULL, 0);
            continue;
        }
        CHECK(mtmd_encode_chunk(context, chunk) == 0);
        print_result(NULL, 0, mtmd_get_output_embd(context), n * (size_t)llama_model_n_embd(model));
    }
    mtmd_input_chunks_free(chunks);
    mtmd_bitmap_free(bitmap);
    mtmd_free(context);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1 && argc == (strcmp(argv[1], "see") == 0 ? 7 : 3));
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    llama_backend_init();
    struct llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = 0;
    struct llama_model *model = llama_model_load_from_file(argv[2], params);
    CHECK(model);
    if (argc == 7)
        see(model, argv + 3);
    else
        embed(model);
    llama_model_free(model);
    return 0;
}
