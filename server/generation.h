/* Runs a request's prompts on the scheduler, and answers whole or as a stream. */
#ifndef SERVER_GENERATION_H
#define SERVER_GENERATION_H

#include "choice.h"

struct generation;

/* How a route words its answers. */
struct voice {
    const char *id_prefix, *object, *chunk_object;
    const char *prompt_key; /* the field that is blamed for a prompt */

    /* Takes a TASK_PROMPT; may be NULL if the route never asks for one. */
    void (*score_prompt)(struct generation *generation, size_t prompt,
                         const struct task_token *token);
    /* Before a choice's first event. */
    void (*start)(struct generation *generation, struct choice *choice);
    /* In a stream, after each of its events: adds chunks for what is new. */
    void (*send)(struct generation *generation, struct choice *choice);
    /* The item of "choices" in a whole answer. */
    json_t *(*describe)(struct generation *generation, struct choice *choice);
    /* Frees what the route's own struct holds, which starts with the generation. */
    void (*release)(struct generation *generation);
};

struct generation {
    struct call *call;
    const struct voice *voice;
    struct settings settings;
    char id[48];
    time_t created;

    struct task *tasks[TASK_MAX_CHOICES]; /* one for each prompt */
    bool is_done[TASK_MAX_CHOICES];
    size_t n_prompts, n_done;
    struct choice *choices; /* [n_prompts, n_choices] */
    struct task_usage usage;
};

/* False, with a fault, if the server's model does not generate. */
bool generation_is_possible(struct call *call);

/* Makes the call's state: a zeroed struct of `size` bytes that starts with a generation. NULL, with
 * a fault, without memory or a model that generates. */
void *generation_create(struct call *call, const struct voice *voice, size_t size);

/* Queues the next prompt, whose segments have to last until the voice's release. */
bool generation_submit(struct generation *generation, const bough_segment *segments,
                       size_t n_segments);

/* Waits for the prompts. A stream starts only with their first token, so that a request that is
 * refused gets its status. */
void generation_answer(struct generation *generation);

/* Takes the caller's hold on the item of "choices". */
void generation_add_chunk(struct generation *generation, json_t *choice);

#endif
