/* `bough pull`: fetches a model, and prints its path. */
#include "commands.h"
#include "flags.h"
#include "program.h"
#include "progress.h"

#include <stdio.h>
#include <string.h>

/* The library hands any file back as it is, but a path that is printed should be a model's. */
static bough_status check_model(const char *path)
{
    bough_model_options options;
    bough_model_options_init(&options, sizeof options);
    options.vocab_only = true;
    bough_model *model = NULL;
    bough_status status = bough_model_load(path, &options, &model);
    bough_model_free(model);
    return status;
}

struct pull_flags {
    const char *quant;
    bool verbose;
};

int command_pull(int argc, char **argv)
{
    static const struct flag flags[] = {
        {'q', "quant", "NAME", "q8_0, f16, bf16, f32, q4_k_m, q4_0, ... (q8_0)", FLAG_TEXT,
         .offset = offsetof(struct pull_flags, quant)},
        {'v', "verbose", NULL, "show the log of bough and llama.cpp", FLAG_SWITCH,
         .offset = offsetof(struct pull_flags, verbose)},
        {0},
    };
    struct pull_flags values = {0};
    const struct flag_group groups[] = {{"Flags", flags, &values}};
    const struct usage usage = {
        "pull",
        "MODEL",
        "Prints the path of MODEL's GGUF file, after downloading or importing it if need\n"
        "be. MODEL is a GGUF file, a safetensors folder, or owner/repo[:quant] on Hugging\n"
        "Face. HF_TOKEN opens gated models, HF_ENDPOINT names a mirror, and BOUGH_CACHE\n"
        "moves the cache.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *name = argv[flags_parse(&usage, argc, argv)];
    if (!name) return fail("MODEL is missing; try: bough pull HuggingFaceTB/SmolLM2-135M-Instruct");
    if (values.verbose) log_show(LOG_ALL);

    char *path = NULL;
    bough_status status = pull_with_progress(name, values.quant, &path);
    if (status == BOUGH_OK && strcmp(path, name) == 0) status = check_model(path);
    if (status == BOUGH_OK) puts(path);
    bough_free(path);
    return exit_code(status);
}
