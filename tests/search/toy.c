#include "search/toy.h"

#include <math.h>
#include <string.h>

struct toy_reply toy_replies[N_TOY_REPLIES];
struct found found;

enum { N_LETTERS = 3 };

static bough_token kept[N_LETTERS + 1]; /* the end token is last */

/* Each reply stands for its beginning until its turn comes, and then gets its end token. */
static void enumerate(void)
{
    toy_replies[0] = (struct toy_reply){.n_tokens = 0};
    for (size_t i = 0, n = 1; toy_replies[i].n_tokens < TOY_LENGTH; i++) {
        struct toy_reply *reply = &toy_replies[i];
        bough_token tokens[TOY_PROMPT + TOY_LENGTH];
        memcpy(tokens, words(0), TOY_PROMPT * sizeof *tokens);
        for (int k = 0; k < reply->n_tokens; k++)
            tokens[TOY_PROMPT + k] = kept[reply->text[k] - 'a'];
        const float *logits = fresh_logits(tokens, TOY_PROMPT + (size_t)reply->n_tokens, 0);
        double sum = 0;
        for (size_t k = 0; k <= N_LETTERS; k++) sum += exp((double)logits[kept[k]]);
        for (size_t k = 0; k < N_LETTERS; k++) {
            struct toy_reply *longer = &toy_replies[n++];
            *longer = *reply;
            longer->text[longer->n_tokens++] = (char)('a' + k);
            longer->text_logprob = longer->logprob += logits[kept[k]] - log(sum);
        }
        reply->logprob += logits[kept[N_LETTERS]] - log(sum);
        reply->n_tokens++;
    }
}

bough_branch toy_open(enum tiny_kind kind, int32_t n_sequences)
{
    OPEN_WITH_TEXT(kind, .n_sequences = 1);
    const char *const spellings[N_LETTERS + 1] = {"a", "b", "c", END};
    for (size_t i = 0; i <= N_LETTERS; i++) kept[i] = token_for(spellings[i]);
    OPEN_WITH_TEXT(kind, .n_sequences = n_sequences, .vocab_map = kept, .n_kept = COUNT_OF(kept));
    enumerate();

    bough_branch root = prompt(TOY_PROMPT);
    bough_sampling sampling = seeded(1);
    sampling.top_k = 0;
    sampling.min_p = 0;
    sampling.top_p = sampling.temperature = 1;
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    return root;
}

const struct toy_reply *toy_reply(const char *text)
{
    for (size_t i = 0; i < N_TOY_REPLIES; i++)
        if (strcmp(toy_replies[i].text, text) == 0) return &toy_replies[i];
    test_fail(__FILE__, __LINE__, "the toy cannot say '%s'", text);
}

static ptrdiff_t find_unit(void *state, const char *bytes, size_t n_bytes, void *unit)
{
    (void)state;
    return n_bytes > 0 && bytes[n_bytes - 1] == *(const char *)unit ? (ptrdiff_t)n_bytes : -1;
}

void toy_track(bough_branch branch, const char *stop, char unit)
{
    static char letter;
    letter = unit;
    bough_tracker_options options = {sizeof options, &stop, stop != NULL, .user = &letter};
    options.unit = unit ? BOUGH_UNIT_CUSTOM : BOUGH_UNIT_NONE;
    options.find_unit = unit ? find_unit : NULL;
    bough_tracker *tracker;
    assert_ok(bough_tracker_create(&options, &tracker));
    assert_ok(bough_branch_set_tracker(tree, branch, tracker));
    bough_tracker_free(tracker);
}

bough_search_options toy_options(bough_search_method method, int32_t width)
{
    bough_search_options options;
    bough_search_options_init(&options, sizeof options);
    options.method = method;
    options.width = width;
    options.max_tokens = TOY_LENGTH;
    if (method == BOUGH_SEARCH_MCTS) options.budget_tokens = 10 * (size_t)width;
    return options;
}

void read_found(void)
{
    assert_ok(bough_search_get_info(found.search, &found.info, sizeof found.info));
    assert_ok(bough_search_get_candidates(found.search, &found.candidates, &found.n));
}

bough_status search_from(bough_branch branch, const bough_search_options *options)
{
    toy_teardown(NULL);
    bough_tree_info before = pressure();
    bough_branch_info was = info_of(branch);
    bough_status status = bough_search_create(tree, branch, options, &found.search);
    if (status == BOUGH_OK) {
        status = bough_search_run(found.search);
        read_found();
        assert_int_not_equal(found.info.end, BOUGH_SEARCH_RUNNING);
    }
    assert_int_equal(pressure().n_branches, before.n_branches);
    assert_true(pressure().n_cells_used <= (int32_t)was.n_tokens);
    assert_int_equal(info_of(branch).n_tokens, was.n_tokens);
    assert_int_equal(info_of(branch).n_children, was.n_children);
    expect_engine_agrees();
    return status;
}

const bough_candidate *found_text(const char *text)
{
    for (size_t i = 0; i < found.n; i++)
        if (strcmp(found.candidates[i]->text, text) == 0) return found.candidates[i];
    return NULL;
}

int toy_teardown(void **state)
{
    bough_search_free(found.search);
    found = (struct found){0};
    return state ? rig_teardown(state) : 0;
}
