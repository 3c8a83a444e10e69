/* What the requests of one server share. */
#ifndef SERVER_STATE_H
#define SERVER_STATE_H

#include "guard.h"
#include "server.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

struct server {
    struct server_options options;
    struct server_models models;
    struct guard guard;
    time_t started;

    int listener; /* -1 once it is the daemon's */
    char url[128];
    struct MHD_Daemon *daemon;
    atomic_int n_connections, n_calls;
    atomic_bool draining, aborting;

    struct forest *forest; /* the scheduler's; NULL without one */
    struct tally *tally;
    struct picture_cache *pictures;
    bough_judge *judge; /* made at its first use, inside compute() */

    pthread_mutex_t cores; /* for compute(), where there is no scheduler */
    atomic_int n_waiting;
};

#endif
