/* One HTTP request, as a route sees it. A route runs on its connection's thread, and may wait. */
#ifndef SERVER_CALL_H
#define SERVER_CALL_H

#include "state.h"
#include "text.h"

enum {
    STATUS_GONE = 499, /* never sent: the client left first */
    WATCH_MS = 5,      /* how often a waiting route looks whether it has */
    /* With one task, the scheduler watches the client and wakes the route. Only a server that gives
     * up does not. */
    LONE_WAIT_MS = 250
};

/* The first thing that went wrong, as OpenAI's error object has it. */
struct fault {
    unsigned status;  /* 0 while all is well */
    const char *code; /* static, or NULL */
    char param[160];
    char message[1024];
};

struct call {
    struct server *server;
    const struct route *route; /* NULL if there is none for it */
    char capture[256];         /* what the "*" of the route's path stands for */
    json_t *body;              /* of a POST: an object */
    struct fault fault;
    char note[96]; /* for the log; none of the user's text */

    /* The route's own, released when the request has ended in whatever way. */
    void *state;
    void (*release)(void *state);

    /* The rest is for http.c and call.c. */
    struct MHD_Connection *connection;
    int socket;
    const char *origin; /* to name in the answer's headers, or NULL */
    char allow[64];     /* the methods of its path, for 405 and OPTIONS */
    unsigned status;    /* that was answered with, or 0 */
    bool closes;        /* the connection ends with it */
    bool is_read;       /* to its body's end */
    double started;     /* by clock_seconds() */
    struct text received, unsent;
    size_t n_received, n_sent;
    bool (*more)(struct call *call);
};

/* These note a fault, unless there is one already, and return false. A route that returns without
 * an answer is answered with its fault. `param` may be NULL. */
__attribute__((format(printf, 4, 5))) bool call_fail(struct call *call, unsigned status,
                                                     const char *code, const char *format, ...);
__attribute__((format(printf, 3, 4))) bool call_refuse(struct call *call, const char *param,
                                                       const char *format, ...);
bool call_out_of_memory(struct call *call);

/* True for BOUGH_OK. What the input causes is a 400 for `param`, and the rest is the server's own
 * fault. A NULL `message` is bough_last_error(). */
bool call_check(struct call *call, const char *param, bough_status status, const char *message);

/* With 503. */
bool call_fail_stopping(struct call *call);

/* As call_check() for a scheduler's answer, where only SCHEDULER_REFUSED needs the error. */
bool call_check_queue(struct call *call, const char *param, enum scheduler_answer answer,
                      const struct scheduler_error *error);

static inline bool call_is_well(const struct call *call)
{
    return call->fault.status == 0;
}

/* False, with a fault, once the client has left or the server gives up on its requests. */
bool call_is_wanted(struct call *call);

/* A task's `should_abort`: it only looks at the socket, so any thread may ask. */
bool call_has_left(void *call);

/* Answers with a value or a text, and gives up the caller's hold on it. */
void call_send_json(struct call *call, json_t *value);
void call_send_text(struct call *call, unsigned status, const char *type, struct text *text);
void call_send_fault(struct call *call);

/* Answers with server-sent events: those added so far, and then what `more` adds, which is called
 * whenever all have been sent and until it returns false. A fault becomes the last event. */
void call_send_stream(struct call *call, bool (*more)(struct call *call));
void call_add_event(struct call *call, json_t *value);

#endif
