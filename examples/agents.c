/* Agents that call tools in parallel. Each has a question of its own, and all share the prompt that
 * describes the tools. They call one together, get their results, and answer together.
 *
 *     build/examples/agents HuggingFaceTB/SmolLM2-135M-Instruct \
 *         "What is the weather in Oslo?" "What is the weather in Madrid?" */
#include <bough.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_AGENTS = 8, MAX_TOKENS = 64 };

static const char TOOLS[] =
    "[{\"type\": \"function\", \"function\": {"
    "   \"name\": \"get_weather\", \"description\": \"Gets the current weather in a city.\","
    "   \"parameters\": {\"type\": \"object\", \"properties\": {\"city\": {\"type\": \"string\"}},"
    "                  \"required\": [\"city\"]}}}]";

struct team {
    bough_tree *tree;
    bough_template *chat;
    size_t n;
    bough_branch branches[MAX_AGENTS];
    json_t *messages[MAX_AGENTS];
    bough_reply *replies[MAX_AGENTS]; /* of the last turn */
};

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "agents: %s\n", bough_last_error());
    exit(2);
}

/* A pretended forecast. The grammar has held the arguments to the schema, so the city is there. */
static json_t *get_weather(const char *arguments)
{
    json_t *object = json_loads(arguments, JSON_ALLOW_NUL, NULL);
    const char *city = json_string_value(json_object_get(object, "city"));
    json_t *result = json_sprintf("%zu degrees in %s", 10 + strlen(city), city);
    json_decref(object);
    return result;
}

/* An agent's conversation as tokens, for bough_free(). Without images it is one segment. */
static bough_segment *lay_out(const struct team *team, size_t agent)
{
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.tools = TOOLS;
    options.variables = "{\"enable_thinking\": false}";
    char *text = json_dumps(team->messages[agent], 0);
    bough_segment *prompt;
    size_t n_segments;
    check(bough_template_lay_out(team->chat, text, &options, &prompt, &n_segments));
    free(text);
    return prompt;
}

/* Rewinds a branch to what it has in common with `prompt`, and gives the rest, to be decoded. */
static bough_run rest_of(bough_tree *tree, bough_branch branch, const bough_segment *prompt)
{
    const bough_token *tokens;
    size_t n_tokens, n_same = 0;
    check(bough_branch_get_tokens(tree, branch, 0, &tokens, &n_tokens));
    while (n_same < n_tokens && n_same < prompt->n && tokens[n_same] == prompt->tokens[n_same])
        n_same++;
    check(bough_branch_rewind(tree, branch, n_same));
    fprintf(stderr, "kept %zu of %zu tokens\n", n_same, prompt->n);
    return (bough_run){branch, prompt->tokens + n_same, prompt->n - n_same, 0, NULL};
}

/* The first agent's prompt is read, and the others are its forks. */
static void fork_agents(struct team *team)
{
    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch root;
    bough_segment *prompt = lay_out(team, 0);
    check(bough_branch_create(team->tree, NULL, &root));
    check(bough_branch_set_sampling(team->tree, root, &greedy));
    check(bough_branch_prefill(team->tree, root, prompt->tokens, prompt->n, 0));
    check(bough_branch_fork_many(team->tree, root, 0, team->n, team->branches));
    bough_free(prompt);
}

/* Reads what is new in all the conversations at once, and starts a reply for each. */
static void start_turn(struct team *team, bough_tool_choice choice)
{
    bough_segment *prompts[MAX_AGENTS] = {0};
    bough_run runs[MAX_AGENTS];
    bough_reply_form_options options;
    bough_reply_form_options_init(&options, sizeof options);
    for (size_t i = 0; i < team->n; i++) {
        prompts[i] = lay_out(team, i);
        options.reasoning = /* the same for all */
            bough_template_find_reasoning(team->chat, prompts[i]->tokens, prompts[i]->n);
        runs[i] = rest_of(team->tree, team->branches[i], prompts[i]);
    }
    check(bough_tree_decode(team->tree, runs, team->n));

    options.tools = TOOLS;
    options.tool_choice = choice;
    options.max_calls = 1;
    bough_reply_form *form;
    check(bough_reply_form_create(team->chat, &options, &form));
    bough_grammar *grammar = bough_reply_form_get_grammar(form);
    for (size_t i = 0; i < team->n; i++) {
        bough_reply_free(team->replies[i]);
        check(bough_reply_create(form, &team->replies[i]));
        check(bough_branch_set_grammar(team->tree, team->branches[i], grammar));
        bough_free(prompts[i]);
    }
    bough_reply_form_free(form);
}

