/* What the user's environment says of the cache and the hub. The variables that start with HF_ are
 * read as the hub's own client reads them. */
#ifndef BOUGH_HUB_ENVIRONMENT_H
#define BOUGH_HUB_ENVIRONMENT_H

#include "hub/files.h"

/* Whether the variable is "1", "on", "yes" or "true", in either case. */
bool environment_flag(const char *name);

bough_status environment_cache(const bough_pull_options *options, struct path *folder);

const char *environment_endpoint(const bough_pull_options *options);

struct token {
    char *text;         /* for bough_free(), also after a failure; NULL if there is none */
    struct path source; /* for messages: "HF_TOKEN", or a file's path */
};

/* The options' token, else HF_TOKEN, else the one that `hf auth login` has saved. It comes without
 * the spaces around it, and is fit for a header. */
bough_status environment_token(const bough_pull_options *options, struct token *token);

#endif
