#include "hub/files.h"

#include "base/alloc.h"
#include "base/json.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The largest tokenizer.json files are about 35 MB. */
enum { MAX_TEXT_MIB = 128 };

bough_status path_format(struct path *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path->text, sizeof path->text, format, args);
    va_end(args);
    if (length >= 0 && (size_t)length < sizeof path->text) return BOUGH_OK;
    return FAIL(BOUGH_ELIMIT, "%.100s... is longer than %zu bytes", path->text,
                sizeof path->text - 1);
}

const char *path_last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), n = strlen(suffix);
    return length >= n && strcmp(text + length - n, suffix) == 0;
}

bool path_stays_inside(const char *name)
{
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f' || *c == '\\') return false;
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) return false; /* "", "." or ".." */
        part += length;
        if (!*part) return true;
    }
}

bool is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

void file_set_error(const char *action, const char *path)
{
    bool full = errno == ENOSPC || errno == EDQUOT;
    error_set("cannot %s %s: %s%s", action, path, strerror(errno),
              full ? " (the disk is full)" : "");
}

bough_status file_open(const char *path, int *fd, uint64_t *size)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0 && errno == ENOENT) return FAIL(BOUGH_ENOTFOUND, "%s: no such file", path);
    if (*fd < 0) return FAIL_FILE("open", path);
    struct stat info;
    if (fstat(*fd, &info) != 0 || !S_ISREG(info.st_mode)) {
        close(*fd);
        *fd = -1;
        return FAIL(BOUGH_EFORMAT, "%s is not a regular file", path);
    }
    *size = (uint64_t)info.st_size;
    return BOUGH_OK;
}

bough_status file_read_at(int fd, const char *path, uint64_t offset, void *bytes, size_t n_bytes)
{
    for (size_t done = 0; done < n_bytes;) {
        ssize_t n = pread(fd, (char *)bytes + done, n_bytes - done, (off_t)(offset + done));
        if (n == 0) return FAIL(BOUGH_EFORMAT, "%s is cut short", path);
        if (n < 0 && errno != EINTR) return FAIL_FILE("read", path);
        if (n > 0) done += (size_t)n;
    }
    return BOUGH_OK;
}

bough_status file_refuse_lfs_pointer(int fd, const char *path)
{
    char start[32] = "";
    if (pread(fd, start, sizeof start - 1, 0) < 0) return FAIL_FILE("read", path);
    if (!starts_with(start, "version https://git-lfs")) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s is a Git LFS pointer, not the file itself; run `git lfs pull`",
                path);
}

static bough_status read_whole(int fd, const char *path, uint64_t size, char **text)
{
    if (size > (uint64_t)MAX_TEXT_MIB << 20)
        return FAIL(BOUGH_ELIMIT, "%s is larger than %d MiB", path, MAX_TEXT_MIB);
    TRY(file_refuse_lfs_pointer(fd, path));
    *text = mem_alloc(size + 1, 1);
    if (!*text) return FAIL_NO_MEMORY();
    TRY(file_read_at(fd, path, 0, *text, size));
    if (strlen(*text) != size) return FAIL(BOUGH_EFORMAT, "%s is not UTF-8 text", path);
    if (starts_with(*text, "\xEF\xBB\xBF")) memmove(*text, *text + 3, size - 2);
    return BOUGH_OK;
}

bough_status file_read_string(const char *path, char **text)
{
    *text = NULL;
    int fd;
    uint64_t size;
    TRY(file_open(path, &fd, &size));
    bough_status status = read_whole(fd, path, size, text);
    close(fd);
    if (status != BOUGH_OK) {
        bough_free(*text);
        *text = NULL;
    }
    return status;
}

bough_status file_read_text(const char *folder, const char *name, bool required, char **text)
{
    *text = NULL;
    struct path path;
    TRY(path_format(&path, "%s/%s", folder, name));
    bough_status status = file_read_string(path.text, text);
    return status == BOUGH_ENOTFOUND && !required ? BOUGH_OK : status;
}

static bough_status read_json(const char *folder, const char *name, bool required, json_type type,
                              json_t **result)
{
    *result = NULL;
    char *text;
    TRY(file_read_text(folder, name, required, &text));
    if (!text) return BOUGH_OK;
    /* As reals, because model_max_length is often 10^30. */
    json_error_t error;
    json_t *value;
    bough_status status = parse_json(text, strlen(text), JSON_DECODE_INT_AS_REAL, &error, &value);
    bough_free(text);
    TRY(status);
    if (!value)
        return FAIL(BOUGH_EFORMAT, "%s/%s is not valid JSON: line %d: %s", folder, name, error.line,
                    error.text);
    if (json_typeof(value) != type) {
        json_decref(value);
        return FAIL(BOUGH_EFORMAT, "%s/%s does not hold a JSON %s", folder, name,
                    type == JSON_OBJECT ? "object" : "list");
    }
    *result = value;
    return BOUGH_OK;
}

bough_status file_read_json(const char *folder, const char *name, bool required, json_t **object)
{
    return read_json(folder, name, required, JSON_OBJECT, object);
}

bough_status file_read_json_list(const char *folder, const char *name, bool required, json_t **list)
{
    return read_json(folder, name, required, JSON_ARRAY, list);
}

bough_status file_publish(const char *temporary, const char *path)
{
    int fd = open(temporary, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return FAIL_FILE("open", temporary);
    bough_status status = fsync(fd) == 0 ? BOUGH_OK : FAIL_FILE("write", temporary);
    close(fd);
    TRY(status);
    return rename(temporary, path) == 0 ? BOUGH_OK : FAIL_FILE("create", path);
}

bough_status folder_make(const char *path)
{
    struct path parent;
    for (const char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        TRY(path_format(&parent, "%.*s", (int)(end - path), path));
        if (!is_folder(parent.text) && mkdir(parent.text, 0777) != 0 && !is_folder(parent.text))
            return FAIL_FILE("create the folder", parent.text);
    }
    return BOUGH_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void path_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void folder_sweep(const char *folder, const char *prefix, const char *keep)
{
    DIR *entries = opendir(folder);
    if (!entries) return;
    for (struct dirent *entry; (entry = readdir(entries));) {
        struct path path;
        if (starts_with(entry->d_name, prefix) && !(keep && strcmp(entry->d_name, keep) == 0) &&
            path_format(&path, "%s/%s", folder, entry->d_name) == BOUGH_OK)
            path_remove(path.text);
    }
    closedir(entries);
}
