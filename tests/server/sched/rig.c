#include "rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_CLIENTS = 256, FIRST_WORD = 8, N_WORDS = 90 };

bough_model *model;
struct scheduler *scheduler;
struct spy spy;

static struct client *clients[MAX_CLIENTS];
static size_t n_clients;

/* ---- Passes ------------------------------------------------------------------------------ */

static pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t gate_changed = PTHREAD_COND_INITIALIZER;
static int n_allowed = -1;
static atomic_bool stands;

static void pass_gate(void)
{
    pthread_mutex_lock(&gate_lock);
    while (n_allowed == 0) {
        stands = true;
        pthread_cond_wait(&gate_changed, &gate_lock);
    }
    n_allowed -= n_allowed > 0;
    pthread_mutex_unlock(&gate_lock);
}

void passes_allow(int n)
{
    pthread_mutex_lock(&gate_lock);
    n_allowed = n;
    stands = false;
    pthread_cond_signal(&gate_changed);
    pthread_mutex_unlock(&gate_lock);
    if (n > 0) AWAIT(stands);
}

void passes_hold(void)
{
    passes_allow(0);
}

bough_status __real_bough_tree_decode(bough_tree *tree, const bough_run *runs, size_t n_runs);
bough_status __wrap_bough_tree_decode(bough_tree *tree, const bough_run *runs, size_t n_runs);

bough_status __wrap_bough_tree_decode(bough_tree *tree, const bough_run *runs, size_t n_runs)
{
    pass_gate();
    size_t n_tokens = 0, n_single = 0;
    for (size_t i = 0; i < n_runs; i++) {
        if (runs[i].n_tokens > 1 && runs[i].tokens[0] == spy.poison)
            return bough_branch_decode(tree, runs[i].branch, TINY_VOCAB); /* a real refusal */
        n_tokens += runs[i].n_tokens;
        n_single += runs[i].n_tokens == 1;
    }
    spy.n_tokens += n_tokens;
    if (n_single > 0 && n_single < n_runs && n_tokens > spy.most_mixed) spy.most_mixed = n_tokens;
    return __real_bough_tree_decode(tree, runs, n_runs);
}

/* ---- The scheduler ----------------------------------------------------------------------- */

struct scheduler_options sized(int32_t n_cells, int32_t n_sequences)
{
    struct scheduler_options options;
    scheduler_options_init(&options);
    options.tree.n_cells = n_cells;
    options.tree.n_sequences = n_sequences;
    options.tree.n_threads = 1;
    return options;
}

void rig_open(enum tiny_kind kind, struct scheduler_options options)
{
    rig_close();
    spy.n_tokens = spy.most_mixed = 0;
    spy.poison = BOUGH_NO_TOKEN;
    model = tiny_model_with_text(kind);
    struct scheduler_error error;
    scheduler = scheduler_create(model, &options, &error);
    CHECK(scheduler, "%s", error.message);
}

void rig_close(void)
{
    if (!scheduler) return;
    passes_allow(-1);
    while (n_clients > 0) {
        struct client *client = clients[--n_clients];
        task_free(client->task);
        bough_grammar_free(client->request.grammar);
        bough_tracker_free(client->request.tracker);
        free(client);
    }
    const struct scheduler_stats last = stats();
    scheduler_free(scheduler);
    scheduler = NULL;
    reference_close();
    bough_model_free(model);
    assert_int_equal(last.n_task_branches + last.n_running + last.n_queued, 0);
}

int rig_teardown(void **state)
{
    (void)state;
    rig_close();
    return 0;
}

struct scheduler_stats stats(void)
{
    struct scheduler_stats now;
    scheduler_get_stats(scheduler, &now);
    return now;
}

void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* ---- Requests ---------------------------------------------------------------------------- */

struct client *client_new(size_t max_tokens, uint64_t seed)
{
    struct client *client = calloc(1, sizeof *client);
    CHECK(client && n_clients < MAX_CLIENTS, "no room for a client");
    clients[n_clients++] = client;
    struct task_request *request = &client->request;
    task_request_init(request);
    request->segments = client->segments;
    request->max_tokens = max_tokens;
    request->sampling.has_seed = request->sampling.ignore_end = true;
    request->sampling.seed = seed;
    return client;
}

struct client *with_tokens(struct client *client, const bough_token *tokens, size_t n)
{
    size_t *n_segments = &client->request.n_segments;
    bough_token *end = client->prompt + client->n_prompt;
    if (*n_segments == 0 || client->segments[*n_segments - 1].rows)
        client->segments[(*n_segments)++].tokens = end;
    client->segments[*n_segments - 1].n += n;
    client->n_prompt += n;
    memcpy(end, tokens, n * sizeof *tokens);
    return client;
}

