/* Failing with a message, and the log. */
#ifndef BOUGH_BASE_ERROR_H
#define BOUGH_BASE_ERROR_H

#include "bough.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Sets this thread's bough_last_error(), which may itself be one of the arguments. */
PRINTF_LIKE(1) void error_set(const char *format, ...);

/* `return FAIL(BOUGH_EINVAL, "...", ...)`. A macro, so that the analyser sees the status. */
#define FAIL(status, ...) (error_set(__VA_ARGS__), (status))

#define FAIL_NO_MEMORY() FAIL(BOUGH_ENOMEM, "out of memory")

/* The status for a call on a file that has just failed. It needs <errno.h>. */
#define IO_STATUS() (errno == ENOMEM ? BOUGH_ENOMEM : BOUGH_EIO)

/* Returns from the function if a call failed. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        bough_status tried_ = (call);                                                              \
        if (tried_ != BOUGH_OK) return tried_;                                                     \
    } while (0)

/* Returns BOUGH_EINVAL from a public function if a required pointer is NULL. */
#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer)) return FAIL(BOUGH_EINVAL, "%s: `%s` is NULL", __func__, #pointer);         \
    } while (0)

/* BOUGH_EINVAL, naming them, if any flags are not among `known`. */
bough_status check_flags(unsigned flags, unsigned known);

/* Sends one line to the user's log callback, if there is one. */
PRINTF_LIKE(2) void log_line(bough_log_level level, const char *format, ...);

#endif
