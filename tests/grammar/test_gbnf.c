/* The syntax of GBNF and its errors. */
#include "base/alloc.h"
#include "grammar/draft.h"

#include <stdlib.h>
#include <string.h>

enum { LETTER_A, LESS, OPEN, END, CLOSE, PAD, SECOND_END, N_TOKENS };

static bough_vocab *vocab;

static int set_up(void **state __attribute__((unused)))
{
    static const bough_vocab_entry entries[N_TOKENS] = {
        {"a", 1, 0},
        {"<", 1, 0},
        {"<|open|>", 8, BOUGH_TOKEN_CONTROL},
        {"<|end|>", 7, BOUGH_TOKEN_END},
        {"</think>", 8, 0},
        {"<[PAD]>", 7, BOUGH_TOKEN_CONTROL},
        {"</s>", 4, BOUGH_TOKEN_END},
    };
    return bough_vocab_create(entries, N_TOKENS, &vocab) != BOUGH_OK;
}

static int tear_down(void **state __attribute__((unused)))
{
    bough_vocab_free(vocab);
    return 0;
}

static bough_status compile(bough_vocab *with, const char *text, bough_matcher **matcher)
{
    bough_grammar *grammar;
    bough_status status =
        bough_grammar_compile(with, BOUGH_GRAMMAR_GBNF, text, strlen(text), NULL, &grammar);
    if (status != BOUGH_OK) return status;
    assert_ok(bough_matcher_create(grammar, matcher));
    bough_grammar_free(grammar);
    return BOUGH_OK;
}

static bool is_sentence(const char *grammar, const char *text)
{
    bough_matcher *matcher = NULL;
    CHECK(compile(NULL, grammar, &matcher) == BOUGH_OK, "%.200s: %s", grammar, bough_last_error());
    bool whole = bough_matcher_accept_bytes(matcher, text, strlen(text), NULL) == BOUGH_OK &&
                 bough_matcher_is_complete(matcher);
    bough_matcher_free(matcher);
    return whole;
}

/* The text with CRLF line ends and a BOM, as Windows saves it. */
static const char *for_windows(const char *text)
{
    static struct draft saved;
    draft_cut(&saved, 0);
    draft_add(&saved, "\uFEFF");
    for (; *text; text++) draft_add(&saved, "%s%c", *text == '\n' ? "\r" : "", *text);
    return saved.text;
}

