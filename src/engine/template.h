/* The model's chat format, from llama.cpp's built-in list. */
#ifndef BOUGH_ENGINE_TEMPLATE_H
#define BOUGH_ENGINE_TEMPLATE_H

#include "bough.h"

/* A content that starts with this byte starts with a picture. UTF-8 never has it. */
#define TEMPLATE_PICTURE "\xFE"

/* Lays out the messages, up to the start of the reply, as a string that the caller frees.
 * Here each content is a C string, and its `n_bytes` is not read. */
bough_status template_render(const bough_model *model, const bough_message *messages,
                             size_t n_messages, char **text);

#endif
