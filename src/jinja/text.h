/* Strings. Every operation here keeps, for each byte that it copies or makes, whether that came
 * from the input; the rest of the interpreter builds strings through these alone. Places are in
 * bytes. */
#ifndef BOUGH_JINJA_TEXT_H
#define BOUGH_JINJA_TEXT_H

#include "jinja/value.h"

#define NOT_FOUND SIZE_MAX

static inline bool py_is_foreign_at(struct value text, size_t at)
{
    return text.store ? text.store->foreign[text.bytes - text.store->base + at] : text.foreign;
}

/* Whether the value is a foreign number, or a string with any foreign byte. */
bool py_is_foreign(struct run *run, struct value value);

/* Sets foreign[i] for each byte of the text. */
void py_copy_origins(bool *foreign, struct value text);

static inline struct value py_cut(struct value text, size_t from, size_t to)
{
    text.bytes += from;
    text.n = to - from;
    return text;
}

/* Where the character at `at` ends, and where the one that ends there starts. */
size_t py_next(struct value text, size_t at);
size_t py_previous(struct value text, size_t at);

/* What a marking byte counts as: no letter, no space, and printed as it is. */
enum { MARK_CHARACTER = 0xFFFC };

uint32_t py_character(struct value text, size_t at);
size_t py_count_characters(struct run *run, struct value text);

/* Where character `index` starts, counted from the end if negative, and kept within the text. */
size_t py_offset(struct run *run, struct value text, int64_t index);

void py_append(struct run *run, struct value *text, struct value more);
void py_append_character(struct run *run, struct value *text, uint32_t character, bool foreign);
void py_append_repeated(struct run *run, struct value *text, struct value more, int64_t count);

/* Short texts only, such as a number or an escape. */
PRINTF_LIKE(4)
void py_append_printf(struct run *run, struct value *text, bool foreign, const char *format, ...);

static inline void py_append_own(struct run *run, struct value *text, const char *more)
{
    py_append(run, text, py_text(more));
}

/* A copy that ends in a NUL, for the C library. */
const char *py_c_string(struct run *run, struct value text);

/* The first match from `from` on, and the last of all. */
size_t py_find(struct run *run, struct value text, struct value needle, size_t from);
size_t py_find_last(struct run *run, struct value text, struct value needle);

bool py_is_space(uint32_t character);

enum sides { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };

/* Strips `characters`, or white space if that is missing or none. */
struct value py_strip(struct run *run, struct value text, struct value characters,
                      enum sides sides);

/* A negative count replaces all. */
struct value py_replace(struct run *run, struct value text, struct value old, struct value new,
                        int64_t count);

struct value py_lines(struct run *run, struct value text, bool keeps_ends);

enum casing {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITAL, /* the first character is upper case, and the others lower */
    CASE_TITLE,   /* Python's: upper case after whatever is no letter */
    CASE_WORDS    /* Jinja's: upper case after white space, a hyphen or an opening bracket */
};

struct value py_recase(struct run *run, struct value text, enum casing casing);

/* Whether there are letters with a case, and all are upper case, or all lower. */
bool py_has_case(struct run *run, struct value text, bool upper);

/* Escapes for HTML what is not marked safe, and marks it. */
struct value py_escape(struct run *run, struct value text);

#endif
