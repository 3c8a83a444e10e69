/* What one task gives. */
#include "rig.h"

#include "base/alloc.h"

#include <math.h>
#include <string.h>

static struct client *asking(size_t max_tokens, uint64_t seed)
{
    return with_words(client_new(max_tokens, seed), 0, 12);
}

static void expect_error(const struct client *client, bough_status status, const char *words)
{
    assert_int_equal(client->error.status, status);
    CHECK(strstr(client->error.message, words), "\"%s\" lacks \"%s\"", client->error.message,
          words);
}

static void expect_refusal(struct client *client, bough_status status, const char *words)
{
    assert_int_equal(try_submit(client), SCHEDULER_REFUSED);
    expect_error(client, status, words);
}

static struct client *four_choices(uint64_t seed)
{
    struct client *client = with_gbnf(asking(32, seed), "root ::= [a-z]{24}");
    client->request.n_choices = 4;
    client->request.n_top = N_TOP;
    client->request.sampling.temperature = 1.5f;
    return serve(client);
}

TEST(b01_choices_differ_and_a_seed_repeats_bit_for_bit)
{
    rig_open(TINY_PLAIN, sized(256, 6));
    const uint64_t seeds[] = {11, UINT32_MAX, 0};
    for (size_t s = 0; s < COUNT_OF(seeds); s++) {
        const struct client *first = four_choices(seeds[s]);
        serve(with_words(client_new(30, 1), 1 + (int)s, 100)); /* it moves the cells about */
        const struct client *again = four_choices(seeds[s]);
        for (size_t i = 0; i < 4; i++) {
            assert_int_equal(strlen(first->choices[i].text), 24);
            assert_string_not_equal(first->choices[i].text, first->choices[(i + 1) % 4].text);
            assert_string_equal(first->choices[i].text, again->choices[i].text);
            assert_memory_equal(first->choices[i].logprobs, again->choices[i].logprobs,
                                sizeof first->choices[i].logprobs);
        }
    }
}

/* The other tasks leave gaps before the prompt's cells, where the reply's would go. */
TEST(a_repeat_is_exact_wherever_the_cache_has_room)
{
    rig_open(TINY_PLAIN, sized(256, 3));
    serve(with_words(client_new(2, 1), 1, 70));
    const struct client *first = serve(with_words(client_new(40, 1), 0, 45));
    for (int i = 2; i < 6; i++) {
        struct client *other = with_words(client_new(2, 1), i, 23);
        other->request.sampling.has_seed = false;
        read_all(submit(other));
        const struct client *again = serve(with_words(client_new(40, 1), 0, 45));
        assert_memory_equal(first->choices[0].logprobs, again->choices[0].logprobs,
                            sizeof first->choices[0].logprobs);
    }
}

TEST(requests_without_a_seed_differ_though_one_comes_from_the_cache)
{
    rig_open(TINY_PLAIN, sized(256, 4));
    struct client *pair[] = {asking(20, 0), asking(20, 0)};
    for (size_t i = 0; i < 2; i++) {
        pair[i]->request.sampling.has_seed = false;
        read_all(submit(pair[i]));
    }
    assert_int_equal(pair[1]->usage.n_cached, 12);
    assert_memory_not_equal(pair[0]->choices[0].tokens, pair[1]->choices[0].tokens,
                            20 * sizeof(bough_token));
}

TEST(a_grammar_ends_a_choice_with_or_without_the_end_token)
{
    rig_open(TINY_PLAIN, sized(256, 4));
    const struct {
        bool ignore_end;
        int max_tokens;
        bough_finish finish;
    } cases[] = {{false, 9, BOUGH_FINISH_STOP},
                 {true, 9, BOUGH_FINISH_STOP},
                 {false, 3, BOUGH_FINISH_STOP},
                 {false, 2, BOUGH_FINISH_LENGTH}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client *client =
            with_gbnf(asking((size_t)cases[i].max_tokens, 1), "root ::= \"1;7\"");
        client->request.sampling.ignore_end = cases[i].ignore_end;
        client->request.spell_control = true;
        const struct seen *seen = serve(client)->choices;
        assert_string_equal(seen->text, cases[i].max_tokens < 3 ? "1;" : "1;7");
        assert_int_equal(seen->finish, cases[i].finish);
    }
}

