/* --bias KEY=VALUE: from the flag's words to entries. */
#ifndef BOUGH_CLI_BIAS_H
#define BOUGH_CLI_BIAS_H

#include "bough.h"
#include "flags.h"

enum { MAX_BIAS_FLAGS = 1 << 16 };

/* Both return exit codes, and name the entry that they refuse. */

/* Checks what can be checked without the model. */
int bias_vet(const struct list_flag *words);

/* One entry for each word. The caller frees them, also after a failure. */
int bias_read(const struct list_flag *words, const bough_model *model, bough_bias_entry **entries);

#endif
