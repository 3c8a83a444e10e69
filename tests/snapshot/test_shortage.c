/* Saving, reading and loading snapshots, with each allocation failed in turn. */
#include "snapshot/grove.h"
#include "support/shortage.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bough_branch grove[N_GROVE], live;
static struct bytes saved;

static void plant(enum tiny_kind kind)
{
    OPEN_WITH_TEXT(kind, .n_cells = 256, .n_sequences = 4, .kernels = "off");
    grow_grove(grove);
    track_grove(grove);
}

static uint64_t print_grove(void)
{
    expect_engine_agrees();
    return fingerprint(grove[UNMASKED]) + fingerprint(grove[GLIMPSE]);
}

static void read_branch(bough_snapshot *snapshot, size_t index)
{
    bough_snapshot_branch branch;
    bough_sampling sampling;
    bough_metrics metrics;
    const bough_token *tokens;
    const char *text;
    size_t n;
    SURVIVE(bough_snapshot_get_branch(snapshot, index, &branch, sizeof branch));
    SURVIVE(bough_snapshot_get_sampling(snapshot, index, &sampling, sizeof sampling));
    SURVIVE(bough_snapshot_get_metrics(snapshot, index, &metrics, sizeof metrics));
    NOTE(branch.n_tokens + sampling.seed + metrics.n_scored);
    SURVIVE(bough_snapshot_get_tokens(snapshot, index, 0, &tokens, &n));
    NOTE_ARRAY(tokens, n);
    SURVIVE(bough_snapshot_get_text(snapshot, index, NULL, 0, &text, &n));
    NOTE_ARRAY(text, n);
}

static void save_and_read(void)
{
    char folder[] = "/tmp/bough-snapshot-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/tree", folder);
    bough_save_options options = {sizeof options, .note = "note", .n_note_bytes = 4};
    bough_snapshot *snapshot;
    bough_snapshot_info info;
    SURVIVE(bough_tree_save(tree, path, &options));
    SURVIVE(bough_snapshot_open(path, &snapshot));
    SURVIVE(bough_snapshot_get_info(snapshot, &info, sizeof info));
    NOTE(info.n_bytes);
    for (size_t i = 0; i < info.n_branches; i++) read_branch(snapshot, i);
    bough_snapshot_free(snapshot);
    assert_int_equal(remove(path), 0);
    assert_int_equal(rmdir(folder), 0); /* so a failed save has left no file */

    void *bytes;
    size_t n_bytes;
    SURVIVE(bough_tree_save_memory(tree, NULL, &bytes, &n_bytes));
    NOTE_HASH(hash_bytes(bytes, n_bytes));
    bough_free(bytes);
}

TEST(saving_and_reading)
{
    plant(TINY_HYBRID);
    fail_each_allocation(save_and_read, print_grove);
}

static uint64_t print_live(void)
{
    expect_engine_agrees();
    return fingerprint(live) + pressure().n_parked_bytes + pressure().n_logits_bytes;
}

static void load(void)
{
    bough_tree_options options = {sizeof options, .n_cells = 256, .n_sequences = 4, .n_threads = 1,
                                  .kernels = "off"};
    assert_ok(bough_tree_create(model, &options, &tree));
    live = prompt(10);
    bough_snapshot *snapshot;
    SURVIVE(bough_snapshot_open_memory(saved.at, saved.n, &snapshot));
    SURVIVE(bough_tree_load(tree, snapshot, grove));
    bough_snapshot_free(snapshot);
    for (size_t i = 0; i < N_GROVE; i++) NOTE_HASH(branch_print(grove[i]));
    read_on(live, words(1), 1);
    NOTE_NEAR(logits_of(live)[0], TOLERANCE);
    NOTE_NEAR(logits_of(grove[FORGETFUL])[0], TOLERANCE);
    rig_free_tree();
}

TEST(loading)
{
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_HYBRID};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        plant(kinds[i]);
        saved = save_bytes(0);
        rig_free_tree();
        fail_each_allocation(load, print_live);
        bough_free(saved.at);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saving_and_reading),
        cmocka_unit_test(loading),
    };
    return RUN(tests);
}
