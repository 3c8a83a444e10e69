/* What the model is given to read: special tokens, token types and truncation. */
#include "base/util.h"
#include "embed/inputs.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <llama.h>
#include <stdlib.h>
#include <string.h>

/* Tokens are written as the characters with their ids, and a document's as capitals. */
static const struct frame BERT = {'<', '>', BOUGH_NO_TOKEN}, ROBERTA = {'<', '>', '|'},
                          BARE = {BOUGH_NO_TOKEN, BOUGH_NO_TOKEN, BOUGH_NO_TOKEN};

static bough_input spelt(const char *letters, bough_token *tokens)
{
    for (size_t i = 0; letters[i]; i++) tokens[i] = (uint8_t)letters[i];
    return (bough_input){.tokens = tokens, .n = strlen(letters)};
}

/* With a context of 10. A document's closing token is written as "]". */
static const char *laid_out(struct frame frame, const char *query, const char *text)
{
    static char result[32];
    const bough_model model = {.tokens.n_tokens = 128};
    const struct encoder_shape shape = {.info.n_context = 10, .frame = frame};
    struct inputs inputs = {.model = &model, .shape = &shape, .truncate = true};
    bough_token tokens[2][32];
    bough_input first = spelt(query ? query : "", tokens[0]), second = spelt(text, tokens[1]);
    assert_ok(query ? inputs_read_pairs(&inputs, &first, &second, 1)
                    : inputs_read(&inputs, &second, 1));

    memset(result, 0, sizeof result);
    for (int32_t i = 0; i < inputs_length(&inputs, 0); i++) {
        bool in_document;
        bough_token token = inputs_token(&inputs, 0, i, &in_document);
        result[i] = (char)(!in_document ? token : token == '>' ? ']' : token - 'a' + 'A');
    }
    assert_int_equal(inputs.usage.n_tokens, strlen(result));
    inputs_release(&inputs);
    return result;
}

TEST(a_pair_is_framed_as_its_tokeniser_would)
{
    assert_string_equal(laid_out(BERT, "ab", "xyz"), "<ab>XYZ]");
    assert_string_equal(laid_out(BERT, "", ""), "<>]");
    assert_string_equal(laid_out(ROBERTA, "ab", "xyz"), "<ab>|XYZ]");
    assert_string_equal(laid_out(BARE, "ab", "xyz"), "abXYZ");
    assert_string_equal(laid_out((struct frame){'<', BOUGH_NO_TOKEN, '|'}, "a", "x"), "<a|X");
}

TEST(truncation_cuts_the_longer_side_and_keeps_the_closing_token)
{
    assert_string_equal(laid_out(BERT, "ab", "mnopq"), "<ab>MNOPQ]");
    assert_string_equal(laid_out(BERT, "ab", "mnopqr"), "<ab>MNOPQ]");
    assert_string_equal(laid_out(BERT, "abcdefghijkl", "m"), "<abcdef>M]");
    assert_string_equal(laid_out(BERT, "abcdef", "mnopq"), "<abcd>MNO]");
    assert_string_equal(laid_out(BERT, "abcde", "mnopq"), "<abc>MNOP]");
    assert_string_equal(laid_out(ROBERTA, "abcdef", "mnopqrs"), "<abc>|MNO]");
    assert_string_equal(laid_out(BERT, NULL, "<abcdefgh>"), "<abcdefgh>");
    assert_string_equal(laid_out(BERT, NULL, "<abcdefghi>"), "<abcdefgh>");
    assert_string_equal(laid_out(BERT, NULL, "abcdefghijkl"), "abcdefghij");
}

static int set_up(void **state)
{
    bough_encoder_options options;
    bough_encoder_options_init(&options, sizeof options);
    options.pooling = BOUGH_POOL_MEAN;
    options.n_context = 8;
    options.n_threads = 1;
    bough_model *model = tiny_model(TINY_BERT);
    assert_ok(bough_encoder_create(model, &options, (bough_encoder **)state));
    bough_model_free(model);
    return 0;
}

