/* Each command gets a process group of its own, led by a guard: a shell that waits for the end of a
 * pipe which only bough holds open, and then kills the group. So the group dies however bough does,
 * also by SIGKILL, and its id cannot pass to a stranger while we use it. */
#include "process.h"

#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

/* A command's end is mostly seen at once, as the end of its pipes. Its status is ready a moment
 * later. The longer wait is for one whose children hold the pipes open. */
enum { STATUS_WAIT_MS = 1, OUTPUT_WAIT_MS = 20 };

enum { N_DESCRIPTORS = 4, MAX_LISTED_CHILDREN = 256 };

static const char guard_text[] = "trap '' HUP INT TERM; read -r line; kill -s KILL 0";
static int lifeline[2] = {-1, -1};

/* A signal that ends the program waits until the commands' strays are dead. */
static const int ending_signals[] = {SIGHUP, SIGQUIT, SIGTERM};
static atomic_bool is_busy;
static atomic_int ending_signal;

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void on_ending_signal(int number)
{
    ending_signal = number;
    if (!is_busy) die_of(number);
}

/* ---- Strays ------------------------------------------------------------------------------ */

/* What leaves its group, as `timeout` and daemons do, becomes our child on Linux once its parent is
 * gone. Children that we had before are the calling shell's, as in `2> >(tee log)`. */
static pid_t inherited[MAX_LISTED_CHILDREN];
static size_t n_inherited;

static size_t list_children(pid_t *children)
{
    char path[64], text[8 * MAX_LISTED_CHILDREN];
    snprintf(path, sizeof path, "/proc/self/task/%ld/children", (long)getpid());
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    size_t n = 0;
    for (char *at = text, *end; n < MAX_LISTED_CHILDREN; at = end) {
        children[n] = (pid_t)strtol(at, &end, 10);
        if (end == at || *end != ' ') break;
        n++;
    }
    return n;
}

static bool is_stray(pid_t child)
{
    for (size_t i = 0; i < n_inherited; i++)
        if (inherited[i] == child) return false;
    return getpgid(child) != getpgrp();
}

/* One that we may not kill, such as one under sudo, is not waited for. */
static bool kill_child(pid_t child)
{
    return kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child;
}

/* Call while no command runs. Each round hands us the children of those that it killed. */
static void kill_strays(void)
{
    pid_t children[MAX_LISTED_CHILDREN];
    for (bool found = true; found;) {
        found = false;
        size_t n_children = list_children(children);
        for (size_t i = 0; i < n_children; i++)
            if (is_stray(children[i])) found |= kill_child(children[i]);
    }
}

/* ---- Starting ---------------------------------------------------------------------------- */

static void close_end(int *fd)
{
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

/* Moves a descriptor above those that a child gets, so that handing over one cannot clobber the
 * next, and keeps it from every other child. */
static bool lift(int *fd)
{
    int lifted = fcntl(*fd, F_DUPFD_CLOEXEC, N_DESCRIPTORS);
    close(*fd);
    *fd = lifted;
    return lifted >= 0;
}

static bool open_pipe(int *reader, int *writer)
{
    int ends[2];
    if (pipe(ends) != 0) return false;
    *reader = ends[0];
    *writer = ends[1];
    bool lifted = lift(reader);
    return lift(writer) && lifted;
}

static bool open_outlet(struct outlet *outlet, int *writer)
{
    return open_pipe(&outlet->fd, writer) && fcntl(outlet->fd, F_SETFL, O_NONBLOCK) == 0;
}

/* A file with no name, and not a pipe, so that the command may read it late, twice or never. */
static bool open_inlet(const char *bytes, size_t n_bytes, int *fd)
{
    FILE *file = tmpfile();
    if (!file) return false;
    if (fwrite(bytes, 1, n_bytes, file) == n_bytes && fflush(file) == 0 &&
        lseek(fileno(file), 0, SEEK_SET) == 0)
        *fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, N_DESCRIPTORS);
    int error = errno;
    fclose(file);
    errno = error;
    return *fd >= 0;
}

