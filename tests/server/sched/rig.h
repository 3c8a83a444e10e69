/* One scheduler at a time on a tiny model, clients for it, and a plain tree to check them against.
 * Every helper fails the test if its call fails. */
#ifndef BOUGH_TESTS_SCHED_RIG_H
#define BOUGH_TESTS_SCHED_RIG_H

#include "base/util.h"
#include "sched/scheduler.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <stdatomic.h>

#define TOLERANCE 0.02 /* how far logits may move with the shape of a batch */

extern bough_model *model;
extern struct scheduler *scheduler;

/* What the shared passes were given. Reset by rig_open(). */
extern struct spy {
    atomic_size_t n_tokens;
    atomic_size_t most_mixed; /* in a pass with both a run of one token and a longer one */
    atomic_int poison;        /* a pass with a longer run that starts with this token fails */
} spy;

/* The defaults, with one thread. */
struct scheduler_options sized(int32_t n_cells, int32_t n_sequences);

/* Closing checks that no task has left a branch behind. */
void rig_open(enum tiny_kind kind, struct scheduler_options options);
void rig_close(void);
int rig_teardown(void **state);
#define RUN(tests) (cmocka_run_group_tests(tests, NULL, rig_teardown))

struct scheduler_stats stats(void);

/* Polls until the condition holds, for a minute at most. */
#define AWAIT(condition)                                                                           \
    for (int n_naps = 0; !(condition); nap()) CHECK(n_naps++ < 60000, "never: %s", #condition)
void nap(void);

/* Once it returns, the loop stands still before its next pass until it is allowed some; -1 is any
 * number. Allowing `n` returns when they are over and the loop stands again. */
void passes_hold(void);
void passes_allow(int n);

enum { MAX_CHOICES = 8, MAX_SEGMENTS = 8, N_TOP = 3, IMAGE_ROWS = 6 };

struct seen {
    bough_token tokens[TINY_CONTEXT];
    float logprobs[TINY_CONTEXT];
    bough_choice top[TINY_CONTEXT][N_TOP]; /* as many as were sent */
    size_t n_tokens;
    char text[8 * TINY_CONTEXT];
    bough_finish finish;
};

struct client {
    struct task_request request;
    bough_segment segments[MAX_SEGMENTS];
    bough_token prompt[2 * TINY_CONTEXT];
    size_t n_prompt; /* tokens */
    float rows[MAX_SEGMENTS][IMAGE_ROWS * TINY_WIDTH];

    struct task *task;
    struct seen choices[MAX_CHOICES], echo;
    bool ended;
    struct task_usage usage;
    struct scheduler_error error;
};

/* With an empty prompt, the seed, and the end token banned. It lasts until rig_close(). */
struct client *client_new(size_t max_tokens, uint64_t seed);

/* These add to its prompt. Words and pictures depend on `salt`, and two salts start differently. */
struct client *with_tokens(struct client *client, const bough_token *tokens, size_t n);
struct client *with_words(struct client *client, int salt, size_t n);
struct client *with_image(struct client *client, int salt);

/* The grammar lasts as long as the client. */
struct client *with_gbnf(struct client *client, const char *text);

enum scheduler_answer try_submit(struct client *client);
struct client *submit(struct client *client);

/* All of them arrive between the same two passes. */
void submit_together(struct client **group, size_t n);

/* Takes up to `most` events that are there now; and all of them, to the end. */
void read_some(struct client *client, size_t most);
struct client *read_all(struct client *client);

/* Submits it, reads it all and checks it as below. */
struct client *serve(struct client *client);

/* Runs the request alone in a plain tree, which has to agree with each log-probability, text and
 * reason to finish. Rounding may tip a close draw, so it is made to follow the client's tokens, and
 * the count of the draws where it would not have is returned. */
size_t count_other_draws(const struct client *client);

/* The task is done, and one draw in 20 differs at most. */
void expect_unshared_result(const struct client *client);

/* Its TASK_PROMPT events are those of a plain tree. */
void expect_unshared_scores(const struct client *client);

/* Its first choice is the best of the same search in a plain tree. */
void expect_unshared_search(const struct client *client);

void reference_close(void);

#endif
