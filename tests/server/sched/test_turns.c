/* Who gets the model when. The passes are let through one by one, so no test depends on a clock. */
#include "rig.h"

#include <pthread.h>
#include <time.h>

static struct client *asking(int salt, size_t n_words, size_t max_tokens)
{
    return with_words(client_new(max_tokens, 1), salt, n_words);
}

static size_t tokens_of(struct client *client)
{
    read_some(client, SIZE_MAX);
    return client->choices[0].n_tokens;
}

/* Returns with the loop standing before the pass for its second token. */
static struct client *start(struct client *client)
{
    passes_hold();
    submit(client);
    passes_allow(1);
    return client;
}

static void finish_all(struct client **clients, size_t n)
{
    passes_allow(-1);
    for (size_t i = 0; i < n; i++) expect_unshared_result(read_all(clients[i]));
}

TEST(a_long_prompt_holds_up_neither_a_reply_nor_a_short_prompt)
{
    struct scheduler_options options = sized(1024, 4);
    options.prefill_chunk = 16;
    rig_open(TINY_PLAIN, options);
    struct client *reply = start(asking(0, 5, 60)), *slow = submit(asking(1, 400, 3));
    passes_allow(5);
    assert_int_equal(tokens_of(reply), 6);
    struct client *quick = submit(asking(2, 8, 3));
    passes_allow(2);
    assert_int_equal(tokens_of(quick), 1);
    assert_int_equal(tokens_of(slow), 0);
    finish_all((struct client *[]){reply, slow, quick}, 3);
    assert_int_equal(spy.most_mixed, 16 + 2);
}

TEST(short_prompts_without_end_do_not_starve_a_long_one)
{
    struct scheduler_options options = sized(1024, 8);
    options.tree.n_batch = 16;
    rig_open(TINY_PLAIN, options);
    struct client *slow = start(asking(0, 160, 1));
    for (int i = 1; i <= 18; i++) {
        submit(asking(i, 16, 1));
        passes_allow(1);
    }
    assert_int_equal(tokens_of(slow), 1);
}

TEST(many_choices_make_way_for_another_task)
{
    rig_open(TINY_PLAIN, sized(1024, 4));
    struct client *wide = asking(0, 5, 30);
    wide->request.n_choices = 8;
    start(wide);
    struct client *other = submit(asking(1, 5, 10));
    passes_allow(4);
    assert_int_equal(tokens_of(other), 3);
    finish_all((struct client *[]){wide, other}, 2);
}

TEST(b38_a_cancelled_task_leaves_no_branch_after_the_next_pass)
{
    rig_open(TINY_PLAIN, sized(512, 1));
    struct client *endless = asking(0, 5, TASK_NO_LIMIT);
    endless->request.n_choices = 3;
    start(endless);
    assert_int_equal(stats().n_task_branches, 3);
    task_cancel(endless->task);
    passes_allow(-1);
    assert_int_equal(read_all(endless)->error.status, BOUGH_EABORTED);
    const struct scheduler_stats after = stats();
    assert_int_equal(after.n_passes, 2);
    assert_int_equal(after.n_task_branches, 0);
    assert_int_equal(after.tree.n_cells_used, 5); /* its prompt, in the cache */
    assert_int_equal(after.n_cancelled, 1);
    serve(asking(1, 5, 2));
}

TEST(b39_a_queued_task_that_is_cancelled_is_never_decoded)
{
    rig_open(TINY_PLAIN, sized(512, 1));
    struct client *running = start(asking(0, 5, 20)), *queued = submit(asking(1, 50, 20));
    passes_allow(3);
    assert_int_equal(stats().n_queued, 1);
    task_cancel(queued->task);
    finish_all(&running, 1);
    assert_int_equal(read_all(queued)->error.status, BOUGH_EABORTED);
    assert_int_equal(spy.n_tokens, 5 + 19);
}

static bool is_set(void *flag)
{
    return *(atomic_bool *)flag;
}

TEST(a_task_is_asked_before_each_pass_whether_it_is_wanted)
{
    rig_open(TINY_PLAIN, sized(512, 1));
    static atomic_bool has_left;
    struct client *client = asking(0, 5, TASK_NO_LIMIT);
    client->request.should_abort = is_set;
    client->request.abort_user = &has_left;
    start(client);
    has_left = true;
    passes_allow(-1);
    assert_int_equal(read_all(client)->error.status, BOUGH_EABORTED);
    assert_int_equal(stats().n_passes, 2);
    assert_int_equal(stats().n_cancelled, 1);
}

TEST(a_full_queue_refuses_until_it_has_room)
{
    struct scheduler_options options = sized(512, 1);
    options.max_queue = 2;
    rig_open(TINY_PLAIN, options);
    struct client *all[] = {start(asking(0, 5, 9)), NULL, NULL}, *late = asking(3, 5, 9);
    for (int i = 1; i < 3; i++) all[i] = submit(asking(i, 5, 9));
    assert_int_equal(try_submit(late), SCHEDULER_BUSY);
    assert_int_equal(scheduler_call(scheduler, NULL, NULL), SCHEDULER_BUSY);
    finish_all(all, 3);
    serve(late);
}

