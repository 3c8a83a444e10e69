/* SmolLM2 through our importer, tokeniser and kernels, against transformers in float32. */
#include "support/real_model.h"
#include "support/test.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { N_CHATS = 8, N_TEXTS = 4, MAX_TOKENS = 64 };

/* The sanitizers make our kernels ten times slower, and one chat takes them down the same paths. */
#ifdef SANITIZED
enum { N_RUN = 1 };
#else
enum { N_RUN = N_CHATS };
#endif

struct ids {
    bough_token items[MAX_TOKENS];
    size_t count;
};

static struct chat {
    const char *user, *text;
    struct ids prompt, greedy;
    const json_t *logprobs, *margins;
} chats[N_CHATS];

static json_t *chat_lines, *text_lines;
static size_t n_shared; /* the tokens that all prompts start with */

struct setting {
    const char *quant, *kernels;
    double tolerance;      /* of a logit: a step with a smaller margin may flip */
    double mean_tolerance; /* of a log-probability, over all steps */
    size_t n_greedy;       /* how many of the chats are also generated, step by step */
};

static struct ids ids_of(const json_t *line, const char *key)
{
    const json_t *array = json_object_get(line, key);
    struct ids ids = {.count = json_array_size(array)};
    CHECK(ids.count > 0 && ids.count <= MAX_TOKENS, "%s has %zu ids", key, ids.count);
    for (size_t i = 0; i < ids.count; i++)
        ids.items[i] = (bough_token)json_integer_value(json_array_get(array, i));
    return ids;
}

static const char *string_of(const json_t *line, const char *key)
{
    return json_string_value(json_object_get(line, key));
}

static double number_at(const json_t *array, size_t i)
{
    return json_number_value(json_array_get(array, i));
}

static int read_cases(void **state)
{
    (void)state;
    chat_lines = json_array();
    text_lines = json_array();
    FILE *file = fopen(TEST_DATA "/transformers.jsonl", "r");
    CHECK(file, "no transformers.jsonl");
    for (json_t *line; (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line)) {
        if (strcmp(string_of(line, "kind"), "chat") == 0) json_array_append(chat_lines, line);
        if (strcmp(string_of(line, "kind"), "tokenize") == 0) json_array_append(text_lines, line);
    }
    fclose(file);
    assert_int_equal(json_array_size(chat_lines), N_CHATS);
    assert_int_equal(json_array_size(text_lines), N_TEXTS);

    n_shared = MAX_TOKENS;
    for (size_t i = 0; i < N_CHATS; i++) {
        const json_t *line = json_array_get(chat_lines, i);
        chats[i] =
            (struct chat){string_of(line, "user"),           string_of(line, "greedy_text"),
                          ids_of(line, "prompt_tokens"),     ids_of(line, "greedy_tokens"),
                          json_object_get(line, "logprobs"), json_object_get(line, "margins")};
        size_t n = 0;
        while (n < n_shared && chats[i].prompt.items[n] == chats[0].prompt.items[n]) n++;
        n_shared = n;
    }
    return 0;
}

static int free_cases(void **state)
{
    (void)state;
    json_decref(chat_lines);
    json_decref(text_lines);
    return 0;
}

static void assert_ids(bough_token *tokens, size_t n_tokens, struct ids expected)
{
    assert_int_equal(n_tokens, expected.count);
    assert_memory_equal(tokens, expected.items, n_tokens * sizeof *tokens);
    bough_free(tokens);
}

TEST(texts_and_chats_give_the_same_tokens)
{
    bough_model *model = real_model_load("q8_0", true);
    bough_token *tokens = NULL;
    size_t n_tokens = 0;
    for (size_t i = 0; i < N_TEXTS; i++) {
        const json_t *line = json_array_get(text_lines, i);
        const char *text = string_of(line, "text");
        assert_ok(bough_tokenize(model, text, strlen(text), 0, &tokens, &n_tokens));
        assert_ids(tokens, n_tokens, ids_of(line, "tokens"));
    }
    for (size_t i = 0; i < N_CHATS; i++) {
        const bough_message message = {"user", chats[i].user, strlen(chats[i].user)};
        assert_ok(bough_tokenize_chat(model, &message, 1, &tokens, &n_tokens));
        assert_ids(tokens, n_tokens, chats[i].prompt);
    }
    bough_model_free(model);
}

/* Gives each chat a branch that has read its prompt. */
static void read_prompts(bough_tree *tree, bough_branch *branches)
{
    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch root;
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_ok(bough_branch_set_sampling(tree, root, &greedy));
    assert_ok(bough_branch_prefill(tree, root, chats[0].prompt.items, n_shared, 0));
    assert_ok(bough_branch_fork_many(tree, root, 0, N_RUN, branches));
    bough_run runs[N_RUN];
    for (size_t i = 0; i < N_RUN; i++)
        runs[i] = (bough_run){branches[i], chats[i].prompt.items + n_shared,
                              .n_tokens = chats[i].prompt.count - n_shared};
    assert_ok(bough_tree_decode(tree, runs, N_RUN));
}

