#include "files.h"

#include "program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only --save may replace what --load reads. */
static bool is_input(const struct job *job, const char *path)
{
    const char *paths[] = {job->model.name,
                           job->draft,
                           job_reads_stdin(job) ? "-" : job->file,
                           job->input,
                           job->chat.template_path,
                           job->constraint.schema,
                           job->constraint.gbnf,
                           job->map.path,
                           job->pictures.projector.path,
                           path == job->save ? NULL : job->load};
    for (size_t i = 0; i < LENGTH_OF(paths); i++)
        if (paths[i] && input_is_file(paths[i], path)) return true;
    for (size_t i = 0; i < job->pictures.paths.n_items; i++)
        if (input_is_file(job->pictures.paths.items[i], path)) return true;
    return false;
}

/* With its slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Neither has to exist yet. */
static bool is_same_output(const char *first, const char *second)
{
    char folders[2][PATH_MAX];
    int n_first = folder_length(first), n_second = folder_length(second);
    snprintf(folders[0], PATH_MAX, "%.*s.", n_first, first);
    snprintf(folders[1], PATH_MAX, "%.*s.", n_second, second);
    return input_is_file(first, second) || (strcmp(first + n_first, second + n_second) == 0 &&
                                            input_is_file(folders[0], folders[1]));
}

/* A new file is made beside the old one, or beside what that links to, so that is what is tried. */
static bool can_write_beside(const char *path)
{
    char target[PATH_MAX], trial[PATH_MAX + 16];
    if (realpath(path, target)) path = target;
    snprintf(trial, sizeof trial, "%.*s.bough-XXXXXX", folder_length(path), path);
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
    const char *save = job->save, *tree = job->search.tree_path;
    TRY(check_path(job, "--save", save));
    TRY(check_path(job, "--tree", tree));
    if (save && tree && is_same_output(save, tree))
        return fail("--save and --tree both name %s", save);
    return check_path(job, "--output", job->output);
}
