/* The flags that choose a model and size a tree, and opening that model. */
#ifndef BOUGH_CLI_MODEL_H
#define BOUGH_CLI_MODEL_H

#include "bough.h"
#include "flags.h"

struct model_choice {
    const char *name;
    bool verbose;
    bough_model_options options;
};

extern const struct flag model_flags[]; /* -m and --verbose, into a struct model_choice */
extern const struct flag gpu_flags[];   /* --gpu-layers, into the same */
extern const struct flag tree_flags[];  /* -t, -c, --kernels, ..., into a bough_tree_options */

enum { DEFAULT_BATCH = 512 }; /* the library's */

struct model_choice model_choice_default(void);

/* Reports a missing -m. Returns an exit code, as model_open() does, which checks this too. */
int model_require(const struct model_choice *choice);

/* Turns the log on if asked, pulls the model with a progress bar if need be, and loads it. */
int model_open(const struct model_choice *choice, bough_model **model);

#endif
