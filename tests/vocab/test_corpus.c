/* B5: from text to a map, against counts of the whole text's tokens; and a map's way to a file. */
#include "base/alloc.h"
#include "base/util.h"
#include "support/real_model.h"
#include "support/spellings.h"
#include "support/test.h"
#include "support/tiny_model.h"
#include "vocab/corpus.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The tiny vocabulary's 94 printable characters, its space, 5 bytes, "é" and the end token. */
enum { TINY_MINIMUM = 102 };

static bough_model *tiny, *real;

static int open_models(void **state)
{
    (void)state;
    tiny = tiny_model_with_text(TINY_PLAIN);
    real = real_model_load("q8_0", true);
    return 0;
}

static int close_models(void **state)
{
    (void)state;
    bough_model_free(tiny);
    bough_model_free(real);
    return 0;
}

static bough_corpus *corpus_of(bough_model *model, const char *text)
{
    bough_corpus *corpus;
    assert_ok(bough_corpus_create(model, &corpus));
    assert_ok(bough_corpus_add(corpus, text, strlen(text), 0));
    return corpus;
}

static bough_coverage coverage_of(const bough_corpus *corpus, bough_token token)
{
    bough_coverage coverage;
    assert_ok(bough_corpus_get_coverage(corpus, &token, 1, &coverage, sizeof coverage));
    return coverage;
}

/* The corpus has the tokens that one call makes of `text`. */
static void expect_counts(const bough_corpus *corpus, const char *text)
{
    bough_model_info info;
    assert_ok(bough_model_get_info(corpus->model, &info, sizeof info));
    bough_token *tokens;
    size_t n_tokens;
    assert_ok(bough_tokenize(corpus->model, text, strlen(text), BOUGH_TOKENIZE_CONTINUE, &tokens,
                             &n_tokens));
    uint64_t *counts = calloc((size_t)info.n_vocab, sizeof *counts);
    CHECK(counts, "out of memory");
    for (size_t i = 0; i < n_tokens; i++) counts[tokens[i]]++;
    for (bough_token token = 0; token < info.n_vocab; token++)
        CHECK(corpus->counts[token] == counts[token], "token %d: %d for %d", token,
              (int)corpus->counts[token], (int)counts[token]);
    free(counts);
    bough_free(tokens);
}

static bool has(const bough_token *map, size_t n_kept, bough_token token)
{
    for (size_t i = 0; i < n_kept; i++)
        if (map[i] == token) return true;
    return false;
}

TEST(a_long_text_in_any_parts_and_with_any_line_ends_counts_as_the_whole)
{
    static const char *const pieces[] = {" the", " cats", "ok", " ",   "\n",  "123",
                                         "é",    "木本",  "aa", "n:m", "</s>"};
    static char clean[CORPUS_BUFFER_BYTES * 5 / 4], given[2 * sizeof clean];
    struct rng rng = rng_start(1);
    char *end = clean, *given_end = stpcpy(given, "\xEF\xBB\xBF");
    while (end < clean + sizeof clean - 16) {
        const char *piece = pieces[rng_int(&rng, 0, COUNT_OF(pieces) - 1)];
        end = stpcpy(end, piece);
        given_end = stpcpy(given_end, *piece == '\n' ? "\r\n" : piece);
    }
    for (int i = 0; i < 2; i++) {
        bough_corpus *corpus = corpus_of(i ? real : tiny, "");
        for (const char *at = given; at < given_end;) {
            size_t n_bytes = (size_t)rng_int(&rng, 0, at - given < 9 ? 1 : 300);
            n_bytes = MIN(n_bytes, (size_t)(given_end - at));
            assert_ok(bough_corpus_add(corpus, at, n_bytes, BOUGH_CORPUS_MORE));
            at += n_bytes;
        }
        assert_ok(bough_corpus_add(corpus, "", 0, 0));
        expect_counts(corpus, clean);
        bough_corpus_free(corpus);
    }
}

TEST(a_text_with_no_place_to_cut_loses_nothing)
{
    static char text[CORPUS_BUFFER_BYTES + 1001];
    memset(text, 'a', sizeof text - 1);
    bough_corpus *corpus = corpus_of(tiny, text);
    assert_int_equal(coverage_of(corpus, token_spelt(tiny, "aa")).n_covered, sizeof text / 2);
    bough_corpus_free(corpus);
}

