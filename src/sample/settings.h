/* A caller's sampler settings, checked. */
#ifndef BOUGH_SAMPLE_SETTINGS_H
#define BOUGH_SAMPLE_SETTINGS_H

#include "bough.h"

/* Lays `theirs`, which may be NULL, over the defaults. A value out of range is refused by name. */
bough_status settings_read(bough_sampling *ours, const bough_sampling *theirs);

/* Whether the settings need the tokens that were accepted before. */
bool settings_penalise(const bough_sampling *settings);

#endif
