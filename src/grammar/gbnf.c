/* Line ends are blanks like any other: a rule goes on up to the next `name ::=`. That reads all of
 * llama.cpp's grammars alike, and lets a rule continue on the next line in any way. */
#include "grammar/gbnf.h"

#include "base/utf8.h"
#include "base/util.h"
#include "grammar/source.h"
#include "grammar/vocab.h"

enum { MAX_WARNINGS = 10 };

struct name {
    const char *first_use;
    size_t n_bytes;
    uint32_t rule;
    bool defined;
};

struct gbnf {
    struct source source;
    struct rules *rules;
    struct parts *parts;
    struct interner ids;
    ARRAY(struct name) names;   /* by id - 1 */
    ARRAY(struct range) ranges; /* of the class that is being read */
    int n_warnings;
};

static term read_choice(struct gbnf *gbnf, int depth);

/* ---- Blanks and names ---- */

static bool is_line_end(int c)
{
    return c == '\n' || c == '\r' || c == SOURCE_END;
}

static void skip_blanks(struct source *source)
{
    for (bool in_comment = false; source->at < source->end; source->at++) {
        char c = *source->at;
        in_comment = !is_line_end(c) && (in_comment || c == '#');
        if (!in_comment && !is_line_end(c) && c != ' ' && c != '\t') break;
    }
}

static size_t name_length(const struct source *source)
{
    size_t n = 0;
    for (int c; c = source_peek(source, n), is_letter(c) || is_digit(c) || c == '-' || c == '_';)
        n++;
    return n;
}

static bool at_definition(const struct source *source)
{
    struct source ahead = *source;
    ahead.at += name_length(source);
    if (ahead.at == source->at) return false;
    skip_blanks(&ahead);
    return source_take(&ahead, "::=");
}

/* The entry for a name, until the next is added; NULL on failure. */
static struct name *find_name(struct gbnf *gbnf, const char *text, size_t n_bytes)
{
    uint32_t id = source_intern(&gbnf->source, &gbnf->ids, text, n_bytes);
    if (id > gbnf->names.n) {
        struct name name = {text, n_bytes, rules_add(gbnf->rules), false};
        (void)PUSH(&gbnf->rules->terms.budget, gbnf->names, name);
    }
    return source_ok(&gbnf->source) ? &gbnf->names.at[id - 1] : NULL;
}

static struct name *read_name(struct gbnf *gbnf)
{
    size_t n_bytes = name_length(&gbnf->source);
    gbnf->source.at += n_bytes;
    return find_name(gbnf, gbnf->source.at - n_bytes, n_bytes);
}

static void fail_unexpected(struct source *source, const char *expected)
{
    const char *at = source->at;
    if (at == source->end) {
        source_fail(source, at, BOUGH_EGRAMMAR, "expected %s, but the grammar ends", expected);
        return;
    }
    uint32_t c = source_char(source);
    if (c > ' ' && c < 0x7F)
        source_fail(source, at, BOUGH_EGRAMMAR, "expected %s, not `%c`", expected, *at);
    else
        source_fail(source, at, BOUGH_EGRAMMAR, "expected %s, not U+%04X", expected, c);
}

/* ---- Strings and classes ---- */

/* The next character of a string or class, which must exist. It may be no valid code point. */
static uint32_t read_char(struct source *source)
{
    const char *at = source->at;
    if (source_take(source, "\r\n")) return '\n';
    if (!source_take(source, "\\")) return source_char(source);

    int next = source_peek(source, 0);
    if (is_line_end(next)) {
        source_fail(source, at, BOUGH_EGRAMMAR, "a backslash ends the line");
        return 0;
    }
    uint32_t c = source_char(source);
    switch (c) {
    case 't': return '\t';
    case 'n': return '\n';
    case 'r': return '\r';
    case 'x': return source_hex(source, at, 2);
    case 'u': return source_hex(source, at, 4);
    case 'U': return source_hex(source, at, 8);
    default:
        if (is_letter(next) || is_digit(next))
            source_fail(source, at, BOUGH_EGRAMMAR, "unknown escape `\\%c`", next);
        return c;
    }
}