TEST(only_a_leading_mark_and_a_return_before_a_feed_are_dropped)
{
    bough_corpus *corpus = corpus_of(real, "\xEF\xBB\xBFo\rk\r\r\n\xEF\xBB\xBF\r");
    expect_counts(corpus, "o\rk\r\n\xEF\xBB\xBF\r");
    bough_corpus_free(corpus);
}

TEST(text_never_becomes_a_control_token)
{
    bough_corpus *corpus = corpus_of(tiny, "<|mark|><tool></s><s>");
    assert_int_equal(coverage_of(corpus, 0).n_tokens, 21);
    bough_corpus_free(corpus);
}

TEST(a_character_without_a_token_is_left_out)
{
    bough_corpus *corpus = corpus_of(tiny, "aña\r\n\t");
    bough_coverage coverage = coverage_of(corpus, token_spelt(tiny, "a"));
    assert_int_equal(coverage.n_unspelt, 2);
    assert_int_equal(coverage.n_tokens, 3);
    assert_int_equal(coverage.n_covered, 2);
    assert_int_equal(coverage.n_distinct, 2);
    assert_int_equal(coverage.n_distinct_covered, 1);
    bough_corpus_free(corpus);
}

TEST(bad_bytes_are_refused_with_their_offset_in_the_text_as_given)
{
    bough_corpus *corpus = corpus_of(tiny, "an earlier text");
    assert_ok(bough_corpus_add(corpus, "\xEF\xBB\xBFo\r\nk\xE6", 8, BOUGH_CORPUS_MORE));
    assert_fails(bough_corpus_add(corpus, "\x9C!", 2, BOUGH_CORPUS_MORE), BOUGH_EINVAL,
                 "byte 0xE6 at offset 7");
    assert_fails(bough_corpus_add(corpus, "ok\xE6\x9C", 4, 0), BOUGH_EINVAL, "0xE6 at offset 2");
    assert_fails(bough_corpus_add(corpus, "ok", 2, 2), BOUGH_EINVAL, "unknown flags");
    assert_ok(bough_corpus_add(corpus, "", 0, 0));
    expect_counts(corpus, "an earlier text");
    bough_corpus_free(corpus);
}

TEST(tokens_enter_by_frequency_then_by_id_and_control_tokens_last)
{
    bough_corpus *corpus = corpus_of(tiny, "bc,ow,34,ow,bc,ow,ab");
    assert_ok(bough_corpus_keep(corpus, token_spelt(tiny, "<tool>")));
    const char *order[] = {"<tool>", "ow", "bc", "34", "ab", " t", "he", " the"};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        bough_token *map;
        size_t n_kept = TINY_MINIMUM + 1 + i;
        assert_ok(bough_corpus_make_map(corpus, n_kept, &map));
        for (size_t j = 0; j < COUNT_OF(order); j++)
            assert_int_equal(has(map, n_kept, token_spelt(tiny, order[j])), j <= i);
        for (size_t j = 1; j < n_kept; j++) assert_true(map[j - 1] < map[j]);
        bough_free(map);
    }
    bough_token *map;
    assert_ok(bough_corpus_make_map(corpus, TINY_VOCAB - 3, &map));
    assert_memory_equal(map, ((bough_token[]){2, 4, 5}), 3 * sizeof *map); /* </s>, <tool>, LF */
    bough_free(map);
    bough_corpus_free(corpus);
}

TEST(bad_sizes_and_tokens_are_refused)
{
    bough_corpus *corpus = corpus_of(tiny, "");
    bough_token *map;
    assert_fails(bough_corpus_make_map(corpus, TINY_MINIMUM - 1, &map), BOUGH_EINVAL, "least 102");
    assert_fails(bough_corpus_make_map(corpus, TINY_VOCAB + 1, &map), BOUGH_EINVAL, "of 128");
    assert_fails(bough_corpus_keep(corpus, TINY_VOCAB), BOUGH_EINVAL, "token 128");
    bough_coverage coverage;
    assert_fails(
        bough_corpus_get_coverage(corpus, (bough_token[]){128}, 1, &coverage, sizeof coverage),
        BOUGH_EINVAL, "128");
    bough_corpus_free(corpus);

    bough_model *mute = tiny_model(TINY_PLAIN);
    assert_fails(bough_corpus_create(mute, &corpus), BOUGH_EUNSUPPORTED, "no tokeniser");
    bough_model_free(mute);
}

