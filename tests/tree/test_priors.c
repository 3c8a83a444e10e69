/* S7, against sums in doubles over the tokens that a test knows to be legal. */
#include "tree/rig.h"

#include <math.h>
#include <string.h>

static float logits[TINY_VOCAB];

static bough_branch open_under(const char *gbnf)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 2);
    spy.logits = logits;
    bough_branch root = prompt_under(gbnf);
    /* None of these may count. */
    bough_sampling sampling = seeded(1);
    sampling.top_k = 1;
    sampling.temperature = 0.1F;
    sampling.ignore_end = true;
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    return root;
}

static double prior_of(bough_branch branch, bough_token token, unsigned flags)
{
    double log_sum, prior;
    assert_ok(bough_branch_get_log_sum_exp(tree, branch, &log_sum));
    assert_ok(bough_branch_get_prior(tree, branch, token, log_sum, flags, &prior));
    return prior;
}

static bool is_legal(bough_branch branch, bough_token token)
{
    bool legal;
    assert_ok(bough_branch_is_legal(tree, branch, token, &legal));
    return legal;
}

static bool is_near(double got, double expected)
{
    return got == expected || fabs(got - expected) <= 1e-5 * fabs(expected);
}

static void expect_priors(bough_branch branch, const bool allowed[TINY_VOCAB])
{
    double sum = 0, log_sum;
    for (size_t i = 0; i < TINY_VOCAB; i++)
        if (allowed[i] && isfinite(logits[i])) sum += exp((double)logits[i]);
    assert_ok(bough_branch_get_log_sum_exp(tree, branch, &log_sum));
    assert_true(is_near(log_sum, log(sum)));

    float listed[TINY_VOCAB], masked[TINY_VOCAB];
    const bough_token *tokens;
    const float *priors;
    size_t n;
    assert_ok(bough_branch_get_priors(tree, branch, &tokens, &priors, &n));
    for (size_t i = 0; i < TINY_VOCAB; i++) listed[i] = -1, masked[i] = (float)i;
    for (size_t i = 0; i < n; i++) listed[tokens[i]] = priors[i];
    for (size_t i = 1; i < n; i++) assert_true(tokens[i - 1] < tokens[i]);
    assert_ok(bough_branch_apply_mask(tree, branch, masked, TINY_VOCAB));

    for (bough_token token = 0; token < TINY_VOCAB; token++) {
        bool finite = isfinite(logits[token]), legal = allowed[token] && finite;
        double unchecked = finite && sum > 0 ? exp((double)logits[token]) / sum : 0;
        assert_int_equal(is_legal(branch, token), legal);
        assert_true(is_near(listed[token], legal ? unchecked : -1));
        assert_true(is_near(prior_of(branch, token, 0), legal ? unchecked : 0));
        assert_true(is_near(prior_of(branch, token, BOUGH_PRIOR_UNCHECKED), unchecked));
        assert_true(masked[token] == (allowed[token] ? (float)token : -INFINITY));
    }
    assert_memory_equal(logits_of(branch), logits, sizeof logits);
}

TEST(s7_priors_are_the_raw_softmax_over_the_legal_tokens)
{
    struct rng rng = rng_start(1);
    for (size_t i = 0; i < TINY_VOCAB; i++)
        logits[i] = i % 7 == 3 ? (i % 2 ? NAN : -INFINITY) : rng_float(&rng, 90, 110);
    bough_branch root = open_under("root ::= [a-z]*");
    bool allowed[TINY_VOCAB];
    for (bough_token token = 0; token < TINY_VOCAB; token++) {
        const char *bytes;
        size_t n_bytes, n_letters = 0;
        assert_ok(bough_token_get_bytes(model, token, &bytes, &n_bytes));
        while (n_letters < n_bytes && bytes[n_letters] >= 'a' && bytes[n_letters] <= 'z')
            n_letters++;
        allowed[token] = n_letters == n_bytes || bough_token_is_end(model, token);
    }
    expect_priors(root, allowed);
    assert_int_equal(spy.n_masks, 1);

    set_gbnf(root, "");
    memset(allowed, true, sizeof allowed);
    expect_priors(root, allowed);

    set_gbnf(root, "root ::= \"ñ\""); /* which has no token */
    memset(allowed, false, sizeof allowed);
    expect_priors(root, allowed);
}

TEST(s7_infinite_logits_share_all_of_the_probability)
{
    memset(logits, 0, sizeof logits);
    logits[TINY_VOCAB - 1] = logits[TINY_VOCAB - 2] = logits[TINY_VOCAB - 4] = INFINITY; /* ~ } { */
    bough_branch root = open_under("root ::= [|}~]");
    const bough_token *tokens;
    const float *priors;
    size_t n;
    assert_ok(bough_branch_get_priors(tree, root, &tokens, &priors, &n));
    assert_true(n == 3 && priors[0] == 0 && priors[1] == 0.5F && priors[2] == 0.5F);
    assert_true(is_near(prior_of(root, token_for("~"), 0), 0.5));
    assert_true(prior_of(root, token_for("|"), 0) == 0 && prior_of(root, token_for("{"), 0) == 0);
}

TEST(s7_without_logits_only_the_grammar_can_be_asked)
{
    memset(logits, 0, sizeof logits);
    bough_branch root = open_under("root ::= \"xy\"");
    double number;
    assert_fails(bough_branch_get_prior(tree, root, TINY_VOCAB, 0, 0, &number), BOUGH_EINVAL,
                 "token 128");
    assert_fails(bough_branch_get_prior(tree, root, 0, NAN, 0, &number), BOUGH_EINVAL, "NaN");
    assert_fails(bough_branch_get_prior(tree, root, 0, 0, 2, &number), BOUGH_EINVAL, "flags");
    assert_fails(bough_branch_is_legal(tree, root, -1, &(bool){0}), BOUGH_EINVAL, "token -1");
    assert_fails(bough_branch_apply_mask(tree, root, logits, 127), BOUGH_EINVAL, "127 logits");
    assert_true(is_legal(root, token_for("x")) && spy.n_masks == 0);

    ACCEPT(root, "x");
    assert_true(is_legal(root, token_for("y")) && !is_legal(root, token_for("x")));
    assert_string_equal(allowed_by(root), "y|");
    const bough_token *tokens;
    const float *priors;
    assert_fails(bough_branch_get_priors(tree, root, &tokens, &priors, &(size_t){0}),
                 BOUGH_ENOLOGITS, "");
    assert_fails(bough_branch_get_log_sum_exp(tree, root, &number), BOUGH_ENOLOGITS, "");
    assert_fails(bough_branch_get_prior(tree, root, 0, 0, 0, &number), BOUGH_ENOLOGITS, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(s7_priors_are_the_raw_softmax_over_the_legal_tokens),
        cmocka_unit_test(s7_infinite_logits_share_all_of_the_probability),
        cmocka_unit_test(s7_without_logits_only_the_grammar_can_be_asked),
    };
    return RUN(tests);
}