/* Whether the string or class that starts at `open` goes on. If not, moves past its end. */
static bool goes_on(struct source *source, const char *open, const char *close)
{
    if (source->at == source->end)
        source_fail(source, open, BOUGH_EGRAMMAR, "this `%c` is never closed", *open);
    return source_ok(source) && !source_take(source, close);
}

static uint32_t read_string_char(struct source *source)
{
    const char *at = source->at;
    uint32_t c = read_char(source);
    if (c <= MAX_CODE_POINT && !is_surrogate(c)) return c;
    source_fail(source, at, BOUGH_EGRAMMAR, "U+%04X is not a character", c);
    return 0;
}

static void push_string(struct source *source)
{
    for (const char *open = source->at++; goes_on(source, open, "\"");)
        source_push(source, term_char(source->terms, read_string_char(source)));
}

static void read_member(struct gbnf *gbnf)
{
    struct source *source = &gbnf->source;
    const char *at = source->at;
    uint32_t low = read_char(source), high = low;
    int after_dash = source_peek(source, 1);
    if (after_dash != ']' && after_dash != SOURCE_END && source_take(source, "-"))
        high = read_char(source);

    if (low > high)
        source_fail(source, at, BOUGH_EGRAMMAR, "the range `%.*s` is out of order",
                    source_shown(at, (size_t)(source->at - at)), at);
    else if (low > MAX_CODE_POINT)
        source_fail(source, at, BOUGH_EGRAMMAR, "U+%04X is not a character", low);
    else
        (void)PUSH(&source->terms->budget, gbnf->ranges,
                   (struct range){low, MIN(high, MAX_CODE_POINT)});
}

static term read_class(struct gbnf *gbnf)
{
    struct source *source = &gbnf->source;
    const char *open = source->at++;
    bool negated = source_take(source, "^");
    for (gbnf->ranges.n = 0; goes_on(source, open, "]");) read_member(gbnf);
    if (gbnf->ranges.n) return term_set(source->terms, gbnf->ranges.at, gbnf->ranges.n, negated);
    source_fail(source, open, BOUGH_EGRAMMAR,
                "this class is empty: write `\\]` for a bracket, or `.` for any character");
    return NOTHING;
}

/* ---- Tokens ---- */

/* `spelling` is `<[id]>`, or a token's own with its angle brackets. */
static bough_token find_token(const bough_vocab *vocab, const char *spelling, size_t n_bytes)
{
    struct source inner = {.at = spelling, .end = spelling + n_bytes};
    uint32_t id;
    if (source_take(&inner, "<[") && source_number(&inner, 10, SIZE_MAX, &id) &&
        source_take(&inner, "]>"))
        return id < vocab->n_tokens ? (bough_token)id : BOUGH_NO_TOKEN;
    return vocab_find(vocab, spelling, n_bytes);
}

static bough_token read_token(struct gbnf *gbnf)
{
    struct source *source = &gbnf->source;
    const char *open = source->at;
    if (!source_take(source, "<")) fail_unexpected(source, "a token in `<` and `>`");
    while (!is_line_end(source_peek(source, 0)) && *source->at != '>') source->at++;
    if (!source_take(source, ">"))
        source_fail(source, open, BOUGH_EGRAMMAR, "this `<` is never closed");
    if (!source_ok(source)) return BOUGH_NO_TOKEN;

    size_t n_bytes = (size_t)(source->at - open);
    const bough_vocab *vocab = gbnf->parts->vocab;
    bough_token token = vocab ? find_token(vocab, open, n_bytes) : BOUGH_NO_TOKEN;
    if (token == BOUGH_NO_TOKEN)
        source_fail(source, open, BOUGH_EGRAMMAR,
                    vocab ? "the vocabulary has no token `%.*s`"
                          : "the token `%.*s` needs a vocabulary",
                    source_shown(open, n_bytes), open);
    return token;
}

/* The tokens from `first` up to but without `end`. */
static term tokens_from(struct terms *terms, bough_token first, bough_token end)
{
    if (first >= end) return NOTHING;
    return term_range(terms, SYMBOL_TOKEN + (uint32_t)first, SYMBOL_TOKEN + (uint32_t)end - 1);
}

