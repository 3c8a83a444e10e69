#include "files.h"

#include "program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const char *path, const char *other_path)
{
    struct stat file, other;
    if (!path || !other_path) return false;
    if (strcmp(path, other_path) == 0) return true;
    return stat(path, &file) == 0 && stat(other_path, &other) == 0 && other.st_dev == file.st_dev &&
           other.st_ino == file.st_ino;
}

/* Only --save may replace what --load reads. */
static bool is_input(const struct job *job, const char *path)
{
    const char *paths[] = {job->model.name,
                           job->draft,
                           job->file,
                           job->input,
                           job->chat.template_path,
                           job->constraint.schema,
                           job->constraint.gbnf,
                           job->map.path,
                           job->pictures.projector,
                           path == job->save ? NULL : job->load};
    for (size_t i = 0; i < LENGTH_OF(paths); i++)
        if (is_same_file(path, paths[i])) return true;
    for (size_t i = 0; i < job->pictures.paths.n_items; i++)
        if (is_same_file(path, job->pictures.paths.items[i])) return true;
    return false;
}

/* A new file is made beside the old one, or beside what that links to, so that is what is tried. */
static bool can_write_beside(const char *path)
{
    char target[PATH_MAX], trial[PATH_MAX + 16];
    if (realpath(path, target)) path = target;
    const char *slash = strrchr(path, '/');
    snprintf(trial, sizeof trial, "%.*s.bough-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    int descriptor = mkstemp(trial);
    if (descriptor < 0) return false;
    unlink(trial);
    close(descriptor);
    return true;
}

static int check_path(const struct job *job, const char *flag, const char *path)
{
    if (!path) return EXIT_OK;
    if (strcmp(path, "-") == 0)
        return fail("%s takes a file, %s", flag,
                    path == job->output ? "and without it the results go to stdout"
                                        : "since stdout has the replies");
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && !S_ISREG(file.st_mode)) return fail("%s: %s is not a regular file", flag, path);
    if (exists && is_input(job, path)) return fail("%s: %s is an input of this run", flag, path);
    if ((exists ? access(path, W_OK) != 0 : errno != ENOENT) || !can_write_beside(path))
        return fail("%s: cannot write %s: %s", flag, path, strerror(errno));
    return EXIT_OK;
}

int files_check(const struct job *job)
{
    if (is_same_file(job->save, job->search.tree_path))
        return fail("--save and --tree both name %s", job->save);
    int code = check_path(job, "--save", job->save);
    if (code == EXIT_OK) code = check_path(job, "--tree", job->search.tree_path);
    return code == EXIT_OK ? check_path(job, "--output", job->output) : code;
}

/* The draft's name is fixed, so that one which a kill has left is taken away by the next run. */
bool replacement_open(const char *path, struct replacement *replacement)
{
    if (!realpath(path, replacement->target))
        snprintf(replacement->target, sizeof replacement->target, "%s", path);
    snprintf(replacement->draft, sizeof replacement->draft, "%s.bough-part", replacement->target);
    unlink(replacement->draft);
    replacement->file = fopen(replacement->draft, "wxe");
    struct stat old;
    if (replacement->file && stat(path, &old) == 0)
        fchmod(fileno(replacement->file), old.st_mode & 0777);
    return replacement->file != NULL;
}

bool replacement_commit(struct replacement *replacement)
{
    FILE *file = replacement->file;
    if (fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0 &&
        rename(replacement->draft, replacement->target) == 0)
        return true;
    int error = errno;
    unlink(replacement->draft);
    errno = error;
    return false;
}

bool file_replace(const char *path, const char *bytes, size_t n_bytes)
{
    struct replacement replacement;
    if (!replacement_open(path, &replacement)) return false;
    fwrite(bytes, 1, n_bytes, replacement.file);
    bool committed = replacement_commit(&replacement);
    int error = errno;
    fclose(replacement.file);
    errno = error;
    return committed;
}
