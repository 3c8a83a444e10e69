/* What every command shares: exit codes, notices and the log, Ctrl-C and the clock. */
#ifndef BOUGH_CLI_PROGRAM_H
#define BOUGH_CLI_PROGRAM_H

#include "bough.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

enum { EXIT_OK = 0, EXIT_NO_MATCH = 1, EXIT_BAD_INPUT = 2, EXIT_INTERRUPTED = 130 };

/* Starts the clock, and sets up signals and the log. */
void program_start(void);

/* Flushes stdout. False if this or any earlier write to it failed. */
bool stdout_flush(void);

/* Flushes stdout, and returns `code` unless something that was written there got lost. */
int program_finish(int code);

/* Prints "bough: " and the message on a line of stderr, with control characters made harmless. */
__attribute__((format(printf, 1, 2))) void notice(const char *format, ...);

/* Has each notice start with "line N: ", until this is called with 0. */
void notice_set_line(size_t line);

/* Until it is called with NULL, notices go into `buffer` and not to stderr. The last one stays. */
void notice_capture(char *buffer, size_t size);

/* A line at the bottom of a terminal's stderr, which a notice or the next such line replaces. */
void status_show(const char *line, int n_columns);
void status_clear(void);

/* Replaces it with one that stays. */
void status_finish(const char *line, int n_columns);

/* `return fail("...", ...)`: a notice, and EXIT_BAD_INPUT. */
#define fail(...) (notice(__VA_ARGS__), EXIT_BAD_INPUT)

/* The exit code for a library call's status. A failure is reported with bough_last_error(). */
static inline int exit_code(bough_status status)
{
    if (status == BOUGH_OK) return EXIT_OK;
    return status == BOUGH_EABORTED ? EXIT_INTERRUPTED : fail("%s", bough_last_error());
}

/* Returns from the function with a failure's exit code. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (tried != EXIT_OK) return tried;                                                        \
    } while (0)

/* The same for a library call. */
#define TRY_EXIT(call) TRY(exit_code(call))

/* How much of the library's log becomes notices. At first it is bough's own warnings. */
enum log_amount { LOG_NOTHING, LOG_WARNINGS, LOG_ALL };
void log_show(enum log_amount amount);

/* Undoes a bough_set_log() that was made elsewhere. */
void log_restore(void);

/* Ctrl-C exits at once with EXIT_INTERRUPTED. While it is deferred, which is for work that has
 * something to print or tidy, it only makes interrupted() true. */
void interrupt_defer(bool defer);

/* Makes interrupted() false again. */
void interrupt_clear(void);

/* Fits bough_tree_options.should_abort; the argument is not used. */
bool interrupted(void *unused);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static inline size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Milliseconds since program_start(). */
double elapsed_ms(void);

#endif
