/* The log-probabilities of several texts after one prompt. */
#ifndef BOUGH_CLI_SCORE_CHOICES_H
#define BOUGH_CLI_SCORE_CHOICES_H

#include "bough.h"

struct choice {
    size_t index;
    size_t line; /* in the source, or 0 */
    const char *text;
    size_t n_bytes;

    bough_token *tokens; /* these two have n_tokens items */
    float *logprobs;
    size_t n_tokens;
    double end_logprob; /* of any end token after them */
    double logprob;     /* the sum */

    double score, probability; /* for the caller */
};

/* It owns the model and the array of choices. Release it after a failure too. */
struct scoring {
    bough_model *model;
    const bough_token *prompt;
    size_t n_prompt_tokens; /* at least 1 */
    struct choice *choices;
    size_t n_choices;
    const char *source; /* the file of the choices, for messages */
    bool with_end;
};

void scoring_release(struct scoring *scoring);

/* These two return exit codes. */

/* Tokenises each choice as it would be in one text with the prompt. If that changes the prompt's
 * last tokens for any of them, those leave the prompt and start every choice. */
int scoring_tokenize(struct scoring *scoring);

/* Sizes in `options` that are 0 are fitted to the job. */
int scoring_decode(struct scoring *scoring, bough_tree_options options);

#endif
