/* What a command that generates text was asked to do: its flags. */
#ifndef BOUGH_CLI_JOB_H
#define BOUGH_CLI_JOB_H

#include "chat_flags.h"
#include "constraint.h"
#include "map.h"
#include "pictures.h"
#include "sampling_flags.h"
#include "search_flags.h"
#include "verify.h"

enum { MAX_BRANCHES = 1 << 16 };

/* --pick names the first three. PICK_SEARCH is the first in a search's own order. */
enum pick_rule { PICK_ALL, PICK_VOTE, PICK_LOGPROB, PICK_SEARCH, PICK_UNSET };

struct job {
    struct model_choice model;
    bough_tree_options tree;
    bough_sampling sampling;
    struct seed_flag seed;

    const char *prompt; /* the operand, or NULL */
    const char *file;
    const char *system;
    bool raw;
    struct chat_choice chat;
    struct picture_choice pictures;

    const char *load, *save;
    const char *input, *output; /* of many prompts */

    struct constraint constraint;
    bool sample_first, jump_forward;

    struct list_flag biases;
    struct map map;

    const char *draft;   /* "lookup", a model's name, or NULL */
    int32_t max_guesses; /* this and the next are -1 unless given */
    float token_cost;

    int32_t n_branches;
    int32_t max_tokens;
    struct list_flag stops;
    enum pick_rule pick;
    const char *answer;
    bool json;

    struct search_choice search;
    struct verify_choice verify;

    struct given_flags given;
};

extern const struct flag prompt_flags[]; /* all go into a struct job */
extern const struct flag snapshot_flags[];
extern const struct flag lines_flags[];
extern const struct flag count_flags[]; /* -n, for run */
extern const struct flag width_flags[]; /* -n, for search */
extern const struct flag reply_flags[];
extern const struct flag decoding_flags[];
extern const struct flag seed_flags[];
extern const struct flag bias_flags[];
extern const struct flag draft_flags[];

struct job job_default(void);
void job_release(struct job *job);

/* Only a job that loads a tree can do without. */
bool job_has_prompt(const struct job *job);

/* Whether its prompt, or the lines of --input, come from there. */
bool job_reads_stdin(const struct job *job);

/* After parsing: refuses flags that contradict each other, settles what follows from them, and
 * reads and vets the biases, the map and the grammar. Returns an exit code. */
int job_settle(struct job *job);

#endif
