/* Packs inputs into passes, and pools what comes out. */
#ifndef BOUGH_EMBED_PACKING_H
#define BOUGH_EMBED_PACKING_H

#include "embed/inputs.h"

/* Fills `results`, [n_items, width], with finite values. The vectors are not scaled. */
bough_status packing_run(struct encoder *encoder, const struct inputs *inputs, float *results);

#endif