static bool prepare(void)
{
    if (lifeline[1] >= 0) return true;
    signal(SIGCHLD, SIG_DFL); /* were it ignored, there would be no status to wait for */
    for (size_t i = 0; i < LENGTH_OF(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            continue;
        action.sa_handler = on_ending_signal;
        action.sa_flags = SA_RESTART;
        sigaction(ending_signals[i], &action, NULL);
    }
    n_inherited = list_children(inherited);
#ifdef __linux__
    prctl(PR_SET_CHILD_SUBREAPER, 1);
#endif
    return open_pipe(&lifeline[0], &lifeline[1]);
}

/* The child gets fds[i] as its descriptor i, or /dev/null for -1. Group 0 is a new one. */
static int spawn(const char *text, char *const *environment, const int *fds, pid_t group,
                 pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int error = posix_spawn_file_actions_init(&actions);
    if (error) return error;
    for (int i = 0; i < N_DESCRIPTORS && !error; i++)
        error = fds[i] >= 0 ? posix_spawn_file_actions_adddup2(&actions, fds[i], i)
                            : posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
    if (!error && (error = posix_spawnattr_init(&attributes)) == 0) {
        sigset_t ignored; /* by program_start() */
        sigemptyset(&ignored);
        sigaddset(&ignored, SIGPIPE);
        sigaddset(&ignored, SIGXFSZ);
        posix_spawnattr_setsigdefault(&attributes, &ignored);
        posix_spawnattr_setpgroup(&attributes, group);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
        char *const arguments[] = {"sh", "-c", (char *)text, NULL};
        error = posix_spawn(child, "/bin/sh", &actions, &attributes, arguments, environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int spawn_guarded(const struct command *command, const int *fds, struct process *process)
{
    const int guard_fds[N_DESCRIPTORS] = {lifeline[0], -1, -1, -1};
    int error = spawn(guard_text, (char *const[]){NULL}, guard_fds, 0, &process->guard);
    if (error) return error;
    error = spawn(command->text, command->environment, fds, process->guard, &process->shell);
    if (error) kill_child(process->guard);
    return error;
}

int process_start(const struct command *command, struct process *process)
{
    *process = (struct process){.out.fd = -1, .err.fd = -1};
    is_busy = true;
    int fds[N_DESCRIPTORS] = {-1, -1, -1, -1};
    bool opened = prepare() && open_inlet(command->input, command->n_input_bytes, &fds[0]) &&
                  open_outlet(&process->out, &fds[1]) && open_outlet(&process->err, &fds[2]) &&
                  (!command->extra || open_inlet(command->extra, command->n_extra_bytes, &fds[3]));
    int error = opened ? spawn_guarded(command, fds, process) : errno;
    for (int i = 0; i < N_DESCRIPTORS; i++) close_end(&fds[i]);
    if (error) {
        close_end(&process->out.fd);
        close_end(&process->err.fd);
        return error;
    }
    process->state = PROCESS_RUNNING;
    process->deadline_ms = elapsed_ms() + command->timeout_ms;
    return 0;
}

/* ---- Watching and ending ----------------------------------------------------------------- */

/* False if there was nothing to read. */
static bool read_some(struct outlet *outlet)
{
    char bytes[1 << 16];
    ssize_t n_read = outlet->fd < 0 ? 0 : read(outlet->fd, bytes, sizeof bytes);
    if (n_read == 0) close_end(&outlet->fd);
    if (n_read <= 0) return false;

    size_t n_new = least((size_t)n_read, TAIL_BYTES);
    size_t n_old = least(outlet->n_tail_bytes, TAIL_BYTES - n_new);
    memmove(outlet->tail, outlet->tail + outlet->n_tail_bytes - n_old, n_old);
    memcpy(outlet->tail + n_old, bytes + n_read - n_new, n_new);
    outlet->n_tail_bytes = n_old + n_new;
    outlet->tail[outlet->n_tail_bytes] = '\0';
    outlet->n_total_bytes += (size_t)n_read;
    return true;
}

static bool floods(const struct process *process)
{
    return process->out.n_total_bytes + process->err.n_total_bytes > (size_t)MAX_OUTPUT_MIB << 20;
}

static void end(struct process *process, enum process_state state, int code)
{
    kill(-process->guard, SIGKILL);
    if (state != PROCESS_EXITED && state != PROCESS_SIGNALLED) kill_child(process->shell);
    waitpid(process->guard, NULL, 0);
    while (!floods(process) && (read_some(&process->out) || read_some(&process->err))) continue;
    close_end(&process->out.fd);
    close_end(&process->err.fd);
    process->state = floods(process) ? PROCESS_FLOODED : state;
    process->code = code;
}

static void check(struct process *process)
{
    read_some(&process->out);
    read_some(&process->err);
    int status;
    if (waitpid(process->shell, &status, WNOHANG) == process->shell) {
        if (WIFEXITED(status))
            end(process, PROCESS_EXITED, WEXITSTATUS(status));
        else
            end(process, PROCESS_SIGNALLED, WTERMSIG(status));
    } else if (floods(process)) {
        end(process, PROCESS_FLOODED, 0);
    } else if (elapsed_ms() >= process->deadline_ms) {
        end(process, PROCESS_TIMED_OUT, 0);
    }
}

void process_poll(struct process *processes, size_t n)
{
    struct pollfd fds[2 * MAX_PROCESSES];
    nfds_t n_fds = 0;
    int wait_ms = OUTPUT_WAIT_MS;
    for (const struct process *process = processes; process < processes + n; process++) {
        if (process->state != PROCESS_RUNNING) continue;
        fds[n_fds++] = (struct pollfd){process->out.fd, .events = POLLIN};
        fds[n_fds++] = (struct pollfd){process->err.fd, .events = POLLIN};
        if (process->out.fd < 0 && process->err.fd < 0) wait_ms = STATUS_WAIT_MS;
    }
    poll(fds, n_fds, wait_ms);
    if (ending_signal) process_end_all(processes, n);

    bool any_runs = false;
    for (size_t i = 0; i < n; i++) {
        if (processes[i].state == PROCESS_RUNNING) check(&processes[i]);
        any_runs |= processes[i].state == PROCESS_RUNNING;
    }
    if (!any_runs) kill_strays();
}

void process_end_all(struct process *processes, size_t n)
{
    bool any_ran = false;
    for (size_t i = 0; i < n; i++) {
        any_ran |= processes[i].state == PROCESS_RUNNING;
        if (processes[i].state == PROCESS_RUNNING) end(&processes[i], PROCESS_IDLE, 0);
        processes[i].state = PROCESS_IDLE;
    }
    if (any_ran) kill_strays();
    is_busy = false;
    if (ending_signal) die_of(ending_signal);
}
