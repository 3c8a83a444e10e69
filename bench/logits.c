/* Writes the logits after each token of a text, a row after another, as bough's steps give them:
 *
 *     bench_logits MODEL THREADS KERNELS BRANCHES FILE < IDS
 *
 * The branches leave one trunk at even distances, and each steps through the text up to the next.
 */
#include "input.h"

#include <bough.h>

enum { MAX_TOKENS = 8192, MAX_BRANCHES = 64 };

static void must(bough_status status)
{
    check(status == BOUGH_OK, bough_last_error());
}

int main(int argc, char **argv)
{
    check(argc == 6, "usage: bench_logits MODEL THREADS KERNELS BRANCHES FILE < IDS");
    static bough_token text[MAX_TOKENS];
    size_t n_tokens = (size_t)read_tokens(text, MAX_TOKENS), n = (size_t)number(argv[4]);
    check(n > 0 && n <= MAX_BRANCHES && n_tokens % n == 0, "the branches must divide the text");
    size_t stretch = n_tokens / n;

    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = 2 * (int32_t)n_tokens;
    options.n_sequences = (int32_t)n;
    options.n_threads = number(argv[2]);
    options.kernels = argv[3];
    bough_model *model;
    bough_tree *tree;
    bough_tree_info info;
    must(bough_model_load(argv[1], NULL, &model));
    must(bough_tree_create(model, &options, &tree));
    must(bough_tree_get_info(tree, &info, sizeof info));

    bough_run runs[MAX_BRANCHES] = {0};
    must(bough_branch_create(tree, NULL, &runs[0].branch));
    for (size_t b = 1; b < n; b++) {
        must(bough_branch_fork(tree, runs[b - 1].branch, 0, &runs[b].branch));
        must(bough_branch_prefill(tree, runs[b].branch, text + (b - 1) * stretch, stretch, 0));
    }

    FILE *file = fopen(argv[5], "wb");
    check(file, "cannot open the file");
    size_t row_bytes = (size_t)info.n_vocab * sizeof(float);
    for (size_t i = 0; i < stretch; i++) {
        for (size_t b = 0; b < n; b++)
            runs[b] = (bough_run){runs[b].branch, text + b * stretch + i, .n_tokens = 1};
        must(bough_tree_decode(tree, runs, n));
        for (size_t b = 0; b < n; b++) {
            const float *logits;
            must(bough_branch_get_logits(tree, runs[b].branch, &logits));
            check(fseek(file, (long)((b * stretch + i) * row_bytes), SEEK_SET) == 0 &&
                      fwrite(logits, row_bytes, 1, file) == 1,
                  "cannot write the file");
        }
    }
    check(fclose(file) == 0, "cannot write the file");
    bough_tree_free(tree);
    bough_model_free(model);
    return 0;
}
