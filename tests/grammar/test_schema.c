/* What a validator cannot judge of a schema's grammar: spelling, order, refusals and limits.
 * Schemas and texts here have ' for ". */
#include "grammar/draft.h"
#include "grammar/toy.h"

#include <string.h>

#define SCHEMA BOUGH_GRAMMAR_SCHEMA

static const char *json(struct draft *draft, const char *text)
{
    draft_cut(draft, 0);
    for (; *text; text++) draft_add(draft, "%c", *text == '\'' ? '"' : *text);
    return draft->text;
}

/* Texts start with + if they are accepted and with - if not, and end with NULL. */
static void check_with(const bough_grammar_options *options, const char *schema,
                       const char *const *texts)
{
    struct draft draft;
    bough_matcher *matcher = toy_matcher(NULL, SCHEMA, json(&draft, schema), options);
    for (; *texts; texts++)
        CHECK(toy_completes(matcher, json(&draft, *texts + 1)) == (**texts == '+'), "%s: %s",
              schema, *texts);
    bough_matcher_free(matcher);
}

#define CHECK_TEXTS(schema, ...) check_with(NULL, schema, (const char *[]){__VA_ARGS__, NULL})

#define BLANKS_20 " \t\r\n                "

TEST(blanks_are_bounded_and_only_between_tokens)
{
    CHECK_TEXTS("{}", "+{" BLANKS_20 "'a'" BLANKS_20 ":" BLANKS_20 "[" BLANKS_20 "]" BLANKS_20 "}",
                "+[1" BLANKS_20 "," BLANKS_20 "{" BLANKS_20 "}]", "-[" BLANKS_20 " ]",
                "-{" BLANKS_20 " }", "-[1" BLANKS_20 " ]", "-[1," BLANKS_20 " 2]",
                "-{'a'" BLANKS_20 " :1}", "- 1", "-1 ", "-{}\n");
    bough_grammar_options options = toy_options();
    options.max_blanks = 0;
    check_with(&options, "{}", (const char *[]){"+{'a':[1,2]}", "-[1, 2]", NULL});
    options.max_blanks = -1;
    assert_fails(toy_compile(NULL, SCHEMA, "{}", &options), BOUGH_EINVAL, "max_blanks");
}

TEST(escapes_stand_for_their_characters)
{
    CHECK_TEXTS("{'maxLength': 1}", "+'\\u0041'", "+'\\/'", "+'\\uD83c\\udF33'", "+'\\uffff'",
                "-'\\ud83c'", "-'\\udf33'", "-'\\ud83c\\u0041'", "-'\\ud83c\\ud83c'", "-'\\u00g0'");
    CHECK_TEXTS("{'pattern': '^[\\\\x00-\\\\x22]$'}", "+'\\u001F'", "+'\\u000b'", "+'\\n'",
                "+'\\''", "+'!'", "-'\\u000a'", "-'\\u0021'", "-'\\\\'");
    CHECK_TEXTS("{'properties': {'🌳/': false}}", "+{'\\ud83c\\udf32/': 1}",
                "-{'\\ud83c\\udf33/': 1}", "-{'🌳\\/': 1}");
}

TEST(properties_come_in_the_order_of_the_schema)
{
    CHECK_TEXTS("{'required': ['z', 'b'], 'if': {'properties': {'b': {'const': 1}}}, 'then': true,"
                " 'allOf': [{'properties': {'c': {}}}], 'properties': {'a': {}, 'b': {}}}",
                "+{'c': 1, 'a': 1, 'b': 1, 'z': 1, 'y': 1}", "-{'b': 1, 'a': 1, 'z': 1}",
                "-{'z': 1, 'b': 1}", "-{'b': 1, 'b': 1, 'z': 1}", "-{'y': 1, 'b': 1, 'z': 1}");
}