TEST(a_grammar_completes_under_the_smallest_map)
{
    static const char grammar[] = "root ::= \"the cats: 123 é木\\n\"";
    bough_corpus *corpus = corpus_of(tiny, "");
    bough_token *map;
    assert_ok(bough_corpus_make_map(corpus, TINY_MINIMUM, &map));
    bough_tree_options options = {sizeof options, .n_threads = 1, .vocab_map = map, TINY_MINIMUM};
    bough_tree *tree;
    bough_branch root;
    assert_ok(bough_tree_create(tiny, &options, &tree));
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_ok(bough_branch_decode(tree, root, token_spelt(tiny, "<s>")));
    assert_ok(bough_branch_set_grammar_text(tree, root, BOUGH_GRAMMAR_GBNF, grammar,
                                            strlen(grammar), NULL));
    for (bough_token token = BOUGH_NO_TOKEN; !bough_token_is_end(tiny, token);) {
        assert_ok(bough_tree_generate(tree, &root, 1, &token));
        assert_true(has(map, TINY_MINIMUM, token));
    }
    const char *text;
    size_t n_bytes;
    assert_ok(bough_branch_get_text(tree, root, NULL, 0, &text, &n_bytes));
    assert_string_equal(text, "the cats: 123 é木\n");
    bough_tree_free(tree);
    bough_free(map);
    bough_corpus_free(corpus);
}

static bool refuse_one(size_t n_bytes, void *countdown)
{
    (void)n_bytes;
    return (*(int *)countdown)-- != 0;
}

static bough_status through_a_file(const char *folder)
{
    bough_corpus *corpus = NULL;
    bough_token *made = NULL, *loaded = NULL;
    size_t n_loaded = 0;
    bough_status status = bough_corpus_create(tiny, &corpus);
    if (status == BOUGH_OK) status = bough_corpus_add(corpus, "ok cats", 7, 0);
    if (status == BOUGH_OK) status = bough_corpus_make_map(corpus, 110, &made);
    if (status == BOUGH_OK) status = bough_vocab_map_save(folder, made, 110);
    if (status == BOUGH_OK) status = bough_vocab_map_load(folder, &loaded, &n_loaded);
    if (status == BOUGH_OK) {
        assert_int_equal(n_loaded, 110);
        assert_memory_equal(loaded, made, 110 * sizeof *made);
    }
    bough_free(made);
    bough_free(loaded);
    bough_corpus_free(corpus);
    return status;
}

TEST(a_failed_allocation_or_a_bad_map_leaves_no_stray_file)
{
    char folder[] = "/tmp/bough-map-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    for (int failing = 0, countdown = -1; countdown < 0; failing++) {
        countdown = failing;
        mem_set_hook(refuse_one, &countdown);
        bough_status status = through_a_file(folder);
        mem_set_hook(NULL, NULL);
        assert_int_equal(status, countdown < 0 ? BOUGH_ENOMEM : BOUGH_OK);
    }

    const bough_token unsorted[] = {4, 1, 70000, 1};
    assert_ok(bough_vocab_map_save(folder, unsorted, 3));
    assert_fails(bough_vocab_map_save(folder, unsorted, 4), BOUGH_EINVAL, "entry 3");
    assert_fails(bough_vocab_map_save(folder, unsorted, 0), BOUGH_EINVAL, "empty");
    bough_token *map;
    size_t n_kept;
    snprintf(path, sizeof path, "%s/vocab_map.safetensors", folder);
    assert_ok(bough_vocab_map_load(path, &map, &n_kept));
    assert_int_equal(n_kept, 3);
    assert_memory_equal(map, unsorted, 3 * sizeof *map);
    bough_free(map);
    assert_int_equal(remove(path), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_text_in_any_parts_and_with_any_line_ends_counts_as_the_whole),
        cmocka_unit_test(a_text_with_no_place_to_cut_loses_nothing),
        cmocka_unit_test(only_a_leading_mark_and_a_return_before_a_feed_are_dropped),
        cmocka_unit_test(text_never_becomes_a_control_token),
        cmocka_unit_test(a_character_without_a_token_is_left_out),
        cmocka_unit_test(bad_bytes_are_refused_with_their_offset_in_the_text_as_given),
        cmocka_unit_test(tokens_enter_by_frequency_then_by_id_and_control_tokens_last),
        cmocka_unit_test(bad_sizes_and_tokens_are_refused),
        cmocka_unit_test(a_grammar_completes_under_the_smallest_map),
        cmocka_unit_test(a_failed_allocation_or_a_bad_map_leaves_no_stray_file),
    };
    return cmocka_run_group_tests(tests, open_models, close_models);
}