TEST(reads_the_notation)
{
    static const struct {
        const char *grammar, *good[4], *bad[4];
    } examples[] = {
        {"root::=\"ab\"+\"c\"", {"abc", "ababc"}, {"abbc", "c"}},
        {"root ::= | \"a\" ( | \"b\" | ) \"\" () \"\"*", {"", "a", "ab"}, {"b"}},
        {"# top\n\nroot ::= # why\n  a |\n  b\n  | a\n    b # end\na ::= \"#\"\nb ::= [#x]",
         {"#", "x", "#x"},
         {"x#", ""}},
        {"root ::= gap \"a\" tail\ngap ::=\ntail ::= \"b\" |\nunused ::= \"c\"",
         {"a", "ab"},
         {"ac"}},
        {"root ::= \"one\ntwo\" [\n]", {"one\ntwo\n"}, {"one\r\ntwo\n", "one\ntwo\r"}},
        {"root ::= a\ra ::= \"a\" # old Mac\r", {"a"}, {""}},
        {"root ::= 1_a 1-a\n1_a ::= \"x\"\n1-a ::= \"y\"", {"xy"}, {"xx", "yy"}},
        {"root ::= \"a\"{2} \"b\" { 1 , } \"c\"{,2}", {"aab", "aabbcc"}, {"ab", "aa", "aabccc"}},
        {"root ::= \"a\"{2}{0,2} \"b\"+?", {"", "aaaab"}, {"a", "aaaaaa"}},
        {"root ::= [a-c-] [-x] [^^\\]] .", {"-xa\n", "b--🌳"}, {"dxaa", "ax^a", "ax]a"}},
        {"root ::= \"\\.\\/\\'\\\"\\\\\" [\\^\\-a]", {"./'\"\\^", "./'\"\\-"}, {"./'\"\\_"}},
        {"root ::= \"\\xe9\\u6728\\U0001F333\\uD83C\\uDF33\\r\\t\"", {"é木🌳🌳\r\t"}, {"\xE9"}},
        {"root ::= [\\uD000-\\UFFFFFFFF]", {"\uD000", "\U0010FFFF"}, {"\xED\xA0\x80", "a"}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(examples); i++) {
        const char *grammar =
            i % 2 ? for_windows(examples[i / 2].grammar) : examples[i / 2].grammar;
        for (const char *const *text = examples[i / 2].good; *text; text++)
            CHECK(is_sentence(grammar, *text), "%s\nrefuses %s", grammar, *text);
        for (const char *const *text = examples[i / 2].bad; *text; text++)
            CHECK(!is_sentence(grammar, *text), "%s\ntakes %s", grammar, *text);
    }
}

static void note_warning(bough_log_level level, const char *line, void *user)
{
    if (level == BOUGH_LOG_WARNING) draft_add(user, "%s\n", line);
}

TEST(the_last_definition_counts_with_a_warning)
{
    struct draft log = {0};
    bough_set_log(note_warning, &log);
    const char *grammar = "root ::= x\nx ::= \"a\"\nx ::= \"a\"\nx ::= \"b\"";
    assert_true(is_sentence(grammar, "b"));
    bough_set_log(NULL, NULL);
    assert_string_equal(log.text, "line 4: this rule `x` replaces an earlier one\n");
    assert_false(is_sentence(grammar, "a"));
}

static uint32_t first_mask(const char *grammar)
{
    bough_matcher *matcher = NULL;
    uint32_t mask;
    assert_ok(compile(vocab, grammar, &matcher));
    assert_ok(bough_matcher_get_mask(matcher, &mask, 1));
    bough_matcher_free(matcher);
    return mask;
}

TEST(names_tokens)
{
    assert_int_equal(first_mask("root ::= <|open|>"), 1 << OPEN);
    assert_int_equal(first_mask("root ::= </think> | <[PAD]>"), 1 << CLOSE | 1 << PAD);
    assert_int_equal(first_mask("root ::= <[0]>? <[2]>"), 1 << LETTER_A | 1 << OPEN);

    uint32_t ends = 1 << END | 1 << SECOND_END, others = (1 << N_TOKENS) - 1 - ends;
    assert_int_equal(first_mask("root ::= !<[0]>"), others - (1 << LETTER_A));
    assert_int_equal(first_mask("root ::= !</think>"), others - (1 << CLOSE));
    assert_int_equal(first_mask("root ::= !<|end|>"), others);
    assert_int_equal(first_mask("root ::= !<|open|>*"), others - (1 << OPEN) + ends);
}

TEST(a_broken_grammar_gives_place_and_cause)
{
    static const char *const broken[][2] = {
        {"root ::= a\na ::= \"é木\" nowhere nowhere",
         "line 2, column 12: the rule `nowhere` is not defined"},
        {"a ::= root", "line 1, column 7: the rule `root` is not defined"},
        {"# nothing\nRoot ::= \"a\"", "line 1, column 1: there is no rule `root`"},
        {"root = \"a\"", "line 1, column 6: expected `::=`, not `=`"},
        {"root", "line 1, column 5: expected `::=`, but the grammar ends"},
        {"\n\n::= \"a\"", "line 3, column 1: expected a rule's name, not `:`"},
        {"root ::= 'a'", "column 10: expected a name, a \"string\", a [class], a (group) or a "
                         "<token>, not `'`"},
        {"root ::= “a”", "not U+201C"},
        {"root ::= \"a\nb ::= c", "line 1, column 10: this `\"` is never closed"},
        {"root ::= [a-", "line 1, column 10: this `[` is never closed"},
        {"root ::= (a\na ::= \"b\")", "line 1, column 10: this `(` is never closed"},
        {"root ::= \"a\")", "column 13: this `)` closes no group"},
        {"root ::= [az-b]", "column 12: the range `z-b` is out of order"},
        {"root ::= [^]", "column 10: this class is empty"},
        {"root ::= [\\d]", "column 11: unknown escape `\\d`"},
        {"root ::= \"a\\\nb\"", "line 1, column 12: a backslash ends the line"},
        {"root ::= \"\\u12\"", "column 11: `\\u` needs 4 hexadecimal digits"},
        {"root ::= \"\\uD800\"", "column 11: U+D800 is not a character"},
        {"root ::= [\\U00110000]", "column 11: U+110000 is not a character"},
        {"root ::= | *", "column 12: `*` has nothing to repeat"},
        {"root ::= .{2,1}", "column 11: the counts in {2,1} are out of order"},
        {"root ::= .{4294967295}", "column 11: a count can be at most 4294967294"},
        {"root ::= .{a}", "column 11: expected {n}, {n,}, {n,m} or {,m}"},
        {"root ::= <|shut|>", "column 10: the vocabulary has no token `<|shut|>`"},
        {"root ::= !<[7]>", "column 11: the vocabulary has no token `<[7]>`"},
        {"root ::= <|open|\n>", "line 1, column 10: this `<` is never closed"},
        {"root ::= !\"a\"", "column 11: expected a token"},
    };
    bough_matcher *matcher;
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        assert_fails(compile(vocab, broken[i][0], &matcher), BOUGH_EGRAMMAR, broken[i][1]);
        assert_fails(compile(vocab, for_windows(broken[i][0]), &matcher), BOUGH_EGRAMMAR,
                     broken[i][1]);
    }
    assert_fails(compile(NULL, "root ::= <[0]>", &matcher), BOUGH_EGRAMMAR,
                 "column 10: the token `<[0]>` needs a vocabulary");
}

