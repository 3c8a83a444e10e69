/* A libFuzzer target: a folder is refused, or gives a GGUF that llama.cpp loads, and maybe a
 * projector that mtmd does. The input is the files below with "\n==\n" between them; fuzz_seed.py
 * writes some to start from. */
#include "hub/files.h"
#include "hub/import.h"
#include "hub/sentence.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char folder[] = "/tmp/bough-fuzz-XXXXXX";

static void remove_folder(void)
{
    path_remove(folder);
}

static void write_file(const char *name, const uint8_t *bytes, size_t n_bytes)
{
    struct path path;
    if (path_format(&path, "%s/%s", folder, name) != BOUGH_OK) abort();
    remove(path.text);
    if (n_bytes == 0) return;
    FILE *file = fopen(path.text, "wb");
    if (!file || fwrite(bytes, 1, n_bytes, file) != n_bytes || fclose(file) != 0) abort();
}

static void make_folder(void)
{
    struct path pooling;
    if (!mkdtemp(folder) || atexit(remove_folder) != 0 ||
        path_format(&pooling, "%s/" SENTENCE_POOLING_FOLDER, folder) != BOUGH_OK ||
        folder_make(pooling.text) != BOUGH_OK)
        abort();
}

static bool imports(enum import_part part, const char *name, struct path *result)
{
    if (path_format(result, "%s/%s", folder, name) != BOUGH_OK) abort();
    bough_pull_options options = {0};
    return import_folder(folder, part, quant_find("q8_0", 4), folder, result->text, &options) ==
           BOUGH_OK;
}

static void must(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "%s\n", bough_last_error());
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"config.json",
                                        "tokenizer.json",
                                        "tokenizer_config.json",
                                        "chat_template.json",
                                        "preprocessor_config.json",
                                        SENTENCE_MODULES,
                                        SENTENCE_POOLING,
                                        SENTENCE_ENCODER,
                                        SENTENCE_PROMPTS,
                                        "model.safetensors.index.json",
                                        "model.safetensors",
                                        "shard.safetensors"};
    if (ends_with(folder, "XXXXXX")) make_folder();
    for (size_t i = 0, at = 0; i < sizeof names / sizeof *names; i++) {
        const uint8_t *end = memmem(data + at, size - at, "\n==\n", 4);
        size_t n_bytes = end ? (size_t)(end - data) - at : size - at;
        write_file(names[i], data + at, n_bytes);
        at += n_bytes + (end ? 4 : 0);
    }

    struct path result;
    if (!imports(IMPORT_MODEL, "model.gguf", &result)) return 0;
    bough_model *model;
    must(bough_model_load(result.text, NULL, &model));
    if (imports(IMPORT_PROJECTOR, "mmproj.gguf", &result)) {
        bough_projector *projector;
        must(bough_projector_load(model, result.text, NULL, &projector));
        bough_projector_free(projector);
    }
    bough_model_free(model);
    return 0;
}
