/* A user's turn in a chat, as the stream that the model gets for it. */
#ifndef BOUGH_CLI_TURN_H
#define BOUGH_CLI_TURN_H

#include "chat_flags.h"

struct turn {
    const struct input *input; /* the user's message */
    const char *messages;      /* NULL, or a JSON array that takes the place of the input's text */
    const char *system;        /* NULL, or what comes first unless the messages have their own */
    const bough_attachment *pictures; /* they start the user's first message */
    size_t n_pictures;
    bool continues; /* as in bough_chat_options */
};

/* Both return exit codes. */

/* Compiles the template, unless `*chat_template` is set already. `advice` is for a model that has
 * none. */
int turn_prepare(const struct chat_choice *choice, bough_model *model, const char *advice,
                 bough_template **chat_template);

/* Up to where the reply starts. The segments are for bough_free(); without pictures there is one.
 */
int turn_lay_out(const struct chat_choice *choice, const bough_template *chat_template,
                 const struct turn *turn, bough_segment **segments, size_t *n_segments);

#endif
