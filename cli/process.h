/* Running a user's shell command within bounds, and leaving nothing of it behind. */
#ifndef BOUGH_CLI_PROCESS_H
#define BOUGH_CLI_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { MAX_PROCESSES = 64, MAX_OUTPUT_MIB = 16, TAIL_BYTES = 4096 };

struct command {
    const char *text; /* for `sh -c` */
    char *const *environment;
    const char *input; /* on stdin */
    size_t n_input_bytes;
    const char *extra; /* on descriptor 3; may be NULL */
    size_t n_extra_bytes;
    double timeout_ms;
};

/* What it writes to stdout or stderr. Only the end is kept. */
struct outlet {
    int fd; /* -1 once it is closed */
    size_t n_total_bytes, n_tail_bytes;
    char tail[TAIL_BYTES + 1]; /* ends in a NUL */
};

enum process_state {
    PROCESS_IDLE,
    PROCESS_RUNNING,
    PROCESS_EXITED,
    PROCESS_SIGNALLED,
    PROCESS_TIMED_OUT,
    PROCESS_FLOODED /* it wrote more than MAX_OUTPUT_MIB */
};

struct process {
    enum process_state state;
    int code; /* its exit status, or the signal */
    pid_t shell, guard;
    double deadline_ms;
    struct outlet out, err;
};

/* Returns 0 or an errno. */
int process_start(const struct command *command, struct process *process);

/* Waits a moment at most, and moves those that have ended out of PROCESS_RUNNING. Whatever they
 * had started is killed with them. */
void process_poll(struct process *processes, size_t n);

/* Kills those that are running, and leaves all idle. Call it after any start. */
void process_end_all(struct process *processes, size_t n);

#endif
