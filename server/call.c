#include "call.h"

#include "routes.h"
#include "sched/clock.h"

#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifndef POLLRDHUP
#define POLLRDHUP 0
#endif

enum { STREAM_BLOCK_BYTES = 16 << 10, MAX_QUIET_SECONDS = 15 };

bool call_fail(struct call *call, unsigned status, const char *code, const char *format, ...)
{
    if (!call_is_well(call)) return false;
    call->fault.status = status;
    call->fault.code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->fault.message, sizeof call->fault.message, format, arguments);
    va_end(arguments);
    return false;
}

bool call_refuse(struct call *call, const char *param, const char *format, ...)
{
    if (!call_is_well(call)) return false;
    char cause[sizeof call->fault.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!param) return call_fail(call, MHD_HTTP_BAD_REQUEST, NULL, "%s", cause);
    snprintf(call->fault.param, sizeof call->fault.param, "%s", param);
    return call_fail(call, MHD_HTTP_BAD_REQUEST, NULL, "%s: %s", call->fault.param, cause);
}

bool call_out_of_memory(struct call *call)
{
    return call_fail(call, MHD_HTTP_INTERNAL_SERVER_ERROR, NULL, "out of memory");
}

bool call_fail_stopping(struct call *call)
{
    return call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "shutting_down", "the server is stopping");
}

bool call_check(struct call *call, const char *param, bough_status status, const char *message)
{
    if (status == BOUGH_OK || !call_is_well(call)) return call_is_well(call);
    if (!message) message = bough_last_error();
    switch (status) {
    case BOUGH_ECONTEXT:
    case BOUGH_EFULL:
        call_refuse(call, param, "%s", message);
        call->fault.code = "context_length_exceeded";
        return false;
    case BOUGH_EINVAL:
    case BOUGH_EFORMAT:
    case BOUGH_EUNSUPPORTED:
    case BOUGH_ELIMIT:
    case BOUGH_ENOTOKEN:
    case BOUGH_ENOLOGITS: /* of a branch that was taken back to an image's end */
    case BOUGH_EGRAMMAR: return call_refuse(call, param, "%s", message);
    case BOUGH_EABORTED: return call_is_wanted(call) && call_fail_stopping(call);
    default: return call_fail(call, MHD_HTTP_INTERNAL_SERVER_ERROR, NULL, "%s", message);
    }
}

bool call_check_queue(struct call *call, const char *param, enum scheduler_answer answer,
                      const struct scheduler_error *error)
{
    switch (answer) {
    case SCHEDULER_OK: return call_is_well(call);
    case SCHEDULER_BUSY:
        return call_fail(call, MHD_HTTP_TOO_MANY_REQUESTS, "queue_full",
                         "the queue is full (--max-queue %d); try again later",
                         call->server->options.max_queue);
    default: return call_check(call, param, error->status, error->message);
    }
}

/* libmicrohttpd does not read from a connection while a route runs, so it cannot tell. */
bool call_has_left(void *call)
{
    int socket = ((const struct call *)call)->socket;
    struct pollfd watch = {.fd = socket, .events = POLLIN | POLLRDHUP};
    if (poll(&watch, 1, 0) <= 0) return false;
    return watch.revents != POLLIN || recv(socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

bool call_is_wanted(struct call *call)
{
    if (call->server->aborting) return call_fail_stopping(call);
    if (call_has_left(call)) return call_fail(call, STATUS_GONE, NULL, "the client has left");
    return call_is_well(call);
}

/* The page loads and calls this server alone, has no way to turn text into markup, and cannot be
 * framed. */
static const char content_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

static void add_headers(struct call *call, unsigned status, struct MHD_Response *response)
{
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (call->route && (call->route->flags & ROUTE_PAGE))
        MHD_add_response_header(response, "Content-Security-Policy", content_policy);
    if (call->closes || call->server->draining)
        MHD_add_response_header(response, "Connection", "close");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS) MHD_add_response_header(response, "Retry-After", "1");
    if (!call->route && call->allow[0]) MHD_add_response_header(response, "Allow", call->allow);
    if (!call->origin) return;

    MHD_add_response_header(response, "Access-Control-Allow-Origin", call->origin);
    if (status != MHD_HTTP_NO_CONTENT) return;
    const char *asked = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND,
                                                    "Access-Control-Request-Headers");
    if (asked) MHD_add_response_header(response, "Access-Control-Allow-Headers", asked);
    MHD_add_response_header(response, "Access-Control-Allow-Methods", call->allow);
    MHD_add_response_header(response, "Access-Control-Max-Age", "600");
}

