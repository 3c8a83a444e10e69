/* A shard is a little-endian 64-bit length, that much JSON, and the tensors' bytes end to end. The
 * JSON maps each name to {"dtype", "shape", "data_offsets": [begin, end]}. */
#include "hub/safetensors.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/replace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 /* the format's own limit */ };

struct shard {
    char *path;
    int fd;
    json_t *header;
    uint64_t data_start, file_size;
};

struct entry {
    const char *name;
    const json_t *description;
    size_t shard;
    uint64_t begin, end;
    bool taken;
};

struct safetensors {
    const char *folder;
    struct shard *shards;
    size_t n_shards, shards_capacity;
    struct entry *entries; /* by name, once all are read */
    size_t n_entries, entries_capacity;
};

static bough_status collect_shards(const char *folder, const json_t *index, json_t *names)
{
    json_t *map = field(index, "weight_map"), *file;
    if (json_object_size(map) == 0)
        return FAIL(BOUGH_EFORMAT, "%s/" SAFETENSORS_INDEX " has no weight_map", folder);
    const char *tensor;
    json_object_foreach(map, tensor, file)
    {
        if (!path_stays_inside(text_of(file)) || strchr(text_of(file), '/'))
            return FAIL(BOUGH_EFORMAT, "%s/" SAFETENSORS_INDEX ": '%s' is not a file in its folder",
                        folder, text_of(file));
        if (json_object_set_new(names, text_of(file), json_true()) != 0) return FAIL_NO_MEMORY();
    }
    return BOUGH_OK;
}

bough_status safetensors_list_shards(const char *folder, json_t **names)
{
    struct path whole;
    TRY(path_format(&whole, "%s/" SAFETENSORS_FILE, folder));
    json_t *index = NULL;
    if (!is_file(whole.text)) TRY(file_read_json(folder, SAFETENSORS_INDEX, false, &index));

    *names = index ? json_object() : json_pack("{sb}", SAFETENSORS_FILE, 1);
    bough_status status = *names ? BOUGH_OK : FAIL_NO_MEMORY();
    if (status == BOUGH_OK && index) status = collect_shards(folder, index, *names);
    json_decref(index);
    if (status != BOUGH_OK) json_decref(*names);
    return status;
}

static uint64_t read_little_endian(const uint8_t *bytes, size_t n_bytes)
{
    uint64_t value = 0;
    while (n_bytes-- > 0) value = value << 8 | bytes[n_bytes];
    return value;
}

static void write_little_endian(uint8_t *bytes, size_t n_bytes, uint64_t value)
{
    for (size_t i = 0; i < n_bytes; i++) bytes[i] = (uint8_t)(value >> 8 * i);
}

static bough_status read_header(struct shard *shard)
{
    TRY(file_refuse_lfs_pointer(shard->fd, shard->path));
    uint8_t bytes[LENGTH_BYTES];
    TRY(file_read_at(shard->fd, shard->path, 0, bytes, sizeof bytes));
    uint64_t length = read_little_endian(bytes, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES && length > shard->file_size)
        return FAIL(BOUGH_EFORMAT, "%s is not a safetensors file", shard->path);
    if (length > MAX_HEADER_BYTES)
        return FAIL(BOUGH_ELIMIT, "%s has a header of more than %d bytes", shard->path,
                    MAX_HEADER_BYTES);
    shard->data_start = LENGTH_BYTES + length;
    if (shard->data_start > shard->file_size)
        return FAIL(BOUGH_EFORMAT, "%s is cut short inside its header", shard->path);

    char *text = mem_alloc(length, 1);
    if (!text) return FAIL_NO_MEMORY();
    bough_status status = file_read_at(shard->fd, shard->path, LENGTH_BYTES, text, length);
    if (status == BOUGH_OK)
        status = parse_json(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL,
                            &shard->header);
    bough_free(text);
    TRY(status);
    if (json_is_object(shard->header)) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s is not a safetensors file: its header is not a JSON object",
                shard->path);
}

static int by_place(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct entry *)left)->name, ((const struct entry *)right)->name);
}