TEST(numbers_keep_their_kind_and_negation_covers_every_spelling)
{
    CHECK_TEXTS("{'type': 'integer'}", "+0", "+-12", "-1.0", "-1e2", "--0");
    CHECK_TEXTS("{'enum': [1, 2.5]}", "+1", "+2.5", "+2.50", "-1.0");
    CHECK_TEXTS("{'not': {'enum': [1, 0]}}", "+1.01", "-1.0", "-1e0", "--0.0");
    CHECK_TEXTS("{'not': {'type': 'integer'}}", "+1.5", "-1.0", "-1e1");
    CHECK_TEXTS("{'minimum': 0, 'maximum': 18446744073709551615}", "+18446744073709540000",
                "-18446744073709551616");
}

TEST(exponents_are_compared_with_bounds_and_constants)
{
    CHECK_TEXTS("{'exclusiveMinimum': 0, 'maximum': 250}", "+1e-07", "+2.5E+2", "-2.51e2", "--1e-5",
                "-0e1", "-25e1");
    CHECK_TEXTS("{'maximum': 1}", "+1.2345678901234567e-07", "-1.23456789012345678e-07",
                "+0.123456789012345678901");
    CHECK_TEXTS("{'enum': [1e-7, 10]}", "+1e-07", "+0.0000001", "-1e1");
    CHECK_TEXTS("{'not': {'const': 10}}", "+1e2", "-1.0e+01");
    CHECK_TEXTS("{'multipleOf': 3}", "-1e1");
    CHECK_TEXTS("{'not': {'multipleOf': 3}}", "-3e1");
}

TEST(zeros_cannot_pad_a_constrained_number_without_end)
{
#define ZEROS_16 "0000000000000000"
    static const char *const CASES[][2] = {
        {"{'enum': [1.5]}", "1.5" ZEROS_16},     {"{'const': 0.0}", "0." ZEROS_16},
        {"{'maximum': 10}", "10." ZEROS_16},     {"{'minimum': -0.5}", "-0.5" ZEROS_16},
        {"{'multipleOf': 0.01}", "0." ZEROS_16}, {"{'multipleOf': 0.25}", "3.75" ZEROS_16},
    };
    struct draft draft;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        bough_matcher *matcher = toy_matcher(NULL, SCHEMA, json(&draft, CASES[i][0]), NULL);
        toy_feed(matcher, CASES[i][1]);
        assert_true(bough_matcher_is_complete(matcher));
        assert_fails(bough_matcher_accept_bytes(matcher, "0", 1, NULL), BOUGH_ENOTOKEN, "0x30");
        bough_matcher_free(matcher);
    }
    CHECK_TEXTS("{'minimum': 0}", "+1.0000000000000002", "+0." ZEROS_16 ZEROS_16 "1",
                "+1" ZEROS_16 ZEROS_16);
    CHECK_TEXTS("{'not': {'const': 1.5}}", "-1.5" ZEROS_16 ZEROS_16);
}

TEST(a_negated_format_refuses_what_the_format_itself_leaves_out)
{
    CHECK_TEXTS("{'not': {'format': 'email'}}", "+'a'", "-'a@b'", "-'a@b.example'");
    CHECK_TEXTS("{'oneOf': [{'format': 'time'}, {'type': 'string'}]}", "+'noon'", "-'23:59:60Z'");
    CHECK_TEXTS("{'oneOf': [{'format': 'ipv4'}, {'format': 'ipv6'}]}", "+'1.2.3.4'", "+'::1'",
                "-'a'");
}

TEST(old_drafts_ignore_what_stands_beside_a_reference)
{
#define BESIDE "'definitions': {'n': {}}, '$ref': '#/definitions/n', 'maximum': 1}"
    CHECK_TEXTS("{'$schema': 'http://json-schema.org/draft-07/schema#', " BESIDE, "+2");
    CHECK_TEXTS("{" BESIDE, "-2", "+1");
}

