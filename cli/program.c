#include "program.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct timespec started;
static _Atomic enum log_amount log_amount = LOG_WARNINGS;
static size_t notice_line;
static int stdout_error;                         /* the errno of the first failed write */
static atomic_bool is_deferred, was_interrupted; /* any thread may take the signal */
static char *captured;
static size_t captured_size;
static atomic_bool status_is_shown; /* any thread may log */

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    if (!is_deferred) _exit(EXIT_INTERRUPTED);
    was_interrupted = true;
}

void program_start(void)
{
    clock_gettime(CLOCK_MONOTONIC, &started);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    /* A closed pipe or a file size limit is then a failed write, which gets reported. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    log_restore();
}

bool stdout_flush(void)
{
    if ((fflush(stdout) != 0 || ferror(stdout)) && !stdout_error)
        stdout_error = errno ? errno : EIO;
    return !stdout_error;
}

int program_finish(int code)
{
    return stdout_flush() ? code : fail("cannot write to stdout: %s", strerror(stdout_error));
}

void notice(const char *format, ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *c = message; *c; c++) {
        if (*c == '\xC2' && (c[1] & 0xE0) == 0x80) c[0] = c[1] = '?'; /* U+0080 to U+009F */
        if ((unsigned char)*c < ' ' || *c == '\x7F') *c = '?';
    }
    if (captured) {
        snprintf(captured, captured_size, "%s", message);
        return;
    }
    status_clear();
    if (notice_line)
        fprintf(stderr, "bough: line %zu: %s\n", notice_line, message);
    else
        fprintf(stderr, "bough: %s\n", message);
}

void notice_set_line(size_t line)
{
    notice_line = line;
}

void notice_capture(char *buffer, size_t size)
{
    captured = buffer;
    captured_size = size;
}

void status_show(const char *line, int n_columns)
{
    fprintf(stderr, "\r%.*s\033[K\r", n_columns - 1, line);
    status_is_shown = true;
}

void status_finish(const char *line, int n_columns)
{
    fprintf(stderr, "\r%.*s\033[K\n", n_columns - 1, line);
    status_is_shown = false;
}

void status_clear(void)
{
    if (status_is_shown) fputs("\r\033[K", stderr);
    status_is_shown = false;
}

/* llama.cpp warns of routine things, such as a cache that is smaller than the context. */
static void print_log(bough_log_level level, const char *line, void *user)
{
    (void)user;
    static const char theirs[] = "llama.cpp: ";
    if (log_amount == LOG_ALL && level != BOUGH_LOG_DEBUG)
        notice("%s", line);
    else if (log_amount == LOG_WARNINGS && level == BOUGH_LOG_WARNING &&
             strncmp(line, theirs, strlen(theirs)) != 0)
        notice("warning: %s", line);
}

void log_show(enum log_amount amount)
{
    log_amount = amount;
}

void log_restore(void)
{
    bough_set_log(print_log, NULL);
}

void interrupt_defer(bool defer)
{
    is_deferred = defer;
}

void interrupt_clear(void)
{
    was_interrupted = false;
}

bool interrupted(void *unused)
{
    (void)unused;
    return was_interrupted;
}

double elapsed_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - started.tv_sec) * 1e3 +
           (double)(now.tv_nsec - started.tv_nsec) / 1e6;
}
