/* The files that sentence-transformers saves beside an encoder. */
#ifndef BOUGH_HUB_SENTENCE_H
#define BOUGH_HUB_SENTENCE_H

#include "hub/recipe.h"

#define SENTENCE_MODULES "modules.json"
#define SENTENCE_POOLING_FOLDER "1_Pooling"
#define SENTENCE_POOLING "1_Pooling/config.json"
#define SENTENCE_ENCODER "sentence_bert_config.json"
#define SENTENCE_PROMPTS "config_sentence_transformers.json"

/* The values of a GGUF's pooling_type. */
enum pooling { POOLING_MEAN = 1, POOLING_CLS = 2, POOLING_LAST = 3, POOLING_RANK = 4 };

struct sentence_settings {
    enum pooling pooling; /* a classifier has POOLING_RANK, and no modules after its own head */
    size_t max_length;    /* in tokens */
};

/* Overwrites the settings that the files give, and refuses the modules that a GGUF can't hold. */
bough_status sentence_read(const struct recipe *recipe, struct sentence_settings *settings);

#endif
