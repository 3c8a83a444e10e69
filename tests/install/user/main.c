/* A user's program. It forks a prompt, gives each fork another word, and prints how they go on. */
#include <bough.h>
#ifdef WITH_CUDA
#include <bough_cuda.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 2, N_STEPS = 4 };

/* bough has an inner function of this name. */
void *mem_alloc(void);
void *mem_alloc(void)
{
    abort();
}

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "%s\n", bough_last_error());
    exit(2);
}

static void append(bough_tree *tree, bough_branch branch, const char *text)
{
    bough_token *tokens;
    size_t n_tokens;
    check(bough_tokenize(bough_tree_get_model(tree), text, strlen(text), 0, &tokens, &n_tokens));
    check(bough_branch_prefill(tree, branch, tokens, n_tokens, 0));
    bough_free(tokens);
}

int main(int argc, char **argv)
{
    if (argc != 2 || strcmp(bough_version(), BOUGH_VERSION) != 0) return 2;
#ifdef WITH_CUDA
    /* The CUDA functions and the others have one last error between them. */
    if (bough_cuda_bias_batch_set(NULL, NULL, 0) != BOUGH_EINVAL || !*bough_last_error()) return 2;
#endif
    bough_model *model;
    bough_tree *tree;
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = 64;
    options.n_sequences = 1 + N;
    options.n_threads = 1;
    check(bough_model_load(argv[1], NULL, &model));
    check(bough_tree_create(model, &options, &tree));

    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch root, forks[N];
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_set_sampling(tree, root, &greedy));
    append(tree, root, "The capital of");
    check(bough_branch_fork_many(tree, root, 0, N, forks));
    append(tree, forks[0], " France is");
    append(tree, forks[1], " Japan is");

    bough_token picked[N];
    for (int step = 0; step < N_STEPS; step++) check(bough_tree_generate(tree, forks, N, picked));
    for (int i = 0; i < N; i++) {
        const char *text;
        size_t n_bytes;
        check(bough_branch_get_text(tree, forks[i], NULL, BOUGH_TEXT_FINAL, &text, &n_bytes));
        puts(text);
    }
    bough_tree_free(tree);
    bough_model_free(model);
    return 0;
}
