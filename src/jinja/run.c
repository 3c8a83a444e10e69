#include "jinja/run.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CHUNK_BYTES = 32 << 10, ALIGNMENT = 8 };

struct chunk {
    struct chunk *next;
    char bytes[];
};

/* Numbers and dates must not follow the program's locale, and letters need one with Unicode. */
static locale_t plain_locale;

static void make_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C.UTF-8", (locale_t)0);
    if (!plain_locale) plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

bough_status jinja_guard(struct run *run, void (*work)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_locale);
    locale_t theirs = uselocale(plain_locale);
    run->status = BOUGH_OK;
    if (setjmp(run->escape) == 0) work(argument);
    uselocale(theirs);
    return run->status;
}

static _Noreturn void escape(struct run *run, bough_status status)
{
    run->status = status;
    longjmp(run->escape, 1);
}

void jinja_fail(struct run *run, const char *format, ...)
{
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    cause[utf8_valid_prefix(cause, strlen(cause))] = '\0'; /* a quoted text may have been cut */
    escape(run, FAIL(run->fault, "the chat template, line %d: %s", run->line, cause));
}

void jinja_exceed(struct run *run, const char *what)
{
    if (!run->line) escape(run, FAIL(BOUGH_ELIMIT, "the chat template's input: %s", what));
    escape(run, FAIL(BOUGH_ELIMIT, "the chat template, line %d: %s", run->line, what));
}

static char *add_chunk(struct run *run, size_t n_bytes)
{
    struct chunk *chunk = mem_alloc_aligned(sizeof *chunk + n_bytes, 1);
    if (!chunk) escape(run, FAIL_NO_MEMORY());
    chunk->next = run->chunks;
    run->chunks = chunk;
    return chunk->bytes;
}

void *jinja_alloc(struct run *run, size_t count, size_t size)
{
    if (count >= run->memory_left / size || ROUND_UP(count * size, ALIGNMENT) > run->memory_left)
        jinja_exceed(run, "it takes too much memory");
    size_t n_bytes = ROUND_UP(count * size, ALIGNMENT);
    run->memory_left -= n_bytes;
    if (n_bytes > CHUNK_BYTES / 8) return add_chunk(run, n_bytes);
    if (n_bytes >= run->n_spare) {
        run->spare = add_chunk(run, CHUNK_BYTES);
        run->n_spare = CHUNK_BYTES;
    }
    run->spare += n_bytes;
    run->n_spare -= n_bytes;
    return run->spare - n_bytes;
}

void jinja_release(struct run *run)
{
    for (struct chunk *next; run->chunks; run->chunks = next) {
        next = run->chunks->next;
        bough_free(run->chunks);
    }
}
