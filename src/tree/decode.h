/* One atomic decode for many branches. Call decode_begin(), decode_add() for each branch, and
 * decode_run(). The jobs run in waves of as many as there are sequences. */
#ifndef BOUGH_TREE_DECODE_H
#define BOUGH_TREE_DECODE_H

#include "tree/slots.h"

/* One branch's part in a decode. */
struct job {
    struct branch *branch;
    const bough_token *tokens;  /* NULL: the branch's own, from where the job starts */
    const bough_segment *block; /* or rows in their place, in a decode of no other job */
    size_t n_tokens;
    bool wants_logits;
    float *logprobs; /* may be NULL, and is if `tokens` is */
    bool recomputes; /* it decodes the branch's last token again, for its dropped logits alone */

    bough_choice *top; /* [n_tokens, n_top], beside `logprobs` */
    size_t n_top;

    /* Decoded after the tokens, each with logits, but not recorded: see decode_keep_guess(). All
     * jobs of a wave with guesses have to fit one pass. */
    const bough_token *guesses;
    size_t n_guesses;

    /* Set from decode_add() on. */
    node_id start; /* what it goes on from */
    int32_t sequence;
    size_t n_sent;
    struct row *logits;
    uint64_t output_pass;
    int32_t output_index;
};

struct wave {
    struct job *first, *end;
};

/* A row of logits that the current pass was asked for. */
struct output {
    struct job *job;
    size_t token;  /* which of the job's tokens it follows */
    int32_t index; /* in the pass */
};

/* Buffers that every decode reuses. */
struct decoder {
    struct job *jobs;
    struct undo *undos; /* beside the jobs of every wave but the last */
    size_t n_jobs, jobs_capacity, undos_capacity;
    struct output *outputs;  /* [shape.n_outputs] */
    bough_token *own_tokens; /* [shape.n_cells], for the jobs of a wave that bring none */
};

bough_status decoder_init(bough_tree *tree);
void decoder_free(struct decoder *decoder);

/* Starts a batched call. */
bough_status decode_begin(bough_tree *tree);

/* Finds the branch at `index` of the call, and refuses it if the call has named it before. */
bough_status decode_claim(bough_tree *tree, bough_branch handle, size_t index,
                          struct branch **branch);

/* Checks a job of at least one token against its branch, and adds it. */
bough_status decode_add(bough_tree *tree, struct job job);

/* Sees to it that the branch has its logits at hand after decode_run(), by a job if they were
 * dropped. BOUGH_ENOLOGITS if it has none. */
bough_status decode_add_logits(bough_tree *tree, struct branch *branch);

/* What a caller does in each wave. Its changes to the wave's branches are undone too if a later
 * wave fails. */
struct wave_hooks {
    void (*before)(bough_tree *tree, struct wave wave); /* its passes */
    void (*after)(bough_tree *tree, struct wave wave, void *user);
    void *user;
};

/* `hooks` may be NULL. */
bough_status decode_run(bough_tree *tree, const struct wave_hooks *hooks);

/* A whole call of decode_add_logits() for one branch. */
bough_status decode_logits(bough_tree *tree, struct branch *branch);

/* In the `after` hook. The branch's one pending token is its job's guess `at`: it takes the cell
 * and the logits that the guess got. Needs a reserved node. */
void decode_keep_guess(bough_tree *tree, const struct job *job, size_t at);

/* Likewise. Takes back the cells of the job's guesses that were not kept. */
void decode_drop_guesses(bough_tree *tree, const struct job *job);

/* scoring.c. Fills the job's `top` for one of its tokens, from the logits before it or NULL. */
void job_list_top(const bough_tree *tree, const struct job *job, size_t token, const float *logits);

/* ---- For decode.c ------------------------------------------------------------------------ */

/* waves.c. Refuses what no parking could make room for, and orders the jobs. */
bough_status waves_plan(bough_tree *tree);

/* Claims a sequence at its start for as many jobs from `first` on as fit, with cells left free for
 * their tokens. After a failure none is claimed. */
bough_status wave_gather(bough_tree *tree, struct job *first, struct wave *wave);
void wave_release(bough_tree *tree, struct wave wave);

/* passes.c. Sends the wave's tokens to the engine and collects their logits. After a failure its
 * sequences are back at their starts. No branch changes, except that those of the `last` wave may
 * give up their old logits once nothing can fail. */
bough_status passes_run(bough_tree *tree, struct wave wave, bool last);

#endif
