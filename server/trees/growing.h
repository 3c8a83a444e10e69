/* A request to generate or grow. grow.c reads it and chooses the branches, shoots.c follows each as
 * it grows, and searching.c runs a search in their place. */
#ifndef SERVER_TREES_GROWING_H
#define SERVER_TREES_GROWING_H

#include "trees/job.h"

/* One branch as it grows. */
struct shoot {
    struct node *node; /* NULL once it is released */
    bool is_new;       /* the request has made it */
    size_t n_before;
    bough_text_cursor cursor;
    const bough_candidate *candidate; /* NULL, or the result of a search that it spells out */
};

struct growing {
    struct job job;
    bool takes_leaves; /* the route is "grow" */
    const char *ids[TASK_MAX_CHOICES];
    size_t n_ids;
    json_t *choices; /* of a whole answer, by id */

    /* The hooks' own. */
    struct node *searched; /* busy while a search runs from it */
    struct shoot shoots[TASK_MAX_CHOICES];
    size_t n_shoots;
    struct tree *tree;  /* it cannot end while one of its branches is this task's */
    double began, told; /* by clock_seconds() */
    double telling_seconds;
};

/* These run on the scheduler's thread, and leave a failure in the job's inner call. */

/* Gives `branch` the node's settings, with the request's over them. */
bough_status shoot_configure(const struct growing *growing, const struct node *node,
                             bough_branch branch);

/* Claims the node, or a new child of it, which is NULL after a failure. */
void shoot_add(struct growing *growing, struct node *node, size_t max_tokens);
struct shoot *shoot_sprout(struct growing *growing, struct node *parent, size_t max_tokens);

/* Hands all that were added to the scheduler. */
void shoots_start(struct growing *growing);

void searching_start(struct growing *growing, struct node *node, size_t max_tokens);

/* The task's hooks; `user` is the struct growing. */
bough_status shoots_advance(const struct task_event *event, void *user);
void shoots_end(const struct task_usage *usage, bool failed, void *user);
bough_status searching_step(bough_search *search, void *user);

#endif
