/* The two kinds of name that need work. `quant` is NULL if none was named. */
#ifndef BOUGH_HUB_PULL_H
#define BOUGH_HUB_PULL_H

#include "engine/quant.h"
#include "hub/files.h"

struct pulled {
    bool wants_projector; /* without it, a cached model is enough and `projector` means nothing */
    struct path model;
    struct path projector; /* empty if there is none */
};

bough_status pull_folder(const char *folder, const struct quant *quant,
                         const bough_pull_options *options, struct pulled *result);

bough_status pull_repo(const char *name, const struct quant *quant,
                       const bough_pull_options *options, struct pulled *result);

#endif
