/* Random grammars, with left recursion, ambiguity, nullable loops and rules that never end,
 * against a plain recogniser. A matcher must allow exactly what can be completed. */
#include "grammar/draft.h"

#include <string.h>

enum {
    N_GRAMMARS = 700,
    N_WALKS = 4,
    MAX_RULES = 4,
    MAX_NODES = 256,
    MAX_BYTES = 14, /* of a walk, before its last token */
    MAX_PLACES = 20,
    MANY = 99
};

static const char *const tokens[] = {"a",  "b",  "c",   "aa",  "ab", "ba",
                                     "bc", "ca", "aab", "abc", "cbb"};
enum { END_TOKEN = COUNT_OF(tokens) };

/* ---- Grammars ---- */

struct node {
    enum { SILENT, CHARS, CALL, BOTH, EITHER, REPEAT } kind;
    const char *chars;
    int rule, min, max;
    const struct node *a, *b;
};

struct grammar {
    struct draft source;
    struct node nodes[MAX_NODES];
    const struct node *bodies[MAX_RULES];
    int n_nodes, n_rules;
};

static const char *const rule_names[MAX_RULES] = {"root", "p", "q", "r"};

static const struct node *write_node(struct rng *rng, struct grammar *grammar, int depth)
{
    static const char *const classes[] = {"a", "a", "b", "c", "ab", "abc"};
    static const int leaves[] = {SILENT, CHARS, CHARS, CHARS, CHARS, CALL, CALL, CALL};
    static const int inner[] = {BOTH, BOTH, BOTH, EITHER, EITHER, EITHER, REPEAT, REPEAT};
    struct node *node = &grammar->nodes[grammar->n_nodes++];
    struct draft *source = &grammar->source;
    node->kind = depth && rng_int(rng, 0, 5) ? ANY_OF(rng, inner) : ANY_OF(rng, leaves);
    switch (node->kind) {
    case SILENT: draft_add(source, "\"\""); break;
    case CHARS: draft_add(source, "[%s]", node->chars = ANY_OF(rng, classes)); break;
    case CALL:
        node->rule = rng_int(rng, 0, grammar->n_rules - 1);
        draft_add(source, "%s", rule_names[node->rule]);
        break;
    case REPEAT:
        draft_add(source, "(");
        node->a = write_node(rng, grammar, depth - 1);
        node->min = rng_int(rng, 0, 1) ? 0 : rng_int(rng, 1, 3);
        node->max = rng_int(rng, 0, 1) ? MANY : node->min + rng_int(rng, 0, 3);
        draft_add(source, "){%d,", node->min);
        if (node->max != MANY) draft_add(source, "%d", node->max);
        draft_add(source, "}");
        break;
    default:
        draft_add(source, "(");
        node->a = write_node(rng, grammar, depth - 1);
        draft_add(source, "%s", node->kind == EITHER ? " | " : " ");
        node->b = write_node(rng, grammar, depth - 1);
        draft_add(source, ")");
    }
    return node;
}

static void write_grammar(struct rng *rng, struct grammar *grammar)
{
    draft_cut(&grammar->source, 0);
    grammar->n_nodes = 0;
    grammar->n_rules = rng_int(rng, 1, MAX_RULES);
    for (int i = 0; i < grammar->n_rules; i++) {
        draft_add(&grammar->source, "\n%s ::= ", rule_names[i]);
        grammar->bodies[i] = write_node(rng, grammar, rng_int(rng, 2, 4));
    }
}

/* ---- The recogniser ---- */

/* A set of places in a text of n bytes: 0 to n, and n + 1 for anywhere past its end. */
typedef uint32_t places;

struct chart {
    const char *text;
    int n;
    places ends[MAX_RULES][MAX_PLACES]; /* of a rule, by where it starts */
};

static places after(const struct chart *chart, const struct node *node, places from)
{
    if (node->kind == SILENT) return from;
    if (node->kind == BOTH) return after(chart, node->b, after(chart, node->a, from));
    if (node->kind == EITHER) return after(chart, node->a, from) | after(chart, node->b, from);

    places to = 0;
    if (node->kind == REPEAT) {
        for (int i = 0; i < node->min; i++) from = after(chart, node->a, from);
        for (int i = node->min; from & ~to; i++) {
            to |= from;
            if (i < node->max) from = after(chart, node->a, from);
        }
        return to;
    }
    for (; from; from &= from - 1) {
        int at = __builtin_ctz(from);
        if (node->kind == CALL)
            to |= chart->ends[node->rule][at];
        else if (at >= chart->n || strchr(node->chars, chart->text[at]))
            to |= 1U << (MIN(at, chart->n) + 1);
    }
    return to;
}

