/* A user's message as tokens, for commands that lay out one at a time. */
#ifndef BOUGH_CLI_TURN_H
#define BOUGH_CLI_TURN_H

#include "chat_flags.h"

/* Starts zeroed. Read `source` with chat_read(). */
struct turns {
    struct chat_choice choice;
    const char *system; /* NULL, or what comes before a first message */
    struct input source;
    bough_template *chat_template; /* compiled for the first turn */
};

void turns_release(struct turns *turns);

/* Up to where the reply starts; `continues` is as in bough_chat_options. `advice` is for a model
 * without a template. The run is for bough_free(). Returns an exit code. */
int turns_lay_out(struct turns *turns, bough_model *model, const char *text, size_t n_bytes,
                  bool continues, const char *advice, bough_segment **run);

#endif
