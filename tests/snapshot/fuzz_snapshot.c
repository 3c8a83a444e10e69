/* A libFuzzer target: a snapshot is refused, or it can be read, loaded, decoded and saved again.
 *
 * Changes to a file's bytes would hardly ever get past its checksums, and most would fall in cells.
 * So the input's first byte picks a model with a good snapshot, and the rest is a list of edits:
 * a section, two bytes of offset and a value each. The checksums are then made right. With the
 * first byte's top bit set, the rest is a file's sections. */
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
    beds[index].tree = tree;
    beds[index].saved = save_bytes(0);
    assert_ok(bough_branch_prune_subtree(tree, branches[TRUNK]));
    assert_ok(bough_branch_prune(tree, branches[SAPLING]));
}

static struct bytes edited(struct bytes saved, const uint8_t *edits, size_t n_bytes)
{
    struct bytes bytes = copy_bytes(saved, 0);
    for (; n_bytes >= 4; edits += 4, n_bytes -= 4) {
        const uint8_t *contents = section_of(saved, section_tag(edits[0] % N_SECTIONS));
        struct section_head head;
        memcpy(&head, contents - sizeof head, sizeof head);
        size_t offset = (size_t)(edits[1] | edits[2] << 8) % (sizeof head + head.n_bytes);
        bytes.at[(size_t)(contents - saved.at) - sizeof head + offset] = edits[3];
    }
    return bytes;
}

static struct bytes framed(struct bytes saved, const uint8_t *sections, size_t n_bytes)
{
    struct bytes bytes =
        copy_bytes((struct bytes){saved.at, sizeof(struct file_head)}, n_bytes + 8);
    memcpy(bytes.at + sizeof(struct file_head), sections, n_bytes);
    return bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) return 0;
    size_t index = data[0] % COUNT_OF(kinds);
    if (!beds[index].tree) make_bed(index);
    tree = beds[index].tree;
    struct bytes bytes = (data[0] & 0x80 ? framed : edited)(beds[index].saved, data + 1, size - 1);
    reseal(bytes);
    bough_snapshot *snapshot = NULL;
    if (bough_snapshot_open_memory(bytes.at, bytes.n, &snapshot) == BOUGH_OK) exercise(snapshot);
    bough_snapshot_free(snapshot);
    free(bytes.at);
    return 0;
}