TEST(a_later_keyword_is_enforced_in_an_old_draft_but_loosens_nothing)
{
#define DRAFT_7 "{'$schema': 'http://json-schema.org/draft-07/schema#', "
    CHECK_TEXTS(DRAFT_7 "'prefixItems': [{'minimum': 5}], 'items': {'maximum': 6}}", "+[5]", "-[4]",
                "-[7]");
    CHECK_TEXTS(DRAFT_7 "'contains': {}, 'minContains': 0}", "+[1]", "-[]");
}

TEST(arrays_count_and_remember)
{
    CHECK_TEXTS("{'items': {'enum': [1, 2.5, 'a', null]}, 'uniqueItems': true, 'maxItems': 3}",
                "+[2.5, null, 'a']", "-[2.5, 2.50]", "-['a', 1, 'a']", "-[1, 2.5, 'a', null]");
    CHECK_TEXTS("{'contains': {'type': 'string'}, 'unevaluatedItems': {'type': 'null'}}",
                "+[null, 'a', 'b']", "-['a', 1]", "-[null]");
}

TEST(a_key_that_repeats_does_not_undo_a_count_or_a_negation)
{
    CHECK_TEXTS("{'properties': {'a': {}}, 'minProperties': 2}", "+{'a': 1, 'b': 1}",
                "-{'b': 1, 'b': 1}");
    CHECK_TEXTS("{'not': {'additionalProperties': {'type': 'null'}}}", "+{'a': 1}",
                "-{'a': 1, 'a': null}");
}

TEST(nothing_under_not_counts_as_evaluated)
{
    CHECK_TEXTS("{'not': {'not': {'properties': {'a': {}}}}, 'unevaluatedProperties': false}",
                "+{}", "-{'a': 1}");
    CHECK_TEXTS("{'not': {'not': {'prefixItems': [{}]}}, 'unevaluatedItems': false}", "+[]",
                "-[1]");
}

TEST(wide_choices_stay_within_bounds)
{
    struct draft open = {0}, closed = {0}, conditions = {0};
    for (int i = 0; i < 24; i++) {
        const char *comma = i ? ", " : "";
        draft_add(&open,
                  "%s{'properties': {'k': {'const': %d}, 'p%d': {'type': 'null'}, "
                  "'q%d': {'type': 'null'}}}",
                  comma, i, i, i);
        draft_add(&closed, "%s{'properties': {'p%d': {}}, 'additionalProperties': false}", comma,
                  i);
        draft_add(&conditions,
                  "%s{'if': {'properties': {'k': {'const': %d}}}, "
                  "'then': {'required': ['p%d']}}",
                  comma, i, i);
    }
    struct draft schema = {0};
    draft_add(&schema, "{'oneOf': [%s]}", open.text);
    CHECK_TEXTS(schema.text, "+{'k': 3, 'p3': null}", "-{'p3': null}", "-{'k': 3, 'q3': 1}");
    draft_cut(&schema, 0);
    draft_add(&schema, "{'oneOf': [%s]}", closed.text);
    CHECK_TEXTS(schema.text, "+{'p20': 1}", "-{}", "-{'p1': 1, 'p2': 1}");
    draft_cut(&schema, 0);
    draft_add(&schema, "{'allOf': [%s]}", conditions.text);
    CHECK_TEXTS(schema.text, "+{'k': 9, 'p9': 1}", "+{'k': 99}", "-{'k': 9, 'p8': 1}", "-{}");
}

/* Each state of these needs a search for a match, which a breadth-first one would find late. */
TEST(far_matches_are_found_with_little_work)
{
    bough_grammar_options options = toy_options();
    options.max_work = 3000000;
    check_with(&options,
               "{'multipleOf': 65536, 'type': 'integer', 'minimum': 1e9, 'maximum': 4294967296}",
               (const char *[]){"+4294967296", "+1073741824", "-1073741825", NULL});
    check_with(&options, "{'pattern': 'a.{9}b$', 'minLength': 300, 'maxLength': 100000}",
               (const char *[]){"-'a123456789b'", NULL});
    check_with(&options, "{'format': 'email', 'minLength': 30}",
               (const char *[]){"+'gardener.of.the.year@example.com'", "-'a@example.com'", NULL});
}