static bough_status check_layout(const struct shard *shard, struct entry *entries, size_t n)
{
    qsort(entries, n, sizeof *entries, by_place);
    for (size_t i = 1; i < n; i++)
        if (entries[i].begin < entries[i - 1].end)
            return FAIL(BOUGH_EFORMAT, "%s: the offsets of tensors %s and %s overlap", shard->path,
                        entries[i - 1].name, entries[i].name);
    uint64_t needed = shard->data_start + entries[n - 1].end;
    if (needed <= shard->file_size) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT,
                "%s is cut short: it has %" PRIu64 " bytes, and tensor %s ends at %" PRIu64,
                shard->path, shard->file_size, entries[n - 1].name, needed);
}

static bough_status add_shard(struct safetensors *weights, const char *path)
{
    TRY(RESERVE(weights->shards, weights->shards_capacity, weights->n_shards + 1));
    struct shard *shard = &weights->shards[weights->n_shards++];
    *shard = (struct shard){.path = mem_printf("%s", path), .fd = -1};
    if (!shard->path) return FAIL_NO_MEMORY();
    TRY(file_open(shard->path, &shard->fd, &shard->file_size));
    TRY(read_header(shard));

    size_t first = weights->n_entries;
    const char *name;
    json_t *description;
    json_object_foreach(shard->header, name, description)
    {
        if (strcmp(name, "__metadata__") == 0) continue;
        struct entry entry = {name, description, weights->n_shards - 1, 0, 0, false};
        const json_t *offsets = field(description, "data_offsets");
        if (!whole_number(json_array_get(offsets, 0), MAX_EXACT_INTEGER, &entry.begin) ||
            !whole_number(json_array_get(offsets, 1), MAX_EXACT_INTEGER, &entry.end) ||
            entry.end < entry.begin)
            return FAIL(BOUGH_EFORMAT, "%s: tensor %s has bad offsets", shard->path, name);
        TRY(RESERVE(weights->entries, weights->entries_capacity, weights->n_entries + 1));
        weights->entries[weights->n_entries++] = entry;
    }
    if (weights->n_entries == first) return FAIL(BOUGH_EFORMAT, "%s holds no tensors", shard->path);
    return check_layout(shard, weights->entries + first, weights->n_entries - first);
}

static bough_status add_shards(struct safetensors *weights, json_t *names)
{
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        struct path path;
        TRY(path_format(&path, "%s/%s", weights->folder, json_object_iter_key(at)));
        TRY(add_shard(weights, path.text));
    }

    struct entry *entries = weights->entries;
    if (entries) qsort(entries, weights->n_entries, sizeof *entries, by_name);
    for (size_t i = 1; entries && i < weights->n_entries; i++)
        if (by_name(&entries[i - 1], &entries[i]) == 0)
            return FAIL(BOUGH_EFORMAT, "tensor %s is in both %s and %s", entries[i].name,
                        weights->shards[entries[i - 1].shard].path,
                        weights->shards[entries[i].shard].path);
    return BOUGH_OK;
}

bough_status safetensors_open(const char *folder, struct safetensors **weights)
{
    json_t *names;
    TRY(safetensors_list_shards(folder, &names));
    struct safetensors *opened = mem_alloc(1, sizeof *opened);
    if (opened) opened->folder = folder;
    bough_status status = opened ? add_shards(opened, names) : FAIL_NO_MEMORY();
    json_decref(names);
    if (status == BOUGH_OK)
        *weights = opened;
    else
        safetensors_close(opened);
    return status;
}

void safetensors_close(struct safetensors *weights)
{
    if (!weights) return;
    for (size_t i = 0; i < weights->n_shards; i++) {
        if (weights->shards[i].fd >= 0) close(weights->shards[i].fd);
        json_decref(weights->shards[i].header);
        bough_free(weights->shards[i].path);
    }
    bough_free(weights->shards);
    bough_free(weights->entries);
    bough_free(weights);
}

static struct entry *find(const struct safetensors *weights, const char *name)
{
    struct entry key = {.name = name};
    return bsearch(&key, weights->entries, weights->n_entries, sizeof key, by_name);
}

