/* The work on several prompts at once, in one tree and one pass a step. */
#ifndef BOUGH_CLI_LANES_H
#define BOUGH_CLI_LANES_H

#include "generation.h"
#include "prefixes.h"

/* One prompt's. The caller owns it, and starts it zeroed but for the first five fields. */
struct lane {
    struct seed_flag seed;
    size_t max_tokens;
    const char *line, *tree_path;
    size_t line_number;

    struct generation generation;
    bough_branch stem;
    size_t n_cached_tokens; /* of its prompt */
    size_t n_cells_each;    /* that a branch of it may yet take */
    size_t peak;            /* of its running branches */

    /* Once it has ended it holds no branch, and the caller releases the outcome. Its times are on
     * the program's clock, and `loaded_ms` is when it started. */
    bool has_ended;
    bough_status status;
    struct outcome outcome;
};

/* Start it with `shared` from generation_of(). */
struct lanes {
    struct generation shared;
    struct outcome setup; /* of the tree */
    size_t n_cells;
    struct prefixes prefixes;

    size_t n_running;
    struct lane *running[BOUGH_MAX_SEQUENCES];
    struct spelling spellings[BOUGH_MAX_SEQUENCES + 1]; /* of their prompts */
    double usual_peak;                                  /* of those that have ended; 0 before any */
    size_t n_steps;
};

/* Starts the lane on the assets' prompt, if there is room for it or nothing else runs. It may end
 * at once. A failure is that of all lanes, and its message is in `setup`. */
bough_status lanes_admit(struct lanes *lanes, struct lane *lane, bool *admitted);

/* One pass, and a step of each lane. Those that end leave. */
void lanes_step(struct lanes *lanes);

/* Ends those that still run, with BOUGH_EABORTED, and frees the tree. */
void lanes_release(struct lanes *lanes);

#endif
