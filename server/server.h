/* An HTTP server with OpenAI's routes. docs/server.md describes what it answers. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "sched/scheduler.h"

/* What the routes run on. All is borrowed, and any part may be NULL: its routes then say so. */
struct server_models {
    const char *name; /* of the main model, which need not generate */
    bough_model *model;
    struct scheduler *scheduler;
    bough_projector *projector;
    const bough_template *chat_template;
    const char *template_error; /* why there is none */
    const char *variables;      /* for it, as a JSON object; a request may set others */
    const bough_tree_options *judge_options; /* with no reranker, `model` judges in such a tree */

    const char *embedder_name, *reranker_name;
    bough_encoder *embedder, *reranker;
};

struct server_options {
    const char *host;
    int32_t port;                              /* 0 takes a free one */
    const char *api_key;                       /* may be NULL */
    const char *const *origins, *const *hosts; /* that are let in besides its own; "*" is any */
    size_t n_origins, n_hosts;

    size_t max_body_bytes;
    int32_t max_choices; /* of one request, over all of its prompts */
    int32_t max_connections;
    int32_t max_queue;
    int32_t idle_seconds; /* for which a client may neither send nor read while it is its turn */

    /* Of the trees that outlive a request. Branches and tokens count for each. */
    int32_t max_trees, max_tree_branches, max_tree_tokens;
    float tree_seconds; /* without a request, after which one expires */
    size_t max_upload_bytes;

    bool strict; /* refuse fields that are not known */
    bool quiet;  /* log no requests */
};

struct server;

void server_options_init(struct server_options *options);

/* Takes the address, so that a mistake in it shows before any model is loaded. What `options` point
 * to is borrowed. NULL on failure, with the cause in `error`. */
struct server *server_create(const struct server_options *options, char *error, size_t capacity);

/* Answers requests from now on, on threads of its own. */
bool server_start(struct server *server, const struct server_models *models);

/* "http://127.0.0.1:8080", with the port that it got. */
const char *server_url(const struct server *server);
bool server_is_loopback(const struct server *server);

/* From now on new requests get 503. Says whether the earlier ones have ended within the time. */
bool server_drain(struct server *server, int timeout_ms);

/* Ends the requests that are left with an error, and closes all connections. Accepts NULL. */
void server_free(struct server *server);

/* The `should_abort` of encoders and projectors: whether their request is wanted no more. */
bool server_should_abort(void *unused);

#endif
