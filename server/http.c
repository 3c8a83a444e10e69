#include "http.h"

#include "metrics.h"
#include "routes.h"
#include "sched/clock.h"

#include <microhttpd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SPARE_CONNECTIONS = 64, /* past the limit, that are told so; further ones are just closed */
    LINGER_MS = 2000,
    STACK_BYTES = 8 << 20, /* the parsers recurse, and not every libc gives a thread this much */
    HEADER_BYTES = 64 << 10,
    MAX_DISCARDED_BYTES = 256 << 20,
    MAX_JSON_VALUES = 1 << 21 /* in one body; each takes Jansson up to some hundred bytes */
};

static const char *header(const struct call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

static bool has_flag(const struct call *call, unsigned flag)
{
    return call->route && (call->route->flags & flag);
}

/* ---- Letting a request in ---- */

static bool vet_browser(struct call *call)
{
    const struct guard *guard = &call->server->guard;
    const char *host = header(call, "Host"), *origin = header(call, "Origin");
    if (!guard_allows_host(guard, host))
        return call_fail(call, MHD_HTTP_FORBIDDEN, "host_not_allowed",
                         "the Host header names another machine; --allow-host lets a name in");
    if (!guard_allows_origin(guard, origin, host))
        return call_fail(
            call, MHD_HTTP_FORBIDDEN, "origin_not_allowed",
            "pages of this origin may not call the server; --allow-origin lets one in");
    call->origin = origin;
    return true;
}

static bool vet_load(struct call *call)
{
    const struct server *server = call->server;
    call->closes = MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                       ->socket_context;
    if (server->draining && call->route->run != route_metrics) return call_fail_stopping(call);
    if (!call->closes || has_flag(call, ROUTE_PROBE)) return true;
    return call_fail(call, MHD_HTTP_TOO_MANY_REQUESTS, "too_many_connections",
                     "too many connections (--max-connections %d); try again later",
                     server->options.max_connections);
}

static size_t size_limit(const struct call *call)
{
    const struct server_options *options = &call->server->options;
    return has_flag(call, ROUTE_UPLOAD) ? options->max_upload_bytes : options->max_body_bytes;
}

static bool vet_size(struct call *call, unsigned long long n_bytes)
{
    size_t limit = size_limit(call);
    return n_bytes <= limit ||
           call_fail(call, 413, "body_too_large", "the body is over %zu MiB (--max-%s)",
                     limit >> 20, has_flag(call, ROUTE_UPLOAD) ? "upload" : "body");
}

static const char *advise_on_path(const char *path)
{
    if (strcmp(path, "/v1/responses") == 0) return "have the client use /v1/chat/completions";
    bool has_base = strncmp(path, "/v1/", 4) == 0 && strncmp(path, "/v1/v1/", 7) != 0;
    return has_base ? "/openapi.json lists those that there are"
                    : "a client's base URL ends in one /v1";
}

/* All that the headers decide. A preflight carries no key. */
static bool vet(struct call *call, const char *method, const char *path)
{
    if (!vet_browser(call)) return false;
    if (strcmp(method, "OPTIONS") == 0 && call->origin && call->allow[0]) return true;
    if (!has_flag(call, ROUTE_OPEN) &&
        !guard_allows_key(&call->server->guard, header(call, "Authorization")))
        return call_fail(call, MHD_HTTP_UNAUTHORIZED, "invalid_api_key",
                         "the API key is wrong or missing; send 'Authorization: Bearer KEY'");
    if (!call->route && call->allow[0])
        return call_fail(call, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                         "this path takes %s", call->allow);
    if (!call->route)
        return call_fail(call, MHD_HTTP_NOT_FOUND, "unknown_url", "no such path; %s",
                         advise_on_path(path));
    const char *length = header(call, "Content-Length");
    return vet_load(call) && vet_size(call, length ? strtoull(length, NULL, 10) : 0);
}

/* ---- The body ---- */

static size_t count_values(const char *json, size_t n_bytes)
{
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < n_bytes; i++) {
        if (json[i] == '\\')
            i++;
        else if (json[i] == '"')
            quoted = !quoted;
        else if (!quoted)
            count += json[i] == ',' || json[i] == '[' || json[i] == '{';
    }
    return count;
}

