/* Best of n: read a question once, let eight branches answer it together, and print the answer
 * that the model finds most likely.
 *
 *     build/examples/best_of_n HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?" */
#include <bough.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 8, MAX_TOKENS = 24 };

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "best_of_n: %s\n", bough_last_error());
    exit(2);
}

/* Each step is one forward pass for all the branches that have not ended. */
static void generate(bough_tree *tree, const bough_model *model, const bough_branch branches[N])
{
    bough_branch running[N];
    memcpy(running, branches, sizeof running);
    for (int step = 0; step < MAX_TOKENS; step++) {
        bough_token tokens[N];
        check(bough_tree_generate(tree, running, N, tokens));
        for (int i = 0; i < N; i++)
            if (bough_token_is_end(model, tokens[i])) running[i] = 0;
    }
}

static bough_branch least_perplexed(const bough_tree *tree, const bough_branch branches[N])
{
    bough_metrics metrics[N];
    int best = 0;
    for (int i = 0; i < N; i++) {
        check(bough_branch_get_metrics(tree, branches[i], &metrics[i], sizeof metrics[i]));
        fprintf(stderr, "branch %d: perplexity %.2f\n", i, metrics[i].perplexity);
        if (metrics[i].perplexity < metrics[best].perplexity) best = i;
    }
    return branches[best];
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: best_of_n MODEL QUESTION\n");
        return 2;
    }
    char *path;
    bough_model *model;
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));

    bough_token *prompt;
    size_t n_prompt;
    bough_message question = {"user", argv[2], strlen(argv[2])};
    check(bough_tokenize_chat(model, &question, 1, &prompt, &n_prompt));

    /* The prompt takes its cells once, however many branches there are. */
    bough_tree *tree;
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = (int32_t)n_prompt + N * MAX_TOKENS;
    options.n_sequences = 1 + N;
    check(bough_tree_create(model, &options, &tree));

    bough_branch root, branches[N];
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_prefill(tree, root, prompt, n_prompt, 0));
    check(bough_branch_fork_many(tree, root, 0, N, branches));
    generate(tree, model, branches);

    const char *text;
    size_t n_bytes;
    bough_text_cursor after_prompt = {.token = n_prompt};
    bough_branch best = least_perplexed(tree, branches);
    check(bough_branch_get_text(tree, best, &after_prompt, BOUGH_TEXT_FINAL, &text, &n_bytes));
    printf("%s\n", text);

    bough_tree_free(tree);
    bough_model_free(model);
    bough_free(prompt);
    bough_free(path);
    return 0;
}
