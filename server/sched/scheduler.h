/* The scheduler: one thread that owns a tree and decodes the requests of many threads together.
 * It knows nothing of HTTP or JSON. docs/scheduling.md explains how it decides.
 *
 * Any thread may call these functions. A task is used from one thread at a time, except for
 * task_cancel(). */
#ifndef SERVER_SCHED_SCHEDULER_H
#define SERVER_SCHED_SCHEDULER_H

#include "bough.h"

struct scheduler;
struct task;
struct task_hooks;

struct scheduler_error {
    bough_status status;
    char message[512];
};

/* ---- The scheduler ------------------------------------------------------------------------ */

struct scheduler_options {
    /* n_sequences is also how many choices take part in one pass. The default of max_parked_bytes
     * is 1 GiB here, and the cache gives way at three quarters of it. */
    bough_tree_options tree;
    size_t max_queue; /* tasks and calls that may wait for their first turn: 256 */
    /* Prompt tokens in a pass that also carries running replies: 64. It bounds their pause. */
    size_t prefill_chunk;
    /* A task that has run for this many passes makes way for one that has waited as long: 512. */
    uint64_t turn_passes;
    /* Prompts and replies stay cached for this long: 600 s. At 0 only simultaneous tasks share. */
    double cache_seconds;
    size_t max_cached_tokens; /* beyond them the oldest go first; 0 is eight times the cells */
    size_t max_backlog;       /* unread events at which a task waits for its reader: 1,024 */
};

void scheduler_options_init(struct scheduler_options *options);

/* Makes the tree and starts the thread, which blocks all signals. NULL on failure. */
struct scheduler *scheduler_create(bough_model *model, const struct scheduler_options *options,
                                   struct scheduler_error *error);

/* Every task has to be freed first. Accepts NULL. */
void scheduler_free(struct scheduler *scheduler);

/* The most positions that a prompt and its reply can have: the model's context or the cells. */
size_t scheduler_context(const struct scheduler *scheduler);

/* ---- Tasks --------------------------------------------------------------------------------- */

#define TASK_MAX_CHOICES 128
#define TASK_MAX_TOP 20
#define TASK_NO_LIMIT SIZE_MAX

/* The struct is copied. What it points to is borrowed until task_free() has returned. */
struct task_request {
    /* The prompt: one segment of tokens, or a stream as from bough_chat_lay_out(). A block of rows
     * is matched in the cache by a hash of its content, so a picture needs no key. */
    const bough_segment *segments;
    size_t n_segments;

    size_t n_choices;        /* 1. Choice i draws as branch i of `bough run` does for the seed */
    size_t max_tokens;       /* of each choice; may be 0. TASK_NO_LIMIT: until the context ends */
    bough_sampling sampling; /* without a seed it gets a fresh one */
    const bough_bias_entry *bias;
    size_t n_bias;
    bough_grammar *grammar; /* may be NULL */
    bough_tracker *tracker; /* may be NULL; its stop strings end a choice and are left out */
    bool spell_control;     /* texts spell out control tokens, as BOUGH_TEXT_CONTROL does */

    size_t n_top;      /* alternatives with each token, up to TASK_MAX_TOP: 0 */
    bool score_prompt; /* send TASK_PROMPT events. The prompt is then read anew; not with rows */

    /* NULL, or search instead of sampling. `max_tokens` above replaces its own unless that is
     * TASK_NO_LIMIT. There are no TASK_TOKEN events: the best n_choices candidates, which may be
     * fewer, each come whole in a TASK_FINISH. */
    const bough_search_options *search;

    /* Its reader needs no token at once: task_next() may then wait out its time although events
     * have come, until they are many or the task has ended. */
    bool is_patient;

    /* NULL, or asked before each pass, on the scheduler's thread; true cancels the task. That
     * spares the submitting thread from waking to look, which takes a core from the model. */
    bough_abort_fn should_abort;
    void *abort_user;

    const struct task_hooks *hooks; /* NULL, or see kept.h. There may then be no prompt */
    void *user;
};

void task_request_init(struct task_request *request);

enum scheduler_answer {
    SCHEDULER_OK,
    SCHEDULER_REFUSED, /* see the error: BOUGH_ECONTEXT, for a prompt that cannot fit */
    SCHEDULER_BUSY     /* the queue is full */
};

/* Never waits for the model. `error` is filled for every answer but SCHEDULER_OK. */
enum scheduler_answer scheduler_submit(struct scheduler *scheduler,
                                       const struct task_request *request, struct task **task,
                                       struct scheduler_error *error);

