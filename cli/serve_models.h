/* The models of `bough serve`: the flags that choose them, and loading them. */
#ifndef BOUGH_CLI_SERVE_MODELS_H
#define BOUGH_CLI_SERVE_MODELS_H

#include "chat_flags.h"
#include "projector_flags.h"
#include "server.h"

struct serve_choice {
    struct model_choice main;
    const char *alias, *embedder, *reranker;
    bough_pooling pooling;
    struct chat_choice chat;
    struct projector_choice projector;
    bool no_projector;
    struct scheduler_options scheduler;
};

extern const struct flag serve_model_flags[]; /* into a struct serve_choice */

/* After parsing: refuses flags that contradict each other, settles the batch, and reads the
 * template, which is for chat_release(). Returns an exit code. */
int serve_choice_settle(struct serve_choice *choice);

/* Starts zeroed. Release it after a failure too, and after the server. */
struct serve_models {
    struct server_models lent;
    bough_template *chat_template;
    bough_tree_options judge_options;
    char template_error[512];
};

/* Returns an exit code. */
int serve_models_load(const struct serve_choice *choice, struct serve_models *models);
void serve_models_release(struct serve_models *models);

#endif