/* Any token but this one and those that end generation. */
static term other_tokens(struct terms *terms, const bough_vocab *vocab, bough_token token)
{
    term others = NOTHING;
    bough_token first = 0;
    for (size_t i = 0; i <= vocab->n_ends && budget_spend(&terms->budget, 1); i++) {
        bough_token end = i < vocab->n_ends ? vocab->ends[i] : (bough_token)vocab->n_tokens;
        others = term_alt(terms, others, tokens_from(terms, first, MIN(token, end)));
        others = term_alt(terms, others, tokens_from(terms, MAX(first, token + 1), end));
        first = end + 1;
    }
    return others;
}

static term read_token_item(struct gbnf *gbnf)
{
    bool negated = source_take(&gbnf->source, "!");
    bough_token token = read_token(gbnf);
    if (token == BOUGH_NO_TOKEN) return NOTHING;
    return negated ? other_tokens(gbnf->source.terms, gbnf->parts->vocab, token)
                   : tokens_from(gbnf->source.terms, token, token + 1);
}

/* ---- Parts ---- */

static void read_bytes(struct source *source, byte_array *bytes)
{
    skip_blanks(source);
    const char *open = source->at;
    if (!source_take(source, "\"")) fail_unexpected(source, "a \"string\"");
    while (source_ok(source) && goes_on(source, open, "\"")) {
        char character[UTF8_MAX_BYTES];
        size_t n_bytes = utf8_encode(read_string_char(source), character);
        APPEND(&source->terms->budget, *bytes, character, n_bytes);
    }
    skip_blanks(source);
}

static term read_part(struct gbnf *gbnf)
{
    static const char *const OPENERS[] = {
        [PART_GBNF] = "%gbnf(",
        [PART_REGEX] = "%regex(",
        [PART_SCHEMA] = "%schema(",
        [PART_CLOSED_SCHEMA] = "%closed-schema(",
    };
    struct source *source = &gbnf->source;
    struct part part = {.outer_text = source->text, .at = source->at};
    while (part.kind < COUNT_OF(OPENERS) && !source_take(source, OPENERS[part.kind])) part.kind++;
    if (part.kind == COUNT_OF(OPENERS)) {
        fail_unexpected(source, "`%gbnf(`, `%regex(`, `%schema(` or `%closed-schema(`");
        return NOTHING;
    }
    read_bytes(source, &part.text);
    if (source_take(source, ",")) read_bytes(source, &part.label);
    if (!source_take(source, ")")) fail_unexpected(source, "`)`");
    return parts_add(gbnf->parts, part);
}

/* ---- Expressions ---- */

static term read_group(struct gbnf *gbnf, int depth)
{
    struct source *source = &gbnf->source;
    const char *open = source->at++;
    if (!source_may_nest(source, open, depth)) return NOTHING;
    term body = read_choice(gbnf, depth + 1);
    if (!source_take(source, ")"))
        source_fail(source, open, BOUGH_EGRAMMAR, "this `(` is never closed");
    return body;
}

/* Any item but a string. */
static term read_item(struct gbnf *gbnf, int depth)
{
    struct source *source = &gbnf->source;
    switch (*source->at) {
    case '[': return read_class(gbnf);
    case '(': return read_group(gbnf, depth);
    case '<':
    case '!': return read_token_item(gbnf);
    case '%': return read_part(gbnf);
    case '.': source->at++; return ANY_CHAR;
    case '*':
    case '+':
    case '?':
    case '{':
        source_fail(source, source->at, BOUGH_EGRAMMAR, "`%c` has nothing to repeat", *source->at);
        return NOTHING;
    default: break;
    }
    if (!name_length(source)) {
        fail_unexpected(source, "a name, a \"string\", a [class], a (group) or a <token>");
        return NOTHING;
    }
    const struct name *name = read_name(gbnf);
    return name ? term_call(source->terms, name->rule) : NOTHING;
}

