/* bough_pull() as every command uses it, with its progress on stderr: a bar on a terminal, and
 * otherwise a line as each step starts. */
#ifndef BOUGH_CLI_PROGRESS_H
#define BOUGH_CLI_PROGRESS_H

#include "bough.h"

/* Shows nothing for a model that is at hand. Ctrl-C gives BOUGH_EABORTED. `quant` may be NULL. The
 * caller frees `*path` with bough_free(). */
bough_status pull_with_progress(const char *name, const char *quant, char **path);

#endif