/* A token with its log-probability and the likeliest in its place, best first. All are under the
 * raw logits, and finite but for the prompt's first token, which has NaN and no alternatives. */
struct task_token {
    bough_token id;
    const char *bytes; /* as from bough_token_get_bytes() */
    size_t n_bytes;
    float logprob;
    const bough_choice *top;
    size_t n_top;
};

struct task_usage {
    size_t n_prompt;    /* tokens and rows, */
    size_t n_cached;    /* and those of them that were not read for this task */
    size_t n_generated; /* over all choices, without end tokens; for a search, all that it tried */
};

/* A task's last event is TASK_DONE or TASK_FAILED. Settings that the library refuses fail it with
 * its first event, so wait for one before answering. */
enum task_event_kind {
    TASK_PROMPT, /* `token`: each of the prompt's, in order, before all else */
    TASK_TOKEN,  /* `choice`, `token` and `text`. An end token is not sent */
    TASK_FINISH, /* `choice`, `finish` and the rest of its `text`; once for each choice */
    TASK_NOTE,   /* `text`, from a hook */
    TASK_DONE,   /* `usage` */
    /* `error`. BOUGH_EINVAL, BOUGH_ENOTOKEN and BOUGH_ELIMIT come from the request itself, and
     * BOUGH_EABORTED from task_cancel() or its should_abort. */
    TASK_FAILED
};

struct task_event {
    enum task_event_kind kind;
    size_t choice;
    struct task_token token;
    /* The text that this event settles, often empty: whole characters that are known not to start
     * a stop string. Never NULL, and ends in a NUL. */
    const char *text;
    size_t n_text_bytes;
    bough_finish finish;              /* BOUGH_FINISH_STOP or BOUGH_FINISH_LENGTH */
    const bough_candidate *candidate; /* of a search, else NULL; lasts as long as the task */
    struct task_usage usage;
    const struct scheduler_error *error;
};

/* Takes the next event, whose pointers last until the next call. False if none came in time; 0
 * does not wait. The last event is given again and again. */
bool task_next(struct task *task, int timeout_ms, struct task_event *event);

/* Ends the task before the next pass, unless it has ended. Does not wait. */
void task_cancel(struct task *task);

/* Cancels, waits until the scheduler has let go of the task, and frees it. Accepts NULL. */
void task_free(struct task *task);

/* ---- Other work for the cores ------------------------------------------------------------- */

/* It may use an encoder or a projector, which so need no lock, and branches of its own in `tree`.
 * bough_last_error() is that of the scheduler's thread: read it inside the function. */
typedef void (*scheduler_call_fn)(bough_tree *tree, void *user);

/* Runs `call` on the scheduler's thread between two passes, and returns when it has run. Calls go
 * in order, and get at most half of the time while tasks run. Replies pause during one, so cut long
 * work into several. */
enum scheduler_answer scheduler_call(struct scheduler *scheduler, scheduler_call_fn call,
                                     void *user);

/* ---- Counters ----------------------------------------------------------------------------- */

#define SCHEDULER_N_BUCKETS 12

/* The upper bounds of the histogram below, in seconds, ascending. */
extern const double scheduler_bucket_seconds[SCHEDULER_N_BUCKETS];

struct scheduler_stats {
    /* As of the last pass. */
    bough_tree_info tree;   /* its branches and cells include the cache's */
    size_t n_queued;        /* tasks and calls that wait for their first turn */
    size_t n_running;       /* tasks that were admitted and have not ended, */
    size_t n_paused;        /* and those of them that wait for their reader */
    size_t n_task_branches; /* branches that tasks hold, and not the cache or the keeper */
    size_t n_cache_entries;
    size_t n_cache_tokens; /* a shared one counts once */

    /* Since the start. */
    uint64_t n_done;
    uint64_t n_failed;
    uint64_t n_cancelled;
    uint64_t n_prompt_tokens; /* of the prompts that were read to their end, */
    uint64_t n_cached_tokens; /* and those of them that came from the cache */
    uint64_t n_generated_tokens;
    uint64_t n_passes;
    uint64_t n_preemptions; /* times that a running task had to make way for others */

    /* From submission to a task's first token: counts at or below each bound, of all, and sum. */
    uint64_t first_token_buckets[SCHEDULER_N_BUCKETS];
    uint64_t n_first_tokens;
    double first_token_seconds;
};

/* Never waits for the model. */
void scheduler_get_stats(struct scheduler *scheduler, struct scheduler_stats *stats);

#endif
