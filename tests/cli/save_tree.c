/* save_tree MODEL FILE: saves a tree of any shape, for the tests of `bough inspect`. Each line of
 * stdin is a branch: the line of its parent or -1, and then the tokens that it accepts. */
#include "base/alloc.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

static bough_branch add_branch(bough_tree *tree, const bough_branch *branches, char *line)
{
    bough_branch branch;
    long parent = strtol(line, &line, 10);
    assert_ok(parent < 0 ? bough_branch_create(tree, NULL, &branch)
                         : bough_branch_fork(tree, branches[parent], 0, &branch));
    while (*line == ' ')
        assert_ok(bough_branch_accept(tree, branch, (bough_token)strtol(line, &line, 10)));
    assert_ok(bough_tree_flush(tree, &branch, 1));
    return branch;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: save_tree MODEL FILE");
    bough_model *model;
    assert_ok(bough_model_load(argv[1], NULL, &model));
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_threads = 1;
    bough_tree *tree;
    assert_ok(bough_tree_create(model, &options, &tree));

    bough_branch *branches = NULL;
    char *line = NULL;
    for (size_t n = 0, capacity = 0, n_line = 0; getline(&line, &n_line, stdin) > 0; n++) {
        assert_ok(RESERVE(branches, capacity, n + 1));
        branches[n] = add_branch(tree, branches, line);
    }
    assert_ok(bough_tree_save(tree, argv[2], NULL));
    free(line);
    bough_free(branches);
    bough_tree_free(tree);
    bough_model_free(model);
    return 0;
}
