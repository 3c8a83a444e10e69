/* From bytes to sections: the head, the checksums and the framing. */
#include "base/util.h"
#include "hub/files.h"
#include "snapshot/snapshot.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

/* ---- The head ---------------------------------------------------------------------------- */

static bough_status read_head(const bough_snapshot *snapshot, struct file_head *head)
{
    const char *name = snapshot->name;
    size_t n_bytes = snapshot->n_bytes;
    if (n_bytes == 0) return FAIL(BOUGH_EFORMAT, "%s is truncated: it is empty", name);
    *head = (struct file_head){0};
    memcpy(head, snapshot->bytes, MIN(n_bytes, sizeof *head));
    bool has_magic = memcmp(head->magic, SNAPSHOT_MAGIC, MIN(n_bytes, sizeof head->magic)) == 0;

    /* With the magic put right, the checksum tells a damaged snapshot from another kind of file. */
    memcpy(head->magic, SNAPSHOT_MAGIC, sizeof head->magic);
    bool matches = head->checksum == snapshot_head_checksum(head);
    if (!has_magic && !matches) return FAIL(BOUGH_EFORMAT, "%s is not a snapshot", name);
    if (n_bytes < sizeof *head)
        return FAIL(BOUGH_EFORMAT, "%s is truncated: it has %zu bytes", name, n_bytes);
    if (has_magic && matches) return BOUGH_OK;
    if (head->version == SNAPSHOT_VERSION)
        return FAIL(BOUGH_EFORMAT, "%s is damaged: its head fails its checksum", name);
    return FAIL(BOUGH_EFORMAT,
                "%s is damaged: its head, which says version %" PRIu32 ", fails its checksum", name,
                head->version);
}

static bough_status check_whole(const bough_snapshot *snapshot)
{
    const char *name = snapshot->name;
    size_t n_bytes = snapshot->n_bytes;
    struct file_head head;
    TRY(read_head(snapshot, &head));
    if (head.version != SNAPSHOT_VERSION)
        return FAIL(BOUGH_EUNSUPPORTED,
                    "%s has format version %" PRIu32 ", and bough " BOUGH_VERSION
                    " reads version %d",
                    name, head.version, SNAPSHOT_VERSION);
    if (n_bytes < head.n_bytes)
        return FAIL(BOUGH_EFORMAT, "%s is truncated: it has %zu of %" PRIu64 " bytes", name,
                    n_bytes, head.n_bytes);
    if (n_bytes > head.n_bytes || n_bytes < sizeof head + CHECKSUM_BYTES)
        return FAIL(BOUGH_EFORMAT, "%s is malformed: it has %zu bytes, and its head says %" PRIu64,
                    name, n_bytes, head.n_bytes);

    uint64_t checksum;
    memcpy(&checksum, snapshot->bytes + n_bytes - CHECKSUM_BYTES, CHECKSUM_BYTES);
    if (checksum == XXH3_64bits(snapshot->bytes, n_bytes - CHECKSUM_BYTES)) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s is damaged: it fails its checksum", name);
}

/* ---- Sections ---------------------------------------------------------------------------- */

static bough_status (*const read_section[N_SECTIONS])(bough_snapshot *, struct unread *) = {
    [SECTION_MODL] = snapshot_read_model,  [SECTION_FORM] = snapshot_read_form,
    [SECTION_NOTE] = snapshot_read_note,   [SECTION_VMAP] = snapshot_read_map,
    [SECTION_TEXT] = snapshot_read_pieces, [SECTION_GRAM] = snapshot_read_grammars,
    [SECTION_BIAS] = snapshot_read_biases, [SECTION_LOGI] = snapshot_read_logits,
    [SECTION_NODE] = snapshot_read_nodes,  [SECTION_BRCH] = snapshot_read_branches,
    [SECTION_CELL] = snapshot_read_cells,  [SECTION_CKPT] = snapshot_read_checkpoints,
    [SECTION_TRAK] = snapshot_read_tracks,
};

static bough_status refuse_unknown(struct section_head head)
{
    for (size_t i = 0; i < sizeof head.tag; i++)
        if (head.tag[i] < ' ' || head.tag[i] > '~') head.tag[i] = '?';
    return FAIL(BOUGH_EUNSUPPORTED, "it needs a later version of bough, for its section %.4s",
                head.tag);
}

static bough_status find_sections(struct unread rest, struct unread *sections)
{
    while (rest.n_bytes > 0) {
        struct section_head head;
        const uint8_t *bytes;
        if (READ(&rest, head) != BOUGH_OK ||
            unread_take(&rest, 1, head.n_bytes, &bytes) != BOUGH_OK)
            return MALFORMED("a section runs past the end");
        enum section_id id = 0;
        while (id < N_SECTIONS && memcmp(head.tag, section_tag(id), sizeof head.tag) != 0) id++;
        if (id == N_SECTIONS && head.flags & SECTION_REQUIRED) return refuse_unknown(head);
        if (id == N_SECTIONS) continue;
        if (sections[id].at) return MALFORMED("it has section %s twice", section_tag(id));
        sections[id] = (struct unread){bytes, (size_t)head.n_bytes};
    }
    return BOUGH_OK;
}

