#include "model.h"

#include "program.h"
#include "progress.h"

#define CHOICE(field) .offset = offsetof(struct model_choice, field)
#define TREE(field) .offset = offsetof(bough_tree_options, field)

enum { MAX_BATCH = 1 << 20, MAX_LAYERS = 1 << 20, MAX_PARKED_MIB = 1 << 24 };

const struct flag model_flags[] = {
    {'m', "model", "MODEL", "GGUF file, safetensors folder or owner/repo[:quant]", FLAG_TEXT,
     CHOICE(name)},
    {'v', "verbose", NULL, "show the log of bough and llama.cpp", FLAG_SWITCH, CHOICE(verbose)},
    {0},
};

const struct flag gpu_flags[] = {
    {0, "gpu-layers", "N", "layers to put on a GPU, if there is one (-1: all)", FLAG_INT,
     CHOICE(options.gpu_layers), -1, MAX_LAYERS},
    {0},
};

const struct flag tree_flags[] = {
    {'t', "threads", "N", "CPU threads (one for each physical core)", FLAG_INT, TREE(n_threads), 1,
     BOUGH_MAX_THREADS},
    {'c', "cells", "N", "cache cells, for all branches (to fit the job)", FLAG_INT, TREE(n_cells),
     1, BOUGH_MAX_CELLS},
    {0, "sequences", "N", "branches that decode together (to fit the job)", FLAG_INT,
     TREE(n_sequences), 1, BOUGH_MAX_SEQUENCES},
    {0, "max-parked", "MIB", "memory for the cells of idle branches (4096)", FLAG_MIB,
     TREE(max_parked_bytes), 1, MAX_PARKED_MIB},
    {0, "batch", "N", "tokens handed to the engine at a time (512)", FLAG_INT, TREE(n_batch), 1,
     MAX_BATCH},
    {0, "microbatch", "N", "tokens in one forward pass (512)", FLAG_INT, TREE(n_microbatch), 1,
     MAX_BATCH},
    {0, "cache-type", "f16|q8_0|q4_0", "how the cache stores keys and values (f16)", FLAG_CHOICE,
     TREE(cache_type)},
    {0, "kernels", "NAME", "auto, scalar, avx2, avx512, neon, off (llama.cpp's)", FLAG_TEXT,
     TREE(kernels)},
    {0},
};

struct model_choice model_choice_default(void)
{
    struct model_choice choice = {0};
    bough_model_options_init(&choice.options, sizeof choice.options);
    return choice;
}

int model_require(const struct model_choice *choice)
{
    if (choice->name) return EXIT_OK;
    return fail("-m MODEL is missing; try -m HuggingFaceTB/SmolLM2-135M-Instruct");
}

int model_open(const struct model_choice *choice, bough_model **model)
{
    TRY(model_require(choice));
    if (choice->verbose) log_show(LOG_ALL);
    char *path = NULL;
    bough_status status = pull_with_progress(choice->name, NULL, &path);
    if (status == BOUGH_OK) status = bough_model_load(path, &choice->options, model);
    bough_free(path);
    return exit_code(status);
}
