/* What tasks take from each other. serve() checks every result against an unshared run. */
#include "rig.h"

static struct client *asking(int salt, size_t n_words)
{
    return with_words(client_new(8, 1), salt, n_words);
}

static size_t cached_of(struct client *client)
{
    return serve(client)->usage.n_cached;
}

/* The cache is trimmed in the round after a task's last. */
static struct scheduler_stats settled(void)
{
    submit_together(NULL, 0);
    submit_together(NULL, 0);
    return stats();
}

TEST(a_match_may_end_anywhere_on_every_kind_of_model)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        rig_open(kind, sized(256, 3));
        const struct client *first = serve(asking(0, 50));
        assert_int_equal(first->usage.n_cached, 0);
        const bough_token *reply = first->choices[0].tokens;

        size_t n_before = spy.n_tokens;
        assert_int_equal(cached_of(asking(0, 50)), 50);
        assert_int_equal(spy.n_tokens - n_before, 7); /* its reply, whose last token is not read */

        assert_int_equal(cached_of(with_words(asking(0, 21), 1, 9)), 21);
        assert_int_equal(cached_of(asking(0, 30)), 29);
        assert_int_equal(cached_of(asking(0, 1)), 0);
        assert_int_equal(cached_of(with_words(with_tokens(asking(0, 50), reply, 8), 2, 5)), 57);
        assert_int_equal(cached_of(with_tokens(asking(0, 50), reply, 4)), 53);
        assert_int_equal(cached_of(asking(3, 50)), 0);
    }
}

/* The bias makes both replies one token over and over, unless a penalty stops that. */
TEST(a_cached_reply_leaves_no_penalty_grammar_or_bias_behind)
{
    rig_open(TINY_PLAIN, sized(256, 3));
    struct client *first = with_gbnf(with_words(client_new(20, 1), 0, 10), "root ::= [0-9]*");
    bough_token *seven;
    assert_ok(bough_tokenize(model, "7", 1, BOUGH_TOKENIZE_CONTINUE, &seven, &(size_t){0}));
    const bough_bias_entry bias = {*seven, 50};
    bough_free(seven);
    first->request.bias = &bias;
    first->request.n_bias = 1;
    const bough_token *reply = serve(first)->choices[0].tokens;

    for (size_t n_kept = 20; n_kept >= 10; n_kept -= 10) {
        struct client *next = with_tokens(asking(0, 10), reply, n_kept);
        next->request.bias = &bias;
        next->request.n_bias = 1;
        next->request.sampling.presence_penalty = 100;
        assert_int_equal(cached_of(next), 10 + n_kept - 1);
        assert_int_equal(next->choices[0].tokens[0], bias.token);
        assert_int_not_equal(next->choices[0].tokens[1], bias.token);
    }
    serve(with_tokens(asking(0, 10), reply, 15));
}

TEST(simultaneous_tasks_read_their_prefix_once_even_with_no_cache)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        struct scheduler_options options = sized(512, 8);
        options.tree.n_batch = 64;
        options.cache_seconds = 0;
        rig_open(kind, options);
        struct client *all[6];
        for (int i = 0; i < 6; i++) all[i] = with_words(asking(0, 150), 1 + i % 5, 10);
        submit_together(all, 6);
        for (size_t i = 0; i < 6; i++) expect_unshared_result(read_all(all[i]));
        assert_int_equal(spy.n_tokens, 150 + 5 * 10 + 6 * 7);
        assert_int_equal(all[3]->usage.n_cached, 150);
        assert_int_equal(all[5]->usage.n_cached, 160);
        assert_int_equal(stats().tree.n_replayed, 0);
        AWAIT(stats().tree.n_branches == 0);
    }
}

