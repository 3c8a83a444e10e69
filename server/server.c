#include "http.h"
#include "metrics.h"
#include "pictures.h"
#include "sched/clock.h"
#include "trees/routes.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FAREWELL_MS = 1000 }; /* for the requests that are cut short to send their errors */

void server_options_init(struct server_options *options)
{
    *options = (struct server_options){.host = "127.0.0.1",
                                       .port = 8080,
                                       .max_body_bytes = (size_t)16 << 20,
                                       .max_choices = TASK_MAX_CHOICES,
                                       .max_connections = 512,
                                       .max_queue = 256,
                                       .max_trees = 1024,
                                       .max_tree_branches = 4096,
                                       .max_tree_tokens = 1 << 17,
                                       .tree_seconds = 3600,
                                       .max_upload_bytes = (size_t)512 << 20,
                                       .idle_seconds = 60};
}

/* Returns NULL, or why it cannot. */
static const char *listen_at(struct server *server, const struct addrinfo *address)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    int listener = server->listener = socket(address->ai_family, SOCK_STREAM, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener, address->ai_addr, address->ai_addrlen) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&bound, &size))
        return strerror(errno);

    char host[96], port[8];
    int failure = getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                              NI_NUMERICHOST | NI_NUMERICSERV);
    if (failure) return gai_strerror(failure);
    bool is_v6 = address->ai_family == AF_INET6;
    snprintf(server->url, sizeof server->url, "http://%s%s%s:%s", is_v6 ? "[" : "", host,
             is_v6 ? "]" : "", port);
    return guard_init(&server->guard, &server->options, address->ai_addr) ? NULL : "OpenSSL failed";
}

/* Of a name's addresses, IPv4's is the one that every client tries. */
static const char *open_listener(struct server *server)
{
    char port[12];
    snprintf(port, sizeof port, "%d", server->options.port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses;
    int failure = getaddrinfo(server->options.host, port, &hints, &addresses);
    if (failure) return gai_strerror(failure);
    const struct addrinfo *address = addresses;
    while (address->ai_family != AF_INET && address->ai_next) address = address->ai_next;
    const char *cause = listen_at(server, address);
    freeaddrinfo(addresses);
    return cause;
}

struct server *server_create(const struct server_options *options, char *error, size_t capacity)
{
    struct server *server = malloc(sizeof *server);
    const char *cause = "out of memory";
    if (server) {
        *server = (struct server){.options = *options,
                                  .started = time(NULL),
                                  .listener = -1,
                                  .tally = tally_create(),
                                  .pictures = picture_cache_create()};
        pthread_mutex_init(&server->cores, NULL);
        if (server->tally && server->pictures) cause = open_listener(server);
    }
    if (!cause) return server;
    snprintf(error, capacity, "cannot listen on %s port %d: %s", options->host, options->port,
             cause);
    server_free(server);
    return NULL;
}

bool server_start(struct server *server, const struct server_models *models)
{
    server->models = *models;
    if (models->scheduler && !forest_start(server)) return false;
    server->daemon = http_start(server);
    if (server->daemon) server->listener = -1;
    return server->daemon;
}

const char *server_url(const struct server *server)
{
    return server->url;
}

bool server_is_loopback(const struct server *server)
{
    return server->guard.is_loopback;
}

bool server_drain(struct server *server, int timeout_ms)
{
    double start = clock_seconds();
    server->draining = true;
    while (server->n_calls > 0 && 1e3 * (clock_seconds() - start) < timeout_ms)
        nanosleep(&(struct timespec){.tv_nsec = WATCH_MS * 1000000L}, NULL);
    return server->n_calls == 0;
}

void server_free(struct server *server)
{
    if (!server) return;
    server->aborting = true;
    server_drain(server, FAREWELL_MS);
    if (server->daemon) http_stop(server->daemon);
    if (server->listener >= 0) close(server->listener);
    bough_judge_free(server->judge);
    picture_cache_free(server->pictures);
    tally_free(server->tally);
    pthread_mutex_destroy(&server->cores);
    free(server);
}