struct client *with_words(struct client *client, int salt, size_t n)
{
    struct rng rng = {(uint64_t)salt + 1};
    bough_token words[2 * TINY_CONTEXT] = {FIRST_WORD + salt % N_WORDS};
    for (size_t i = 1; i < n; i++) words[i] = FIRST_WORD + rng_int(&rng, 0, N_WORDS - 1);
    return with_tokens(client, words, n);
}

struct client *with_image(struct client *client, int salt)
{
    size_t i = client->request.n_segments++;
    struct rng rng = {1};
    for (size_t k = 0; k < COUNT_OF(client->rows[i]); k++)
        client->rows[i][k] = rng_float(&rng, -0.15f, 0.15f);
    client->rows[i][COUNT_OF(client->rows[i]) - 1] = (float)salt; /* all but this is the same */
    client->segments[i] =
        (bough_segment){.rows = client->rows[i], .n = IMAGE_ROWS, .width = TINY_WIDTH};
    return client;
}

struct client *with_gbnf(struct client *client, const char *text)
{
    bough_vocab *vocab;
    assert_ok(bough_model_get_vocab(model, &vocab));
    assert_ok(bough_grammar_compile(vocab, BOUGH_GRAMMAR_GBNF, text, strlen(text), NULL,
                                    &client->request.grammar));
    return client;
}

enum scheduler_answer try_submit(struct client *client)
{
    client->error = (struct scheduler_error){0};
    return scheduler_submit(scheduler, &client->request, &client->task, &client->error);
}

struct client *submit(struct client *client)
{
    CHECK(try_submit(client) == SCHEDULER_OK, "refused: %s", client->error.message);
    return client;
}

struct group {
    struct client **clients;
    size_t n;
};

static void submit_group(bough_tree *tree, void *user)
{
    (void)tree;
    const struct group *group = user;
    for (size_t i = 0; i < group->n; i++) try_submit(group->clients[i]);
}

void submit_together(struct client **group, size_t n)
{
    assert_int_equal(scheduler_call(scheduler, submit_group, &(struct group){group, n}),
                     SCHEDULER_OK);
    for (size_t i = 0; i < n; i++) CHECK(group[i]->task, "refused: %s", group[i]->error.message);
}

/* ---- Events ------------------------------------------------------------------------------ */

static void note_token(struct seen *seen, const struct task_token *token)
{
    const char *bytes;
    size_t n_bytes;
    assert_ok(bough_token_get_bytes(model, token->id, &bytes, &n_bytes));
    CHECK(token->bytes == bytes && token->n_bytes == n_bytes, "the bytes are another token's");
    CHECK(token->n_top <= N_TOP, "%zu alternatives", token->n_top);
    seen->tokens[seen->n_tokens] = token->id;
    seen->logprobs[seen->n_tokens] = token->logprob;
    memcpy(seen->top[seen->n_tokens++], token->top, token->n_top * sizeof *token->top);
}

static void note(struct client *client, const struct task_event *event)
{
    CHECK(event->choice < client->request.n_choices, "choice %zu", event->choice);
    struct seen *seen = &client->choices[event->choice];
    client->ended = event->kind == TASK_DONE || event->kind == TASK_FAILED;
    client->usage = event->usage;
    if (event->kind == TASK_FAILED) client->error = *event->error;
    if (client->ended) return;

    CHECK(seen->finish == BOUGH_FINISH_NONE, "choice %zu goes on after its finish", event->choice);
    if (event->kind == TASK_FINISH)
        seen->finish = event->finish;
    else
        note_token(event->kind == TASK_PROMPT ? &client->echo : seen, &event->token);
    size_t n_before = strlen(seen->text);
    CHECK(n_before + event->n_text_bytes < sizeof seen->text, "the text is too long");
    memcpy(seen->text + n_before, event->text, event->n_text_bytes + 1);
}

void read_some(struct client *client, size_t most)
{
    struct task_event event;
    while (most-- > 0 && !client->ended && task_next(client->task, 0, &event)) note(client, &event);
}

struct client *read_all(struct client *client)
{
    while (!client->ended) {
        struct task_event event;
        CHECK(task_next(client->task, 60000, &event), "no event for a minute");
        note(client, &event);
    }
    return client;
}

struct client *serve(struct client *client)
{
    expect_unshared_result(read_all(submit(client)));
    return client;
}
