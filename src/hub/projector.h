/* Which projector goes with a model, going by the names of their files. */
#ifndef BOUGH_HUB_PROJECTOR_H
#define BOUGH_HUB_PROJECTOR_H

#include "hub/files.h"
#include "hub/listing.h"

/* What suits a model of `quant`, which may be NULL: a float type itself, and otherwise Q8_0. */
const struct quant *projector_quant(const struct quant *quant);

/* Chooses for the GGUF `model` of a listing, or gives NULL if there is no projector. In doubt it is
 * BOUGH_ENOTFOUND, with those that `name`, the repository or folder, has. */
bough_status projector_choose(const struct listing *listing, const char *name, const char *model,
                              const struct listed_file **chosen);

/* The same among the files beside a local one. `result` is empty if there is none. */
bough_status projector_beside(const char *model, struct path *result);

#endif
