/* A job's prompt: its text, and the stream of tokens and pictures that the model gets for it. */
#ifndef BOUGH_CLI_PROMPT_H
#define BOUGH_CLI_PROMPT_H

#include "saved.h"

/* Starts zeroed. Release it after a failure too. */
struct prompt {
    struct input input;
    const char *messages; /* NULL, or a JSON array that takes the place of the input's text */
    bough_segment *segments;
    size_t n_segments;
    size_t n_cells, n_positions;
    bough_template *chat_template; /* compiled at the first chat */

    bool is_raw; /* then the segments are our own, and so are these runs of tokens in them */
    bough_token *runs[MAX_PICTURES + 1];
};

void prompt_release(struct prompt *prompt);

/* These three return exit codes. */

/* Reads the text from wherever it is. */
int prompt_read(const struct job *job, struct prompt *prompt);

/* Replaces the text with a copy of this one. */
int prompt_set(const struct job *job, const char *name, const char *text, size_t n_bytes,
               struct prompt *prompt);

/* Makes the stream anew, as a chat or raw, and checks that it fits the model and -c after the
 * longest saved leaf. A picture that is not encoded yet takes no room. */
int prompt_lay_out(const struct job *job, bough_model *model, const struct pictures *pictures,
                   const struct saved *saved, struct prompt *prompt);

bough_status prompt_place(const struct prompt *prompt, bough_tree *tree, bough_branch branch);

#endif