/* Applies the quantifiers that come next to the pending terms from `first` on. */
static void read_quantifiers(struct source *source, size_t first, int depth)
{
    for (int n = 0; source_ok(source); n++) {
        skip_blanks(source);
        const char *at = source->at;
        struct range counts;
        if (!source_repeat_sign(source, &counts) &&
            !source_repeat_counts(source, skip_blanks, &counts)) {
            if (source_peek(source, 0) == '{')
                source_fail(source, at, BOUGH_EGRAMMAR, "expected {n}, {n,}, {n,m} or {,m}");
            return;
        }
        /* A second quantifier nests as if the first were in a group. */
        if (n > 0 && !source_may_nest(source, at, depth + n - 1)) return;
        term body = source_pop_sequence(source, first);
        source_push(source, term_repeat(source->terms, body, counts.low, counts.high));
    }
}

static term read_sequence(struct gbnf *gbnf, int depth)
{
    struct source *source = &gbnf->source;
    size_t first = source->pending.n;
    skip_blanks(source);
    for (int c; c = source_peek(source, 0), c != SOURCE_END && c != '|' && c != ')' &&
                                                source_ok(source) && !at_definition(source);) {
        size_t item = source->pending.n;
        if (c == '"')
            push_string(source);
        else
            source_push(source, read_item(gbnf, depth));
        read_quantifiers(source, item, depth);
    }
    return source_pop_sequence(source, first);
}

static term read_choice(struct gbnf *gbnf, int depth)
{
    term choice = NOTHING;
    do choice = term_alt(gbnf->source.terms, choice, read_sequence(gbnf, depth));
    while (source_ok(&gbnf->source) && source_take(&gbnf->source, "|"));
    return choice;
}

/* ---- Rules ---- */

static void read_rule(struct gbnf *gbnf)
{
    struct source *source = &gbnf->source;
    const char *at = source->at;
    if (!name_length(source)) fail_unexpected(source, "a rule's name");
    struct name *entry = source_ok(source) ? read_name(gbnf) : NULL;
    if (!entry) return;
    struct name name = *entry;
    entry->defined = true;

    skip_blanks(source);
    if (!source_take(source, "::=")) fail_unexpected(source, "`::=`");
    term body = read_choice(gbnf, 0);
    if (source_peek(source, 0) == ')')
        source_fail(source, source->at, BOUGH_EGRAMMAR, "this `)` closes no group");
    if (!source_ok(source)) return;

    /* llama.cpp keeps the last definition, and grammars that are pasted together rely on it. */
    if (name.defined && gbnf->rules->bodies.at[name.rule] != body &&
        gbnf->n_warnings++ < MAX_WARNINGS)
        log_line(BOUGH_LOG_WARNING, "line %zu: this rule `%.*s` replaces an earlier one",
                 source_position(source, at).line, source_shown(at, name.n_bytes), at);
    gbnf->rules->bodies.at[name.rule] = body;
}

static void link_rules(struct gbnf *gbnf, term *start)
{
    struct source *source = &gbnf->source;
    for (size_t i = 0; i < gbnf->names.n; i++) {
        const struct name *name = &gbnf->names.at[i];
        if (!name->defined)
            source_fail(source, name->first_use, BOUGH_EGRAMMAR, "the rule `%.*s` is not defined",
                        source_shown(name->first_use, name->n_bytes), name->first_use);
    }
    const struct name *root = find_name(gbnf, "root", 4);
    if (root && root->defined)
        *start = term_call(source->terms, root->rule);
    else
        source_fail(source, source->text, BOUGH_EGRAMMAR, "there is no rule `root` to start from");
}

bough_status gbnf_compile(struct parts *parts, const char *text, size_t n_bytes, term *start)
{
    struct rules *rules = parts->rules;
    struct gbnf gbnf = {
        .source = {.text = text, .at = text, .end = text + n_bytes, .terms = &rules->terms},
        .rules = rules,
        .parts = parts};
    struct source *source = &gbnf.source;

    skip_blanks(source);
    while (source->at < source->end && source_ok(source)) read_rule(&gbnf);
    link_rules(&gbnf, start);

    interner_free(&gbnf.ids);
    RELEASE(&source->terms->budget, gbnf.names);
    RELEASE(&source->terms->budget, gbnf.ranges);
    RELEASE(&source->terms->budget, source->pending);
    return source_status(source);
}
