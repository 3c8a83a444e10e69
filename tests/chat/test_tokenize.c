#include "base/util.h"
#include "chat/vocabulary.h"
#include "support/real_model.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static bough_model *smol;

static char *repeat(const char *unit, size_t n_times)
{
    size_t length = strlen(unit);
    char *text = calloc(n_times * length + 1, 1);
    CHECK(text, "out of memory");
    for (size_t i = 0; i < n_times * length; i++) text[i] = unit[i % length];
    return text;
}

static bough_status try_tokenize(const bough_model *model, const char *text, size_t n_bytes)
{
    struct tokens tokens = {0};
    bough_status status = bough_tokenize(model, text, n_bytes, 0, &tokens.items, &tokens.count);
    bough_free(tokens.items);
    return status;
}

/* Many short texts, which are rich in special tokens, and a long one that is cut into pieces. */
static void compare_with_stock(const bough_model *model, uint64_t seed)
{
    static const char *const parts[] = {
        "<|im_end|>", "<|user|>", "<|end|>", "</s>", "<tool>", "zebra", "<|", "|>", /* special */
        "the",        " the",     " cat",    "a",    "aaa",    "'s",    " ",  "  ",       "\n",
        "\t",         ".",        "12",      "é",    "木",     "🪴",  "▁",  "\xC2\xA0", NULL};
    const int n_special_parts = 8;
    struct rng rng = rng_start(seed);
    for (int round = 0; round < 300; round++) {
        char *text = round < 2 ? random_text(&rng, parts + n_special_parts, 30000)
                               : random_text(&rng, parts, rng_int(&rng, 0, 12));
        assert_same_tokens(tokens_of(model, text, BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_BOS),
                           stock_tokens_of(model, text, true), text);
        free(text);
    }
}

TEST(bpe_agrees_with_stock)
{
    compare_with_stock(smol, 1);
}

