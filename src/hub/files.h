/* Files and folders, with errors that name them. */
#ifndef BOUGH_HUB_FILES_H
#define BOUGH_HUB_FILES_H

#include "base/error.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>

struct path {
    char text[PATH_MAX];
};

/* Fails on a path that is too long. */
PRINTF_LIKE(2) bough_status path_format(struct path *path, const char *format, ...);

const char *path_last_part(const char *path);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* Whether a name from a listing or an index stays inside the folder that it is joined to, and is
 * free of control characters. */
bool path_stays_inside(const char *name);

/* Both follow links. */
bool is_file(const char *path);
bool is_folder(const char *path);

/* Says "cannot ACTION PATH" and why, from errno. */
void file_set_error(const char *action, const char *path);
#define FAIL_FILE(action, path) (file_set_error(action, path), IO_STATUS())

/* Opens a regular file to read, and gives its size. Anything else is refused without blocking. */
bough_status file_open(const char *path, int *fd, uint64_t *size);

/* Reads exactly `n_bytes` at `offset`. `path` is for the message. */
bough_status file_read_at(int fd, const char *path, uint64_t offset, void *bytes, size_t n_bytes);

/* Fails if the file is the stub that git leaves in a clone made without LFS. */
bough_status file_refuse_lfs_pointer(int fd, const char *path);

/* Reads a file, less any byte order mark, into a string for bough_free(); NULL on failure. */
bough_status file_read_string(const char *path, char **text);

/* The same for FOLDER/NAME. A file that is not `required` and not there gives NULL. */
bough_status file_read_text(const char *folder, const char *name, bool required, char **text);

/* The same for a file that holds a JSON object, which the caller gives to json_decref(). */
bough_status file_read_json(const char *folder, const char *name, bool required, json_t **object);

/* The same for a JSON array. */
bough_status file_read_json_list(const char *folder, const char *name, bool required,
                                 json_t **list);

/* Gives a finished file its name, so that after any crash it is whole or absent. */
bough_status file_publish(const char *temporary, const char *path);

/* Makes a folder and its parents. */
bough_status folder_make(const char *path);

/* Removes a file, or a folder with all that is in it, as far as it can. Follows no links. */
void path_remove(const char *path);

/* Removes the entries of `folder` that start with `prefix`, but for `keep`, which may be NULL. */
void folder_sweep(const char *folder, const char *prefix, const char *keep);

#endif
