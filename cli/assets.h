/* What a job's flags name, loaded and checked against the model. */
#ifndef BOUGH_CLI_ASSETS_H
#define BOUGH_CLI_ASSETS_H

#include "job.h"
#include "prompt.h"
#include "saved.h"
#include "stops.h"

/* Starts zeroed. All but `model` may stay so. */
struct assets {
    bough_model *model;
    bough_model *draft_model;
    bough_grammar *grammar;
    bough_bias_entry *biases; /* one for each --bias */
    bough_answer_pattern *answer;
    struct stops stops;
    struct saved saved;
    struct pictures pictures;
    struct prompt prompt; /* with --input, that of the line which was read last */
    bool has_grammar;     /* the new tokens are held to one: `grammar`, or a saved leaf's own */
};

/* Reads the prompt of a settled job, and loads the rest. Also sets what `job->tree` needs for
 * them, and with --load the number of branches. Returns an exit code. Release the assets after a
 * failure too. */
int assets_load(struct job *job, struct assets *assets);
void assets_release(struct assets *assets);

/* prompt_lay_out() for their own prompt. */
int assets_lay_out(const struct job *job, struct assets *assets);

#endif
