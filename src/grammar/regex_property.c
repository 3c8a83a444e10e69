/* The characters of a Unicode property, found by running PCRE2 over all of them. */
#include "grammar/regex_parts.h"

#include "base/util.h"

#include <stdio.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    NAME_BYTES = 64,
    BLOCK_CHARS = 0x800, /* the surrogates are one block */
    WORK_PER_CHAR = 2
};

/* ECMAScript's names that PCRE2 has only in their short form. */
static const char *const long_names[][2] = {
    {"Letter", "L"},
    {"Cased_Letter", "L&"},
    {"LC", "L&"},
    {"Uppercase_Letter", "Lu"},
    {"Lowercase_Letter", "Ll"},
    {"Titlecase_Letter", "Lt"},
    {"Modifier_Letter", "Lm"},
    {"Other_Letter", "Lo"},
    {"Mark", "M"},
    {"Combining_Mark", "M"},
    {"Nonspacing_Mark", "Mn"},
    {"Spacing_Mark", "Mc"},
    {"Enclosing_Mark", "Me"},
    {"Number", "N"},
    {"Decimal_Number", "Nd"},
    {"digit", "Nd"},
    {"Letter_Number", "Nl"},
    {"Other_Number", "No"},
    {"Punctuation", "P"},
    {"punct", "P"},
    {"Connector_Punctuation", "Pc"},
    {"Dash_Punctuation", "Pd"},
    {"Open_Punctuation", "Ps"},
    {"Close_Punctuation", "Pe"},
    {"Initial_Punctuation", "Pi"},
    {"Final_Punctuation", "Pf"},
    {"Other_Punctuation", "Po"},
    {"Symbol", "S"},
    {"Math_Symbol", "Sm"},
    {"Currency_Symbol", "Sc"},
    {"Modifier_Symbol", "Sk"},
    {"Other_Symbol", "So"},
    {"Separator", "Z"},
    {"Space_Separator", "Zs"},
    {"Line_Separator", "Zl"},
    {"Paragraph_Separator", "Zp"},
    {"Other", "C"},
    {"Control", "Cc"},
    {"cntrl", "Cc"},
    {"Format", "Cf"},
    {"Surrogate", "Cs"},
    {"Private_Use", "Co"},
    {"Unassigned", "Cn"},
    {"Assigned", "^Cn"},
};

/* `{Name}`, or one letter as in \pL. */
static bool read_name(struct source *source, const char *escape, char name[NAME_BYTES])
{
    bool braced = source_take(source, "{");
    if (braced && !source_take(source, "General_Category=")) source_take(source, "gc=");
    size_t n = 0;
    for (int c;
         c = source_peek(source, 0), n < (braced ? NAME_BYTES - 1 : 1) &&
                                         (is_letter(c) || is_digit(c) || c == '_' || c == '=');)
        name[n++] = *source->at++;
    name[n] = '\0';
    return (n && (!braced || source_take(source, "}"))) ||
           source_fail(source, escape, BOUGH_EGRAMMAR, "`%.2s` needs a property's name in braces",
                       escape);
}

/* A pattern for a run of the property's characters, as group 1, and then a run of the others. */
static pcre2_code *compile_runs(struct source *source, const char *escape, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(long_names); i++)
        if (strcmp(name, long_names[i][0]) == 0) name = long_names[i][1];

    /* PCRE2 alone takes a script's bare name for its extensions. */
    static const char *const prefixes[] = {"sc=", ""};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char pattern[2 * NAME_BYTES + 32];
        snprintf(pattern, sizeof pattern, "(\\p{%s%s}*+)\\P{%s%s}*+", prefixes[i], name,
                 prefixes[i], name);
        int error;
        PCRE2_SIZE offset;
        pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                         PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, NULL);
        if (code) return code;
        if (error == PCRE2_ERROR_HEAP_FAILED)
            budget_fail(&source->terms->budget, BOUGH_ENOMEM, "out of memory");
    }
    source_fail(source, escape, BOUGH_EUNSUPPORTED, "the Unicode property `%s` is not supported",
                name);
    return NULL;
}

/* Spells `n_chars` code points from `first`, which all take `width` bytes. */
static void spell(uint8_t *text, uint32_t first, uint32_t n_chars, size_t width)
{
    uint8_t lead = width == 1 ? 0 : (uint8_t)(0xF00 >> width);
    for (uint32_t c = first; c < first + n_chars; c++, text += width) {
        uint32_t bits = c;
        for (size_t i = width - 1; i > 0; i--, bits >>= 6) text[i] = 0x80 | (bits & 0x3F);
        text[0] = (uint8_t)(lead | bits);
    }
}

/* Pushes the ends of the ranges from `first` up to the end of its block. Returns what follows. */
static uint32_t scan_block(struct source *source, const pcre2_code *code, pcre2_match_data *match,
                           uint32_t first)
{
    uint32_t next = first == 0 ? 0x80 : ROUND_UP(first + 1, BLOCK_CHARS);
    if (first == FIRST_SURROGATE) return next;
    size_t width = first < 0x80 ? 1 : first < 0x800 ? 2 : first < 0x10000 ? 3 : 4;
    uint8_t text[BLOCK_CHARS * 4];
    spell(text, first, next - first, width);

    size_t n_bytes = (next - first) * width;
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
    for (size_t at = 0; at < n_bytes; at = bounds[1]) {
        if (pcre2_match(code, text, n_bytes, at, PCRE2_NO_UTF_CHECK, match, NULL) < 0) {
            budget_fail(&source->terms->budget, BOUGH_ENOMEM, "out of memory");
            break;
        }
        if (bounds[3] == at) continue;
        source_push(source, first + (uint32_t)(at / width));
        source_push(source, first + (uint32_t)(bounds[3] / width) - 1);
    }
    return next;
}

/* Adds a list of the name's id, which makes it a new one, and then the property's ranges. */
static void add_ranges(struct source *source, const pcre2_code *code, uint32_t name_id)
{
    struct budget *budget = &source->terms->budget;
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
    if (!match) budget_fail(budget, BOUGH_ENOMEM, "out of memory");
    budget_spend(budget, (uint64_t)WORK_PER_CHAR * MAX_CODE_POINT);

    size_t first = source->pending.n;
    source_push(source, name_id);
    for (uint32_t c = 0; c <= MAX_CODE_POINT && source_ok(source);)
        c = scan_block(source, code, match, c);
    if (source_ok(source))
        intern(budget, &source->terms->lists, source->pending.at + first,
               source->pending.n - first);
    source->pending.n = first;
    pcre2_match_data_free(match);
}

const struct range *regex_read_property(struct source *source, const char *escape, size_t *n)
{
    *n = 0;
    /* A scan takes milliseconds, and a schema may name one property in hundreds of patterns. So the
     * name is kept among the terms' lists, with its ranges as the very next list. The four bytes
     * before it make a word that no set has. */
    char key[4 + NAME_BYTES] = "name", *name = key + 4;
    if (!source_ok(source) || !read_name(source, escape, name)) return NULL;
    pcre2_code *code = compile_runs(source, escape, name);
    if (!code) return NULL;

    struct interner *lists = &source->terms->lists;
    uint32_t id = source_intern(source, lists, key, strlen(key));
    if (id == lists->ends.n) add_ranges(source, code, id);
    pcre2_code_free(code);
    if (!source_ok(source)) return NULL;
    *n = interned_length(lists, id + 1) / 2;
    return (const struct range *)(interned(lists, id + 1) + 1);
}
