/* A libFuzzer target: a snapshot is refused, or it can be read, loaded, decoded and saved again.
 *
 * Changes to a file's bytes would hardly ever get past its checksums, and most would fall in cells.
 * So an input changes a good snapshot, and the checksums are then made right. Its first byte picks
 * the model, and its second the branch to use. The rest is a list of edits: a section, two bytes of
 * offset and a value each. Or, with the first byte's top bit, a section and its new contents. */
#include "snapshot/format.h"
#include "snapshot/grove.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_RECURRENT, TINY_HYBRID_SLIDING, TINY_MROPE};

static struct {
    bough_tree *tree;
    struct bytes saved;
} beds[COUNT_OF(kinds)];

static void make_bed(size_t index)
{
    bough_branch branches[N_GROVE];
    model = NULL;
    tree = NULL; /* or the rig would free another bed's */
    OPEN_WITH_TEXT(kinds[index], .n_cells = 256, .n_sequences = 3, .checkpoint_interval = 8);
    grow_grove(branches);
    track_grove(branches);
    beds[index].tree = tree;
    beds[index].saved = save_bytes(0);
    assert_ok(bough_branch_prune_subtree(tree, branches[TRUNK]));
    assert_ok(bough_branch_prune(tree, branches[SAPLING]));
}

/* Gives the offset of the head. */
static size_t find_section(struct bytes saved, uint8_t choice, struct section_head *head)
{
    const uint8_t *at = section_of(saved, section_tag(choice % N_SECTIONS)) - sizeof *head;
    memcpy(head, at, sizeof *head);
    return (size_t)(at - saved.at);
}

static struct bytes edited(struct bytes saved, const uint8_t *edits, size_t n_bytes)
{
    struct bytes bytes = copy_bytes(saved, 0);
    for (; n_bytes >= 4; edits += 4, n_bytes -= 4) {
        struct section_head head;
        size_t start = find_section(saved, edits[0], &head);
        size_t offset = (size_t)(edits[1] | edits[2] << 8) % (sizeof head + head.n_bytes);
        bytes.at[start + offset] = edits[3];
    }
    return bytes;
}

/* The old section stays, as an optional one of an unknown kind. */
static struct bytes replaced(struct bytes saved, const uint8_t *section, size_t n_bytes)
{
    struct section_head head;
    size_t start = find_section(saved, section[0], &head), end = saved.n - sizeof(uint64_t);
    const struct section_head old = {{"GONE"}, 0, head.n_bytes};
    head.n_bytes = n_bytes - 1;
    struct bytes bytes = copy_bytes(saved, sizeof head + head.n_bytes);
    memcpy(bytes.at + start, &old, sizeof old);
    memcpy(bytes.at + end, &head, sizeof head);
    memcpy(bytes.at + end + sizeof head, section + 1, head.n_bytes);
    return bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3) return 0;
    size_t index = data[0] % COUNT_OF(kinds);
    if (!beds[index].tree) make_bed(index);
    tree = beds[index].tree;
    struct bytes bytes =
        (data[0] & 0x80 ? replaced : edited)(beds[index].saved, data + 2, size - 2);
    reseal(bytes);
    bough_snapshot *snapshot = NULL;
    if (bough_snapshot_open_memory(bytes.at, bytes.n, &snapshot) == BOUGH_OK)
        exercise(snapshot, data[1]);
    bough_snapshot_free(snapshot);
    free(bytes.at);
    return 0;
}
