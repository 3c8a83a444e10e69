/* What a request gives with a tree to itself: no cache, no batch, and one token at a time. */
#include "rig.h"

#include <math.h>
#include <string.h>

static bough_tree *tree;

void reference_close(void)
{
    bough_tree_free(tree);
    tree = NULL;
}

static bough_branch read_prompt(const struct task_request *request)
{
    bough_tree_options sizes;
    bough_tree_options_init(&sizes, sizeof sizes);
    sizes.n_threads = 1;
    sizes.n_sequences = stats().tree.n_sequences; /* which a search goes by */
    if (!tree) assert_ok(bough_tree_create(model, &sizes, &tree));
    const bough_root_options options = {sizeof options, &request->sampling,
                                        .grammar = request->grammar, .tracker = request->tracker};
    bough_branch root;
    assert_ok(bough_branch_create(tree, &options, &root));
    assert_ok(bough_branch_set_bias(tree, root, request->bias, request->n_bias));
    assert_ok(bough_branch_place(tree, root, request->segments, request->n_segments, 0, NULL, 0));
    return root;
}

static void expect_logprob(bough_branch branch, bough_token token, float logprob)
{
    double surprisal;
    assert_ok(bough_branch_get_surprisal(tree, branch, token, &surprisal));
    CHECK(fabs(logprob + surprisal) <= TOLERANCE, "token %d has %g, and alone %g", token, logprob,
          -surprisal);
}

static void expect_top(bough_branch branch, const bough_choice *got, size_t n)
{
    bough_choice top[N_TOP];
    assert_ok(bough_branch_get_top_tokens(tree, branch, BOUGH_TOP_RAW, top, n, &n, NULL));
    for (size_t i = 0; i < n; i++) {
        expect_logprob(branch, got[i].token, got[i].logprob);
        CHECK(fabsf(got[i].logprob - top[i].logprob) <= TOLERANCE, "alternative %zu is not", i);
    }
}

static size_t follow_choice(const struct client *client, const struct seen *seen,
                            bough_branch branch)
{
    const struct task_request *request = &client->request;
    size_t n_other = 0;
    bough_token drawn;
    for (size_t i = 0; i < seen->n_tokens; i++) {
        assert_ok(bough_tree_flush(tree, &branch, 1));
        assert_ok(bough_branch_sample(tree, branch, &drawn));
        n_other += drawn != seen->tokens[i];
        expect_logprob(branch, seen->tokens[i], seen->logprobs[i]);
        if (request->n_top > 0) expect_top(branch, seen->top[i], request->n_top);
        assert_ok(bough_branch_accept(tree, branch, seen->tokens[i]));
    }

    const char *text;
    unsigned flags =
        BOUGH_TEXT_FINAL | BOUGH_TEXT_STOP | (request->spell_control ? BOUGH_TEXT_CONTROL : 0);
    assert_ok(bough_branch_get_text(tree, branch, &(bough_text_cursor){client->usage.n_prompt, 0},
                                    flags, &text, &(size_t){0}));
    assert_string_equal(seen->text, text);

    size_t most = MIN(request->max_tokens, scheduler_context(scheduler) - client->usage.n_prompt);
    bough_boundary boundary;
    assert_ok(bough_branch_get_boundary(tree, branch, &boundary, sizeof boundary));
    CHECK(seen->n_tokens <= most, "%zu tokens of at most %zu", seen->n_tokens, most);
    if (seen->n_tokens < most || boundary.stopped)
        assert_int_equal(seen->finish, BOUGH_FINISH_STOP);
    else if (!request->grammar)
        assert_int_equal(seen->finish, BOUGH_FINISH_LENGTH);
    if (seen->n_tokens == most || boundary.stopped) return n_other;

    assert_ok(bough_tree_flush(tree, &branch, 1));
    bough_status status = bough_branch_sample(tree, branch, &drawn);
    return n_other + (status == BOUGH_OK && !bough_token_is_end(model, drawn));
}

size_t count_other_draws(const struct client *client)
{
    CHECK(client->ended && !client->error.status, "it failed: %s", client->error.message);
    bough_branch root = read_prompt(&client->request), branches[MAX_CHOICES];
    assert_ok(bough_branch_fork_many(tree, root, 0, client->request.n_choices, branches));
    size_t n_other = 0, n_tokens = 0;
    for (size_t i = 0; i < client->request.n_choices; i++) {
        n_other += follow_choice(client, &client->choices[i], branches[i]);
        n_tokens += client->choices[i].n_tokens;
        assert_ok(bough_branch_prune(tree, branches[i]));
    }
    assert_int_equal(client->usage.n_generated, n_tokens);
    assert_ok(bough_branch_prune(tree, root));
    return n_other;
}

void expect_unshared_result(const struct client *client)
{
    size_t n_other = count_other_draws(client);
    CHECK(n_other * 20 <= client->usage.n_generated, "%zu of %zu draws differ", n_other,
          client->usage.n_generated);
}

void expect_unshared_scores(const struct client *client)
{
    const struct seen *echo = &client->echo;
    assert_int_equal(echo->n_tokens, client->n_prompt);
    assert_memory_equal(echo->tokens, client->prompt, client->n_prompt * sizeof(bough_token));
    CHECK(isnan(echo->logprobs[0]), "the first token has a score");
    struct task_request first = client->request;
    first.segments = &(bough_segment){.tokens = client->prompt, .n = 1};
    bough_branch branch = read_prompt(&first);
    for (size_t i = 1; i < echo->n_tokens; i++) {
        expect_logprob(branch, echo->tokens[i], echo->logprobs[i]);
        expect_top(branch, echo->top[i], client->request.n_top);
        assert_ok(bough_branch_decode(tree, branch, echo->tokens[i]));
    }
    assert_ok(bough_branch_prune(tree, branch));
}

void expect_unshared_search(const struct client *client)
{
    CHECK(client->ended && !client->error.status, "it failed: %s", client->error.message);
    bough_branch root = read_prompt(&client->request);
    bough_search *search;
    assert_ok(bough_search_create(tree, root, client->request.search, &search));
    assert_ok(bough_search_run(search));
    const bough_candidate *const *candidates;
    size_t n;
    assert_ok(bough_search_get_candidates(search, &candidates, &n));
    CHECK(n > 0, "no candidate");
    assert_string_equal(client->choices[0].text, candidates[0]->text);
    assert_int_equal(client->choices[0].finish, candidates[0]->finish);
    bough_search_free(search);
    assert_ok(bough_branch_prune(tree, root));
}
