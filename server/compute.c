#include "compute.h"

struct turn {
    struct call *call;
    void (*work)(struct call *call, void *user);
    void *user;
};

/* An encoder's callback is set once, so this is how it finds the request that it works for. */
static _Thread_local struct call *served;

bool server_should_abort(void *unused)
{
    (void)unused;
    return served && !call_is_wanted(served);
}

static void take_turn(bough_tree *tree, void *user)
{
    (void)tree;
    const struct turn *turn = user;
    served = turn->call;
    if (call_is_wanted(turn->call)) turn->work(turn->call, turn->user);
    served = NULL;
}

static enum scheduler_answer take_turn_alone(struct server *server, struct turn *turn)
{
    bool has_room = server->n_waiting++ < server->options.max_queue;
    if (has_room) pthread_mutex_lock(&server->cores);
    server->n_waiting--;
    if (!has_room) return SCHEDULER_BUSY;
    take_turn(NULL, turn);
    pthread_mutex_unlock(&server->cores);
    return SCHEDULER_OK;
}

bool compute(struct call *call, void (*work)(struct call *call, void *user), void *user)
{
    struct turn turn = {call, work, user};
    struct scheduler *scheduler = call->server->models.scheduler;
    enum scheduler_answer answer = scheduler ? scheduler_call(scheduler, take_turn, &turn)
                                             : take_turn_alone(call->server, &turn);
    static const struct scheduler_error refusal = {BOUGH_EENGINE, "the scheduler refused"};
    return call_check_queue(call, NULL, answer, &refusal);
}