TEST(b12_b14_texts_are_whole_characters_and_hold_no_part_of_a_stop_string)
{
    rig_open(TINY_PLAIN, sized(256, 4));
    struct client *client = with_gbnf(asking(60, 1), "root ::= \"木 ==> 本 ===> three\"");
    bough_tracker_options options;
    bough_tracker_options_init(&options, sizeof options);
    options.stops = (const char *[]){"===>"};
    options.n_stops = 1;
    assert_ok(bough_tracker_create(&options, &client->request.tracker));
    serve(client);
    assert_string_equal(client->choices[0].text, "木 ==> 本 ");
    assert_int_equal(client->choices[0].finish, BOUGH_FINISH_STOP);
}

TEST(a_scored_prompt_comes_first_even_if_it_is_cached_and_nothing_follows)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        struct scheduler_options options = sized(256, 4);
        options.tree.n_batch = 16;
        rig_open(kind, options);
        for (size_t max_tokens = 0; max_tokens < 4; max_tokens += 3) {
            struct client *client = with_words(client_new(max_tokens, 1), 0, 40);
            client->request.score_prompt = true;
            client->request.n_top = N_TOP;
            expect_unshared_scores(serve(client));
            assert_int_equal(client->usage.n_cached, 0);
        }
    }
}

TEST(b20_a_reply_ends_at_the_context_and_a_longer_prompt_is_refused)
{
    const int32_t cells[] = {256, 1024};
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        rig_open(TINY_PLAIN, sized(cells[i], 4));
        size_t n = (size_t)MIN(cells[i], TINY_CONTEXT);
        expect_refusal(with_words(client_new(1, 1), 0, 600), BOUGH_ECONTEXT,
                       i ? "600 tokens, and the context of 512" : "context of 256");
        expect_refusal(with_words(client_new(1, 1), 0, n), BOUGH_ECONTEXT, "none for a reply");
        serve(with_words(client_new(0, 1), 0, n));
        struct client *client = with_words(client_new(100, 1), 0, n - 16);
        client->request.n_choices = 3;
        assert_int_equal(serve(client)->usage.n_generated, 3 * 16);
        serve(asking(4, 1));
    }
}

TEST(a_bad_request_is_refused_or_fails_before_any_work)
{
    rig_open(TINY_PLAIN, sized(256, 4));
    expect_refusal(client_new(1, 1), BOUGH_EINVAL, "no tokens");
    expect_refusal(with_tokens(asking(1, 1), &(bough_token){TINY_VOCAB}, 1), BOUGH_EINVAL, "128");
    struct client *client = asking(1, 1);
    client->request.n_choices = TASK_MAX_CHOICES + 1;
    expect_refusal(client, BOUGH_EINVAL, "129 choices");
    client = asking(1, 1);
    client->request.n_top = TASK_MAX_TOP + 1;
    expect_refusal(client, BOUGH_EINVAL, "21 alternatives");
    client = with_image(asking(1, 1), 0);
    client->request.score_prompt = true;
    expect_refusal(client, BOUGH_EINVAL, "picture");

    client = asking(1, 1);
    client->request.sampling.top_p = 7;
    expect_error(read_all(submit(client)), BOUGH_EINVAL, "top_p");
    client = asking(1, 1);
    client->request.bias = &(bough_bias_entry){-1, 1};
    client->request.n_bias = 1;
    expect_error(read_all(submit(client)), BOUGH_EINVAL, "-1");
    assert_int_equal(stats().n_passes, 0);
    assert_int_equal(stats().n_failed, 2);
}

TEST(b09_a_task_that_fails_harms_no_other)
{
    rig_open(TINY_PLAIN, sized(256, 8));
    struct client *all[] = {
        with_gbnf(asking(9, 1), "root ::= [0-9]{6}"),
        with_gbnf(asking(9, 2), "root ::= \"12\" [;]"), /* which is banned */
        with_words(client_new(9, 3), 1, 30),            /* its pass fails */
        with_image(asking(9, 4), 0),                    /* its rows are refused */
        with_words(client_new(9, 5), 2, 30),
    };
    bough_token *semicolon;
    assert_ok(bough_tokenize(model, ";", 1, BOUGH_TOKENIZE_CONTINUE, &semicolon, &(size_t){0}));
    all[1]->request.bias = &(bough_bias_entry){*semicolon, -INFINITY};
    all[1]->request.n_bias = 1;
    bough_free(semicolon);
    spy.poison = all[2]->prompt[0];
    all[3]->rows[1][0] = NAN;

    submit_together(all, 5);
    expect_unshared_result(read_all(all[0]));
    expect_error(read_all(all[1]), BOUGH_ENOTOKEN, "is banned");
    expect_error(read_all(all[2]), BOUGH_EINVAL, "128");
    expect_error(read_all(all[3]), BOUGH_EINVAL, "nan");
    expect_unshared_result(read_all(all[4]));
    assert_int_equal(strlen(all[0]->choices[0].text), 6);
    assert_string_equal(all[1]->choices[0].text, "12");
}