bool safetensors_has(const struct safetensors *weights, const char *name)
{
    return find(weights, name) != NULL;
}

static bough_status read_type(const struct entry *entry, const char *path, enum weight_type *type)
{
    static const char *const names[] = {
        [WEIGHTS_F32] = "F32", [WEIGHTS_F16] = "F16", [WEIGHTS_BF16] = "BF16"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *type = (enum weight_type)i;
        if (field_is(entry->description, "dtype", names[i])) return BOUGH_OK;
    }
    return FAIL(BOUGH_EUNSUPPORTED, "%s: tensor %s has type '%s', not F32, F16 or BF16", path,
                entry->name, text_of(field(entry->description, "dtype")));
}

/* Starts an error, which the caller finishes. */
static void tell_shape(const struct entry *entry, const char *path)
{
    const json_t *shape = field(entry->description, "shape");
    error_set("%s: tensor %s has shape [", path, entry->name);
    for (size_t i = 0; i < MIN(json_array_size(shape), 8); i++)
        error_set("%s%s%.16g", bough_last_error(), i ? ", " : "",
                  json_number_value(json_array_get(shape, i)));
}

static bough_status check_shape(const struct entry *entry, const char *path,
                                struct tensor_shape shape)
{
    size_t side = shape.kernel_side, n = side ? 4 : shape.n_columns ? 2 : 1;
    size_t sizes[] = {shape.n_rows, shape.n_columns / MAX(side * side, 1), side, side};
    const json_t *stored = field(entry->description, "shape");
    bool same = json_array_size(stored) == n;
    for (size_t i = 0; i < n; i++)
        same = same && json_number_value(json_array_get(stored, i)) == (double)sizes[i];
    if (same) return BOUGH_OK;

    tell_shape(entry, path);
    error_set("%s], but config.json implies [", bough_last_error());
    for (size_t i = 0; i < n; i++)
        error_set("%s%s%zu", bough_last_error(), i ? ", " : "", sizes[i]);
    return FAIL(BOUGH_EFORMAT, "%s]", bough_last_error());
}

bough_status safetensors_take(struct safetensors *weights, const char *name,
                              struct tensor_shape shape, struct stored_tensor *tensor)
{
    struct entry *entry = find(weights, name);
    if (!entry)
        return FAIL(BOUGH_EFORMAT, "%s: tensor %s is missing",
                    weights->n_shards == 1 ? weights->shards[0].path : weights->folder, name);
    const struct shard *shard = &weights->shards[entry->shard];
    *tensor = (struct stored_tensor){
        .path = shard->path, .fd = shard->fd, .offset = shard->data_start + entry->begin};
    TRY(read_type(entry, shard->path, &tensor->type));
    TRY(check_shape(entry, shard->path, shape));
    size_t n_values = shape.n_rows * MAX(shape.n_columns, 1);
    if (entry->end - entry->begin != weights_size(tensor->type, n_values))
        return FAIL(BOUGH_EFORMAT, "%s: the offsets of tensor %s don't fit its shape and type",
                    shard->path, name);
    entry->taken = true;
    return BOUGH_OK;
}

const char *safetensors_left_over(const struct safetensors *weights,
                                  bool (*is_spare)(const char *name))
{
    for (size_t i = 0; i < weights->n_entries; i++)
        if (!weights->entries[i].taken && !is_spare(weights->entries[i].name))
            return weights->entries[i].name;
    return NULL;
}

/* ---- A vector of integers ---- */

