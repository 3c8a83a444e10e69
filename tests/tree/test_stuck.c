/* Branches that their grammar does not let go on, beside others that do. */
#include "tree/rig.h"

#include <math.h>
#include <string.h>

TEST(b09_a_branch_with_no_token_left_does_not_stop_the_others)
{
    const char *const digits = "root ::= [0-9]{6}";
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 8);
    bough_branch stuck = prompt_under(digits);
    bough_bias_entry bans[TINY_VOCAB];
    const bough_token *legal;
    size_t n_legal;
    assert_ok(bough_branch_get_priors(tree, stuck, &legal, &(const float *){0}, &n_legal));
    for (size_t i = 0; i < n_legal; i++) bans[i] = (bough_bias_entry){legal[i], -INFINITY};
    assert_ok(bough_branch_set_bias(tree, stuck, bans, n_legal));
    bough_branch three[] = {prompt_under(digits), stuck, prompt_under(digits)};
    bough_sampling greedy = seeded(1);
    greedy.temperature = 0;
    assert_ok(bough_branch_set_sampling(tree, three[0], &greedy));

    for (int step = 0; step < 7; step++) {
        bough_token tokens[3];
        assert_fails(bough_tree_generate(tree, three, 3, tokens), BOUGH_ENOTOKEN,
                     "at index 1: every token that the grammar allows is banned");
        assert_true(tokens[1] == BOUGH_NO_TOKEN && info_of(stuck).n_tokens == 1);
    }
    for (size_t i = 0; i < 3; i += 2) {
        const char *text = text_from(three[i], 1);
        assert_int_equal(strspn(text, "0123456789"), 6);
        assert_memory_equal(text + 6, END, strlen(END));
    }
}

TEST(s2_no_token_comes_with_its_cause)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 8);
    bough_token token;
    bough_sampling endless = seeded(1);
    endless.ignore_end = true;
    for (bough_grammar_order order = BOUGH_MASK_FIRST; order <= BOUGH_SAMPLE_FIRST; order++) {
        bough_branch root = prompt_under("root ::= \"x\"");
        assert_ok(bough_branch_set_sampling(tree, root, &endless));
        assert_ok(bough_branch_set_grammar_order(tree, root, order));
        generate(root, 1, NULL);
        assert_fails(bough_tree_generate(tree, &root, 1, &token), BOUGH_ENOTOKEN,
                     "the grammar allows only the end here, which ignore_end bans");
    }
    assert_fails(bough_branch_sample(tree, prompt_under("root ::= \"ñ\""), &token), BOUGH_ENOTOKEN,
                 "the model has no token for what the grammar allows");
}

TEST(g2_a_grammar_that_fails_stops_its_own_branch_alone)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 8);
    const char *const unspellable = "root ::= \"ñ\"";
    bough_branch five[] = {prompt_under(unspellable), prompt_under("root ::= \"x\""),
                           prompt_under(unspellable), prompt_under("root ::= \"y\""), prompt(1)};
    bough_token tokens[5];
    spy.fail_mask = spy.n_masks + 2;
    assert_fails(bough_tree_generate(tree, five, 5, tokens), BOUGH_ELIMIT, "at index 1: the spy's");
    for (size_t i = 0; i < 5; i++)
        assert_true((tokens[i] != BOUGH_NO_TOKEN) == (i >= 3) &&
                    info_of(five[i]).n_pending == (i >= 3));
    assert_int_equal(tokens[3], token_for("y"));

    /* A mask that failed is not kept, and neither is the one that it overwrote. */
    assert_string_equal(allowed_by(five[3]), END "|");
    spy.fail_mask = spy.n_masks + 1;
    assert_fails(bough_branch_sample(tree, five[1], tokens), BOUGH_ELIMIT, "");
    assert_string_equal(allowed_by(five[3]), END "|");
    assert_string_equal(finish(five[1]), "x" END);

    five[0] = five[1];
    assert_fails(bough_tree_generate(tree, five, 5, tokens), BOUGH_EINVAL, "same branch");
    assert_int_equal(tokens[4], BOUGH_NO_TOKEN);
}

TEST(g2_past_its_memory_a_grammar_lets_nothing_through)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 2);
    const char gbnf[] = "root ::= \"(\" root \")\" | \"x\"";
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.max_memory = 1 << 20;
    bough_branch pair[] = {prompt(1), prompt_under(gbnf)};
    assert_ok(bough_branch_set_grammar_text(tree, pair[0], BOUGH_GRAMMAR_GBNF, gbnf, strlen(gbnf),
                                            &options));
    bough_token open = token_for("(");
    bough_status status = BOUGH_OK;
    for (int depth = 0; depth < 1 << 20 && status == BOUGH_OK; depth++)
        status = bough_branch_accept(tree, pair[0], open);
    assert_fails(status, BOUGH_ELIMIT, "memory");
    assert_true(info_of(pair[0]).has_grammar && !info_of(pair[0]).complete);
    assert_int_not_equal(bough_branch_accept(tree, pair[0], token_for("q")), BOUGH_OK);
    generate(pair[1], 1, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b09_a_branch_with_no_token_left_does_not_stop_the_others),
        cmocka_unit_test(s2_no_token_comes_with_its_cause),
        cmocka_unit_test(g2_a_grammar_that_fails_stops_its_own_branch_alone),
        cmocka_unit_test(g2_past_its_memory_a_grammar_lets_nothing_through),
    };
    return RUN(tests);
}
