/* What needs a real vocabulary or real weights: text (T6), end tokens, and a tree's answers. */
#include "base/util.h"
#include "support/real_model.h"
#include "support/spellings.h"
#include "support/test.h"

#include <string.h>

#define FFFD "\xEF\xBF\xBD"

static bough_model *model;
static bough_tree *tree;

static int open_tree(void **state)
{
    (void)state;
    model = real_model_load("q8_0", false);
    bough_tree_options options = {sizeof options, .n_cells = 256, .n_sequences = 4, .n_threads = 1};
    assert_ok(bough_tree_create(model, &options, &tree));
    return 0;
}

static int close_tree(void **state)
{
    (void)state;
    bough_tree_free(tree);
    bough_model_free(model);
    return 0;
}

static bough_token token_for(const char *spelling)
{
    return token_spelt(model, spelling);
}

static bough_branch new_root(void)
{
    bough_branch root;
    assert_ok(bough_branch_create(tree, NULL, &root));
    return root;
}

static void expect_text(bough_branch branch, bough_text_cursor *cursor, unsigned flags,
                        const char *expected)
{
    const char *text;
    size_t n_bytes;
    assert_ok(bough_branch_get_text(tree, branch, cursor, flags, &text, &n_bytes));
    assert_string_equal(text, expected);
    assert_int_equal(n_bytes, strlen(expected));
}

TEST(t6_text_streams_as_whole_characters)
{
    const struct {
        const char *token, *text;
    } steps[] = {
        {"a", "a"},
        {"\xF0\x9F", ""}, /* a potted plant, in three tokens */
        {"\xAA", ""},
        {"\xB4", "\xF0\x9F\xAA\xB4"},
        {" \xE2", " "}, /* the cursor stops inside this token */
        {"<|im_start|>", ""},
        {"\x82", ""},
        {"\xAC", "\xE2\x82\xAC"},
        {"\xB4", FFFD}, /* a stray continuation */
        {"\xE2", ""},
        {"b", FFFD "b"}, /* a start that was never finished */
        {"\xF0\x9F", ""},
    };
    bough_branch root = new_root();
    bough_text_cursor cursor = {0};
    expect_text(root, &cursor, 0, "");
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_ok(bough_branch_accept(tree, root, token_for(steps[i].token)));
        expect_text(root, &cursor, 0, steps[i].text);
    }
    expect_text(root, &cursor, BOUGH_TEXT_FINAL, FFFD);
    assert_true(cursor.token == COUNT_OF(steps) && cursor.byte == 0);

    expect_text(root, NULL, 0, "a\xF0\x9F\xAA\xB4 \xE2\x82\xAC" FFFD FFFD "b");
    expect_text(root, &(bough_text_cursor){4, 1}, BOUGH_TEXT_CONTROL | BOUGH_TEXT_FINAL,
                FFFD "<|im_start|>" FFFD FFFD FFFD FFFD "b" FFFD);

    const char *text;
    size_t n;
    assert_fails(bough_branch_get_text(tree, root, &(bough_text_cursor){0, 2}, 0, &text, &n),
                 BOUGH_EINVAL, "byte 2");
    assert_fails(bough_branch_get_text(tree, root, &(bough_text_cursor){13, 0}, 0, &text, &n),
                 BOUGH_EINVAL, "12 tokens");
    assert_ok(bough_branch_prune(tree, root));
}

static bough_branch greedy_root(const char *text)
{
    bough_token *tokens;
    size_t n;
    bough_sampling sampling;
    bough_sampling_init(&sampling, sizeof sampling);
    sampling.temperature = 0;
    bough_branch root = new_root();
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    assert_ok(bough_tokenize(model, text, strlen(text), BOUGH_TOKENIZE_CONTROL, &tokens, &n));
    assert_ok(bough_branch_prefill(tree, root, tokens, n, 0));
    bough_free(tokens);
    return root;
}

