#include "saved.h"

#include "program.h"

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
    TRY(survey_leaves(job->load, saved));

    if (saved->n_leaves > 1 && (job->search.active || job->input))
        return fail("%s goes on from one leaf, and %s has %zu", job->input ? "--input" : "a search",
                    job->load, saved->n_leaves);
    if (!flag_given(&job->given, &job->n_branches) && !job->search.active)
        job->n_branches = (int32_t)saved->n_leaves;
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