TEST(followers_go_on_from_where_a_cancelled_leader_stopped)
{
    struct scheduler_options options = sized(512, 8);
    options.tree.n_batch = 32;
    rig_open(TINY_PLAIN, options);
    struct client *all[] = {asking(0, 200), asking(0, 200), with_words(asking(0, 190), 1, 10)};
    passes_hold();
    submit_together(all, 3);
    passes_allow(2);
    task_cancel(all[0]->task);
    passes_allow(-1);
    assert_int_equal(read_all(all[0])->error.status, BOUGH_EABORTED);
    for (size_t i = 1; i < 3; i++) expect_unshared_result(read_all(all[i]));
    assert_int_equal(all[1]->usage.n_cached, 3 * 32);
    assert_int_equal(spy.n_tokens, 200 + 10 + 2 * 7);
}

TEST(pictures_match_by_their_content)
{
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_SLIDING, TINY_HYBRID, TINY_MROPE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        rig_open(kinds[i], sized(256, 3));
        enum { END = 5 + IMAGE_ROWS };
        serve(with_words(with_image(asking(0, 5), 0), 1, 7));
        assert_int_equal(cached_of(with_words(with_image(asking(0, 5), 0), 2, 7)), END);
        assert_int_equal(cached_of(with_words(with_image(asking(0, 5), 1), 1, 7)), 5);
        assert_int_equal(cached_of(with_image(with_image(asking(0, 5), 0), 0)), END);
        /* No entry has the logits after the picture, until this prompt is one. */
        assert_int_equal(cached_of(with_image(asking(0, 5), 0)), 5);
        assert_int_equal(cached_of(with_image(asking(0, 5), 0)), END);
    }
}

TEST(the_oldest_go_first_and_what_they_share_with_newer_ones_stays)
{
    struct scheduler_options options = sized(256, 3);
    options.max_cached_tokens = 300;
    rig_open(TINY_PLAIN, options);
    serve(with_words(asking(0, 60), 1, 33));
    serve(asking(2, 93));
    serve(with_words(asking(0, 60), 3, 33));
    assert_int_equal(settled().n_cache_tokens, 100 + 100 + 40);
    serve(asking(4, 93));
    assert_int_equal(settled().n_cache_tokens, 100 + 100 + 100);
    assert_int_equal(cached_of(with_words(asking(0, 60), 1, 33)), 60);
    assert_int_equal(cached_of(asking(2, 93)), 0);
}

TEST(the_cache_gives_way_before_the_tree_would_drop_a_parked_cell)
{
    struct scheduler_options options = sized(256, 2);
    options.tree.max_parked_bytes = 400 << 10;
    rig_open(TINY_PLAIN, options);
    for (int i = 0; i < 16; i++) {
        serve(asking(i, 93));
        CHECK(settled().tree.n_parked_bytes <= 300 << 10, "%zu", stats().tree.n_parked_bytes);
    }
    assert_int_equal(cached_of(asking(12, 93)), 93);
    assert_int_equal(cached_of(asking(0, 93)), 0);
    assert_int_equal(stats().tree.n_replayed, 0);
}

TEST(an_idle_cache_expires_and_leaves_nothing_in_use)
{
    struct scheduler_options options = sized(256, 3);
    options.cache_seconds = 0.05;
    rig_open(TINY_HYBRID, options);
    for (int i = 0; i < 5; i++) serve(asking(i, 93));
    AWAIT(stats().n_cache_entries == 0);
    const bough_tree_info tree = stats().tree;
    assert_int_equal(tree.n_branches + tree.n_parked_bytes + tree.n_logits_bytes, 0);
    assert_int_equal(tree.n_cells_used, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_match_may_end_anywhere_on_every_kind_of_model),
        cmocka_unit_test(a_cached_reply_leaves_no_penalty_grammar_or_bias_behind),
        cmocka_unit_test(simultaneous_tasks_read_their_prefix_once_even_with_no_cache),
        cmocka_unit_test(followers_go_on_from_where_a_cancelled_leader_stopped),
        cmocka_unit_test(pictures_match_by_their_content),
        cmocka_unit_test(the_oldest_go_first_and_what_they_share_with_newer_ones_stays),
        cmocka_unit_test(the_cache_gives_way_before_the_tree_would_drop_a_parked_cell),
        cmocka_unit_test(an_idle_cache_expires_and_leaves_nothing_in_use),
    };
    return RUN(tests);
}
