/* Search with a checker: the model proposes two factors of a number, a C function multiplies them,
 * and MCTS goes on until a pair is right. A grammar keeps every proposal in shape.
 *
 *     build/examples/verified_search HuggingFaceTB/SmolLM2-135M-Instruct 221 */
#include <bough.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "verified_search: %s\n", bough_last_error());
    exit(2);
}

/* A near miss scores better than a wild one, which tells the search where to look next. */
static bough_status multiply(bough_candidate *const *candidates, size_t n, void *number)
{
    for (size_t i = 0; i < n; i++) {
        char *rest;
        long product = strtol(candidates[i]->text, &rest, 10);
        product *= candidates[i]->complete ? strtol(rest + strlen(" x "), NULL, 10) : 0;
        candidates[i]->passed = product == *(const long *)number;
        candidates[i]->score = -(double)labs(product - *(const long *)number);
    }
    return BOUGH_OK;
}

int main(int argc, char **argv)
{
    long number = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (number < 100 || number > 9801) {
        fprintf(stderr, "usage: verified_search MODEL NUMBER, from 100 to 9801\n");
        return 2;
    }
    char *path, text[64];
    bough_model *model;
    bough_token *prompt;
    size_t n_prompt;
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));
    snprintf(text, sizeof text, "143 = 11 x 13\n391 = 17 x 23\n%ld =", number);
    check(bough_tokenize(model, text, strlen(text), BOUGH_TOKENIZE_BOS, &prompt, &n_prompt));

    bough_tree *tree;
    bough_branch root;
    const char *shape = " [1-9][0-9] x [1-9][0-9]";
    check(bough_tree_create(model, NULL, &tree));
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_reseed(tree, root, 1));
    check(bough_branch_prefill(tree, root, prompt, n_prompt, 0));
    check(
        bough_branch_set_grammar_text(tree, root, BOUGH_GRAMMAR_REGEX, shape, strlen(shape), NULL));

    bough_search_options options;
    bough_search_options_init(&options, sizeof options);
    options.method = BOUGH_SEARCH_MCTS;
    options.max_children = 10;
    options.scorer = multiply;
    options.scorer_user = &number;
    options.stop_on_pass = true;

    bough_search *search;
    const bough_candidate *const *found;
    size_t n_found;
    check(bough_search_create(tree, root, &options, &search));
    check(bough_search_run(search));
    check(bough_search_get_candidates(search, &found, &n_found));
    bool solved = found[0]->passed;
    printf("%ld %s%s, of %zu tried\n", number, solved ? "=" : "is nearest to", found[0]->text,
           n_found);

    bough_search_free(search);
    bough_tree_free(tree);
    bough_model_free(model);
    bough_free(prompt);
    bough_free(path);
    return solved ? 0 : 1;
}
