/* Calls and formats with a real model, whose template has no tools. */
#include "base/alloc.h"
#include "chat/dialects.h"
#include "support/real_model.h"

#include <string.h>

enum { MAX_TOKENS = 64 };

static bough_model *model;
static bough_tree *tree;

static int set_up(void **state __attribute__((unused)))
{
    model = real_model_load("q8_0", false);
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = 1024;
    options.n_sequences = 4;
    return bough_tree_create(model, &options, &tree) != BOUGH_OK;
}

static int tear_down(void **state __attribute__((unused)))
{
    bough_tree_free(tree);
    bough_model_free(model);
    return 0;
}

/* A greedy branch that has read the question. */
static bough_branch asked(const bough_template *chat, const char *question, const char *tools)
{
    bough_chat_options layout;
    bough_chat_options_init(&layout, sizeof layout);
    layout.tools = tools;
    char *messages = mem_printf("[{\"role\": \"user\", \"content\": \"%s\"}]", question);
    bough_segment *prompt;
    assert_ok(bough_template_lay_out(chat, messages, &layout, &prompt, &(size_t){0}));
    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch root;
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_ok(bough_branch_set_sampling(tree, root, &greedy));
    assert_ok(bough_branch_prefill(tree, root, prompt->tokens, prompt->n, 0));
    bough_free(prompt);
    bough_free(messages);
    return root;
}

/* The reply has to end, and its summary, without blanks, to start as expected. */
static void assert_reply(const bough_template *chat, bough_branch root,
                         const bough_reply_form_options *options, const char *expected_start)
{
    bough_reply_form *form;
    bough_reply *reply;
    bough_branch branch;
    assert_ok(bough_reply_form_create(chat, options, &form));
    assert_ok(bough_reply_create(form, &reply));
    assert_ok(bough_branch_fork_many(tree, root, 0, 1, &branch));
    assert_ok(bough_branch_set_grammar(tree, branch, bough_reply_form_get_grammar(form)));
    bough_token token = BOUGH_NO_TOKEN;
    for (int n = 0; n < MAX_TOKENS && !bough_token_is_end(model, token); n++) {
        assert_ok(bough_tree_generate(tree, &branch, 1, &token));
        assert_ok(bough_reply_feed_token(reply, token, NULL, NULL));
    }
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    char *summary = parts_summary(reply), *end = summary;
    for (const char *c = summary; *c; c++)
        if (!strchr(" \t\r\n", *c)) *end++ = *c;
    *end = '\0';
    CHECK(bough_token_is_end(model, token) &&
              strncmp(summary, expected_start, strlen(expected_start)) == 0,
          "the reply is '%s'", summary);
    bough_free(summary);
    assert_ok(bough_branch_prune(tree, branch));
    bough_reply_free(reply);
    bough_reply_form_free(form);
}

TEST(b31_b33_a_call_that_is_required_is_made_and_ends)
{
    bough_template *chat;
    assert_ok(bough_template_create(model, NULL, 0, &chat));
    bough_branch root = asked(chat, "Water bed 4.", TOOLS);
    bough_reply_form_options options = tool_options();
    options.tool_choice = BOUGH_TOOLS_REQUIRED;
    assert_reply(chat, root, &options, "||water_bed{\"bed\":4}");
    options.tool_choice = BOUGH_TOOLS_NAMED;
    options.tool_name = "open_vent";
    assert_reply(chat, root, &options, "||open_vent{\"wide\":");
    bough_template_free(chat);
}

TEST(b34_the_content_has_the_format)
{
    bough_template *chat = style_template(model, TAGS);
    bough_reply_form_options options = tool_options();
    options.tools = NULL;
    set_format(&options, BOUGH_GRAMMAR_SCHEMA, "{\"const\": {\"ok\": true}}");
    assert_reply(chat, asked(chat, "Answer in JSON: {", NULL), &options, "|{\"ok\":true}");
    bough_template_free(chat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b31_b33_a_call_that_is_required_is_made_and_ends),
        cmocka_unit_test(b34_the_content_has_the_format),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