enum { SENTENCE = 1, GOES_ON = 2 };

/* 0 if no sentence starts with the text. */
static unsigned recognise(const struct grammar *grammar, const struct draft *text)
{
    struct chart chart = {text->text, (int)text->n_bytes, {{0}}};
    for (int at = chart.n + 1; at >= 0; at--) {
        for (bool grew = true; grew;) {
            grew = false;
            for (int rule = 0; rule < grammar->n_rules; rule++) {
                places ends = after(&chart, grammar->bodies[rule], 1U << at);
                grew |= ends != chart.ends[rule][at];
                chart.ends[rule][at] = ends;
            }
        }
    }
    return chart.ends[0][0] >> chart.n;
}

/* ---- The comparison ---- */

static uint32_t expected_mask(const struct grammar *grammar, struct draft *text)
{
    uint32_t mask = recognise(grammar, text) & SENTENCE ? 1U << END_TOKEN : 0;
    for (size_t token = 0, n_bytes = text->n_bytes; token < END_TOKEN; token++) {
        draft_add(text, "%s", tokens[token]);
        if (recognise(grammar, text)) mask |= 1U << token;
        draft_cut(text, n_bytes);
    }
    return mask;
}

/* The tokens that a fork of the matcher accepts as bytes. */
static uint32_t mask_by_bytes(const bough_matcher *matcher)
{
    uint32_t mask = bough_matcher_is_complete(matcher) ? 1U << END_TOKEN : 0;
    for (int token = 0; token < END_TOKEN; token++) {
        bough_matcher *fork;
        assert_ok(bough_matcher_fork(matcher, &fork));
        if (bough_matcher_accept_bytes(fork, tokens[token], strlen(tokens[token]), NULL) ==
            BOUGH_OK)
            mask |= 1U << token;
        bough_matcher_free(fork);
    }
    return mask;
}

/* Returns how many masks it compared. */
static int walk(struct rng *rng, const struct grammar *grammar, bough_grammar *compiled)
{
    bough_matcher *matcher;
    assert_ok(bough_matcher_create(compiled, &matcher));
    struct draft text;
    draft_cut(&text, 0);
    int n_masks = 0;
    for (; text.n_bytes <= MAX_BYTES; n_masks++) {
        uint32_t mask, expected = expected_mask(grammar, &text);
        assert_ok(bough_matcher_get_mask(matcher, &mask, 1));
        uint32_t by_bytes = mask_by_bytes(matcher);
        CHECK(mask == expected && by_bytes == expected,
              "%s\nafter '%s': the mask is %#x, and by bytes %#x, but should be %#x",
              grammar->source.text, text.text, mask, by_bytes, expected);
        if (mask == 1U << END_TOKEN) break;

        int token;
        do token = rng_int(rng, 0, END_TOKEN - 1);
        while (!(mask >> token & 1));
        assert_ok(bough_matcher_accept(matcher, token));
        draft_add(&text, "%s", tokens[token]);
    }
    bough_matcher_free(matcher);
    return n_masks;
}

TEST(matchers_allow_exactly_the_viable_prefixes)
{
    bough_vocab_entry entries[END_TOKEN + 1] = {[END_TOKEN] = {"", 0, BOUGH_TOKEN_END}};
    for (int i = 0; i < END_TOKEN; i++)
        entries[i] = (bough_vocab_entry){tokens[i], strlen(tokens[i]), 0};
    bough_vocab *vocab;
    assert_ok(bough_vocab_create(entries, COUNT_OF(entries), &vocab));

    struct rng rng = rng_start(3);
    static struct grammar grammar;
    static const struct draft no_text;
    int n_masks = 0;
    for (int i = 0; i < N_GRAMMARS; i++) {
        write_grammar(&rng, &grammar);
        bough_grammar *compiled = NULL;
        bough_status status = bough_grammar_compile(vocab, BOUGH_GRAMMAR_GBNF, grammar.source.text,
                                                    grammar.source.n_bytes, NULL, &compiled);
        CHECK(status == (recognise(&grammar, &no_text) ? BOUGH_OK : BOUGH_EGRAMMAR), "%s\ngives %s",
              grammar.source.text, bough_status_name(status));
        for (int j = 0; j < N_WALKS && status == BOUGH_OK; j++)
            n_masks += walk(&rng, &grammar, compiled);
        bough_grammar_free(compiled);
    }
    bough_vocab_free(vocab);
    assert_true(n_masks > 2 * N_WALKS * N_GRAMMARS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matchers_allow_exactly_the_viable_prefixes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
