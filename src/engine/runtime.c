#include "engine/runtime.h"

#include "base/error.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <llama.h>
#include <mtmd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 1024 };

/* The log arrives in pieces that need not end a line. */
static _Thread_local struct {
    char line[LINE_BYTES];
    size_t length;
    bough_log_level level;
    char first_error[LINE_BYTES];
} pieces;

static void end_line(void)
{
    if (pieces.length == 0) return;
    pieces.line[pieces.length] = '\0';
    if (pieces.level == BOUGH_LOG_ERROR && !pieces.first_error[0])
        memcpy(pieces.first_error, pieces.line, pieces.length + 1);
    pieces.length = 0;
    log_line(pieces.level, "llama.cpp: %s", pieces.line);
}

static void on_log(enum ggml_log_level level, const char *text, void *user)
{
    (void)user;
    if (level != GGML_LOG_LEVEL_CONT) {
        bough_log_level ours = level == GGML_LOG_LEVEL_ERROR  ? BOUGH_LOG_ERROR
                               : level == GGML_LOG_LEVEL_WARN ? BOUGH_LOG_WARNING
                               : level == GGML_LOG_LEVEL_INFO ? BOUGH_LOG_INFO
                                                              : BOUGH_LOG_DEBUG;
        if (ours != pieces.level) end_line();
        pieces.level = ours;
    }
    for (; *text; text++) {
        if (*text == '\n')
            end_line();
        else if (pieces.length < LINE_BYTES - 1)
            pieces.line[pieces.length++] = *text;
    }
}

/* ggml looks beside the program, which is seldom where a library's back ends are installed. */
static void load_back_ends_beside_ggml(void)
{
    Dl_info ggml;
    char path[PATH_MAX];
    if (dladdr(ggml_version(), &ggml) && realpath(ggml.dli_fname, path))
        ggml_backend_load_all_from_path(dirname(path));
}

static void start(void)
{
    llama_log_set(on_log, NULL);
    mtmd_log_set(on_log, NULL);
    /* Builds with loadable back ends register none by themselves. */
    if (ggml_backend_reg_count() == 0) load_back_ends_beside_ggml();
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    llama_backend_init();

    /* BLAS would take every matmul of 32 rows or more before our kernels see it. */
    ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS");
    if (blas) ggml_backend_unload(blas);
}

void engine_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    pieces.first_error[0] = '\0';
}

const char *engine_error(void)
{
    end_line();
    return pieces.first_error[0] ? pieces.first_error : "no cause given";
}

const char *engine_cause(void)
{
    const char *error = engine_error(), *rest = error + strcspn(error, ": ");
    return strncmp(rest, ": ", 2) == 0 ? rest + 2 : error;
}
