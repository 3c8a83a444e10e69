/* Trees on threads of their own, which share all that the header says may be shared. Each has to
 * give what it gives alone; `make thread-test` runs this under ThreadSanitizer. The threads start
 * on objects that nothing has used, so they meet wherever something is made at first use. */
#include "base/error.h"
#include "base/util.h"
#include "chat/dialects.h"
#include "support/tiny_model.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { N_THREADS = 2, N_ROUNDS = 6, N_FORKS = 3, N_STEPS = 24 };

static const char SCHEMA[] =
    "{\"type\": \"array\", \"minItems\": 9, \"items\": {\"anyOf\": [{\"type\": \"string\", "
    "\"pattern\": \"^[a-f]{2,5}$\"}, {\"enum\": [\"the cats\", 123]}]}}";

struct shared {
    bough_model *model;
    bough_grammar *grammar;
    bough_template *chat;
    bough_reply_form *form;
    bough_tracker *tracker;
    bough_bias *bias;
    bough_answer_pattern *answer;
};

/* cmocka's checks work on the main thread alone, so the others pass their statuses up. */
struct worker {
    const struct shared *shared;
    bough_model *cold_model; /* its vocabulary has not been asked for */
    pthread_barrier_t *barrier;
    uint64_t seed, digest;
    bough_tree *tree;
    bough_branch forks[N_FORKS];
    bough_reply *reply;
    char error[256];
};

static void note(struct worker *worker, const void *bytes, size_t n_bytes)
{
    worker->digest = XXH3_64bits_withSeed(bytes, n_bytes, worker->digest);
}

static bough_status plant(struct worker *worker)
{
    const struct shared *shared = worker->shared;
    bough_tree_options options = {sizeof options, .n_cells = 512, .n_sequences = 4, .n_threads = 1};
    TRY(bough_tree_create(shared->model, &options, &worker->tree));
    bough_sampling sampling;
    bough_sampling_init(&sampling, sizeof sampling);
    sampling.has_seed = true;
    sampling.seed = worker->seed;
    bough_root_options root_options = {sizeof root_options, &sampling, .grammar = shared->grammar,
                                       .tracker = shared->tracker};
    bough_branch root;
    TRY(bough_branch_create(worker->tree, &root_options, &root));

    bough_segment *segments;
    size_t n_segments;
    TRY(bough_template_lay_out(shared->chat, "[{\"role\": \"user\", \"content\": \"the cat\"}]",
                               NULL, &segments, &n_segments));
    bough_status status = bough_branch_place(worker->tree, root, segments, n_segments, 0, NULL, 0);
    bough_free(segments);
    TRY(status);
    return bough_branch_fork_many(worker->tree, root, 0, N_FORKS, worker->forks);
}

static bough_status generate(struct worker *worker)
{
    TRY(bough_branch_set_grammar_order(worker->tree, worker->forks[1], BOUGH_SAMPLE_FIRST));
    TRY(bough_branch_set_grammar(worker->tree, worker->forks[2],
                                 bough_reply_form_get_grammar(worker->shared->form)));
    for (int step = 0; step < N_STEPS; step++) {
        bough_token tokens[N_FORKS];
        TRY(bough_tree_jump_forward(worker->tree, worker->forks, N_FORKS, 0, NULL, NULL));
        TRY(bough_tree_generate(worker->tree, worker->forks, N_FORKS, tokens));
        note(worker, tokens, sizeof tokens);
    }
    return BOUGH_OK;
}

static bough_status read_reply(struct worker *worker)
{
    const char *text, *answer;
    size_t n_bytes;
    bough_reply_parts parts;
    TRY(bough_branch_get_text(worker->tree, worker->forks[2], NULL, 0, &text, &n_bytes));
    TRY(bough_reply_create(worker->shared->form, &worker->reply));
    TRY(bough_reply_feed(worker->reply, text, n_bytes, NULL, NULL));
    TRY(bough_reply_get_parts(worker->reply, &parts, sizeof parts));
    note(worker, parts.content, parts.n_content_bytes);
    TRY(bough_answer_find(worker->shared->answer, text, n_bytes, &answer, &n_bytes));
    note(worker, answer, n_bytes);
    return BOUGH_OK;
}

/* A save reads the grammar's source and walks its states while the other thread adds to them. */
static bough_status save_and_search(struct worker *worker)
{
    void *bytes;
    size_t n;
    TRY(bough_tree_save_memory(worker->tree, NULL, &bytes, &n));
    note(worker, &n, sizeof n);
    bough_free(bytes);

    bough_search_options options;
    bough_search_options_init(&options, sizeof options);
    options.method = BOUGH_SEARCH_BEAM;
    options.width = options.max_tokens = 3;
    options.answer = worker->shared->answer;
    bough_search *search;
    const bough_candidate *const *candidates;
    TRY(bough_search_create(worker->tree, worker->forks[0], &options, &search));
    bough_status status = bough_search_run(search);
    if (status == BOUGH_OK) status = bough_search_get_candidates(search, &candidates, &n);
    if (status == BOUGH_OK && n > 0) note(worker, candidates[0]->text, candidates[0]->n_bytes);
    bough_search_free(search);
    return status;
}

