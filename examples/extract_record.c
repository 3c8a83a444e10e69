/* Extracts a record from a text. Four branches write it under one JSON Schema, so each is valid,
 * and the one that the model finds most likely is printed.
 *
 *     build/examples/extract_record HuggingFaceTB/SmolLM2-135M-Instruct \
 *         "Maria Lopez is a 34-year-old nurse who lives in Lisbon." */
#include <bough.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 4, MAX_TOKENS = 128 };

static const char SCHEMA[] = "{\"type\": \"object\", \"properties\": {"
                             "  \"name\": {\"type\": \"string\", \"maxLength\": 40},"
                             "  \"age\": {\"type\": \"integer\", \"minimum\": 0, \"maximum\": 120},"
                             "  \"city\": {\"type\": \"string\", \"maxLength\": 40}},"
                             " \"required\": [\"name\", \"age\", \"city\"],"
                             " \"additionalProperties\": false}";

/* The model never sees the schema, so it is shown what is wanted. */
static const char TASK[] = "Give the person's name, age and city as JSON.";
static const char SAMPLE_TEXT[] = "Tom Reed, 52, repairs bicycles in Leeds.";
static const char SAMPLE_RECORD[] = "{\"name\": \"Tom Reed\", \"age\": 52, \"city\": \"Leeds\"}";

static void check(bough_status status)
{
    if (status == BOUGH_OK) return;
    fprintf(stderr, "extract_record: %s\n", bough_last_error());
    exit(2);
}

static bough_message message(const char *role, const char *content)
{
    return (bough_message){role, content, strlen(content)};
}

/* What the schema forces, such as a key, is not sampled: it joins the next step's forward pass. */
static void generate(bough_tree *tree, const bough_branch branches[N], size_t n_prompt)
{
    bough_branch running[N];
    memcpy(running, branches, sizeof running);
    for (int n_running = N; n_running > 0;) {
        bough_token tokens[N];
        size_t room[N];
        check(bough_tree_generate(tree, running, N, tokens));
        n_running = 0;
        for (int i = 0; i < N; i++) {
            bough_branch_info info;
            check(bough_branch_get_info(tree, branches[i], &info, sizeof info));
            room[i] = n_prompt + MAX_TOKENS - info.n_tokens;
            if (info.complete || room[i] == 0) running[i] = 0;
            if (running[i]) room[i]--, n_running++; /* one for the next step */
        }
        check(bough_tree_jump_forward(tree, running, N, BOUGH_JUMP_NO_DECODE, room, NULL));
    }
}

/* The likeliest of the branches that finished their record, or 0. */
static bough_branch likeliest(const bough_tree *tree, const bough_branch branches[N])
{
    bough_branch best = 0;
    double best_logprob = -INFINITY;
    for (int i = 0; i < N; i++) {
        bough_branch_info info;
        bough_metrics metrics;
        check(bough_branch_get_info(tree, branches[i], &info, sizeof info));
        check(bough_branch_get_metrics(tree, branches[i], &metrics, sizeof metrics));
        fprintf(stderr, "branch %d: log-probability %.2f\n", i, metrics.logprob);
        if (info.complete && metrics.logprob > best_logprob) {
            best = branches[i];
            best_logprob = metrics.logprob;
        }
    }
    return best;
}

/* Returns whether there was a record to print. */
static bool extract(bough_tree *tree, const bough_token *prompt, size_t n_prompt)
{
    bough_branch root, branches[N];
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_reseed(tree, root, 1)); /* the same text gives the same record */
    check(bough_branch_prefill(tree, root, prompt, n_prompt, 0));

    /* Set before the forks, the grammar is compiled once and its masks are shared. */
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.max_blanks = 1;
    check(bough_branch_set_grammar_text(tree, root, BOUGH_GRAMMAR_SCHEMA, SCHEMA, strlen(SCHEMA),
                                        &options));
    check(bough_branch_fork_many(tree, root, 0, N, branches));
    generate(tree, branches, n_prompt);

    bough_branch best = likeliest(tree, branches);
    if (!best) return false;
    const char *record;
    size_t n_bytes;
    bough_text_cursor after_prompt = {.token = n_prompt};
    check(bough_branch_get_text(tree, best, &after_prompt, BOUGH_TEXT_FINAL, &record, &n_bytes));
    printf("%s\n", record);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: extract_record MODEL TEXT\n");
        return 2;
    }
    char *path;
    bough_model *model;
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));

    bough_token *prompt;
    size_t n_prompt;
    const bough_message chat[] = {message("system", TASK), message("user", SAMPLE_TEXT),
                                  message("assistant", SAMPLE_RECORD), message("user", argv[2])};
    check(bough_tokenize_chat(model, chat, sizeof chat / sizeof *chat, &prompt, &n_prompt));

    bough_tree *tree;
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = (int32_t)n_prompt + N * MAX_TOKENS;
    options.n_sequences = 1 + N;
    check(bough_tree_create(model, &options, &tree));

    bool found = extract(tree, prompt, n_prompt);
    if (!found) fprintf(stderr, "extract_record: no record ended within %d tokens\n", MAX_TOKENS);

    bough_tree_free(tree);
    bough_model_free(model);
    bough_free(prompt);
    bough_free(path);
    return found ? 0 : 1;
}
