#include "saved.h"

#include "program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int survey_leaves(const char *path, struct saved *saved)
{
    for (size_t i = 0; i < saved->info.n_branches; i++) {
        bough_snapshot_branch branch;
        TRY_EXIT(bough_snapshot_get_branch(saved->snapshot, i, &branch, sizeof branch));
        if (branch.n_children) continue;
        saved->n_leaves++;
        saved->has_grammar |= branch.has_grammar;
        size_t position = (size_t)branch.position + branch.n_pending;
        if (position > saved->max_position) saved->max_position = position;
    }
    if (saved->n_leaves == 0) return fail("%s has no branches", path);
    if (saved->n_leaves > MAX_BRANCHES)
        return fail("%s has %zu leaves, and a run takes at most %d", path, saved->n_leaves,
                    MAX_BRANCHES);
    bough_sampling sampling;
    TRY_EXIT(bough_snapshot_get_sampling(saved->snapshot, 0, &sampling, sizeof sampling));
    saved->seed = sampling.seed;
    return EXIT_OK;
}

static int check_grammar(const struct job *job, const struct saved *saved)
{
    if (!saved->has_grammar) return EXIT_OK;
    bool is_given = constraint_given(&job->constraint);
    if (is_given && !job_has_prompt(job))
        return fail("the leaves of %s go on in the grammar that they have; another one needs a "
                    "PROMPT, which starts a new reply",
                    job->load);
    if (!is_given && job_has_prompt(job))
        notice("the grammar in %s was for the last reply, so the new one is free", job->load);
    return EXIT_OK;
}

int saved_open(struct job *job, struct saved *saved)
{
    TRY_EXIT(bough_snapshot_open(job->load, &saved->snapshot));
    TRY_EXIT(bough_snapshot_get_info(saved->snapshot, &saved->info, sizeof saved->info));
    if (survey_leaves(job->load, saved) != EXIT_OK) return EXIT_BAD_INPUT;

    if (!flag_given(&job->given, &job->n_branches)) job->n_branches = (int32_t)saved->n_leaves;
    if ((size_t)job->n_branches % saved->n_leaves != 0)
        return fail("-n %d cannot be shared evenly by the %zu leaves of %s", job->n_branches,
                    saved->n_leaves, job->load);
    if (job->tree.n_cells && saved->info.max_branch_tokens > (size_t)job->tree.n_cells + 1)
        return fail("%s has a branch of %zu tokens, but -c gives the cache %d cells", job->load,
                    saved->info.max_branch_tokens, job->tree.n_cells);

    if (!flag_given(&job->given, &job->tree.cache_type))
        job->tree.cache_type = saved->info.cache_type;
    job->tree.max_bias_entries = saved->info.max_bias_entries;
    job->tree.vocab_map = saved->info.vocab_map; /* --vocab-map replaces it, and has to equal it */
    job->tree.n_kept = saved->info.n_kept;
    return check_grammar(job, saved);
}

static bool is_same_file(const struct stat *file, const char *path)
{
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

static bool is_input(const struct job *job, const struct stat *file)
{
    const char *paths[] = {job->model.name,        job->draft,           job->file,
                           job->constraint.schema, job->constraint.gbnf, job->map.path,
                           job->pictures.projector};
    for (size_t i = 0; i < LENGTH_OF(paths); i++)
        if (is_same_file(file, paths[i])) return true;
    for (size_t i = 0; i < job->pictures.paths.n_items; i++)
        if (is_same_file(file, job->pictures.paths.items[i])) return true;
    return false;
}

/* A save follows a link and makes a new file beside the old one, so that is what is tried. */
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

int saved_check_path(const struct job *job)
{
    const char *path = job->save;
    if (strcmp(path, "-") == 0) return fail("--save takes a file, since stdout has the replies");
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && !S_ISREG(file.st_mode)) return fail("--save: %s is not a regular file", path);
    if (exists && is_input(job, &file)) return fail("--save: %s is an input of this run", path);
    if ((exists ? access(path, W_OK) != 0 : errno != ENOENT) || !can_write_beside(path))
        return fail("--save: cannot write %s: %s", path, strerror(errno));
    return EXIT_OK;
}
