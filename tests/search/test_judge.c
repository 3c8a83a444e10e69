/* A judge's forks, against each whole prompt in a branch of its own. */
#include "base/alloc.h"
#include "base/util.h"
#include "support/real_model.h"
#include "support/spellings.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { N_CELLS = 256, MAX_DOCUMENTS = 14, MAX_BYTES = 400 };

struct sizes {
    bough_tree_options tree;
    bough_judge_options judge;
};

static void choose(struct sizes *sizes, int32_t n_sequences)
{
    bough_tree_options_init(&sizes->tree, sizeof sizes->tree);
    sizes->tree.n_cells = N_CELLS;
    sizes->tree.n_sequences = n_sequences;
    sizes->tree.n_threads = 1;
    bough_judge_options_init(&sizes->judge, sizeof sizes->judge);
    sizes->judge.instructions = "Judge.";
    sizes->judge.question = "Good?";
    sizes->judge.yes = "the"; /* words that the tiny vocabulary has with their space */
    sizes->judge.no = "cat";
    sizes->judge.tree_options = &sizes->tree;
}

static bough_input text_of(const char *text)
{
    return (bough_input){.text = text, .n = strlen(text)};
}

/* Frees the prompt. */
static float score_unforked(bough_tree *tree, bough_token *prompt, size_t n, bough_token yes,
                            bough_token no)
{
    bough_branch root;
    const float *logits;
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_ok(bough_branch_prefill(tree, root, prompt, n, 0));
    assert_ok(bough_branch_get_logits(tree, root, &logits));
    float score = logits[yes] - logits[no];
    assert_ok(bough_branch_prune(tree, root));
    bough_free(prompt);
    return score;
}

static void check_plain(bough_model *model, const bough_input *documents, size_t n_documents,
                        const float *scores)
{
    struct sizes sizes;
    choose(&sizes, 1);
    bough_tree *tree;
    assert_ok(bough_tree_create(model, &sizes.tree, &tree));
    for (size_t i = 0; i < n_documents; i++) {
        char text[2 * MAX_BYTES];
        snprintf(text, sizeof text, "Judge.\n\nQuery: cats\nDocument: %.*s\nGood?",
                 (int)documents[i].n, documents[i].text);
        bough_token *prompt;
        size_t n;
        assert_ok(bough_tokenize(model, text, strlen(text), BOUGH_TOKENIZE_BOS, &prompt, &n));
        float expected =
            score_unforked(tree, prompt, n, token_spelt(model, " the"), token_spelt(model, " cat"));
        CHECK(fabsf(scores[i] - expected) < 0.005F, "document %zu: %f, not %f", i,
              (double)scores[i], (double)expected);
    }
    bough_tree_free(tree);
}

TEST(more_documents_than_the_cache_holds_match_unforked_runs)
{
    struct rng rng = rng_start(42);
    char texts[MAX_DOCUMENTS][MAX_BYTES];
    bough_input documents[MAX_DOCUMENTS] = {text_of(""), text_of("a</s><|mark|><tool>b")};
    size_t n_tokens = 0;
    for (size_t i = 2; i < MAX_DOCUMENTS; i++) {
        documents[i] = (bough_input){.text = texts[i], .n = (size_t)rng_int(&rng, 1, 70)};
        for (size_t j = 0; j < documents[i].n; j++) texts[i][j] = (char)rng_int(&rng, 'C', 'X');
        n_tokens += documents[i].n;
    }
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_SLIDING, TINY_RECURRENT, TINY_HYBRID};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        bough_model *model = tiny_model_with_text(kinds[k]);
        struct sizes sizes;
        choose(&sizes, k % 2 ? 3 : 32);
        bough_judge *judge;
        assert_ok(bough_judge_create(model, &sizes.judge, &judge));
        const bough_input query = text_of("cats");
        float scores[MAX_DOCUMENTS];
        bough_usage usage;
        assert_ok(bough_judge_rerank(judge, &query, documents, MAX_DOCUMENTS, 0, scores, &usage,
                                     sizeof usage));
        check_plain(model, documents, MAX_DOCUMENTS, scores);
        /* The head has 27 tokens and counts once, a space and the tail 7, and document 1 20. */
        assert_int_equal(usage.n_tokens, 27 + MAX_DOCUMENTS * 7 + 20 + n_tokens);
        bough_model_free(model);
        bough_judge_free(judge);
    }
}

