/* The flags that steer a search, and which methods take each. */
#ifndef BOUGH_CLI_SEARCH_FLAGS_H
#define BOUGH_CLI_SEARCH_FLAGS_H

#include "bough.h"
#include "flags.h"

struct search_choice {
    bool active; /* always for `search`, and for `run` if a flag needs one */
    bough_search_options options;
    bough_unit unit;
    int32_t budget_tokens; /* these two go into the options when the job is settled */
    float budget_seconds;
    const char *tree_path;
};

/* All go into a struct search_choice. */
extern const struct flag search_flags[];   /* for every method */
extern const struct flag sample_flags[];   /* for best-of-N and voting */
extern const struct flag method_flags[];   /* for the others */
extern const struct flag explored_flags[]; /* --tree */

extern const char *const method_names[BOUGH_SEARCH_SMC + 1];

/* Why a search ended, in a word. */
const char *search_end_name(bough_search_end end);

struct search_choice search_choice_default(void);

struct job;

/* Decides whether a `run` has to search, and by which method; refuses the flags that the method
 * cannot follow; and settles the options and the rule for picking. Returns an exit code. */
int search_settle(struct job *job);

#endif
