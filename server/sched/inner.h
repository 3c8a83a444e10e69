/* The scheduler and its tasks, as the files of this folder see them.
 *
 * The loop's thread alone touches the tree. It meets the other threads in the two `shared` structs,
 * under the scheduler's one lock, which is never held during model work. */
#ifndef SERVER_SCHED_INNER_H
#define SERVER_SCHED_INNER_H

#include "sched/cache.h"
#include "sched/clock.h"
#include "sched/kept.h"

#include <pthread.h>
#include <sys/param.h>
#include <sys/queue.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        bough_status tried = (call);                                                               \
        if (tried != BOUGH_OK) return tried;                                                       \
    } while (0)

/* One allocation, with the text after the alternatives. */
struct event {
    STAILQ_ENTRY(event) link;
    struct task_event shown;
    bough_choice top[];
};

STAILQ_HEAD(events, event);

/* Between passes, one that is not finished has exactly one token pending. A kept one may start with
 * any number. */
struct choice {
    bough_branch branch;
    bough_text_cursor cursor;
    size_t n_before; /* its first token */
    size_t n_tokens, max_tokens;
    const bough_token *script; /* see struct growth */
    bool finished;
};

enum place {
    PLACE_NEW,
    PLACE_WAITING, /* in the list of that name, */
    PLACE_ACTIVE,  /* likewise */
    PLACE_PAUSED,
    PLACE_ENDED
};

struct task {
    struct scheduler *scheduler;
    struct task_request request;
    struct units prompt;
    double submitted_at;
    struct event *lent; /* the reader's own: what task_next() gave last */

    struct {
        pthread_cond_t changed;
        struct events events;
        size_t n_events;
        bool cancelled;
        bool queued;   /* it counts against max_queue */
        bool released; /* the loop is done with it, and the rest is the reader's */
    } shared;

    TAILQ_ENTRY(task) in_all, in_place;
    enum place place;
    uint64_t placed_at; /* in passes */
    bool was_admitted;
    bool cancelled; /* these two are as of the last look at `shared` */
    size_t n_unread;
    struct events outbox; /* not shared yet */
    size_t n_outbox;
    double next_wake_at; /* of its reader */
    struct task_event last;
    struct scheduler_error error;
    struct task_usage usage;

    /* First its prompt is read into `stem`. */
    bough_branch stem;
    size_t n_read;
    bool extends;        /* it has other tokens before the prompt, and so is nothing to share */
    struct task *leader; /* NULL, or who is reading the first `n_led` units of it */
    size_t n_led;

    /* Then it has choices, or a search. */
    struct choice *choices;
    size_t n_unfinished;
    size_t max_tokens; /* the request's, or what the context leaves */
    bough_search *search;
    bool is_fresh; /* none of them has been decoded yet */

    size_t n_seats; /* branches in the next pass, */
    size_t max_seats;
    size_t n_to_read; /* and prompt units */
};

TAILQ_HEAD(tasks, task);

struct call {
    STAILQ_ENTRY(call) link;
    scheduler_call_fn function;
    void *user;
    bool over;
};

struct scheduler {
    struct scheduler_options options;
    bough_model *model;
    bough_tree_info sizes;
    size_t n_context;
    uint64_t salt; /* of the hashes of blocks */
    pthread_t thread;
    pthread_mutex_t lock;

    struct {
        pthread_cond_t news;    /* for the loop, with has_news */
        pthread_cond_t retired; /* a call is over */
        struct tasks arrivals;
        STAILQ_HEAD(, call) calls;
        size_t n_queued;
        bool has_news, stopping;
        struct scheduler_stats stats;
    } shared;

    bough_tree *tree;
    struct cache cache;
    struct keeper keeper; /* zeros without one */
    double tend_at;
    struct tasks all;
    struct tasks waiting; /* in the order of their turns */
    struct tasks active;  /* in the order of admission */
    size_t n_active;
    bool room_was_freed; /* since seats were last given out */
    double next_call_at;
    struct scheduler_stats stats;

    float *mask;              /* [n_vocab] */
    bough_token *pending;     /* [n_cells], for the runs of a pass */
    float *prompt_logprobs;   /* [n_batch] */
    bough_choice *prompt_top; /* [n_batch, TASK_MAX_TOP] */
};

/* ---- scheduler.c ------------------------------------------------------------------------- */

void condition_init(pthread_cond_t *condition);

/* With the lock held. False once `deadline`, from clock_seconds() or infinity, has passed. */
bool condition_wait(struct scheduler *scheduler, pthread_cond_t *condition, double deadline);

/* With the lock held. */
void scheduler_wake(struct scheduler *scheduler);

/* With the lock held. Counts one more task or call in, if it may come. */
enum scheduler_answer scheduler_let_in(struct scheduler *scheduler);

__attribute__((format(printf, 3, 4))) void
scheduler_error_set(struct scheduler_error *error, bough_status status, const char *format, ...);

/* ---- loop.c ------------------------------------------------------------------------------ */

/* The thread's function; `user` is the scheduler. */
void *loop_run(void *user);

/* Lets go of the task's branches. A status but BOUGH_OK is that of the last call that failed. */
void task_end(struct task *task, bough_status status);

/* ---- task_events.c ----------------------------------------------------------------------- */

/* Copies the event, with its text and alternatives, to the outbox, and adds the token's bytes. */
bough_status task_send(struct task *task, struct task_event event);

void events_free(struct events *events);

/* ---- admit.c ----------------------------------------------------------------------------- */

/* Has the library check the request's settings, and settles its seed. */
bough_status task_check(struct task *task);

/* To the end of a list; but one that has had to leave before its turn was over waits in front. */
void task_move(struct task *task, enum place place, bool in_front);

/* Gives the cache as much of the prompt as has been read. */
void task_cache_stem(struct task *task);

void task_drop_stem(struct task *task);

void admit_tasks(struct scheduler *scheduler);

/* ---- seats.c ----------------------------------------------------------------------------- */

static inline bool task_is_reading(const struct task *task)
{
    return !task->choices && !task->search;
}

/* Lists the first `most` of the branches that it has to decode, and returns how many. */
size_t task_branches(struct task *task, bough_branch *branches, size_t most);

/* Whether there are sequences and cells for one seat each, for the active tasks and this one. */
bool seats_have_room(struct scheduler *scheduler, struct task *newcomer);

/* Sets n_seats for the active tasks, and sends some back if their cells no longer fit. */
void seats_assign(struct scheduler *scheduler);

/* ---- pass.c ------------------------------------------------------------------------------ */

void pass_run(struct scheduler *scheduler);

/* ---- replies.c --------------------------------------------------------------------------- */

/* Gives a branch the request's settings and bias. */
bough_status task_configure(const struct task *task, bough_branch branch);

/* Each may end the task. The first is for one whose prompt has been read, and the second for one
 * whose seats have been decoded. */
void replies_open(struct task *task);
void replies_advance(struct task *task);

bough_status replies_open_search(struct task *task, bough_branch branch);
bough_status replies_finish(struct task *task, struct choice *choice, bough_finish reason);

/* Before each pass that it is active for. */
void replies_prepare(struct task *task);

/* Ends its choices or its search. Finished choices go to the cache. */
void replies_close(struct task *task);

#endif