/* Scores every step of every chat in one pass. */
static void check_logprobs(bough_tree *tree, const bough_branch *prompts,
                           const struct setting *setting)
{
    float logprobs[N_RUN][MAX_TOKENS];
    bough_run runs[N_RUN];
    for (size_t i = 0; i < N_RUN; i++) {
        runs[i] = (bough_run){0, chats[i].greedy.items, chats[i].greedy.count,
                              BOUGH_DECODE_NO_LOGITS, logprobs[i]};
        assert_ok(bough_branch_fork(tree, prompts[i], 0, &runs[i].branch));
    }
    assert_ok(bough_tree_decode(tree, runs, N_RUN));

    double sum = 0, worst = 0, n_steps = 0;
    for (size_t i = 0; i < N_RUN; i++) {
        for (size_t step = 0; step < chats[i].greedy.count; step++) {
            double error = fabs(logprobs[i][step] - number_at(chats[i].logprobs, step));
            CHECK(error <= setting->tolerance, "\"%s\", step %zu: off by %g", chats[i].user, step,
                  error);
            sum += error;
            n_steps++;
            worst = fmax(worst, error);
        }
        assert_ok(bough_branch_prune(tree, runs[i].branch));
    }
    print_message("log-probabilities are off by %.4f on average, %.4f at worst\n", sum / n_steps,
                  worst);
    assert_true(sum / n_steps <= setting->mean_tolerance);
}

/* Generates the chats together. After a near tie that flips, a branch is put back on course. */
static void check_greedy(bough_tree *tree, const bough_branch *branches,
                         const struct setting *setting)
{
    for (size_t step = 0; step < MAX_TOKENS; step++) {
        bough_branch running[N_RUN] = {0};
        for (size_t i = 0; i < setting->n_greedy; i++)
            if (step < chats[i].greedy.count) running[i] = branches[i];
        assert_ok(bough_tree_flush(tree, running, N_RUN));
        for (size_t i = 0; i < N_RUN; i++) {
            if (!running[i]) continue;
            bough_token token, expected = chats[i].greedy.items[step];
            assert_ok(bough_branch_sample(tree, running[i], &token));
            CHECK(token == expected || number_at(chats[i].margins, step) < setting->tolerance,
                  "\"%s\", step %zu: token %d, not %d", chats[i].user, step, token, expected);
            assert_ok(bough_branch_accept(tree, running[i], expected));
        }
    }
    for (size_t i = 0; i < setting->n_greedy; i++) {
        const char *text;
        size_t n_bytes;
        bough_text_cursor cursor = {.token = chats[i].prompt.count};
        assert_ok(
            bough_branch_get_text(tree, branches[i], &cursor, BOUGH_TEXT_FINAL, &text, &n_bytes));
        assert_string_equal(text, chats[i].text);
    }
}

static void check_chats(const struct setting *setting)
{
    bough_model *model = real_model_load(setting->quant, false);
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = 512;
    options.n_sequences = 2 * N_RUN + 1;
    options.kernels = setting->kernels;
    bough_tree *tree = NULL;
    assert_ok(bough_tree_create(model, &options, &tree));

    bough_branch branches[N_RUN];
    read_prompts(tree, branches);
    check_logprobs(tree, branches, setting);
    check_greedy(tree, branches, setting);
    bough_tree_free(tree);
    bough_model_free(model);
}

TEST(f16_with_our_kernels)
{
    check_chats(&(struct setting){"f16", "auto", 0.1, 0.01, N_RUN});
}

TEST(q8_0_with_our_kernels)
{
    check_chats(&(struct setting){"q8_0", "auto", 1, 0.1, N_RUN});
}

/* Some builds of llama.cpp are many times slower than our kernels, so these generate less. */
TEST(f16_with_kernels_off)
{
    check_chats(&(struct setting){"f16", "off", 0.1, 0.01, 1});
}

TEST(q8_0_with_kernels_off)
{
    check_chats(&(struct setting){"q8_0", "off", 1, 0.1, 1});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_and_chats_give_the_same_tokens),
        cmocka_unit_test(f16_with_our_kernels),
        cmocka_unit_test(q8_0_with_our_kernels),
        cmocka_unit_test(f16_with_kernels_off),
        cmocka_unit_test(q8_0_with_kernels_off),
    };
    return cmocka_run_group_tests(tests, read_cases, free_cases);
}