/* The scheduler's own tree has more sequences than beams, and then fewer. */
TEST(a_search_finds_what_it_does_alone_and_shares_the_passes)
{
    for (int32_t n_sequences = 8; n_sequences >= 2; n_sequences /= 4) {
        for (bough_search_method method = 0; method <= BOUGH_SEARCH_SMC; method++) {
            rig_open(TINY_PLAIN, sized(256, n_sequences));
            bough_search_options options;
            bough_search_options_init(&options, sizeof options);
            options.method = method;
            options.width = 4;
            options.max_tokens = 6;
            struct client *both[] = {asking(TASK_NO_LIMIT, 5), with_words(client_new(9, 1), 1, 9)};
            both[0]->request.search = &options;
            submit_together(both, 2);
            expect_unshared_search(read_all(both[0]));
            expect_unshared_result(read_all(both[1]));
            CHECK(spy.n_tokens > 12 + 9 + 8, "the search decoded by itself");
        }
    }
}

static void set_hook(bough_tree *tree, void *n_left)
{
    (void)tree;
    mem_set_hook(n_left ? fail_nth : NULL, n_left);
}

/* Two sequences for four branches, so that parking allocates too. */
TEST(a_failed_allocation_in_the_library_costs_one_task_at_most)
{
    long n_left = -1;
    int n_ever_failed = 0;
    for (int n = 0; n_left < 0; n += 1 + n / 16) {
        rig_open(TINY_HYBRID, sized(256, 2));
        struct client *both[2];
        for (int i = 0; i < 2; i++) {
            both[i] = with_words(with_words(client_new(3, 1), 0, 9), i, 2);
            both[i]->request.n_choices = 2;
        }
        n_left = n;
        scheduler_call(scheduler, set_hook, &n_left);
        submit_together(both, 2);
        int n_failed = !!read_all(both[0])->error.status + !!read_all(both[1])->error.status;
        scheduler_call(scheduler, set_hook, NULL);
        CHECK(n_failed <= 1, "allocation %d failed both", n);
        for (int i = 0; i < 2; i++)
            if (both[i]->error.status != BOUGH_ENOMEM) expect_unshared_result(both[i]);
        n_ever_failed += n_failed;
    }
    CHECK(n_ever_failed > 0, "no task failed");
}

TEST(counters_add_up)
{
    rig_open(TINY_PLAIN, sized(256, 4));
    serve(asking(5, 1));
    serve(with_words(asking(7, 1), 1, 3));
    serve(asking(0, 1));
    const struct scheduler_stats now = stats();
    assert_int_equal(now.n_done, 3);
    assert_int_equal(now.n_prompt_tokens, 12 + 15 + 12);
    assert_int_equal(now.n_cached_tokens, 12 + 12);
    assert_int_equal(now.n_generated_tokens, 5 + 7);
    assert_int_equal(now.n_passes, 5 + 7);
    assert_int_equal(now.n_first_tokens, 2);
    assert_int_equal(now.first_token_buckets[SCHEDULER_N_BUCKETS - 1], 2);
    CHECK(now.first_token_seconds > 0, "no time has passed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b01_choices_differ_and_a_seed_repeats_bit_for_bit),
        cmocka_unit_test(a_repeat_is_exact_wherever_the_cache_has_room),
        cmocka_unit_test(requests_without_a_seed_differ_though_one_comes_from_the_cache),
        cmocka_unit_test(a_grammar_ends_a_choice_with_or_without_the_end_token),
        cmocka_unit_test(b12_b14_texts_are_whole_characters_and_hold_no_part_of_a_stop_string),
        cmocka_unit_test(a_scored_prompt_comes_first_even_if_it_is_cached_and_nothing_follows),
        cmocka_unit_test(b20_a_reply_ends_at_the_context_and_a_longer_prompt_is_refused),
        cmocka_unit_test(a_bad_request_is_refused_or_fails_before_any_work),
        cmocka_unit_test(b09_a_task_that_fails_harms_no_other),
        cmocka_unit_test(a_search_finds_what_it_does_alone_and_shares_the_passes),
        cmocka_unit_test(a_failed_allocation_in_the_library_costs_one_task_at_most),
        cmocka_unit_test(counters_add_up),
    };
    return RUN(tests);
}
