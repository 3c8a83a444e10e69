/* The sampler's flags. */
#ifndef BOUGH_CLI_SAMPLING_FLAGS_H
#define BOUGH_CLI_SAMPLING_FLAGS_H

#include "bough.h"
#include "flags.h"

extern const struct flag sampling_flags[]; /* into a bough_sampling */

/* The defaults for SMC, which is exact only if it draws from the model's own distribution. */
void sampling_unfilter(bough_sampling *sampling);

#endif
