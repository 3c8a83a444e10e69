#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 2048 };

static const struct {
    const char *name, *message;
} statuses[] = {
#define ROW(name, message) {"BOUGH_" #name, message},
    BOUGH_STATUS_LIST(ROW)
#undef ROW
};

static _Thread_local char last_error[MESSAGE_BYTES];
static bough_log_fn log_fn;
static void *log_user;

static bool is_known(bough_status status)
{
    return (size_t)status < sizeof statuses / sizeof *statuses;
}

const char *bough_version(void)
{
    return BOUGH_VERSION;
}

const char *bough_status_name(bough_status status)
{
    return is_known(status) ? statuses[status].name : "BOUGH_UNKNOWN";
}

const char *bough_status_message(bough_status status)
{
    return is_known(status) ? statuses[status].message : "unknown status";
}

const char *bough_last_error(void)
{
    return last_error;
}

void error_set(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(last_error, message, strlen(message) + 1);
}

bough_status check_flags(unsigned flags, unsigned known)
{
    if (flags & ~known) return FAIL(BOUGH_EINVAL, "unknown flags %#x", flags & ~known);
    return BOUGH_OK;
}

void bough_set_log(bough_log_fn log, void *user)
{
    log_fn = log;
    log_user = user;
}

void log_line(bough_log_level level, const char *format, ...)
{
    if (!log_fn) return;
    char line[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    log_fn(level, line, log_user);
}