static bough_status measure_vector(const struct entry *entry, const char *path, size_t max_values,
                                   uint64_t *n_values)
{
    if (!field_is(entry->description, "dtype", "I32"))
        return FAIL(BOUGH_EFORMAT, "%s: tensor %s has type '%s', not I32 (int32)", path,
                    entry->name, text_of(field(entry->description, "dtype")));
    const json_t *shape = field(entry->description, "shape");
    if (json_array_size(shape) != 1 ||
        !whole_number(json_array_get(shape, 0), MAX_EXACT_INTEGER, n_values)) {
        tell_shape(entry, path);
        return FAIL(BOUGH_EFORMAT, "%s], but has to be a vector", bough_last_error());
    }
    if (entry->end - entry->begin != *n_values * sizeof(int32_t))
        return FAIL(BOUGH_EFORMAT,
                    "%s: tensor %s has length %" PRIu64 ", but its offsets span %" PRIu64 " bytes",
                    path, entry->name, *n_values, entry->end - entry->begin);
    if (*n_values <= max_values) return BOUGH_OK;
    return FAIL(BOUGH_ELIMIT, "%s: tensor %s has length %" PRIu64 ", and the limit is %zu", path,
                entry->name, *n_values, max_values);
}

static bough_status read_vector(struct safetensors *file, const char *name, size_t max_values,
                                int32_t **values, size_t *n_values)
{
    const struct shard *shard = file->shards;
    /* Any bytes are integers, so this is the only sign of a copy that added some. */
    uint64_t end = shard->data_start + file->entries[file->n_entries - 1].end;
    if (end < shard->file_size)
        return FAIL(BOUGH_EFORMAT, "%s has %" PRIu64 " bytes, but its tensors end at %" PRIu64,
                    shard->path, shard->file_size, end);
    qsort(file->entries, file->n_entries, sizeof *file->entries, by_name);
    const struct entry *entry = find(file, name);
    if (!entry)
        return FAIL(BOUGH_EFORMAT, "%s: tensor %s is missing; the first that it has is %s",
                    shard->path, name, file->entries[0].name);

    uint64_t n;
    TRY(measure_vector(entry, shard->path, max_values, &n));
    *values = mem_alloc(n, sizeof **values);
    if (!*values) return FAIL_NO_MEMORY();
    TRY(file_read_at(shard->fd, shard->path, shard->data_start + entry->begin, *values,
                     n * sizeof **values));
    for (size_t i = 0; i < n; i++)
        (*values)[i] = (int32_t)read_little_endian((uint8_t *)(*values + i), sizeof **values);
    *n_values = n;
    return BOUGH_OK;
}

bough_status safetensors_read_vector(const char *path, const char *name, size_t max_values,
                                     int32_t **values, size_t *n_values)
{
    *values = NULL;
    struct safetensors *file = mem_alloc(1, sizeof *file);
    if (!file) return FAIL_NO_MEMORY();
    bough_status status = add_shard(file, path);
    if (status == BOUGH_OK) status = read_vector(file, name, max_values, values, n_values);
    safetensors_close(file);
    if (status != BOUGH_OK) {
        bough_free(*values);
        *values = NULL;
    }
    return status;
}

bough_status safetensors_write_vector(const char *path, const char *name, const int32_t *values,
                                      size_t n_values)
{
    size_t n_bytes = n_values * sizeof *values;
    char *header = mem_printf("{\"%s\":{\"dtype\":\"I32\",\"shape\":[%zu],"
                              "\"data_offsets\":[0,%zu]}}",
                              name, n_values, n_bytes);
    if (!header) return FAIL_NO_MEMORY();
    /* Readers map the file, so spaces pad the header until the values are aligned. */
    size_t length = ROUND_UP(strlen(header), LENGTH_BYTES), start = LENGTH_BYTES + length;
    uint8_t *bytes = mem_alloc(start + n_bytes + 1, 1);
    if (bytes) snprintf((char *)bytes + LENGTH_BYTES, length + 1, "%-*s", (int)length, header);
    bough_free(header);
    if (!bytes) return FAIL_NO_MEMORY();

    write_little_endian(bytes, LENGTH_BYTES, length);
    for (size_t i = 0; i < n_values; i++)
        write_little_endian(bytes + start + i * sizeof *values, sizeof *values,
                            (uint32_t)values[i]);
    struct replacement file;
    bough_status status = replace_begin(&file, path);
    if (status == BOUGH_OK)
        status = replace_end(&file, replace_write(&file, bytes, start + n_bytes));
    bough_free(bytes);
    return status;
}
