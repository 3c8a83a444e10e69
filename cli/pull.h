/* bough_pull() as every command uses it. */
#ifndef BOUGH_CLI_PULL_H
#define BOUGH_CLI_PULL_H

#include "bough.h"

/* Shows progress on stderr, and nothing for a model that is at hand. Ctrl-C gives BOUGH_EABORTED.
 * `quant` may be NULL. The caller frees `*path` with bough_free(). */
bough_status pull_with_progress(const char *name, const char *quant, char **path);

#endif
