/* The routes that change nothing. */
#include "generation.h"
#include "trees/describe.h"
#include "trees/routes.h"

#include <math.h>

enum { DEFAULT_ALTERNATIVES = 10, MAX_ALTERNATIVES = 100, MAX_TOKENIZED_BYTES = 1 << 16 };

static json_t *show_branch(struct call *call, struct node *node, void *user)
{
    (void)call, (void)user;
    return describe_branch(node);
}

void route_branch(struct call *call)
{
    forest_answer(call, show_branch, NULL);
}

static json_t *show_tree(struct call *call, struct node *node, void *user)
{
    (void)call, (void)user;
    return describe_tree(node->tree);
}

void route_tree(struct call *call)
{
    forest_answer(call, show_tree, NULL);
}

/* ---- The likeliest tokens ---- */

struct question {
    int64_t at;
    int32_t n;
    bool raw;
};

static void read_question(const struct field *body, void *user)
{
    struct question *question = user;
    field_int64(field_get(body, "at"), 0, INT32_MAX, &question->at);
    field_int(field_get(body, "n"), 1, MAX_ALTERNATIVES, &question->n);
    field_bool(field_get(body, "raw"), &question->raw);
}

static json_t *list_next(struct call *call, struct node *node, void *user)
{
    const struct question *question = user;
    size_t n_tokens, n = 0;
    if (!node_place(call, node, question->at, &n_tokens)) return NULL;
    node = node_owner(node, n_tokens);
    bough_tree *tree = node_tree(node);
    bough_choice top[MAX_ALTERNATIVES];
    double log_mass = 0;
    bough_branch probe = 0;
    bough_status status = bough_branch_fork(tree, node->branch, 0, &probe);
    if (status == BOUGH_OK) status = node_configure_fork(node, probe, n_tokens);
    if (status == BOUGH_OK) status = branch_settle(tree, probe);
    if (status == BOUGH_OK)
        status = bough_branch_get_top_tokens(tree, probe, question->raw ? BOUGH_TOP_RAW : 0, top,
                                             (size_t)question->n, &n, &log_mass);
    call_check(call, "at", status, NULL);
    bough_branch_prune(tree, probe);

    json_t *list = json_array();
    for (size_t i = 0; i < n; i++) {
        json_t *shown = describe_alternative(call->server->models.model, top[i]);
        object_set(&shown, "probability", json_real(fmin(exp(top[i].adjusted - log_mass), 1)));
        list_add(&list, shown);
    }
    return json_pack("{s:o, s:o}", "at", describe_count(n_tokens - node->tree->n_prompt), "tokens",
                     list);
}

void route_next(struct call *call)
{
    struct question question = {.at = -1, .n = DEFAULT_ALTERNATIVES};
    fields_read(call, read_question, &question);
    forest_answer(call, list_next, &question);
}

/* ---- Without a branch ---- */

static void tokenize(const struct field *body, void *user)
{
    const bough_model *model = body->call->server->models.model;
    struct field field = field_need(field_get(body, "text"));
    const char *text;
    size_t n_bytes, n = 0;
    bough_token *tokens = NULL;
    if (!field_bytes(field, &text, &n_bytes)) return;
    if (n_bytes > MAX_TOKENIZED_BYTES)
        field_refuse(field, "has %zu bytes, and the limit is %d", n_bytes, MAX_TOKENIZED_BYTES);
    else
        field_check(field,
                    bough_tokenize(model, text, n_bytes, BOUGH_TOKENIZE_CONTINUE, &tokens, &n));
    for (size_t i = 0; i < n; i++)
        list_add(user,
                 json_pack("{s:i, s:o}", "id", tokens[i], "text", spell_token(model, tokens[i])));
    bough_free(tokens);
}

void route_tokenize(struct call *call)
{
    json_t *tokens = json_array();
    if (generation_is_possible(call)) fields_read(call, tokenize, (void *)&tokens);
    call_send_json(call, json_pack("{s:o}", "tokens", tokens));
}

/* The build makes these of openapi.json. */
extern const unsigned char openapi_file[];
extern const size_t n_openapi_bytes;

void route_openapi(struct call *call)
{
    struct text text = {0};
    text_add(&text, (const char *)openapi_file, n_openapi_bytes);
    call_send_text(call, 200, "application/json", &text);
}