TEST(sentencepiece_agrees_with_stock)
{
    const struct sentencepiece kinds[] = {{0}, {.name = "phi3"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        bough_model *model = sentencepiece_load(kinds[i]);
        compare_with_stock(model, 2 + i);
        bough_model_free(model);
    }
}

TEST(markup_is_read_only_when_asked)
{
    assert_spelling(smol, tokens_of(smol, "a<|im_end|>b", BOUGH_TOKENIZE_CONTROL),
                    "a{<|im_end|>}b");
    assert_spelling(smol, tokens_of(smol, "a<|im_end|>b", 0), "a<|im_end|>b");

    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    const char *text = "a<tool>b[CALL]<s>zebra";
    assert_spelling(model, tokens_of(model, text, BOUGH_TOKENIZE_CONTROL),
                    " a{<tool>} b{[CALL]}{<s>}{zebra}");
    assert_spelling(model, tokens_of(model, text, 0), " a<tool>b[CALL]<s>{zebra}");
    bough_model_free(model);
}

TEST(bos_comes_once_and_only_where_the_model_asks)
{
    const unsigned flags = BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_BOS;
    assert_spelling(smol, tokens_of(smol, "hi", flags), "hi");
    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    assert_spelling(model, tokens_of(model, "hi", flags), "{<s>} hi");
    assert_spelling(model, tokens_of(model, "<s>hi", flags), "{<s>} hi");
    assert_spelling(model, tokens_of(model, "", flags), "{<s>}");
    assert_spelling(model, tokens_of(model, "", 0), "");
    bough_model_free(model);
}

static void expect_exact(const bough_model *model, const char *text, unsigned flags)
{
    struct tokens tokens = tokens_of(model, text, BOUGH_TOKENIZE_CONTINUE | flags);
    const char *rest = text, *bytes;
    for (size_t i = 0, n_bytes; i < tokens.count; i++, rest += n_bytes) {
        assert_ok(bough_token_get_bytes(model, tokens.items[i], &bytes, &n_bytes));
        CHECK(strncmp(rest, bytes, n_bytes) == 0, "token %zu is \"%.*s\" in \"%s\"", i,
              (int)n_bytes, bytes, text);
    }
    assert_string_equal(rest, "");
    bough_free(tokens.items);
}

TEST(a_text_that_continues_is_spelled_exactly)
{
    static const char *const parts[] = {"<|end|>", "<tool>", "zebra", "the", " the", " ",
                                        "\n",      "▁",      "é",     "木",  "<s>",  NULL};
    bough_model *phi = sentencepiece_load((struct sentencepiece){.name = "phi3"});
    struct rng rng = rng_start(4);
    for (int round = 0; round < 400; round++) {
        char *text = random_text(&rng, parts, rng_int(&rng, 0, 8));
        expect_exact(round % 4 ? phi : smol, text, rng_int(&rng, 0, 1) * BOUGH_TOKENIZE_CONTROL);
        free(text);
    }
    assert_same_tokens(tokens_of(phi, " the cat", BOUGH_TOKENIZE_CONTINUE),
                       stock_tokens_of(phi, "the cat", false), "the cat");

    struct tokens tokens;
    assert_fails(bough_tokenize(phi, "a", 1, BOUGH_TOKENIZE_CONTINUE | BOUGH_TOKENIZE_BOS,
                                &tokens.items, &tokens.count),
                 BOUGH_EINVAL, "BOS");
    bough_model_free(phi);
}

TEST(what_would_be_lost_or_throw_is_refused)
{
    assert_fails(try_tokenize(smol, "ab\xFF", 3), BOUGH_EINVAL, "0xFF at offset 2");
    assert_fails(try_tokenize(smol, "a\xE6\x9C", 3), BOUGH_EINVAL, "0xE6 at offset 1");
    assert_fails(try_tokenize(smol, "\xED\xA0\x80", 3), BOUGH_EINVAL, "not UTF-8");
    assert_fails(try_tokenize(smol, "\xF4\x90\x80\x80", 4), BOUGH_EINVAL, "not UTF-8");
    assert_fails(try_tokenize(smol, "ab\x04", 3), BOUGH_EUNSUPPORTED, "U+0004 at offset 2");
    assert_fails(try_tokenize(smol, "", BOUGH_MAX_TEXT_BYTES + 1), BOUGH_ELIMIT, "67108865");
    assert_fails(try_tokenize(smol, NULL, 0), BOUGH_EINVAL, "text");

    bough_model *model = sentencepiece_load((struct sentencepiece){.lacks_bytes = true});
    assert_ok(try_tokenize(model, "café", 5));
    assert_fails(try_tokenize(model, "a木", 4), BOUGH_EUNSUPPORTED, "U+6728 at offset 1");
    bough_model_free(model);
}

TEST(every_ascii_character_comes_back_or_is_refused)
{
    int n_refused = 0;
    for (int c = 0; c < 0x80; c++) {
        const char text[] = {'a', (char)c, 'b', '\0'};
        struct tokens tokens;
        if (bough_tokenize(smol, text, 3, 0, &tokens.items, &tokens.count) == BOUGH_OK)
            assert_spelling(smol, tokens, c ? text : "a(NUL)b");
        else
            n_refused++;
    }
    assert_int_equal(n_refused, 6); /* 0x04, 0x06, 0x13, 0x14, 0x16 and 0x1D */
}

/* These pre-tokenisers use std::regex, which would overflow the stack. */
TEST(long_runs_come_back_whole)
{
    const char *const names[] = {"default", "tekken", "deepseek-llm"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bough_model *model = bpe_load(names[i]);
        char *text = repeat(i == 2 ? "!" : "a", i == 0 ? 300000 : 60000);
        assert_spelling(model, tokens_of(model, text, 0), text);
        free(text);
        bough_model_free(model);
    }
}

/* Given either text whole, llama.cpp takes minutes. */
TEST(time_is_not_quadratic)
{
    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    const struct {
        const char *unit;
        size_t n_tokens;
    } cases[] = {{"<|end|>", 200000}, {"🪴", 4 * 200000 + 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = repeat(cases[i].unit, 200000);
        clock_t started = clock();
        struct tokens tokens = tokens_of(model, text, BOUGH_TOKENIZE_CONTROL);
        assert_true(clock() - started < 30 * CLOCKS_PER_SEC);
        assert_int_equal(tokens.count, cases[i].n_tokens);
        bough_free(tokens.items);
        free(text);
    }
    bough_model_free(model);
}

int main(void)
{
    smol = real_model_load("q8_0", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bpe_agrees_with_stock),
        cmocka_unit_test(sentencepiece_agrees_with_stock),
        cmocka_unit_test(markup_is_read_only_when_asked),
        cmocka_unit_test(bos_comes_once_and_only_where_the_model_asks),
        cmocka_unit_test(a_text_that_continues_is_spelled_exactly),
        cmocka_unit_test(what_would_be_lost_or_throw_is_refused),
        cmocka_unit_test(every_ascii_character_comes_back_or_is_refused),
        cmocka_unit_test(long_runs_come_back_whole),
        cmocka_unit_test(time_is_not_quadratic),
    };
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_free(smol);
    return n_failed;
}
