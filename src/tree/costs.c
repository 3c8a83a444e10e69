/* A tree's profile. */
#include "base/sized.h"
#include "engine/profile.h"
#include "tree/tree.h"

bough_status bough_tree_set_profiling(bough_tree *tree, bool on)
{
    REQUIRE(tree);
    struct profile *profile = context_profile(tree->context);
    if (on) *profile = (struct profile){0};
    profile->on = on;
    return BOUGH_OK;
}

bough_status bough_tree_get_cost(const bough_tree *tree, bough_part part, bough_cost *cost,
                                 size_t size)
{
    REQUIRE(tree);
    REQUIRE(cost);
    if ((unsigned)part >= BOUGH_N_PARTS)
        return FAIL(BOUGH_EINVAL, "a pass has no part %d", (int)part);
    sized_write(cost, size, &context_profile(tree->context)->costs[part], sizeof *cost);
    return BOUGH_OK;
}