static const char *nested(const char *before, const char *after, int depth)
{
    static struct draft grammar;
    draft_cut(&grammar, 0);
    draft_add(&grammar, "root ::= ");
    for (int i = 0; i < depth; i++) draft_add(&grammar, "%s", before);
    draft_add(&grammar, "\"a\"");
    for (int i = 0; i < depth; i++) draft_add(&grammar, "%s", after);
    return grammar.text;
}

TEST(nesting_has_a_limit)
{
    enum { LIMIT = BOUGH_MAX_GRAMMAR_NESTING };
    bough_matcher *matcher;
    assert_true(is_sentence(nested("(", " \"b\"?)+", LIMIT), "abab"));
    assert_fails(compile(NULL, nested("(", ")", LIMIT + 1), &matcher), BOUGH_ELIMIT,
                 "line 1, column 210: nested more than 200 deep");
    assert_fails(compile(NULL, nested("", "{1,2}", 2 * LIMIT), &matcher), BOUGH_ELIMIT, "nested");
}

/* Anything quadratic in these would pass the limit on work, and anything recursive the stack. */
TEST(long_grammars_are_no_harder)
{
    enum { N = 50000 };
    char *chain, *choice;
    size_t n_chain, n_choice;
    FILE *rules = open_memstream(&chain, &n_chain), *words = open_memstream(&choice, &n_choice);
    CHECK(rules && words, "no memory");
    fprintf(rules, "root ::= r0\nr%d ::= \"end\"\n", N);
    fprintf(words, "root ::= \"end\"");
    for (int i = 0; i < N; i++) {
        fprintf(rules, "r%d ::= r%d | \"%d\"\n", i, i + 1, i);
        fprintf(words, "| \"%d\"", i);
    }
    fclose(rules);
    fclose(words);
    assert_true(is_sentence(chain, "end"));
    assert_true(is_sentence(choice, "31415"));
    free(chain);
    free(choice);
}

#define LIST_OF(type)                                                                              \
    "%schema(\"{\\\"items\\\": {\\\"$ref\\\": \\\"#/$defs/x\\\"}, \\\"$defs\\\": {\\\"x\\\": "     \
    "{\\\"type\\\": \\\"" type "\\\"}}}\")"

TEST(parts_have_names_of_their_own)
{
    static const char SCHEMAS[] = "root ::= " LIST_OF("integer") " \"|\" " LIST_OF("null");
    assert_true(is_sentence(SCHEMAS, "[1, 2]|[null]"));
    assert_false(is_sentence(SCHEMAS, "[null]|[null]"));
    assert_false(is_sentence(SCHEMAS, "[1]|[1]"));

    static const char RULES[] = "root ::= x %gbnf(\"root ::= x root?\\nx ::= [é]\") x\nx ::= [a]";
    assert_true(is_sentence(RULES, "aééa"));
    assert_false(is_sentence(RULES, "aaa"));

    /* A lookahead sees to the end of its own part, and no further. */
    static const char UNTIL[] = "root ::= (%regex(\"(?!.*ab).*\") \"ab\"){2}";
    assert_true(is_sentence(UNTIL, "baabbab"));
    assert_false(is_sentence(UNTIL, "ababab"));
}