TEST(ignore_end_bans_the_end_tokens_for_one_branch)
{
    bough_branch root = greedy_root(
        "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
        "<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\nHello! How can I help you today?");
    bough_branch banned;
    bough_sampling sampling;
    assert_ok(bough_branch_fork(tree, root, 0, &banned));
    assert_ok(bough_branch_get_sampling(tree, banned, &sampling, sizeof sampling));
    sampling.ignore_end = true;
    assert_ok(bough_branch_set_sampling(tree, banned, &sampling));

    bough_token tokens[2];
    assert_ok(bough_tree_generate(tree, (bough_branch[]){banned, root}, 2, tokens));
    assert_false(bough_token_is_end(model, tokens[0]));
    assert_true(bough_token_is_end(model, tokens[1]));
    assert_fails(bough_branch_accept(tree, banned, tokens[1]), BOUGH_ENOTOKEN, "ignore_end");
    assert_ok(bough_branch_prune_subtree(tree, root));
}

TEST(forks_in_one_batch_see_the_prompt_and_not_each_other)
{
    const char *countries[] = {" France", " Italy", " Japan"};
    const char *capitals[] = {" Paris", " Rome", " Tokyo"};
    bough_branch root = greedy_root("The capital of Spain is Madrid. The capital of"), forks[3];
    assert_ok(bough_branch_fork_many(tree, root, 0, 3, forks));
    bough_token tokens[3][2], picked[3];
    bough_run runs[3];
    for (size_t i = 0; i < 3; i++) {
        tokens[i][0] = token_for(countries[i]);
        tokens[i][1] = token_for(" is");
        runs[i] = (bough_run){forks[i], tokens[i], .n_tokens = 2};
    }
    assert_ok(bough_tree_decode(tree, runs, 3));
    assert_ok(bough_tree_generate(tree, forks, 3, picked));
    for (size_t i = 0; i < 3; i++) assert_int_equal(picked[i], token_for(capitals[i]));
    assert_ok(bough_branch_prune_subtree(tree, root));
}

TEST(b06_b1_a_bias_on_a_real_vocabulary)
{
    enum { MOST = 1024 };
    static bough_bias_entry entries[2 * MOST];
    bough_branch root = greedy_root("The capital of Spain is Madrid. The capital of France is");
    bough_token paris = token_for(" Paris"), runner_up = 0, token;
    const float *logits;
    assert_ok(bough_branch_get_logits(tree, root, &logits));
    for (bough_token i = 0; i < 49152; i++)
        if (i != paris && logits[i] > logits[runner_up]) runner_up = i;

    /* The limit counts tokens, so repeats may pass it. */
    for (int i = 0; i < 2 * MOST; i++) entries[i] = (bough_bias_entry){paris, -100.0F / MOST};
    assert_ok(bough_branch_set_bias(tree, root, entries, 2 * MOST));
    for (int i = 0; i <= MOST; i++) entries[i] = (bough_bias_entry){47 * i, 0};
    assert_fails(bough_branch_set_bias(tree, root, entries, MOST + 1), BOUGH_ELIMIT,
                 "1025 tokens, and may have at most 1024");
    assert_true(bough_branch_sample(tree, root, &token) == BOUGH_OK && token == runner_up);
    assert_ok(bough_branch_set_bias(tree, root, entries, MOST));
    assert_true(bough_branch_sample(tree, root, &token) == BOUGH_OK && token == paris);
    assert_ok(bough_branch_prune(tree, root));
}

TEST(t1_a_model_without_weights_makes_no_tree)
{
    bough_model *vocabulary = real_model_load("q8_0", true);
    bough_tree *none;
    assert_fails(bough_tree_create(vocabulary, NULL, &none), BOUGH_EINVAL, "vocab_only");
    bough_model_free(vocabulary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(t6_text_streams_as_whole_characters),
        cmocka_unit_test(ignore_end_bans_the_end_tokens_for_one_branch),
        cmocka_unit_test(forks_in_one_batch_see_the_prompt_and_not_each_other),
        cmocka_unit_test(b06_b1_a_bias_on_a_real_vocabulary),
        cmocka_unit_test(t1_a_model_without_weights_makes_no_tree),
    };
    return cmocka_run_group_tests(tests, open_tree, close_tree);
}
