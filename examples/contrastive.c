/* Contrastive decoding: one branch reads a note and a question, and another the question alone.
 * Taking the second's logits from the first's favours what the note says over what the model
 * believes anyway. The answer is printed without and with that.
 *
 *     build/examples/contrastive HuggingFaceTB/SmolLM2-135M-Instruct \
 *         "Last year France moved its capital to Lyon." "What is the capital of France?" */
#include <bough.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 12 };

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "contrastive: %s\n", bough_last_error());
    exit(2);
}

/* A greedy root that has read the question, after the note unless that is NULL. */
static bough_branch ask(bough_tree *tree, const bough_model *model, const char *note,
                        const char *question)
{
    char *text;
    int n_bytes = asprintf(&text, "%s%s%s", note ? note : "", note ? " " : "", question);
    if (n_bytes < 0) exit(2);
    bough_token *prompt;
    size_t n_prompt;
    bough_message message = {"user", text, (size_t)n_bytes};
    check(bough_tokenize_chat(model, &message, 1, &prompt, &n_prompt));

    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch root;
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_set_sampling(tree, root, &greedy));
    check(bough_branch_prefill(tree, root, prompt, n_prompt, 0));
    bough_free(prompt);
    free(text);
    return root;
}

/* Picks from informed - weight * ignorant. Both go on with that token, in one forward pass. */
static void answer(bough_tree *tree, const bough_model *model, bough_branch informed,
                   bough_branch ignorant, float weight)
{
    bough_branch pair[2];
    check(bough_branch_fork(tree, informed, 0, &pair[0]));
    check(bough_branch_fork(tree, ignorant, 0, &pair[1]));
    bough_branch_info start;
    check(bough_branch_get_info(tree, pair[0], &start, sizeof start));

    for (int step = 0; step < MAX_TOKENS; step++) {
        bough_token token;
        check(bough_branch_merge_logits(tree, pair[0], &pair[1], 1, -weight));
        check(bough_tree_generate(tree, pair, 1, &token));
        if (bough_token_is_end(model, token)) break;
        check(bough_tree_decode_each(tree, pair, (bough_token[]){token, token}, 2));
    }

    const char *text;
    size_t n_bytes;
    bough_text_cursor after_prompt = {.token = start.n_tokens};
    check(bough_branch_get_text(tree, pair[0], &after_prompt, BOUGH_TEXT_FINAL, &text, &n_bytes));
    printf("weight %.1f: %s\n", weight, text);
    for (int i = 0; i < 2; i++) check(bough_branch_prune(tree, pair[i]));
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: contrastive MODEL NOTE QUESTION\n");
        return 2;
    }
    char *path;
    bough_model *model;
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));

    bough_tree *tree;
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_sequences = 4;
    check(bough_tree_create(model, &options, &tree));

    bough_branch informed = ask(tree, model, argv[2], argv[3]);
    bough_branch ignorant = ask(tree, model, NULL, argv[3]);
    answer(tree, model, informed, ignorant, 0);
    answer(tree, model, informed, ignorant, 0.5F);

    bough_tree_free(tree);
    bough_model_free(model);
    bough_free(path);
    return 0;
}
