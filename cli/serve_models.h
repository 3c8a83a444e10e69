/* The models of `bough serve`: the flags that choose them, and loading them. */
#ifndef BOUGH_CLI_SERVE_MODELS_H
#define BOUGH_CLI_SERVE_MODELS_H

#include "chat_flags.h"
#include "model.h"
#include "server.h"

struct serve_choice {
    struct model_choice main;
    const char *alias, *embedder, *reranker;
    bough_pooling pooling;
    struct chat_choice chat;
    const char *projector;
    bool no_projector;
    int32_t max_edge, max_rows;
    struct scheduler_options scheduler;
};

extern const struct flag serve_model_flags[]; /* into a struct serve_choice */

/* Starts zeroed. Release it after a failure too, and after the server. */
struct serve_models {
    struct server_models lent;
    struct input template_source;
    bough_template *chat_template;
    bough_tree_options judge_options;
    char template_error[512];
};

/* Returns an exit code. */
int serve_models_load(const struct serve_choice *choice, struct serve_models *models);
void serve_models_release(struct serve_models *models);

#endif
