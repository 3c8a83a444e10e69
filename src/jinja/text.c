#include "jinja/text.h"

#include "base/utf8.h"
#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <wctype.h>

/* ---- Characters -------------------------------------------------------------------------- */

static bool is_continuation(char byte)
{
    return ((uint8_t)byte & 0xC0) == 0x80;
}

size_t py_next(struct value text, size_t at)
{
    do at++;
    while (at < text.n && is_continuation(text.bytes[at]));
    return at;
}

size_t py_previous(struct value text, size_t at)
{
    do at--;
    while (at > 0 && is_continuation(text.bytes[at]));
    return at;
}

uint32_t py_character(struct value text, size_t at)
{
    size_t length;
    if (utf8_next(text.bytes + at, text.n - at, &length) != UTF8_WHOLE) return MARK_CHARACTER;
    return utf8_code_point(text.bytes + at, length);
}

size_t py_count_characters(struct run *run, struct value text)
{
    spend_bytes(run, text.n);
    size_t count = 0;
    for (size_t at = 0; at < text.n; at++) count += !is_continuation(text.bytes[at]);
    return count;
}

size_t py_offset(struct run *run, struct value text, int64_t index)
{
    size_t start = index < 0 ? text.n : 0, at = start;
    for (; index > 0 && at < text.n; index--) at = py_next(text, at);
    for (; index < 0 && at > 0; index++) at = py_previous(text, at);
    spend_bytes(run, MAX(at, start) - MIN(at, start));
    return at;
}