static bough_status read_sections(bough_snapshot *snapshot)
{
    const size_t n_head = sizeof(struct file_head);
    struct unread sections[N_SECTIONS] = {0};
    TRY(find_sections(
        (struct unread){snapshot->bytes + n_head, snapshot->n_bytes - n_head - CHECKSUM_BYTES},
        sections));
    for (enum section_id id = 0; id < N_SECTIONS; id++) {
        if (!sections[id].at && section_may_be_absent(id)) continue;
        if (!sections[id].at) return MALFORMED("it has no section %s", section_tag(id));
        bough_status status = read_section[id](snapshot, &sections[id]);
        if (status == BOUGH_OK && sections[id].n_bytes > 0)
            status = MALFORMED("%zu bytes are left over", sections[id].n_bytes);
        if (status == BOUGH_ENOMEM) return status;
        if (status != BOUGH_OK)
            return MALFORMED("section %s: %s", section_tag(id), bough_last_error());
    }
    return BOUGH_OK;
}

static bough_status read_all(bough_snapshot *snapshot)
{
    TRY(check_whole(snapshot));
    bough_status status = read_sections(snapshot);
    if (status == BOUGH_OK) return BOUGH_OK;
    return FAIL(status, "%s%s: %s", snapshot->name, status == BOUGH_EFORMAT ? " is malformed" : "",
                bough_last_error());
}

/* ---- Opening ----------------------------------------------------------------------------- */

static bough_status map_file(bough_snapshot *snapshot, const char *path)
{
    int fd;
    uint64_t size;
    TRY(file_open(path, &fd, &size));
    bough_status status = BOUGH_OK;
    if (size > SIZE_MAX) {
        status = FAIL(BOUGH_ELIMIT, "%s is too large for this machine", path);
    } else if (size > 0) {
        const void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);
        snapshot->mapped = bytes != MAP_FAILED;
        snapshot->bytes = bytes;
        snapshot->n_bytes = (size_t)size;
        if (!snapshot->mapped) status = FAIL_FILE("map", path);
    }
    close(fd);
    return status;
}

/* With a `path`, the bytes are its. */
static bough_status open_either(const char *path, const void *bytes, size_t n_bytes,
                                bough_snapshot **snapshot)
{
    bough_snapshot *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->name = mem_printf("%s", path ? path : "the buffer");
    made->bytes = bytes;
    made->n_bytes = n_bytes;
    bough_status status = made->name ? BOUGH_OK : FAIL_NO_MEMORY();
    if (status == BOUGH_OK && path) status = map_file(made, path);
    if (status == BOUGH_OK) status = read_all(made);
    if (status == BOUGH_OK)
        *snapshot = made;
    else
        bough_snapshot_free(made);
    return status;
}

bough_status bough_snapshot_open(const char *path, bough_snapshot **snapshot)
{
    REQUIRE(path);
    REQUIRE(snapshot);
    return open_either(path, NULL, 0, snapshot);
}

bough_status bough_snapshot_open_memory(const void *bytes, size_t n_bytes,
                                        bough_snapshot **snapshot)
{
    if (n_bytes > 0) REQUIRE(bytes);
    REQUIRE(snapshot);
    return open_either(NULL, bytes, n_bytes, snapshot);
}

void bough_snapshot_free(bough_snapshot *snapshot)
{
    if (!snapshot) return;
    if (snapshot->mapped) munmap((void *)snapshot->bytes, snapshot->n_bytes);
    for (size_t i = 1; i <= snapshot->n_grammars; i++) origin_release(snapshot->grammars[i]);
    for (size_t i = 1; i <= snapshot->n_biases; i++) bough_bias_free(snapshot->biases[i]);
    for (size_t i = 1; i <= snapshot->n_trackers; i++) bough_tracker_free(snapshot->trackers[i]);
    bough_free(snapshot->trackers);
    bough_free(snapshot->name);
    bough_free(snapshot->map);
    bough_free(snapshot->piece_tokens);
    bough_free(snapshot->pieces.bytes);
    bough_free(snapshot->pieces.offsets);
    bough_free(snapshot->pieces.flags);
    bough_free(snapshot->grammars);
    bough_free(snapshot->biases);
    bough_free(snapshot->logits);
    history_free(&snapshot->history);
    bough_free(snapshot->nodes);
    bough_free(snapshot->branches);
    bough_free(snapshot->lent_tokens);
    text_buffers_free(&snapshot->text);
    bough_free(snapshot);
}