static bool parse_body(struct call *call)
{
    if (call->n_received == 0 && has_flag(call, ROUTE_BRANCH)) text_add(&call->received, "{}", 2);
    if (call->received.failed) return call_out_of_memory(call);
    if (has_flag(call, ROUTE_UPLOAD)) return true;
    const char *json = call->received.bytes;
    size_t n_bytes = call->received.n_bytes;
    if (n_bytes == 0) return call_refuse(call, NULL, "the body is empty; it takes a JSON object");
    if (strncmp(json, "\xEF\xBB\xBF", 3) == 0) {
        json += 3;
        n_bytes -= 3;
    }
    if (count_values(json, n_bytes) > MAX_JSON_VALUES)
        return call_fail(call, 413, "body_too_large", "the body has over %d JSON values",
                         MAX_JSON_VALUES);
    json_error_t error;
    call->body = json_loadb(json, n_bytes, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    text_release(&call->received);
    if (!call->body && json_error_code(&error) == json_error_numeric_overflow)
        return call_refuse(call, NULL, "the body has a number past 64 bits: line %d, column %d: %s",
                           error.line, error.column, error.text);
    if (!call->body)
        return call_refuse(call, NULL, "the body is not valid JSON: line %d, column %d: %s",
                           error.line, error.column, error.text);
    return json_is_object(call->body) ||
           call_refuse(call, NULL, "the body has to be a JSON object");
}

/* ---- libmicrohttpd's callbacks ---- */

static struct call *begin(struct server *server, struct MHD_Connection *connection)
{
    struct call *call = calloc(1, sizeof *call);
    if (!call) return NULL;
    call->server = server;
    call->connection = connection;
    call->socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    call->started = clock_seconds();
    server->n_calls++;
    return call;
}

static enum MHD_Result answer(struct call *call)
{
    if (!call->status && !call_is_well(call)) call_send_fault(call);
    return call->status ? MHD_YES : MHD_NO;
}

/* Called with the headers, with each part of the body, and at its end. It can answer only at the
 * first and the last. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *part,
                                  size_t *n_part_bytes, void **context)
{
    (void)version;
    struct call *call = *context;
    if (!call) {
        call = *context = begin(server, connection);
        if (!call) return MHD_NO;
        routes_find(call, method, path);
        return vet(call, method, path) ? MHD_YES : answer(call);
    }
    if (*n_part_bytes) {
        call->n_received += *n_part_bytes;
        if (vet_size(call, call->n_received)) text_add(&call->received, part, *n_part_bytes);
        *n_part_bytes = 0;
        size_t limit = size_limit(call) + MAX_DISCARDED_BYTES;
        return call->n_received <= limit ? MHD_YES : MHD_NO;
    }
    call->is_read = true;
    if (!call->route)
        call_send_text(call, MHD_HTTP_NO_CONTENT, NULL, &(struct text){0});
    else if (call_is_well(call) && (strcmp(method, "POST") != 0 || parse_body(call)))
        call->route->run(call);
    return answer(call);
}

/* Closing a socket with unread bytes resets it, and a client that is still sending would never see
 * why it was refused. */
static void linger(int socket)
{
    double start = clock_seconds();
    shutdown(socket, SHUT_WR);
    char discarded[16 << 10];
    struct pollfd watch = {.fd = socket, .events = POLLIN};
    for (;;) {
        int left_ms = LINGER_MS - (int)(1e3 * (clock_seconds() - start));
        if (left_ms <= 0 || poll(&watch, 1, left_ms) <= 0) return;
        if (recv(socket, discarded, sizeof discarded, 0) <= 0) return;
    }
}

/* The path is the table's and not the client's. */
static void log_call(const struct call *call, unsigned status)
{
    if (call->server->options.quiet || (has_flag(call, ROUTE_PROBE) && status < 400)) return;
    const struct route *route = call->route;
    const char *note = status == MHD_HTTP_INTERNAL_SERVER_ERROR ? call->fault.message : call->note;
    fprintf(stderr, "%s %s %u %.0f ms%s%s\n", route ? route->method : "-",
            route ? route->path : "-", status, 1e3 * (clock_seconds() - call->started),
            note[0] ? ", " : "", note);
}

static void on_end(void *user, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    (void)connection;
    struct server *server = user;
    struct call *call = *context;
    if (!call) return;
    *context = NULL;
    if (call->release) call->release(call->state);
    bool is_whole = how == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    unsigned status = !call_is_well(call) ? call->fault.status
                      : is_whole          ? call->status
                                          : STATUS_GONE;
    tally_add(server->tally, call->route, status);
    log_call(call, status);
    server->n_calls--;
    if (is_whole && !call->is_read) linger(call->socket);
    json_decref(call->body);
    text_release(&call->received);
    text_release(&call->unsent);
    free(call);
}

/* A connection past the limit gets a context, as a mark, and does not count. */
static void on_connection(void *user, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode what)
{
    (void)connection;
    struct server *server = user;
    if (what == MHD_CONNECTION_NOTIFY_CLOSED)
        server->n_connections -= !*context;
    else if (server->n_connections < server->options.max_connections)
        server->n_connections++;
    else
        *context = server;
}

struct MHD_Daemon *http_start(struct server *server)
{
    const struct server_options *options = &server->options;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, server->listener,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)options->max_connections + SPARE_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)options->idle_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
}

void http_stop(struct MHD_Daemon *daemon)
{
    MHD_stop_daemon(daemon);
}
