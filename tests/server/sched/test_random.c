/* Random requests with common beginnings, cancels and slow readers, under random limits. Each one
 * that is not cancelled has to give what it would alone. */
#include "rig.h"

enum { N_CLIENTS = 40, MOST_AT_ONCE = 12 };

static struct rng rng;

static bool one_in(int n)
{
    return rng_int(&rng, 1, n) == 1;
}

static struct scheduler_options random_options(void)
{
    struct scheduler_options options = sized(256, rng_int(&rng, 1, 8));
    options.tree.n_batch = rng_int(&rng, 8, 64);
    options.tree.checkpoint_interval = rng_int(&rng, 4, 64);
    if (one_in(3)) options.tree.max_parked_bytes = 200 << 10;
    if (one_in(3)) options.tree.max_logits_bytes = 1;
    options.prefill_chunk = (size_t)rng_int(&rng, 1, 32);
    options.turn_passes = (uint64_t)rng_int(&rng, 1, 40);
    options.max_cached_tokens = (size_t)rng_int(&rng, 1, 1000);
    options.max_backlog = (size_t)rng_int(&rng, 1, 60);
    return options;
}

/* Goes on from a conversation that has no picture, or from a part of one. */
static void continue_from(struct client *client, const struct client *earlier)
{
    if (!earlier->ended || earlier->request.n_segments > 1 || earlier->n_prompt > 120) return;
    with_tokens(client, earlier->prompt, earlier->n_prompt);
    const struct seen *reply = earlier->choices;
    with_tokens(client, reply->tokens, (size_t)rng_int(&rng, 0, (int)reply->n_tokens));
}

static void fill_prompt(struct client *client, const struct client *earlier)
{
    if (earlier && one_in(2)) continue_from(client, earlier);
    if (client->n_prompt == 0)
        with_words(client, rng_int(&rng, 0, 2), one_in(2) ? 70 : (size_t)rng_int(&rng, 1, 150));
    if (one_in(6)) with_image(client, rng_int(&rng, 0, 1));
    if (one_in(2)) with_words(client, rng_int(&rng, 3, 5), (size_t)rng_int(&rng, 1, 20));
}

static struct client *random_client(const struct client *earlier)
{
    struct client *client = client_new((size_t)rng_int(&rng, 0, 24), rng_next(&rng));
    fill_prompt(client, earlier);
    struct task_request *request = &client->request;
    if (one_in(4)) request->n_choices = (size_t)rng_int(&rng, 2, 5);
    if (one_in(4)) with_gbnf(client, "root ::= [a-z ]{3,15}");
    request->n_top = (size_t)rng_int(&rng, 0, N_TOP);
    request->score_prompt = request->n_segments == 1 && client->n_prompt < 40 && one_in(2);
    request->spell_control = one_in(2);
    request->sampling.ignore_end = one_in(2);
    request->sampling.repeat_penalty = one_in(2) ? 1 : 2;
    request->sampling.frequency_penalty = one_in(2) ? 0 : 1;
    return client;
}

static void run_clients(struct client **clients, bool *cancelled)
{
    for (int n = 0, n_ended = 0, n_idle = 0; n_ended < N_CLIENTS;) {
        if (n < N_CLIENTS && n - n_ended < MOST_AT_ONCE) {
            clients[n] = submit(random_client(n ? clients[rng_int(&rng, 0, n - 1)] : NULL));
            n++;
            n_idle = 0;
        } else {
            CHECK(n_idle++ < 60000, "the tasks stand still");
            nap();
        }
        n_ended = 0;
        for (int i = 0; i < n; i++) {
            read_some(clients[i], i % 5 == 0 ? 2 : SIZE_MAX);
            if (i % 7 == 3 && one_in(8)) {
                task_cancel(clients[i]->task);
                cancelled[i] = true;
            }
            n_ended += clients[i]->ended;
        }
    }
}

TEST(every_task_gives_what_it_would_alone)
{
    rng = rng_start(9);
    size_t n_other = 0, n_draws = 0, n_cached = 0;
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        rig_open(kind, random_options());
        struct client *clients[N_CLIENTS];
        bool cancelled[N_CLIENTS] = {0};
        run_clients(clients, cancelled);
        for (size_t i = 0; i < N_CLIENTS; i++) {
            if (cancelled[i] && clients[i]->error.status == BOUGH_EABORTED) continue;
            n_other += count_other_draws(clients[i]);
            if (clients[i]->request.score_prompt) expect_unshared_scores(clients[i]);
            n_draws += clients[i]->usage.n_generated;
            n_cached += clients[i]->usage.n_cached;
        }
    }
    print_message("%zu of %zu draws differ; %zu tokens were cached\n", n_other, n_draws, n_cached);
    CHECK(n_other * 100 <= n_draws, "rounding does not tip that many");
    CHECK(n_cached > 0, "nothing was shared");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_gives_what_it_would_alone)};
    return RUN(tests);
}