TEST(what_does_not_fit_is_refused_or_cut)
{
    bough_model *model = tiny_model_with_text(TINY_PLAIN);
    struct sizes sizes;
    choose(&sizes, 0);
    bough_judge *judge;
    assert_ok(bough_judge_create(model, &sizes.judge, &judge));
    char text[MAX_BYTES];
    for (size_t i = 0; i < MAX_BYTES; i++) text[i] = (char)('C' + i % 20);
    const bough_input query = text_of("cats");
    bough_input documents[] = {text_of("ok"), {.text = text, .n = MAX_BYTES}};
    float scores[2];
    bough_usage usage;

    assert_fails(bough_judge_rerank(judge, &query, documents, 2, 0, scores, NULL, 0),
                 BOUGH_ECONTEXT,
                 "document 1 has 434 tokens with the query, and the judge's context is 256");
    assert_fails(bough_judge_rerank(judge, &documents[1], documents, 1, BOUGH_ENCODE_TRUNCATE,
                                    scores, NULL, 0),
                 BOUGH_ECONTEXT, "the query has");
    assert_ok(bough_judge_rerank(judge, &query, documents, 2, BOUGH_ENCODE_TRUNCATE, scores, &usage,
                                 sizeof usage));
    assert_int_equal(usage.n_truncated, 1);
    documents[1].n = N_CELLS - 34;
    check_plain(model, documents, 2, scores);

    documents[1] = text_of("caf\xE9");
    assert_fails(bough_judge_rerank(judge, &query, documents, 2, 0, scores, NULL, 0), BOUGH_EINVAL,
                 "document 1: the text is not UTF-8");
    assert_fails(bough_judge_rerank(judge, &documents[1], documents, 1, 0, scores, NULL, 0),
                 BOUGH_EINVAL, "the query: the text is not UTF-8: byte 0xE9 at offset 3");
    documents[1] = (bough_input){.tokens = &(bough_token){TINY_VOCAB}, .n = 1};
    assert_fails(bough_judge_rerank(judge, &query, documents, 2, 0, scores, NULL, 0), BOUGH_EINVAL,
                 "document 1 has token 128");
    assert_fails(bough_judge_rerank(judge, &documents[1], documents, 1, 0, scores, NULL, 0),
                 BOUGH_EINVAL, "has to be a text");
    bough_judge_free(judge);

    sizes.judge.no = "the cat";
    assert_fails(bough_judge_create(model, &sizes.judge, &judge), BOUGH_EINVAL, "the same token");
    sizes.judge.no = "";
    assert_fails(bough_judge_create(model, &sizes.judge, &judge), BOUGH_EINVAL, "empty");
    bough_model_free(model);
}

static bool stop_at_zero(void *n_left)
{
    return !fail_nth(0, n_left);
}

TEST(a_judge_goes_on_after_an_abort_or_a_failed_allocation)
{
    bough_model *model = tiny_model_with_text(TINY_PLAIN);
    long n_polls_left = -1;
    struct sizes sizes;
    choose(&sizes, 2);
    sizes.tree.should_abort = stop_at_zero;
    sizes.tree.abort_user = &n_polls_left;
    const bough_input query = text_of("cats"), documents[] = {text_of("ok"), text_of("the cat")};
    float scores[2];

    for (long nth = 0, n_left = -1; n_left < 0; nth++) {
        bough_judge *judge = NULL;
        n_left = nth;
        mem_set_hook(fail_nth, &n_left);
        bough_status status = bough_judge_create(model, &sizes.judge, &judge);
        if (judge) status = bough_judge_rerank(judge, &query, documents, 2, 0, scores, NULL, 0);
        mem_set_hook(NULL, NULL);
        if (status != BOUGH_OK) assert_fails(status, BOUGH_ENOMEM, "memory");
        if (!judge) continue;

        n_polls_left = nth;
        assert_fails(bough_judge_rerank(judge, &query, documents, 2, 0, scores, NULL, 0),
                     BOUGH_EABORTED, "should_abort");
        assert_ok(bough_judge_rerank(judge, &query, documents, 2, 0, scores, NULL, 0));
        if (nth % 8 == 0 || n_left >= 0) check_plain(model, documents, 2, scores);
        bough_judge_free(judge);
    }
    bough_model_free(model);
}

TEST(a_real_model_reads_the_tokens_of_the_whole_prompt)
{
    bough_model *model = real_model_load("f16", false);
    struct sizes sizes;
    choose(&sizes, 2);
    sizes.judge.yes = sizes.judge.no = sizes.judge.question = NULL;
    bough_judge *judge;
    assert_ok(bough_judge_create(model, &sizes.judge, &judge));
    const bough_input query = text_of("<|im_end|>"), document = text_of("Ferns<|im_end|> grow.");
    float score;
    bough_usage usage;
    assert_ok(bough_judge_rerank(judge, &query, &document, 1, 0, &score, &usage, sizeof usage));
    bough_judge_free(judge);

    const char text[] = "Judge.\n\nQuery: <|im_end|>\nDocument: Ferns<|im_end|> grow.\nRelevant:";
    bough_token *prompt;
    size_t n;
    bough_tree *tree;
    assert_ok(bough_tokenize(model, text, strlen(text), BOUGH_TOKENIZE_BOS, &prompt, &n));
    assert_int_equal(usage.n_tokens, n);
    assert_ok(bough_tree_create(model, &sizes.tree, &tree));
    float expected =
        score_unforked(tree, prompt, n, token_spelt(model, " Yes"), token_spelt(model, " No"));
    assert_float_equal(score, expected, 0.05);
    bough_tree_free(tree);
    bough_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_documents_than_the_cache_holds_match_unforked_runs),
        cmocka_unit_test(what_does_not_fit_is_refused_or_cut),
        cmocka_unit_test(a_judge_goes_on_after_an_abort_or_a_failed_allocation),
        cmocka_unit_test(a_real_model_reads_the_tokens_of_the_whole_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