static int tear_down(void **state)
{
    bough_encoder_free(*state);
    return 0;
}

TEST(a_text_never_becomes_special_tokens)
{
    enum { CLS = 2, SEP = 3, LAST_SPECIAL = 4 };
    const char text[] = "the [SEP] cat [CLS][MASK] [PAD] [UNK]";
    bough_token *tokens;
    size_t n;
    assert_ok(bough_encoder_tokenize(*state, text, strlen(text), &tokens, &n));
    assert_int_equal(n, 2 + 2 + 5 * 5 + 1);
    assert_true(tokens[0] == CLS && tokens[n - 1] == SEP);
    for (size_t i = 1; i < n - 1; i++) assert_true(tokens[i] > LAST_SPECIAL);

    float from_text[64], from_tokens[64];
    const bough_input inputs[] = {{.text = text, .n = strlen(text)}, {.tokens = tokens, .n = n}};
    assert_ok(bough_encoder_embed(*state, inputs, 1, BOUGH_ENCODE_TRUNCATE, from_text, NULL, 0));
    assert_ok(
        bough_encoder_embed(*state, inputs + 1, 1, BOUGH_ENCODE_TRUNCATE, from_tokens, NULL, 0));
    assert_memory_equal(from_text, from_tokens, sizeof from_text);
    bough_free(tokens);
}

TEST(a_long_text_is_tokenised_in_pieces_to_the_same_tokens)
{
    enum { N_BYTES = 40000 };
    static char text[N_BYTES];
    static bough_token expected[N_BYTES + 2];
    struct rng rng = rng_start(7);
    for (size_t i = 0; i < N_BYTES; i++) text[i] = "thecat[ \n"[rng_int(&rng, 0, 8)];
    bough_model *model = tiny_model(TINY_BERT);
    int32_t n_expected = llama_tokenize(llama_model_get_vocab(model->llama), text, N_BYTES,
                                        expected, COUNT_OF(expected), true, false);
    bough_token *tokens;
    size_t n;
    assert_ok(bough_encoder_tokenize(*state, text, N_BYTES, &tokens, &n));
    assert_int_equal(n, n_expected);
    assert_memory_equal(tokens, expected, n * sizeof *tokens);
    bough_free(tokens);
    bough_model_free(model);
}

TEST(a_bad_input_is_named)
{
    const bough_token outside[] = {5, TINY_VOCAB};
    const struct {
        bough_input input;
        bough_status status;
        const char *words;
    } cases[] = {
        {{.text = "a b c d e f g", .n = 13},
         BOUGH_ECONTEXT,
         "input 1 has 9 tokens, and the encoder's context is 8"},
        {{.text = "caf\xE9", .n = 4}, BOUGH_EINVAL, "input 1 is not UTF-8: byte 0xE9 at offset 3"},
        {{.text = "", .n = BOUGH_MAX_TEXT_BYTES + 1}, BOUGH_ELIMIT, "input 1 has 67108865 bytes"},
        {{.tokens = outside, .n = 2}, BOUGH_EINVAL, "input 1 has token 128 at 1"},
        {{.n = 1}, BOUGH_EINVAL, "input 1 needs either"},
        {{"a", outside, 1}, BOUGH_EINVAL, "input 1 needs either"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const bough_input inputs[] = {{.text = "a b c d e f", .n = 11}, cases[i].input};
        float vectors[2][64];
        assert_fails(bough_encoder_embed(*state, inputs, 2, 0, vectors[0], NULL, 0),
                     cases[i].status, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pair_is_framed_as_its_tokeniser_would),
        cmocka_unit_test(truncation_cuts_the_longer_side_and_keeps_the_closing_token),
        cmocka_unit_test(a_text_never_becomes_special_tokens),
        cmocka_unit_test(a_long_text_is_tokenised_in_pieces_to_the_same_tokens),
        cmocka_unit_test(a_bad_input_is_named),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
