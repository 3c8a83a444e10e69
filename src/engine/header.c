#include "engine/header.h"

#include "base/error.h"
#include "engine/runtime.h"

#include <errno.h>
#include <gguf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bough_status header_cannot_read(const char *path)
{
    bough_status status = errno == ENOENT ? BOUGH_ENOTFOUND : IO_STATUS();
    return FAIL(status, "cannot read %s: %s", path, strerror(errno));
}

/* The type comes first, since opening a FIFO blocks. */
bough_status header_check_file(const char *path, size_t *n_bytes)
{
    struct stat info;
    if (stat(path, &info) != 0) return header_cannot_read(path);
    if (S_ISDIR(info.st_mode)) return FAIL(BOUGH_EFORMAT, "%s is a folder, not a GGUF file", path);
    if (!S_ISREG(info.st_mode)) return FAIL(BOUGH_EFORMAT, "%s is not a regular file", path);

    FILE *file = fopen(path, "rbe");
    if (!file) return header_cannot_read(path);
    char magic[sizeof GGUF_MAGIC - 1];
    size_t n_read = fread(magic, 1, sizeof magic, file);
    bough_status status = ferror(file) ? header_cannot_read(path) : BOUGH_OK;
    fclose(file);
    TRY(status);

    if (n_read == 0) return FAIL(BOUGH_EFORMAT, "%s is empty", path);
    if (memcmp(magic, GGUF_MAGIC, n_read) != 0)
        return FAIL(BOUGH_EFORMAT, "%s is not a GGUF file", path);
    *n_bytes = (size_t)info.st_size;
    return BOUGH_OK;
}

bough_status header_read(const char *path, size_t n_bytes, struct gguf_context **header)
{
    struct gguf_context *gguf =
        gguf_init_from_file(path, (struct gguf_init_params){.no_alloc = true});
    if (!gguf)
        return FAIL(BOUGH_EFORMAT, "%s is cut short or damaged in its header (%s)", path,
                    engine_cause());

    size_t n_needed = 0;
    int64_t last = gguf_get_n_tensors(gguf) - 1; /* the parser insists that they are in order */
    if (last >= 0)
        n_needed = gguf_get_data_offset(gguf) + gguf_get_tensor_offset(gguf, last) +
                   gguf_get_tensor_size(gguf, last);
    if (n_bytes >= n_needed) {
        *header = gguf;
        return BOUGH_OK;
    }
    gguf_free(gguf);
    return FAIL(BOUGH_EFORMAT, "%s is cut short: it has %zu bytes, and its tensors end at %zu",
                path, n_bytes, n_needed);
}
