/* Has the model call a tool, runs it, and has the model answer from the result.
 *
 *     build/examples/call_tool HuggingFaceTB/SmolLM2-135M-Instruct \
 *         "What is the weather in Oslo?" */
#include <bough.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 64 };

static const char TOOLS[] =
    "[{\"type\": \"function\", \"function\": {"
    "   \"name\": \"get_weather\", \"description\": \"Gets the current weather in a city.\","
    "   \"parameters\": {\"type\": \"object\", \"properties\": {\"city\": {\"type\": \"string\"}},"
    "                  \"required\": [\"city\"]}}}]";

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "call_tool: %s\n", bough_last_error());
    exit(2);
}

/* A pretended forecast. The grammar has held the arguments to the schema, so the city is there. */
static json_t *get_weather(const char *arguments)
{
    json_t *object = json_loads(arguments, JSON_ALLOW_NUL, NULL);
    json_t *result = json_sprintf("14 degrees and rain in %s",
                                  json_string_value(json_object_get(object, "city")));
    json_decref(object);
    return result;
}

static void print_deltas(const bough_delta *deltas, size_t n_deltas)
{
    for (size_t i = 0; i < n_deltas; i++) {
        if (deltas[i].kind == BOUGH_DELTA_REASONING) continue;
        fwrite(deltas[i].text, 1, deltas[i].n_bytes, stdout);
        if (deltas[i].kind == BOUGH_DELTA_CALL) putchar(' ');
    }
    fflush(stdout);
}

static void generate(bough_tree *tree, bough_branch branch, bough_reply *reply)
{
    const bough_delta *deltas;
    size_t n_deltas;
    for (int n_tokens = 0; n_tokens < MAX_TOKENS; n_tokens++) {
        bough_token token;
        check(bough_tree_generate(tree, &branch, 1, &token));
        if (bough_token_is_end(bough_tree_model(tree), token)) break;
        check(bough_reply_feed_token(reply, token, &deltas, &n_deltas));
        print_deltas(deltas, n_deltas);
    }
    check(bough_reply_finish(reply, &deltas, &n_deltas));
    print_deltas(deltas, n_deltas);
    putchar('\n');
}

/* The assistant's next turn. The caller frees it. */
static bough_reply *take_turn(bough_tree *tree, const bough_template *chat, const json_t *messages,
                              bough_tool_choice choice)
{
    bough_chat_options layout;
    bough_chat_options_init(&layout, sizeof layout);
    layout.tools = TOOLS;
    layout.variables = "{\"enable_thinking\": false}";
    char *text = json_dumps(messages, 0);
    bough_segment *prompt;
    size_t n_segments;
    check(bough_template_lay_out(chat, text, &layout, &prompt, &n_segments));

    bough_reply_options options;
    bough_reply_options_init(&options, sizeof options);
    options.tools = TOOLS;
    options.tool_choice = choice;
    options.max_calls = 1;
    options.reasoning = bough_prompt_reasoning(chat, prompt->tokens, prompt->n);
    bough_reply_form *form;
    bough_reply *reply;
    check(bough_reply_form_create(chat, &options, &form));
    check(bough_reply_create(form, &reply));

    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch branch;
    check(bough_branch_create(tree, NULL, &branch));
    check(bough_branch_set_sampling(tree, branch, &greedy));
    check(bough_branch_prefill(tree, branch, prompt->tokens, prompt->n, 0));
    check(bough_branch_set_grammar(tree, branch, bough_reply_form_grammar(form)));
    generate(tree, branch, reply);

    check(bough_branch_prune(tree, branch));
    bough_reply_form_free(form);
    bough_free(prompt);
    free(text);
    return reply;
}

/* Returns whether there was a whole call. */
static bool converse(bough_tree *tree, const bough_template *chat, const char *question)
{
    json_t *messages = json_pack("[{ss ss}]", "role", "user", "content", question);
    /* A small model seldom decides on a call by itself. With a larger one, use BOUGH_TOOLS_AUTO. */
    bough_reply *reply = take_turn(tree, chat, messages, BOUGH_TOOLS_REQUIRED);
    bough_reply_parts parts;
    check(bough_reply_get_parts(reply, &parts, sizeof parts));
    bool has_call = parts.n_calls > 0 && parts.calls[0].complete;
    if (has_call) {
        const bough_call *call = &parts.calls[0];
        json_array_append_new(messages,
                              json_pack("{ss s[{ss ss s{ss ss}}]}", "role", "assistant",
                                        "tool_calls", "id", "call1", "type", "function", "function",
                                        "name", call->name, "arguments", call->arguments));
        json_array_append_new(messages,
                              json_pack("{ss ss so}", "role", "tool", "tool_call_id", "call1",
                                        "content", get_weather(call->arguments)));
        bough_reply_free(take_turn(tree, chat, messages, BOUGH_TOOLS_NONE));
    }
    bough_reply_free(reply);
    json_decref(messages);
    return has_call;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: call_tool MODEL QUESTION\n");
        return 2;
    }
    char *path;
    bough_model *model;
    bough_template *chat;
    bough_tree *tree;
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));
    check(bough_template_create(model, NULL, 0, &chat));
    check(bough_tree_create(model, NULL, &tree));

    bool has_called = converse(tree, chat, argv[2]);
    if (!has_called) fprintf(stderr, "call_tool: no call ended within %d tokens\n", MAX_TOKENS);

    bough_tree_free(tree);
    bough_template_free(chat);
    bough_model_free(model);
    bough_free(path);
    return has_called ? 0 : 1;
}