TEST(a_task_that_has_waited_a_turn_gets_one)
{
    struct scheduler_options options = sized(512, 1);
    options.turn_passes = 10;
    rig_open(TINY_HYBRID, options);
    struct client *first = start(asking(0, 5, 60)), *second = submit(asking(1, 5, 60));
    passes_allow(10);
    assert_int_equal(tokens_of(second), 0);
    passes_allow(21);
    assert_int_equal(tokens_of(first), 22);
    assert_int_equal(tokens_of(second), 10);
    finish_all((struct client *[]){first, second}, 2);
}

/* Together they need five times the cells. */
TEST(under_pressure_all_finish_and_few_are_parked)
{
    for (enum tiny_kind kind = TINY_PLAIN; kind <= TINY_HYBRID; kind += TINY_HYBRID) {
        rig_open(kind, sized(256, 8));
        struct client *all[8];
        for (int i = 0; i < 8; i++) all[i] = asking(i, 20, 100);
        all[2]->request.n_choices = 4;
        submit_together(all, 8);
        finish_all(all, 8);
        assert_int_equal(spy.n_tokens, 8 * 20 + 11 * 99);
        assert_int_equal(stats().tree.n_replayed, 0);
        uint64_t n_parked = stats().n_preemptions;
        CHECK(n_parked >= 1 && n_parked <= 16, "%d tasks were sent back", (int)n_parked);
    }
}

TEST(a_slow_reader_is_paused_and_holds_nobody_up)
{
    struct scheduler_options options = sized(512, 1);
    options.max_backlog = 8;
    rig_open(TINY_PLAIN, options);
    struct client *slow = submit(asking(0, 5, 100));
    AWAIT(stats().n_paused == 1);
    serve(asking(1, 5, 30));
    assert_int_equal(stats().n_generated_tokens, 8 + 30);
    read_some(slow, 4);
    AWAIT(stats().n_generated_tokens == 12 + 30 && stats().n_paused == 1);
    finish_all(&slow, 1);
}

TEST(a_patient_reader_is_woken_before_its_backlog_stops_the_task)
{
    struct scheduler_options options = sized(512, 1);
    options.max_backlog = 8;
    rig_open(TINY_PLAIN, options);
    struct client *client = asking(0, 5, 30);
    client->request.is_patient = true;
    time_t before = time(NULL);
    serve(client);
    CHECK(time(NULL) - before < 50, "it waited out its minute");
}

static void note_thread(bough_tree *tree, void *thread)
{
    if (bough_tree_get_model(tree) == model) *(pthread_t *)thread = pthread_self();
}

static void count_passes(bough_tree *tree, void *n_passes)
{
    (void)tree;
    *(uint64_t *)n_passes = stats().n_passes;
    for (int i = 0; i < 5; i++) nap();
}

TEST(calls_run_on_the_loops_thread_with_passes_between_them)
{
    rig_open(TINY_PLAIN, sized(512, 1));
    pthread_t thread = pthread_self();
    assert_int_equal(scheduler_call(scheduler, note_thread, &thread), SCHEDULER_OK);
    assert_false(pthread_equal(thread, pthread_self()));

    struct client *client = asking(0, 5, 500);
    client->request.n_choices = MAX_CHOICES;
    submit_together(&client, 1);
    uint64_t n_passes[2];
    for (size_t i = 0; i < 2; i++) scheduler_call(scheduler, count_passes, &n_passes[i]);
    CHECK(n_passes[1] > n_passes[0], "the reply stood still");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_prompt_holds_up_neither_a_reply_nor_a_short_prompt),
        cmocka_unit_test(short_prompts_without_end_do_not_starve_a_long_one),
        cmocka_unit_test(many_choices_make_way_for_another_task),
        cmocka_unit_test(b38_a_cancelled_task_leaves_no_branch_after_the_next_pass),
        cmocka_unit_test(b39_a_queued_task_that_is_cancelled_is_never_decoded),
        cmocka_unit_test(a_task_is_asked_before_each_pass_whether_it_is_wanted),
        cmocka_unit_test(a_full_queue_refuses_until_it_has_room),
        cmocka_unit_test(a_task_that_has_waited_a_turn_gets_one),
        cmocka_unit_test(under_pressure_all_finish_and_few_are_parked),
        cmocka_unit_test(a_slow_reader_is_paused_and_holds_nobody_up),
        cmocka_unit_test(a_patient_reader_is_woken_before_its_backlog_stops_the_task),
        cmocka_unit_test(calls_run_on_the_loops_thread_with_passes_between_them),
    };
    return RUN(tests);
}
