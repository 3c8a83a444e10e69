#include "support/test.h"
#include "support/tiny_model.h"

static const bough_token PROMPT[] = {5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};

static bough_tree *make_tree(const char *kernels)
{
    bough_model *model = tiny_model(TINY_PLAIN);
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.kernels = kernels;
    options.n_threads = 2;
    bough_tree *tree;
    assert_ok(bough_tree_create(model, &options, &tree));
    bough_model_free(model);
    return tree;
}

static bough_cost cost_after(bough_tree *tree, size_t n_tokens, bough_part part)
{
    bough_branch root;
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_ok(bough_branch_prefill(tree, root, PROMPT, n_tokens, 0));
    bough_cost cost;
    assert_ok(bough_tree_get_cost(tree, part, &cost, sizeof cost));
    return cost;
}

TEST(costs_add_up_while_profiling_is_on)
{
    bough_tree *tree = make_tree("scalar");
    assert_true(cost_after(tree, 1, BOUGH_PART_ATTENTION).seconds == 0);

    assert_ok(bough_tree_set_profiling(tree, true));
    bough_cost one = cost_after(tree, 1, BOUGH_PART_ATTENTION);
    assert_true(one.seconds > 0 && one.n_float_products > 0 && one.n_byte_products == 0);
    /* Twelve tokens make 78 pairs, in segments of every kind. */
    bough_cost more = cost_after(tree, 12, BOUGH_PART_ATTENTION);
    assert_true(more.n_float_products == (1 + 78) * one.n_float_products);
    assert_true(more.n_bytes == (1 + 12) * one.n_bytes);

    assert_ok(bough_tree_set_profiling(tree, false));
    assert_true(cost_after(tree, 3, BOUGH_PART_ATTENTION).seconds == more.seconds);
    assert_ok(bough_tree_set_profiling(tree, true));
    assert_true(cost_after(tree, 1, BOUGH_PART_ATTENTION).n_bytes == one.n_bytes);
    bough_tree_free(tree);
}

TEST(without_kernels_all_is_the_engines)
{
    bough_tree *tree = make_tree("off");
    assert_ok(bough_tree_set_profiling(tree, true));
    for (int part = 0; part < BOUGH_N_PARTS; part++)
        assert_int_equal(cost_after(tree, 2, (bough_part)part).seconds > 0,
                         part == BOUGH_PART_ENGINE);
    bough_tree_free(tree);
}

TEST(bad_arguments_are_refused)
{
    bough_tree *tree = make_tree("off");
    bough_cost cost;
    bough_peaks peaks;
    assert_fails(bough_tree_get_cost(tree, BOUGH_N_PARTS, &cost, sizeof cost), BOUGH_EINVAL,
                 "no part 5");
    assert_fails(bough_tree_set_profiling(NULL, true), BOUGH_EINVAL, "tree");
    assert_fails(bough_peaks_measure(-1, &peaks, sizeof peaks), BOUGH_EINVAL, "-1 threads");
    bough_tree_free(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(costs_add_up_while_profiling_is_on),
        cmocka_unit_test(without_kernels_all_is_the_engines),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