TEST(a_closed_schema_takes_other_keys_only_if_it_speaks_of_them)
{
#define CLOSED(more) "root ::= %closed-schema(\"{\\\"properties\\\": {\\\"a\\\": {}}" more "}\")"
    assert_true(is_sentence(CLOSED(""), "{\"a\": {\"b\": 1}}"));
    assert_false(is_sentence(CLOSED(""), "{\"a\": 1, \"b\": 1}"));
    assert_true(is_sentence(CLOSED(", \\\"additionalProperties\\\": true"), "{\"b\": 1}"));
    assert_true(is_sentence(CLOSED(", \\\"required\\\": [\\\"b\\\"]"), "{\"b\": 1}"));
    assert_true(is_sentence(CLOSED(", \\\"minProperties\\\": 2"), "{\"a\": 1, \"b\": 1}"));
}

TEST(a_broken_part_is_named)
{
    static const char *const cases[][2] = {
        {"root ::= [a] | %schema(\"false\")",
         "in the part at line 1, column 16: no JSON value satisfies the schema"},
        {"root ::= [a] | %gbnf(\"root ::= root\", \"loop\")", "loop: no text matches it"},
        {"root ::= %gbnf(\"root ::= %regex(\\\"a(\\\", \\\"in\\\")\", \"out\")",
         "out: in: line 1, column 2"},
        {"root ::= %gbnf(\"root ::= x\")\nx ::= [a]", "the rule `x` is not defined"},
        {"root ::= %schema(\"{\")", "in the part at line 1, column 10: line 1, column 1"},
        {"root ::= %json(\"{}\")", "expected `%gbnf(`"},
        {"root ::= %regex(a)", "expected a \"string\""},
        {"root ::= %regex(\"a\"", "expected `)`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(compile(NULL, cases[i][0], &(bough_matcher *){0}), BOUGH_EGRAMMAR,
                     cases[i][1]);

    static struct draft nested, outer;
    draft_add(&nested, "root ::= [a]");
    for (int depth = 1; depth <= 9; depth++) {
        assert_true(is_sentence(nested.text, "a"));
        draft_cut(&outer, 0);
        for (const char *c = nested.text; *c; c++)
            draft_add(&outer, "%s%c", strchr("\"\\", *c) ? "\\" : "", *c);
        draft_cut(&nested, 0);
        draft_add(&nested, "root ::= %%gbnf(\"%s\")", outer.text);
    }
    assert_fails(compile(NULL, nested.text, &(bough_matcher *){0}), BOUGH_ELIMIT, "8 deep");
}

static bool fail_one(size_t n_bytes __attribute__((unused)), void *countdown)
{
    return --*(int *)countdown != 0;
}

TEST(any_allocation_may_fail)
{
    static const char *const texts[] = {[BOUGH_GRAMMAR_GBNF] =
                                            "root ::= (x [a-c]){2} !<[0]>\nx ::= \"x\" root? "
                                            "%gbnf(\"root ::= [b]\", \"b\") %schema(\"{}\")",
                                        [BOUGH_GRAMMAR_REGEX] = "^(?!ab)([a-c]\\b,?)+\\p{Lu}$"};
    for (bough_grammar_kind kind = 0; kind < COUNT_OF(texts); kind++) {
        for (int n = 1, countdown = 0; countdown <= 0; n++) {
            countdown = n;
            mem_set_hook(fail_one, &countdown);
            bough_grammar *grammar = NULL;
            bough_status status = bough_grammar_compile(vocab, kind, texts[kind],
                                                        strlen(texts[kind]), NULL, &grammar);
            mem_set_hook(NULL, NULL);
            assert_int_equal(status, countdown > 0 ? BOUGH_OK : BOUGH_ENOMEM);
            bough_grammar_free(grammar);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_notation),
        cmocka_unit_test(the_last_definition_counts_with_a_warning),
        cmocka_unit_test(names_tokens),
        cmocka_unit_test(a_broken_grammar_gives_place_and_cause),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(long_grammars_are_no_harder),
        cmocka_unit_test(parts_have_names_of_their_own),
        cmocka_unit_test(a_closed_schema_takes_other_keys_only_if_it_speaks_of_them),
        cmocka_unit_test(a_broken_part_is_named),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
