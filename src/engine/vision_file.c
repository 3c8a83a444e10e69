/* mtmd aborts on a key of the wrong type, reads on past the end of a cut file, and has no option
 * for the number of tiles. So a projector's file comes through here first. */
#include "base/alloc.h"
#include "base/util.h"
#include "engine/header.h"
#include "engine/vision.h"

#include <errno.h>
#include <gguf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEY_KIND "clip.projector_type"
#define KEY_HAS_VISION "clip.has_vision_encoder"
#define KEY_TILE "clip.vision.image_size"
#define KEY_EDGE "clip.vision.preproc_image_size"
#define KEY_WIDTH "clip.vision.projection_dim"
#define KEY_MERGE "clip.vision.projector.scale_factor"
#define KIND_TILED "idefics3" /* SmolVLM's */

enum { N_CHANNELS = 3, COPY_BYTES = 1 << 20 };

enum { REQUIRED = 1, POSITIVE = 2 };

/* The keys that projectors of all kinds have, and SmolVLM's own. An array has a float a channel. */
static const struct key {
    const char *name;
    enum gguf_type type;
    unsigned needs;
    const char *kind; /* NULL, or the only one that has these needs */
} keys[] = {
    {"general.name", GGUF_TYPE_STRING, 0, NULL},
    {"general.description", GGUF_TYPE_STRING, 0, NULL},
    {KEY_KIND, GGUF_TYPE_STRING, 0, NULL},
    {"clip.has_audio_encoder", GGUF_TYPE_BOOL, 0, NULL},
    {"clip.use_gelu", GGUF_TYPE_BOOL, 0, NULL},
    {"clip.use_silu", GGUF_TYPE_BOOL, 0, NULL},
    {KEY_TILE, GGUF_TYPE_UINT32, REQUIRED, NULL},
    {KEY_TILE, GGUF_TYPE_UINT32, POSITIVE, KIND_TILED},
    {KEY_EDGE, GGUF_TYPE_UINT32, 0, NULL},
    {KEY_MERGE, GGUF_TYPE_UINT32, POSITIVE, NULL},
    {KEY_MERGE, GGUF_TYPE_UINT32, REQUIRED, KIND_TILED},
    {"clip.vision.patch_size", GGUF_TYPE_UINT32, REQUIRED | POSITIVE, NULL},
    {"clip.vision.embedding_length", GGUF_TYPE_UINT32, REQUIRED | POSITIVE, NULL},
    {"clip.vision.feed_forward_length", GGUF_TYPE_UINT32, REQUIRED, NULL},
    {KEY_WIDTH, GGUF_TYPE_UINT32, REQUIRED, NULL},
    {"clip.vision.block_count", GGUF_TYPE_UINT32, REQUIRED, NULL},
    {"clip.vision.attention.head_count", GGUF_TYPE_UINT32, REQUIRED | POSITIVE, NULL},
    {"clip.vision.attention.layer_norm_epsilon", GGUF_TYPE_FLOAT32, REQUIRED, NULL},
    {"clip.vision.image_mean", GGUF_TYPE_ARRAY, REQUIRED, NULL},
    {"clip.vision.image_std", GGUF_TYPE_ARRAY, REQUIRED, NULL},
};

/* -1 unless the header has the key, with that type. */
static int64_t find_key(const struct gguf_context *header, const char *name, enum gguf_type type)
{
    int64_t id = gguf_find_key(header, name);
    return id >= 0 && gguf_get_kv_type(header, id) == type ? id : -1;
}

/* These two give 0 and "" in that case. */
static uint32_t count_of(const struct gguf_context *header, const char *name)
{
    int64_t id = find_key(header, name, GGUF_TYPE_UINT32);
    return id < 0 ? 0 : gguf_get_val_u32(header, id);
}

static const char *string_of(const struct gguf_context *header, const char *name)
{
    int64_t id = find_key(header, name, GGUF_TYPE_STRING);
    return id < 0 ? "" : gguf_get_val_str(header, id);
}

static bool is_kind(const struct gguf_context *header, const char *kind)
{
    return strcmp(string_of(header, KEY_KIND), kind) == 0;
}

static bool is_sound(const struct gguf_context *header, const struct key *key)
{
    if (key->kind && !is_kind(header, key->kind)) return true;
    int64_t id = find_key(header, key->name, key->type);
    if (id < 0) return !(key->needs & REQUIRED) && gguf_find_key(header, key->name) < 0;
    if (key->type == GGUF_TYPE_ARRAY)
        return gguf_get_arr_type(header, id) == GGUF_TYPE_FLOAT32 &&
               gguf_get_arr_n(header, id) >= N_CHANNELS;
    return !(key->needs & POSITIVE) || (int32_t)gguf_get_val_u32(header, id) > 0;
}