TEST(refusals_name_the_keyword_and_its_place)
{
    static const struct {
        const char *schema;
        bough_status status;
        const char *words;
    } CASES[] = {
        {"{\n 'type': }", BOUGH_EGRAMMAR, "line 2, column 10: "},
        {"[]", BOUGH_EGRAMMAR, "must be an object, true or false"},
        {"{'type': 'text'}", BOUGH_EGRAMMAR, "`type` at #/type: \"text\" is none of"},
        {"{'items': {'minLength': -1}}", BOUGH_EGRAMMAR, "#/items/minLength: it must be a whole"},
        {"{'required': true}", BOUGH_EGRAMMAR, "#/required: it must be an array of names"},
        {"{'properties': {'a': 5}}", BOUGH_EGRAMMAR, "#/properties: a schema must be"},
        {"{'anyOf': [{'$ref': '#'}]}", BOUGH_EGRAMMAR, "#/anyOf/0/$ref: it leads back to itself"},
        {"{'pattern': '^(oak$'}", BOUGH_EGRAMMAR, "in the pattern \"^(oak$\", line 1, column 2"},
        {"{'properties': {'a/b': {'uniqueItems': true}}}", BOUGH_EUNSUPPORTED,
         "`uniqueItems` at #/properties/a~1b/uniqueItems cannot be enforced"},
        {"{'not': {'uniqueItems': true}}", BOUGH_EUNSUPPORTED, "#/not/uniqueItems cannot"},
        {"{'minProperties': 2}", BOUGH_EUNSUPPORTED, "#/minProperties cannot"},
        {"{'format': 'regex'}", BOUGH_EUNSUPPORTED, "#/format cannot"},
        {"{'pattern': '(a)\\\\1'}", BOUGH_EUNSUPPORTED, "#/pattern cannot"},
        {"{'$ref': 'other.json'}", BOUGH_EUNSUPPORTED, "another document"},
        {"{'type': 'object', 'anyOf': [{'properties': {'a': {}}}, {'properties': {'b': {}}}],"
         " 'required': ['a', 'b'], 'unevaluatedProperties': false}",
         BOUGH_EUNSUPPORTED, "#/unevaluatedProperties cannot"},
        {"{'contains': {}, 'minContains': 5000}", BOUGH_EUNSUPPORTED, "#/contains cannot"},
    };
    struct draft draft;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_fails(toy_compile(NULL, SCHEMA, json(&draft, CASES[i].schema), NULL),
                     CASES[i].status, CASES[i].words);
}

TEST(a_schema_that_nothing_satisfies_says_so)
{
    static const char *const SCHEMAS[] = {
        "false",
        "{'enum': []}",
        "{'type': 'integer', 'minimum': 8, 'maximum': 13, 'multipleOf': 7}",
        "{'type': 'string', 'pattern': '^(ab)+$', 'minLength': 3, 'maxLength': 3}",
        "{'type': 'object', 'properties': {'next': {'$ref': '#'}}, 'required': ['next']}",
        "{'type': 'array', 'items': {'type': 'boolean'}, 'uniqueItems': true, 'minItems': 3}",
        "{'oneOf': [{}, {'title': 'the same'}]}",
    };
    struct draft draft;
    for (size_t i = 0; i < COUNT_OF(SCHEMAS); i++)
        assert_fails(toy_compile(NULL, SCHEMA, json(&draft, SCHEMAS[i]), NULL), BOUGH_EGRAMMAR,
                     "no JSON value satisfies");
    /* A part that nothing satisfies is never entered. */
    bough_matcher *matcher = toy_matcher(
        NULL, SCHEMA,
        json(&draft, "{'properties': {'a': {'type': 'array', 'minItems': 1, 'items': {'$ref':"
                     " '#/properties/a'}}}, 'additionalProperties': false}"),
        NULL);
    assert_fails(bough_matcher_accept_bytes(matcher, "{\"", 2, NULL), BOUGH_ENOTOKEN, "offset 1");
    bough_matcher_free(matcher);
}

