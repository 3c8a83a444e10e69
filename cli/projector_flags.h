/* The flags that choose a projector and bound its work. */
#ifndef BOUGH_CLI_PROJECTOR_FLAGS_H
#define BOUGH_CLI_PROJECTOR_FLAGS_H

#include "model.h"

/* All are zero unless given. */
struct projector_choice {
    const char *path;
    int32_t max_edge, max_rows;
};

extern const struct flag projector_flags[]; /* into a struct projector_choice */

/* The name of one that was given, or NULL. */
const char *projector_flag_given(const struct projector_choice *choice);

/* With the threads and kernels of `engine`. */
bough_projector_options projector_options(const struct projector_choice *choice,
                                          const struct model_choice *model,
                                          const bough_tree_options *engine);

#endif
