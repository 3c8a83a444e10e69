/* A number that tells a model from others, so that one model's cells never reach another.
 *
 * It covers the hyperparameters, the tokens and a sample of the weights, but not the file's path,
 * name or chat template. Snapshots hold it, so it may never change for a given model;
 * docs/snapshots.md defines it. */
#ifndef BOUGH_ENGINE_FINGERPRINT_H
#define BOUGH_ENGINE_FINGERPRINT_H

#include "engine/model.h"

/* Sets `model->fingerprint` from all but the weights. That is the whole of it for a model that was
 * made in memory, since llama.cpp shows no tensors. */
void fingerprint_start(bough_model *model);

/* Goes on with the weights in the file that the model was loaded from, and in its other parts. */
bough_status fingerprint_add_weights(bough_model *model, const char *path);

#endif
