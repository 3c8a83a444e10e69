/* Finding sequences and cells for the jobs of a decode. */
#include "base/util.h"
#include "tree/tree.h"

static struct wave all_jobs(const bough_tree *tree)
{
    return (struct wave){tree->decoder.jobs, tree->decoder.jobs + tree->decoder.n_jobs};
}

static bool in_one_wave(const bough_tree *tree)
{
    return tree->decoder.n_jobs <= (size_t)tree->shape.n_sequences;
}

/* The cells that the jobs' branches have before the decode, each counted once; or with
 * `missing_only`, those of them that are not in the cache. */
static size_t count_cells(bough_tree *tree, struct wave jobs, bool missing_only)
{
    struct node *nodes = tree->history.nodes;
    size_t n_cells = 0;
    for (struct job *job = jobs.first; job < jobs.end; job++)
        for (node_id id = job->start; id != NO_NODE && !nodes[id].marked; id = nodes[id].parent) {
            if (missing_only && nodes[id].n_holders > 0) break;
            nodes[id].marked = true;
            n_cells++;
        }
    for (struct job *job = jobs.first; job < jobs.end; job++)
        for (node_id id = job->start; nodes[id].marked; id = nodes[id].parent)
            nodes[id].marked = false;
    return n_cells;
}

static bough_status check_together(bough_tree *tree)
{
    struct wave jobs = all_jobs(tree);
    size_t n_new = 0;
    for (struct job *job = jobs.first; job < jobs.end; job++) n_new += job->n_tokens;
    if (n_new + count_cells(tree, jobs, true) <= (size_t)tree_free_cells(tree)) return BOUGH_OK;
    size_t n_old = count_cells(tree, jobs, false);
    if (n_new + n_old <= (size_t)tree->shape.n_cells) return BOUGH_OK;
    return FAIL(BOUGH_EFULL,
                "the decode needs %zu cells beside its branches' %zu, and there are %d", n_new,
                n_old, tree->shape.n_cells);
}

bough_status waves_plan(bough_tree *tree)
{
    if (in_one_wave(tree)) return check_together(tree);
    struct wave jobs = all_jobs(tree);
    struct job *next = jobs.first;
    for (struct job *job = jobs.first; job < jobs.end; job++) {
        uint32_t n_old = tree->history.nodes[job->start].depth;
        if (n_old + job->n_tokens > (size_t)tree->shape.n_cells)
            return FAIL(BOUGH_EFULL,
                        "at index %zu: the branch needs %zu cells beside its %u, and there are %d",
                        job->branch->call_index, job->n_tokens, n_old, tree->shape.n_cells);
        /* Those in the cache go first, or the others would park them before their turn. */
        if (!sequences_have_ready(tree, job->start)) continue;
        struct job ready = *job;
        *job = *next;
        *next++ = ready;
    }
    return BOUGH_OK;
}

void wave_release(bough_tree *tree, struct wave wave)
{
    for (struct job *job = wave.first; job < wave.end; job++) {
        if (job->sequence != NO_SEQUENCE) sequence_unclaim(tree, job->sequence);
        job->sequence = NO_SEQUENCE;
    }
}

/* `n_cells` are to be left free. */
static bough_status seat(bough_tree *tree, struct job *job, size_t n_cells)
{
    if (job->sequence != NO_SEQUENCE) return park_for_room(tree, job->start, n_cells);
    return restore_list(tree, job->start, n_cells, &job->sequence);
}

/* The sequences that parking frees on the way bring cells with them, so room comes last. */
static bough_status seat_all(bough_tree *tree, struct wave wave)
{
    size_t n_cells = 0;
    for (struct job *job = wave.first; job < wave.end; job++) {
        if (job->sequence == NO_SEQUENCE) TRY(seat(tree, job, 0));
        n_cells += job->n_tokens;
    }
    return park_for_room(tree, NO_NODE, n_cells);
}

/* Ends the wave before the first job that the cells have no room for. */
static bough_status seat_some(bough_tree *tree, struct wave *wave)
{
    size_t n_cells = 0;
    for (struct job *job = wave->first; job < wave->end; job++) {
        n_cells += job->n_tokens;
        bough_status status = seat(tree, job, n_cells);
        if (status == BOUGH_EFULL) {
            wave_release(tree, (struct wave){job + 1, wave->end});
            status = seat(tree, job, n_cells);
        }
        if (status == BOUGH_OK) continue;
        if (status != BOUGH_EFULL || job == wave->first) return status;
        wave_release(tree, (struct wave){job, wave->end});
        wave->end = job;
    }
    return BOUGH_OK;
}

bough_status wave_gather(bough_tree *tree, struct job *first, struct wave *wave)
{
    *wave = (struct wave){first, first + MIN(all_jobs(tree).end - first, tree->shape.n_sequences)};
    /* All of these first, so that no other job takes their sequences. */
    for (struct job *job = wave->first; job < wave->end; job++)
        job->sequence = restore_in_place(tree, job->start, !job->recomputes);
    tree->parking.keep_copies = !in_one_wave(tree);
    bough_status status = in_one_wave(tree) ? seat_all(tree, *wave) : seat_some(tree, wave);
    tree->parking.keep_copies = false;
    if (status != BOUGH_OK) wave_release(tree, *wave);
    return status;
}
