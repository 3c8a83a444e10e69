/* Turns a folder as transformers saves it into a GGUF file. */
#ifndef BOUGH_HUB_IMPORT_H
#define BOUGH_HUB_IMPORT_H

#include "engine/quant.h"

/* The files besides the weights that an import reads, config.json first; ends in NULL. */
extern const char *const import_description_files[];

/* A model that reads images becomes two files. */
enum import_part { IMPORT_MODEL, IMPORT_PROJECTOR };

/* Whether the model could be imported to `quant`, from config.json alone. */
bough_status import_check_architecture(const char *folder, const struct quant *quant,
                                       bool *has_projector);

/* The same for one part, from all of the description files. */
bough_status import_check_description(const char *folder, enum import_part part);

/* Writes the file `path`, whole or not at all, holding one row of weights in memory at a time.
 * `scratch` is an empty folder on the same file system, which the caller removes. */
bough_status import_folder(const char *folder, enum import_part part, const struct quant *quant,
                           const char *scratch, const char *path,
                           const bough_pull_options *options);

#endif
