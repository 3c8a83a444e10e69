/* What a model's file has for laying out a conversation. All of it lives as long as the model. */
#ifndef BOUGH_ENGINE_TEMPLATE_H
#define BOUGH_ENGINE_TEMPLATE_H

#include "bough.h"

/* The Jinja text of the chat template of that name, or of the default one for NULL; or NULL. */
const char *model_chat_template(const bough_model *model, const char *name);

enum { N_NAMED_TOKENS = 4 };

/* A token that templates know as a variable, such as `bos_token`. */
struct named_token {
    const char *name;
    bough_token token; /* BOUGH_NO_TOKEN if the model has none */
};

void model_named_tokens(const bough_model *model, struct named_token tokens[N_NAMED_TOKENS]);

#endif
