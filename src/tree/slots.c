#include "tree/slots.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <stdatomic.h>

bough_status slots_init(struct slots *slots)
{
    /* Each tree counts generations from a place of its own, so that a handle from another tree is
     * stale here and not someone else's branch. Steps of 2^32 / phi keep the places far apart. */
    static atomic_uint n_trees;
    *slots = (struct slots){.first_generation = atomic_fetch_add(&n_trees, 1) * 0x9E3779B9U};
    TRY(RESERVE(slots->branches, slots->capacity, 1));
    slots->branches[NO_SLOT] = (struct branch){0};
    return BOUGH_OK;
}

void slots_free(struct slots *slots)
{
    bough_free(slots->branches);
}

bough_status slots_check_not_steering(const struct slots *slots)
{
    return slots->steering ? FAIL(BOUGH_EINVAL, "a callback cannot call its tree") : BOUGH_OK;
}

bough_status slots_reserve(struct slots *slots, size_t n)
{
    TRY(slots_check_not_steering(slots));
    if (n <= slots->n_free) return BOUGH_OK;
    size_t n_new = n - slots->n_free;
    if (n_new > BOUGH_MAX_BRANCHES - slots->n_made)
        return FAIL(BOUGH_ELIMIT, "the tree has %zu branches and cannot take %zu more: %d at most",
                    slots->n_live, n, BOUGH_MAX_BRANCHES);
    return RESERVE(slots->branches, slots->capacity, 1 + slots->n_made + n_new);
}

static void link_to(struct slots *slots, struct branch *branch, slot_id parent_id)
{
    struct branch *parent = &slots->branches[parent_id];
    slot_id id = slots_id(slots, branch);
    branch->parent = parent_id;
    branch->older = parent->last_child;
    branch->younger = NO_SLOT;
    *(branch->older ? &slots->branches[branch->older].younger : &parent->first_child) = id;
    parent->last_child = id;
    parent->n_children++;
}

static void unlink_from_parent(struct slots *slots, const struct branch *branch)
{
    struct branch *parent = &slots->branches[branch->parent];
    slot_id older = branch->older, younger = branch->younger;
    *(older ? &slots->branches[older].younger : &parent->first_child) = younger;
    *(younger ? &slots->branches[younger].older : &parent->last_child) = older;
    parent->n_children--;
}

struct branch *slots_add(struct slots *slots, slot_id parent)
{
    struct branch *branch;
    uint32_t generation = slots->first_generation;
    if (slots->n_free > 0) {
        branch = &slots->branches[slots->first_free];
        generation = branch->generation;
        slots->first_free = branch->younger;
        slots->n_free--;
    } else {
        branch = &slots->branches[++slots->n_made];
    }
    *branch = (struct branch){.live = true, .generation = generation};
    link_to(slots, branch, parent);
    slots->n_live++;
    return branch;
}

void slots_remove(struct slots *slots, struct branch *branch)
{
    unlink_from_parent(slots, branch);
    branch->live = false;
    slots->n_live--;
    /* A slot that has been through every generation is retired, or its first handle would work. */
    if (++branch->generation == slots->first_generation) return;
    branch->younger = slots->first_free;
    slots->first_free = slots_id(slots, branch);
    slots->n_free++;
}

void slots_make_root(struct slots *slots, struct branch *branch)
{
    unlink_from_parent(slots, branch);
    link_to(slots, branch, NO_SLOT);
}

bough_status slots_find(const struct slots *slots, bough_branch handle, struct branch **branch)
{
    TRY(slots_check_not_steering(slots));
    slot_id id = (slot_id)handle;
    if (id > slots->n_made || !slots->branches[id].live || slots_handle(slots, id) != handle)
        return FAIL(BOUGH_ESTALE, "branch %#" PRIx64 " has ended, or never was in this tree",
                    handle);
    *branch = &slots->branches[id];
    return BOUGH_OK;
}

slot_id slots_id(const struct slots *slots, const struct branch *branch)
{
    return (slot_id)(branch - slots->branches);
}

bough_branch slots_handle(const struct slots *slots, slot_id id)
{
    return (bough_branch)slots->branches[id].generation << 32 | id;
}

bough_branch slots_handle_of(const struct slots *slots, const struct branch *branch)
{
    return slots_handle(slots, slots_id(slots, branch));
}
