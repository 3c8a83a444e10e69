/* SmolLM2-135M-Instruct, which is downloaded into the default cache on first use. */
#ifndef BOUGH_TESTS_REAL_MODEL_H
#define BOUGH_TESTS_REAL_MODEL_H

#include "bough.h"

#define REAL_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

/* Its GGUF file in a quant such as "q8_0" or "f16", to be freed with bough_free(). Both functions
 * fail the test if they can't deliver. */
char *real_model_path(const char *quant);

bough_model *real_model_load(const char *quant, bool vocab_only);

#define VISION_MODEL "HuggingFaceTB/SmolVLM-256M-Instruct"

/* Likewise. `projector_path` may be NULL, or gets a path for bough_free(). */
bough_model *vision_model_load(const char *quant, char **projector_path);

#endif