bool py_is_space(uint32_t c)
{
    if (c < 0x80) return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 ||
           c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

/* ---- Building ---------------------------------------------------------------------------- */

void py_copy_origins(bool *foreign, struct value text)
{
    if (text.store)
        memcpy(foreign, text.store->foreign + (text.bytes - text.store->base), text.n);
    else
        memset(foreign, text.foreign, text.n);
}

static void append_copy(struct run *run, struct value *text, struct value more)
{
    struct store *store = py_grow(run, text->store, text->bytes, text->n, more.n);
    if (!store->foreign) { /* it is a new one */
        store->foreign = jinja_alloc(run, store->capacity, sizeof *store->foreign);
        py_copy_origins(store->foreign, *text);
    }
    spend_bytes(run, more.n);
    memcpy(store->base + store->used, more.bytes, more.n);
    py_copy_origins(store->foreign + store->used, more);
    text->store = store;
    text->bytes = store->base + store->used - text->n;
    text->n += more.n;
    store->used += more.n;
}

void py_append(struct run *run, struct value *text, struct value more)
{
    more.is_safe = text->is_safe;
    if (text->n == 0)
        *text = more;
    else if (more.n > 0)
        append_copy(run, text, more);
}

void py_append_character(struct run *run, struct value *text, uint32_t character, bool foreign)
{
    char bytes[UTF8_MAX_BYTES];
    size_t n = utf8_encode(character, bytes);
    append_copy(run, text, py_bytes(bytes, n, foreign));
}

void py_append_repeated(struct run *run, struct value *text, struct value more, int64_t count)
{
    for (; more.n > 0 && count > 0; count--) py_append(run, text, more);
}

void py_append_printf(struct run *run, struct value *text, bool foreign, const char *format, ...)
{
    enum { PRINTF_STEPS = 16 };
    char bytes[512];
    va_list arguments;
    va_start(arguments, format);
    int n_bytes = vsnprintf(bytes, sizeof bytes, format, arguments);
    va_end(arguments);
    if (n_bytes < 0 || (size_t)n_bytes >= sizeof bytes) jinja_exceed(run, "a number is too long");
    spend(run, PRINTF_STEPS + (size_t)n_bytes);
    append_copy(run, text, py_bytes(bytes, (size_t)n_bytes, foreign));
}

const char *py_c_string(struct run *run, struct value text)
{
    spend_bytes(run, text.n);
    char *copy = jinja_alloc(run, text.n + 1, 1);
    memcpy(copy, text.bytes, text.n);
    copy[text.n] = '\0';
    return copy;
}

/* ---- Searching --------------------------------------------------------------------------- */

bool py_is_foreign(struct run *run, struct value value)
{
    if (value.kind != PY_STRING || !value.store) return value.foreign;
    spend_bytes(run, value.n);
    return memchr(value.store->foreign + (value.bytes - value.store->base), true, value.n) != NULL;
}

size_t py_find(struct run *run, struct value text, struct value needle, size_t from)
{
    const char *found = memmem(text.bytes + from, text.n - from, needle.bytes, needle.n);
    size_t end = found ? (size_t)(found - text.bytes) + needle.n : text.n;
    spend_bytes(run, end - from);
    return found ? end - needle.n : NOT_FOUND;
}

size_t py_find_last(struct run *run, struct value text, struct value needle)
{
    if (needle.n == 0) return text.n;
    if (needle.n > text.n) return NOT_FOUND;
    for (size_t end = text.n - needle.n + 1;;) {
        const char *found = memrchr(text.bytes, needle.bytes[0], end);
        size_t at = found ? (size_t)(found - text.bytes) : 0;
        spend_bytes(run, end - at + needle.n);
        if (!found) return NOT_FOUND;
        if (memcmp(found, needle.bytes, needle.n) == 0) return at;
        end = at;
    }
}

/* ---- Changed copies ---------------------------------------------------------------------- */

static bool is_stripped(struct run *run, struct value text, size_t at, struct value characters)
{
    spend(run, 1);
    if (!py_is_given(characters)) return py_is_space(py_character(text, at));
    return py_find(run, characters, py_cut(text, at, py_next(text, at)), 0) != NOT_FOUND;
}

struct value py_strip(struct run *run, struct value text, struct value characters, enum sides sides)
{
    if (py_is_given(characters)) py_need_string(run, characters);
    size_t from = 0, to = text.n;
    while (sides & SIDE_LEFT && from < to && is_stripped(run, text, from, characters))
        from = py_next(text, from);
    while (sides & SIDE_RIGHT && from < to &&
           is_stripped(run, text, py_previous(text, to), characters))
        to = py_previous(text, to);
    return py_cut(text, from, to);
}

struct value py_replace(struct run *run, struct value text, struct value old, struct value new,
                        int64_t count)
{
    struct value result = py_text("");
    size_t done = 0;
    for (size_t from = 0; count != 0 && from <= text.n; count -= count > 0) {
        size_t at = py_find(run, text, old, from);
        if (at == NOT_FOUND) break;
        py_append(run, &result, py_cut(text, done, at));
        py_append(run, &result, new);
        done = at + old.n;
        from = old.n ? done : py_next(text, at);
    }
    py_append(run, &result, py_cut(text, done, text.n));
    return result;
}

static bool is_line_break(uint32_t c)
{
    return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

struct value py_lines(struct run *run, struct value text, bool keeps_ends)
{
    spend(run, text.n);
    struct value lines = py_empty(PY_LIST);
    size_t start = 0;
    for (size_t at = 0, next; at < text.n; at = next) {
        next = py_next(text, at);
        if (!is_line_break(py_character(text, at))) continue;
        if (text.bytes[at] == '\r' && next < text.n && text.bytes[next] == '\n') next++;
        py_push(run, &lines, py_cut(text, start, keeps_ends ? next : at));
        start = next;
    }
    if (start < text.n) py_push(run, &lines, py_cut(text, start, text.n));
    return lines;
}

static bool wants_upper(enum casing casing, bool is_first, uint32_t before)
{
    if (casing == CASE_LOWER || casing == CASE_UPPER) return casing == CASE_UPPER;
    if (is_first || casing == CASE_CAPITAL) return is_first;
    if (casing == CASE_TITLE) return !iswlower(before) && !iswupper(before);
    return py_is_space(before) || (before > 0 && before < 0x80 && strchr("-({[<", (int)before));
}

struct value py_recase(struct run *run, struct value text, enum casing casing)
{
    spend(run, text.n);
    struct value result = py_text("");
    size_t done = 0;
    uint32_t before = 0;
    for (size_t at = 0; at < text.n; at = py_next(text, at)) {
        uint32_t old = py_character(text, at);
        uint32_t new = wants_upper(casing, at == 0, before) ? towupper(old) : towlower(old);
        before = old;
        if (new == old) continue;
        py_append(run, &result, py_cut(text, done, at));
        py_append_character(run, &result, new, py_is_foreign_at(text, at));
        done = py_next(text, at);
    }
    py_append(run, &result, py_cut(text, done, text.n));
    return result;
}

bool py_has_case(struct run *run, struct value text, bool upper)
{
    spend(run, text.n);
    bool has_upper = false, has_lower = false;
    for (size_t at = 0; at < text.n; at = py_next(text, at)) {
        has_upper |= iswupper(py_character(text, at)) != 0;
        has_lower |= iswlower(py_character(text, at)) != 0;
    }
    return has_upper == upper && has_lower != upper;
}

struct value py_escape(struct run *run, struct value text)
{
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (text.is_safe) return text;
    spend(run, text.n);
    struct value result = py_text("");
    size_t done = 0;
    for (size_t at = 0; at < text.n; at++) {
        const char *found = memchr(special, text.bytes[at], COUNT_OF(entities));
        if (!found) continue;
        const char *entity = entities[found - special];
        py_append(run, &result, py_cut(text, done, at));
        py_append(run, &result, py_bytes(entity, strlen(entity), py_is_foreign_at(text, at)));
        done = at + 1;
    }
    py_append(run, &result, py_cut(text, done, text.n));
    result.is_safe = true;
    return result;
}