/* Each step is one forward pass for all the agents that are still speaking. */
static void take_turn(struct team *team, bough_tool_choice choice, bough_reply_parts *parts)
{
    start_turn(team, choice);
    bough_branch speaking[MAX_AGENTS];
    memcpy(speaking, team->branches, sizeof speaking);
    for (int step = 0; step < MAX_TOKENS; step++) {
        bough_token tokens[MAX_AGENTS];
        check(bough_tree_generate(team->tree, speaking, team->n, tokens));
        for (size_t i = 0; i < team->n; i++) {
            if (!speaking[i]) continue;
            check(bough_reply_feed_token(team->replies[i], tokens[i], NULL, NULL));
            if (bough_token_is_end(bough_tree_get_model(team->tree), tokens[i])) speaking[i] = 0;
        }
    }
    check(bough_tree_flush(team->tree, team->branches, team->n));
    for (size_t i = 0; i < team->n; i++) {
        check(bough_reply_finish(team->replies[i], NULL, NULL));
        check(bough_reply_get_parts(team->replies[i], &parts[i], sizeof parts[i]));
    }
}

static void run_tool(json_t *messages, const bough_tool_call *call)
{
    json_array_append_new(messages,
                          json_pack("{ss s[{ss ss s{ss ss}}]}", "role", "assistant", "tool_calls",
                                    "id", "call1", "type", "function", "function", "name",
                                    call->name, "arguments", call->arguments));
    json_array_append_new(messages, json_pack("{ss ss so}", "role", "tool", "tool_call_id", "call1",
                                              "content", get_weather(call->arguments)));
}

/* Returns whether every agent made a whole call. */
static bool converse(struct team *team)
{
    bough_reply_parts parts[MAX_AGENTS];
    fork_agents(team);
    /* A small model seldom decides on a call by itself. With a larger one, use BOUGH_TOOLS_AUTO. */
    take_turn(team, BOUGH_TOOLS_REQUIRED, parts);
    for (size_t i = 0; i < team->n; i++) {
        if (parts[i].n_calls == 0 || !parts[i].calls[0].complete) return false;
        printf("%zu calls %s %s\n", i + 1, parts[i].calls[0].name, parts[i].calls[0].arguments);
        run_tool(team->messages[i], &parts[i].calls[0]);
    }
    take_turn(team, BOUGH_TOOLS_NONE, parts);
    for (size_t i = 0; i < team->n; i++) printf("%zu says %s\n", i + 1, parts[i].content);
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 2 + MAX_AGENTS) {
        fprintf(stderr, "usage: agents MODEL QUESTION... (up to %d)\n", MAX_AGENTS);
        return 2;
    }
    char *path;
    bough_model *model;
    struct team team = {.n = (size_t)argc - 2};
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));
    check(bough_template_create(model, NULL, 0, &team.chat));
    check(bough_tree_create(model, NULL, &team.tree));
    for (size_t i = 0; i < team.n; i++)
        team.messages[i] = json_pack("[{ss ss}]", "role", "user", "content", argv[2 + i]);

    bool have_called = converse(&team);
    if (!have_called) fprintf(stderr, "agents: a call did not end within %d tokens\n", MAX_TOKENS);

    for (size_t i = 0; i < team.n; i++) {
        bough_reply_free(team.replies[i]);
        json_decref(team.messages[i]);
    }
    bough_tree_free(team.tree);
    bough_template_free(team.chat);
    bough_model_free(model);
    bough_free(path);
    return have_called ? 0 : 1;
}
