#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool (*hook_fn)(size_t n_bytes, void *user);
static void *hook_user;

void mem_set_hook(bool (*hook)(size_t n_bytes, void *user), void *user)
{
    hook_fn = hook;
    hook_user = user;
}

/* The bytes to ask for, or 0 if the allocation is to fail. */
static size_t granted_bytes(size_t count, size_t size)
{
    size_t n_bytes;
    if (__builtin_mul_overflow(count, size, &n_bytes) || n_bytes > PTRDIFF_MAX) return 0;
    if (hook_fn && !hook_fn(n_bytes, hook_user)) return 0;
    return n_bytes ? n_bytes : 1;
}

void *mem_alloc(size_t count, size_t size)
{
    size_t n_bytes = granted_bytes(count, size);
    return n_bytes ? calloc(1, n_bytes) : NULL;
}

void *mem_alloc_aligned(size_t count, size_t size)
{
    size_t n_bytes = granted_bytes(count, size);
    void *memory;
    return n_bytes && posix_memalign(&memory, CACHE_LINE, n_bytes) == 0 ? memory : NULL;
}

char *mem_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : mem_alloc((size_t)length + 1, 1);
    if (!text) return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

bough_status mem_reserve(void *array, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity) return BOUGH_OK;
    size_t grown = *capacity + *capacity / 2;
    if (grown < count) grown = count;

    void *items;
    memcpy(&items, array, sizeof items);
    size_t n_bytes = granted_bytes(grown, size);
    items = n_bytes ? realloc(items, n_bytes) : NULL;
    if (!items) return FAIL_NO_MEMORY();
    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return BOUGH_OK;
}

void bough_free(void *memory)
{
    free(memory);
}