static bough_status use_bias(struct worker *worker)
{
    bough_bias_batch_options options = {sizeof options, TINY_VOCAB, .max_slots = 1};
    bough_bias_batch *batch;
    float logits[TINY_VOCAB] = {0};
    TRY(bough_bias_batch_create(&options, &batch));
    bough_status status =
        bough_bias_batch_set(batch, (const bough_bias *[]){worker->shared->bias}, 1);
    if (status == BOUGH_OK) status = bough_bias_batch_apply(batch, logits, 1, 1, 0);
    note(worker, logits, sizeof logits);
    bough_bias_batch_free(batch);
    return status;
}

static bough_status use_cold_model(struct worker *worker)
{
    bough_vocab *vocab;
    bough_grammar *grammar;
    bough_token *tokens;
    size_t n_tokens;
    TRY(bough_model_get_vocab(worker->cold_model, &vocab));
    TRY(bough_grammar_compile(vocab, BOUGH_GRAMMAR_SCHEMA, SCHEMA, strlen(SCHEMA), NULL, &grammar));
    bough_grammar_free(grammar);
    TRY(bough_tokenize(worker->cold_model, "the<|mark|> cats", 16, 0, &tokens, &n_tokens));
    note(worker, tokens, n_tokens * sizeof *tokens);
    bough_free(tokens);
    return BOUGH_OK;
}

static void *work(void *user)
{
    static bough_status (*const stages[])(struct worker *) = {
        use_cold_model, use_bias, plant, generate, read_reply, save_and_search};
    struct worker *worker = user;
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        if (worker->barrier) pthread_barrier_wait(worker->barrier);
        if (!*worker->error && stages[i](worker) != BOUGH_OK)
            snprintf(worker->error, sizeof worker->error, "stage %zu: %s", i, bough_last_error());
    }
    return NULL;
}

/* By now the workers alone hold the shared objects, so one of them frees each. */
static void *let_go(void *user)
{
    struct worker *worker = user;
    bough_reply_free(worker->reply);
    bough_tree_free(worker->tree);
    bough_model_free(worker->cold_model);
    return NULL;
}

static struct shared make_shared(enum tiny_kind kind)
{
    struct shared shared = {.model = tiny_model_with_text(kind)};
    bough_vocab *vocab;
    assert_ok(bough_model_get_vocab(shared.model, &vocab));
    assert_ok(bough_grammar_compile(vocab, BOUGH_GRAMMAR_SCHEMA, SCHEMA, strlen(SCHEMA), NULL,
                                    &shared.grammar));
    shared.chat = style_template(shared.model, TAGS);
    bough_reply_form_options reply = tool_options();
    reply.tool_choice = BOUGH_TOOLS_REQUIRED;
    assert_ok(bough_reply_form_create(shared.chat, &reply, &shared.form));
    bough_tracker_options tracker = {sizeof tracker, (const char *[]){"never"}, 1,
                                     .unit = BOUGH_UNIT_LINE};
    assert_ok(bough_tracker_create(&tracker, &shared.tracker));
    assert_ok(bough_bias_create(&(bough_bias_entry){20, 1}, 1, TINY_VOCAB, &shared.bias));
    assert_ok(bough_answer_pattern_compile("[a-z]+", &shared.answer));
    return shared;
}

static void free_shared(const struct shared *shared)
{
    bough_model_free(shared->model);
    bough_grammar_free(shared->grammar);
    bough_template_free(shared->chat);
    bough_reply_form_free(shared->form);
    bough_tracker_free(shared->tracker);
    bough_bias_free(shared->bias);
    bough_answer_pattern_free(shared->answer);
}

static void run_all(void *(*job)(void *), struct worker *workers, bool together)
{
    pthread_t threads[N_THREADS];
    for (size_t i = 0; i < N_THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, job, &workers[i]), 0);
        if (!together) pthread_join(threads[i], NULL);
    }
    for (size_t i = 0; together && i < N_THREADS; i++) pthread_join(threads[i], NULL);
}

static void run_round(uint64_t round, bool together, uint64_t *digests)
{
    struct shared shared = make_shared(round % 2 ? TINY_HYBRID : TINY_PLAIN);
    bough_model *cold_model = tiny_model_with_text(TINY_PLAIN);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, N_THREADS);
    struct worker workers[N_THREADS];
    for (size_t i = 0; i < N_THREADS; i++)
        workers[i] = (struct worker){&shared, bough_model_retain(cold_model),
                                     together ? &barrier : NULL, .seed = N_THREADS * round + i};
    bough_model_free(cold_model);
    run_all(work, workers, together);
    free_shared(&shared);
    run_all(let_go, workers, together);
    pthread_barrier_destroy(&barrier);
    for (size_t i = 0; i < N_THREADS; i++) {
        CHECK(!*workers[i].error, "%s", workers[i].error);
        digests[i] = workers[i].digest;
    }
}

TEST(trees_that_share_a_model_and_a_grammar_give_what_they_give_alone)
{
    for (uint64_t round = 0; round < N_ROUNDS; round++) {
        uint64_t together[N_THREADS], alone[N_THREADS];
        run_round(round, true, together);
        run_round(round, false, alone);
        assert_memory_equal(together, alone, sizeof alone);
        assert_int_not_equal(alone[0], alone[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trees_that_share_a_model_and_a_grammar_give_what_they_give_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