static void send_response(struct call *call, unsigned status, const char *type,
                          struct MHD_Response *response)
{
    if (!response) {
        call_out_of_memory(call);
        return;
    }
    if (type) MHD_add_response_header(response, "Content-Type", type);
    add_headers(call, status, response);
    if (MHD_queue_response(call->connection, status, response) == MHD_YES) call->status = status;
    MHD_destroy_response(response);
}

void call_send_text(struct call *call, unsigned status, const char *type, struct text *text)
{
    struct MHD_Response *response = NULL;
    if (!text->failed)
        response =
            MHD_create_response_from_buffer(text->n_bytes, text->bytes, MHD_RESPMEM_MUST_COPY);
    send_response(call, status, type, response);
    text_release(text);
}

static void send_json(struct call *call, unsigned status, json_t *value)
{
    struct text text = {0};
    text_add_json(&text, value);
    call_send_text(call, status, "application/json", &text);
}

void call_send_json(struct call *call, json_t *value)
{
    if (call_is_well(call))
        send_json(call, MHD_HTTP_OK, value);
    else
        json_decref(value);
}

static json_t *describe_fault(const struct fault *fault)
{
    const char *type = fault->status >= 500                          ? "server_error"
                       : fault->status == MHD_HTTP_TOO_MANY_REQUESTS ? "rate_limit_error"
                                                                     : "invalid_request_error";
    json_t *param = fault->param[0] ? spell_bytes(fault->param, strlen(fault->param), "") : NULL;
    return json_pack("{s:{s:o, s:s, s:o?, s:s?}}", "error", "message",
                     spell_bytes(fault->message, strlen(fault->message), ""), "type", type, "param",
                     param, "code", fault->code);
}

void call_send_fault(struct call *call)
{
    if (call->fault.status != STATUS_GONE)
        send_json(call, call->fault.status, describe_fault(&call->fault));
}

void call_add_event(struct call *call, json_t *value)
{
    text_add(&call->unsent, "data: ", 6);
    text_add_json(&call->unsent, value);
    text_add(&call->unsent, "\n\n", 2);
}

/* This wait is not the client's, but with a thread for each connection libmicrohttpd cannot be told
 * to stop its idle clock. A comment resets that, and a proxy's too. */
static void await_events(struct call *call)
{
    double quiet_seconds = fmin(MAX_QUIET_SECONDS, call->server->options.idle_seconds / 4.0);
    double start = clock_seconds();
    call->unsent.n_bytes = call->n_sent = 0;
    while (call->more && call->unsent.n_bytes == 0 && !call->unsent.failed) {
        if (!call_is_well(call) || !call->more(call))
            call->more = NULL;
        else if (call->unsent.n_bytes == 0 && clock_seconds() - start >= quiet_seconds)
            text_print(&call->unsent, ":\n\n");
    }
}

static ssize_t read_stream(void *user, uint64_t position, char *block, size_t capacity)
{
    (void)position;
    struct call *call = user;
    if (call->n_sent == call->unsent.n_bytes) {
        if (!call->more) return MHD_CONTENT_READER_END_OF_STREAM;
        await_events(call);
        if (!call->more && !call_is_well(call)) call_add_event(call, describe_fault(&call->fault));
        if (!call->more) text_print(&call->unsent, "data: [DONE]\n\n");
    }
    if (call->unsent.failed || call->fault.status == STATUS_GONE)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t n_bytes = call->unsent.n_bytes - call->n_sent;
    if (n_bytes > capacity) n_bytes = capacity;
    memcpy(block, call->unsent.bytes + call->n_sent, n_bytes);
    call->n_sent += n_bytes;
    return (ssize_t)n_bytes;
}

void call_send_stream(struct call *call, bool (*more)(struct call *call))
{
    call->more = more;
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, call, NULL);
    if (response) MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* for nginx */
    send_response(call, MHD_HTTP_OK, "text/event-stream", response);
}