static void keep_line(bough_log_level level, const char *line, void *draft)
{
    if (level == BOUGH_LOG_WARNING) draft_add(draft, "%s\n", line);
}

TEST(leniency_warns_once_and_enforces_the_rest)
{
    bough_grammar_options options = toy_options();
    options.lenient = true;
    struct draft log = {0};
    bough_set_log(keep_line, &log);
    check_with(&options,
               "{'uniqueItems': true, 'maxItems': 2, 'not': {'pattern': '(a)\\\\1',"
               " 'type': 'string'}}",
               (const char *[]){"+[1, 1]", "-[1, 2, 3]", "+'aa'", NULL});
    bough_set_log(NULL, NULL);
    const char *first = strstr(log.text, "`uniqueItems` at #/uniqueItems is not enforced");
    assert_true(first && !strstr(first + 1, "`uniqueItems`"));
    assert_non_null(strstr(log.text, "`pattern` at #/not/pattern is not enforced"));
    assert_fails(toy_compile(NULL, SCHEMA, "{\"type\": 1}", &options), BOUGH_EGRAMMAR, "`type`");
}

TEST(nesting_has_a_limit_and_a_bom_is_no_matter)
{
    for (int depth = BOUGH_MAX_GRAMMAR_NESTING; depth <= BOUGH_MAX_GRAMMAR_NESTING + 1; depth++) {
        struct draft schema = {0};
        draft_add(&schema, "\xEF\xBB\xBF\r\n");
        for (int i = 0; i < depth; i++) draft_add(&schema, "{\"not\":\r\n");
        draft_add(&schema, "true");
        for (int i = 0; i < depth; i++) draft_add(&schema, "}");
        bough_status status = toy_compile(NULL, SCHEMA, schema.text, NULL);
        if (depth == BOUGH_MAX_GRAMMAR_NESTING)
            assert_ok(status);
        else
            assert_fails(status, BOUGH_ELIMIT, "more than 200 deep");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blanks_are_bounded_and_only_between_tokens),
        cmocka_unit_test(escapes_stand_for_their_characters),
        cmocka_unit_test(properties_come_in_the_order_of_the_schema),
        cmocka_unit_test(numbers_keep_their_kind_and_negation_covers_every_spelling),
        cmocka_unit_test(exponents_are_compared_with_bounds_and_constants),
        cmocka_unit_test(zeros_cannot_pad_a_constrained_number_without_end),
        cmocka_unit_test(a_negated_format_refuses_what_the_format_itself_leaves_out),
        cmocka_unit_test(old_drafts_ignore_what_stands_beside_a_reference),
        cmocka_unit_test(a_later_keyword_is_enforced_in_an_old_draft_but_loosens_nothing),
        cmocka_unit_test(arrays_count_and_remember),
        cmocka_unit_test(a_key_that_repeats_does_not_undo_a_count_or_a_negation),
        cmocka_unit_test(nothing_under_not_counts_as_evaluated),
        cmocka_unit_test(wide_choices_stay_within_bounds),
        cmocka_unit_test(far_matches_are_found_with_little_work),
        cmocka_unit_test(refusals_name_the_keyword_and_its_place),
        cmocka_unit_test(a_schema_that_nothing_satisfies_says_so),
        cmocka_unit_test(leniency_warns_once_and_enforces_the_rest),
        cmocka_unit_test(nesting_has_a_limit_and_a_bom_is_no_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