static bough_status check_keys(const struct gguf_context *header, const char *path)
{
    int64_t has_vision = find_key(header, KEY_HAS_VISION, GGUF_TYPE_BOOL);
    if (has_vision < 0 || !gguf_get_val_bool(header, has_vision))
        return FAIL(BOUGH_EFORMAT,
                    "%s is not a projector for images: it holds a \"%.40s\" model and no vision "
                    "encoder",
                    path, string_of(header, "general.architecture"));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!is_sound(header, &keys[i]))
            return FAIL(BOUGH_EFORMAT, "%s is damaged: its %s is missing or wrong", path,
                        keys[i].name);
    return BOUGH_OK;
}

/* In other kinds the key can be the tower's own width, as in LLaVA, or a part of a row's. */
static uint32_t width_of(const struct gguf_context *header)
{
    static const char *const kinds[] = {KIND_TILED, "gemma3", "qwen2vl_merger", "qwen2.5vl_merger"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is_kind(header, kinds[i])) return count_of(header, KEY_WIDTH);
    return 0;
}

/* In memory where the system can, so that nothing has to be writable. */
static FILE *nameless_file(void)
{
#ifdef __linux__
    int descriptor = memfd_create("projector", MFD_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (descriptor >= 0 && !file) close(descriptor);
    return file;
#else
    return tmpfile();
#endif
}

static bool write_copy(const struct gguf_context *header, FILE *from, FILE *to, char *buffer)
{
    size_t n = gguf_get_meta_size(header);
    gguf_get_meta_data(header, buffer);
    if (fseeko(from, (off_t)gguf_get_data_offset(header), SEEK_SET) != 0) return false;
    for (; n > 0; n = fread(buffer, 1, COPY_BYTES, from))
        if (fwrite(buffer, 1, n, to) != n) return false;
    return !ferror(from) && fseeko(to, 0, SEEK_SET) == 0; /* which flushes it */
}

/* mtmd reads the weights into memory of its own, so the copy lasts only as long as the load. */
static bough_status copy_with_header(struct projector_file *file, const struct gguf_context *header)
{
    FILE *from = fopen(file->path, "rbe");
    if (!from) return header_cannot_read(file->path);
    char *buffer = mem_alloc_aligned(MAX(gguf_get_meta_size(header), COPY_BYTES), 1);
    bough_status status = buffer ? BOUGH_OK : FAIL_NO_MEMORY();
    if (buffer && !((file->copy = nameless_file()) && write_copy(header, from, file->copy, buffer)))
        status =
            FAIL(IO_STATUS(), "cannot copy %s to set its edge: %s", file->path, strerror(errno));
    bough_free(buffer);
    fclose(from);
    TRY(status);
    snprintf(file->copy_path, sizeof file->copy_path, "/dev/fd/%d", fileno(file->copy));
    file->path = file->copy_path;
    return BOUGH_OK;
}

static bough_status bound_edge(struct projector_file *file, struct gguf_context *header,
                               uint32_t max_edge)
{
    uint32_t tile = is_kind(header, KIND_TILED) ? count_of(header, KEY_TILE) : 0;
    if (tile == 0) {
        log_line(BOUGH_LOG_WARNING, "max_edge does not apply to the kind of projector in %s",
                 file->path);
        return BOUGH_OK;
    }
    if (max_edge >= count_of(header, KEY_EDGE)) return BOUGH_OK;

    /* The tiles are followed by one of the whole picture, which is all that an edge of 0 leaves.
     * mtmd scales in floats and then rounds up to tiles, so an exact multiple can gain a row. */
    uint32_t n_tiles = max_edge / tile;
    gguf_set_val_u32(header, KEY_EDGE, n_tiles < 2 ? 0 : n_tiles * tile - 1);
    return copy_with_header(file, header);
}

bough_status projector_file_open(struct projector_file *file, const char *path, int32_t max_edge)
{
    *file = (struct projector_file){.path = path};
    size_t n_bytes;
    struct gguf_context *header;
    TRY(header_check_file(path, &n_bytes));
    TRY(header_read(path, n_bytes, &header));
    file->width = width_of(header);
    bough_status status = check_keys(header, path);
    if (status == BOUGH_OK && max_edge > 0) status = bound_edge(file, header, (uint32_t)max_edge);
    gguf_free(header);
    return status;
}

void projector_file_close(struct projector_file *file)
{
    if (file->copy) fclose(file->copy);
}
