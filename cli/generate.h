/* Reads a prompt once, and generates the job's branches from it together or searches from
 * it, and picks a reply. With --load it does so after each leaf of a saved tree. */
#ifndef BOUGH_CLI_GENERATE_H
#define BOUGH_CLI_GENERATE_H

#include "assets.h"
#include "outcome.h"

/* Called before the prompt is read and after each step. Returning false ends generation. */
typedef bool (*watch_fn)(const struct outcome *outcome, void *user);

/* Once it has started, which `outcome->replies` shows, whatever status cuts it short leaves the
 * outcome holding all that was generated. Ctrl-C is deferred from then on, and gives
 * BOUGH_EABORTED. The tree is saved too, if asked and if the prompt was read; the outcome alone
 * tells how that went. */
bough_status generate(const struct job *job, const struct assets *assets, watch_fn watch,
                      void *user, struct outcome *outcome);

#endif
