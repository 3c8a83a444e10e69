#include "support/heap.h"

#include "base/alloc.h"
#include "base/util.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#ifdef __GLIBC__
#include <execinfo.h>
#include <link.h>
#endif

enum { MAX_FRAMES = 24, HASHED_FRAMES = 9 /* about half of them are the harness's */ };

static _Thread_local bool (*granter)(const char *library);
static atomic_long n_blocks;
static bool has_refused, is_parsing;
static void *refusal[MAX_FRAMES];
static int n_refusal_frames;

static int get_stack(void **frames);

static bool ask(const char *library)
{
    if (!granter) return true;
    bool is_granted = granter(library) && !(is_parsing && has_refused);
    if (is_granted) return true;
    if (!has_refused) n_refusal_frames = get_stack(refusal);
    has_refused = true;
    errno = ENOMEM;
    return false;
}

static bool ask_for_bough(size_t n_bytes, void *user)
{
    (void)n_bytes, (void)user;
    return ask("bough");
}

void heap_ration(bool (*grant)(const char *library))
{
    granter = grant;
    has_refused = false;
    mem_set_hook(grant ? ask_for_bough : NULL, NULL);
}

uint64_t heap_hash_stack(void)
{
    void *frames[MAX_FRAMES];
    int n_frames = get_stack(frames);
    return XXH3_64bits(frames, (size_t)MIN(n_frames, HASHED_FRAMES) * sizeof *frames);
}

long heap_count_blocks(void)
{
    return n_blocks;
}

/* Jansson's lexer drops a byte for which it gets no room and reads on, even past its buffer. So in
 * its parser a shortage always lasts. The linker puts this in place. */
json_t *__real_json_loadb(const char *text, size_t n_bytes, size_t flags, json_error_t *error);
json_t *__wrap_json_loadb(const char *text, size_t n_bytes, size_t flags, json_error_t *error);

json_t *__wrap_json_loadb(const char *text, size_t n_bytes, size_t flags, json_error_t *error)
{
    bool had_refused = has_refused;
    has_refused = false, is_parsing = true;
    json_t *value = __real_json_loadb(text, n_bytes, flags, error);
    has_refused |= had_refused, is_parsing = false;
    return value;
}

#ifndef __GLIBC__

static int get_stack(void **frames)
{
    (void)frames;
    return 0;
}

void heap_find_libraries(void)
{
}
void heap_print_refusal(void)
{
}

#else

/* ---- Who is asking ----------------------------------------------------------------------- */

enum { PROGRAM, LIBC };

static struct library {
    const char *name;
    uintptr_t start, end;
} libraries[] = {[PROGRAM] = {.name = ""}, [LIBC] = {.name = "libc.so"}, {.name = "libjansson"},
                 {.name = "libpcre2"},     {.name = "libpng"},           {.name = "libz.so"},
                 {.name = "libjpeg"},      {.name = "libexif"},          {.name = "libcurl"},
                 {.name = "libcrypto"}};

static int get_stack(void **frames)
{
    return backtrace(frames, MAX_FRAMES);
}

void heap_print_refusal(void)
{
    backtrace_symbols_fd(refusal, n_refusal_frames, fileno(stderr));
}

static int note_library(struct dl_phdr_info *info, size_t size, void *user)
{
    (void)size, (void)user;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (i == PROGRAM ? *info->dlpi_name : !strstr(info->dlpi_name, libraries[i].name)) continue;
        for (size_t j = 0; j < info->dlpi_phnum; j++) {
            const ElfW(Phdr) *part = &info->dlpi_phdr[j];
            if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
            libraries[i].start = info->dlpi_addr + part->p_vaddr;
            libraries[i].end = libraries[i].start + part->p_memsz;
        }
    }
    return 0;
}

void heap_find_libraries(void)
{
    dl_iterate_phdr(note_library, NULL);
    get_stack(refusal); /* the first call loads the unwinder, which allocates */
}

static const struct library *library_at(const void *code)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if ((uintptr_t)code >= libraries[i].start && (uintptr_t)code < libraries[i].end)
            return &libraries[i];
    return NULL;
}

/* The C library allocates for whoever called it, and that may be llama.cpp. */
static bool libc_serves_a_listed_caller(void)
{
    void *frames[MAX_FRAMES];
    int n = get_stack(frames), at = 0;
    while (at < n && library_at(frames[at]) != &libraries[LIBC]) at++;
    while (at < n && library_at(frames[at]) == &libraries[LIBC]) at++;
    return at < n && library_at(frames[at]);
}

static bool ask_for(const void *caller)
{
    const struct library *library = library_at(caller);
    if (!library || library == &libraries[PROGRAM]) return true; /* bough's have met the hook */
    if (library == &libraries[LIBC] && !libc_serves_a_listed_caller()) return true;
    return ask(library->name);
}

/* ---- The allocator ----------------------------------------------------------------------- */

#ifdef SANITIZED
#define REAL(name) __interceptor_##name
#define COUNT(change) ((void)(change))
#else
#define REAL(name) __libc_##name
#define COUNT(change) atomic_fetch_add_explicit(&n_blocks, change, memory_order_relaxed)
#endif

/* These are called before ASan has set itself up. */
#define EARLY __attribute__((no_sanitize("address")))
#define IS_REFUSED() (granter && !ask_for(__builtin_return_address(0)))

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t nmemb, size_t size);
void *REAL(realloc)(void *ptr, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);
void REAL(free)(void *ptr);

static EARLY void *counted(void *block)
{
    COUNT(block != NULL);
    return block;
}

EARLY void *malloc(size_t size)
{
    return IS_REFUSED() ? NULL : counted(REAL(malloc)(size));
}

EARLY void *calloc(size_t nmemb, size_t size)
{
    return IS_REFUSED() ? NULL : counted(REAL(calloc)(nmemb, size));
}

EARLY void *realloc(void *ptr, size_t size)
{
    if (IS_REFUSED()) return NULL;
    COUNT(!ptr - (ptr && size == 0));
    return REAL(realloc)(ptr, size);
}

EARLY void *aligned_alloc(size_t alignment, size_t size)
{
    return counted(REAL(memalign)(alignment, size));
}

EARLY int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = aligned_alloc(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

EARLY void free(void *ptr)
{
    COUNT(-(ptr != NULL));
    REAL(free)(ptr);
}

#endif
