#include "trees/describe.h"

#include "choice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void list_add(json_t **list, json_t *value)
{
    if (json_array_append_new(*list, value) == 0) return;
    json_decref(*list);
    *list = NULL;
}

void object_set(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) == 0) return;
    json_decref(*object);
    *object = NULL;
}

/* ---- Tokens ---- */

json_t *spell_token(const bough_model *model, bough_token token)
{
    const char *bytes = "";
    size_t n_bytes = 0;
    bough_token_get_bytes(model, token, &bytes, &n_bytes);
    return spell_bytes(bytes, n_bytes, "");
}

json_t *describe_alternative(const bough_model *model, bough_choice choice)
{
    return json_pack("{s:i, s:o, s:o, s:b}", "id", choice.token, "text",
                     spell_token(model, choice.token), "logprob", describe_logprob(choice.logprob),
                     "end", bough_token_is_end(model, choice.token));
}

/* How many bytes at the end start a character and do not finish it. */
static size_t count_unfinished(const struct text *text)
{
    for (size_t n = 1; n <= MIN(text->n_bytes, MAX_UNFINISHED_BYTES); n++) {
        unsigned char byte = (unsigned char)text->bytes[text->n_bytes - n];
        if (byte < 0x80) break;
        if (byte >= 0xC0) return n < (byte < 0xE0 ? 2U : byte < 0xF0 ? 3U : 4U) ? n : 0;
    }
    return 0;
}

/* The characters that the token completes. `carry` has the start of the next, before and after. */
static json_t *read_token(const bough_model *model, bough_token token, struct text *carry)
{
    const char *bytes = "";
    size_t n_bytes = 0;
    if (!bough_token_is_control(model, token))
        bough_token_get_bytes(model, token, &bytes, &n_bytes);
    text_add(carry, bytes, n_bytes);
    if (carry->failed) return NULL;
    size_t n_left = count_unfinished(carry), n_whole = carry->n_bytes - n_left;
    struct text whole = {0};
    text_add_lossy(&whole, carry->bytes, n_whole);
    json_t *text = json_stringn(whole.bytes, whole.n_bytes);
    text_release(&whole);
    memmove(carry->bytes, carry->bytes + n_whole, n_left);
    carry->n_bytes = n_left;
    return text;
}

json_t *describe_tokens(const struct node *node, size_t first)
{
    const bough_model *model = node->tree->forest->model;
    size_t n_before = MIN(first - node->tree->n_prompt, MAX_UNFINISHED_BYTES);
    size_t n = node_info(node).n_tokens - first + n_before;
    float *logprobs = calloc(n + 1, sizeof *logprobs);
    const bough_token *tokens = NULL;
    json_t *list = NULL;
    if (logprobs &&
        bough_branch_get_logprobs(node_tree(node), node->branch, logprobs, n) == BOUGH_OK &&
        bough_branch_get_tokens(node_tree(node), node->branch, first - n_before, &tokens, &n) ==
            BOUGH_OK)
        list = json_array();
    struct text carry = {0};
    for (size_t i = 0; list && i < n; i++) {
        json_t *text = read_token(model, tokens[i], &carry);
        if (i < n_before) {
            json_decref(text);
            continue;
        }
        bool is_control = bough_token_is_control(model, tokens[i]);
        list_add(&list, json_pack("{s:i, s:o, s:o, s:o*}", "id", tokens[i], "text", text, "logprob",
                                  describe_logprob(logprobs[i]), "control",
                                  is_control ? spell_token(model, tokens[i]) : NULL));
    }
    text_release(&carry);
    free(logprobs);
    return list;
}

static json_t *read_text(bough_tree *tree, bough_branch branch, bough_text_cursor *cursor,
                         unsigned flags)
{
    const char *text;
    size_t n_bytes;
    if (bough_branch_get_text(tree, branch, cursor, flags, &text, &n_bytes) != BOUGH_OK)
        return NULL;
    return json_stringn(text, n_bytes);
}

json_t *describe_text(const struct node *node, bough_text_cursor *cursor, unsigned flags)
{
    return read_text(node_tree(node), node->branch, cursor, flags);
}

/* ---- Branches ---- */

static json_t *describe_metrics(const struct node *node)
{
    bough_metrics metrics = {0};
    bough_branch_get_metrics(node_tree(node), node->branch, &metrics, sizeof metrics);
    /* json_real() gives NULL for what is not finite. */
    return json_pack("{s:o, s:o, s:o?, s:o?}", "tokens",
                     describe_count(node_info(node).n_tokens - node->tree->n_prompt),
                     "scored_tokens", describe_count(metrics.n_scored), "logprob",
                     json_real(metrics.logprob), "perplexity", json_real(metrics.perplexity));
}

static json_t *describe_with(const struct node *node, bool with_settings)
{
    json_t *children = json_array();
    const struct node *child;
    TAILQ_FOREACH (child, &node->children, sibling) list_add(&children, json_string(child->id));
    json_t *shown = json_pack("{s:s, s:s?, s:o, s:o, s:o, s:s?, s:b, s:o?, s:o}", "id", node->id,
                              "parent", node->parent ? node->parent->id : NULL, "children",
                              children, "start", describe_count(node->start - node->tree->n_prompt),
                              "tokens", describe_tokens(node, node->start), "finish_reason",
                              finish_name(node->finish), "busy", node->task != NULL, "search",
                              json_deep_copy(node->rank), "metrics", describe_metrics(node));
    if (with_settings)
        object_set(&shown, "settings", profile_describe(&node->profile, node->tree->forest->model));
    return shown;
}

json_t *describe_node(const struct node *node)
{
    return describe_with(node,
                         !node->parent || !profile_equals(&node->profile, &node->parent->profile));
}

json_t *describe_branch(const struct node *node)
{
    json_t *shown = describe_with(node, true);
    object_set(&shown, "root", json_string(node->tree->root->id));
    object_set(&shown, "text",
               describe_text(node, &(bough_text_cursor){node->tree->n_prompt, 0}, 0));
    return shown;
}

/* ---- Trees ---- */

/* Nobody would keep a text on its own that a child goes on from. */
static size_t count_unshared(const struct node *node)
{
    bough_branch_info info = node_info(node);
    const struct node *child;
    TAILQ_FOREACH (child, &node->children, sibling)
        if (child->start == info.n_tokens) return 0;
    return info.n_tokens - info.n_pending;
}

json_t *describe_cells(const struct tree *tree)
{
    bough_branch *branches = calloc(tree->n_nodes, sizeof *branches);
    if (!branches) return NULL;
    size_t n = 0, n_used = 0, n_unshared = 0;
    for (const struct node *node = tree->root; node; node = node_next(node, tree->root)) {
        branches[n++] = node->branch;
        n_unshared += count_unshared(node);
    }
    bough_tree_count_cells(tree->forest->branches, branches, n, &n_used);
    free(branches);
    bough_tree_info info = {0};
    bough_tree_get_info(tree->forest->branches, &info, sizeof info);
    return json_pack("{s:o, s:o, s:i, s:i}", "used", describe_count(n_used), "unshared",
                     describe_count(MAX(n_unshared, n_used)), "server_used", info.n_cells_used,
                     "server_total", info.n_cells);
}

static json_t *describe_prompt(const struct tree *tree)
{
    bough_tree *branches = tree->forest->branches;
    bough_branch prompt = 0;
    json_t *text = NULL;
    if (bough_branch_fork(branches, tree->root->branch, BOUGH_FORK_DETACHED, &prompt) == BOUGH_OK &&
        bough_branch_rewind(branches, prompt, tree->n_prompt) == BOUGH_OK)
        text = read_text(branches, prompt, NULL, BOUGH_TEXT_CONTROL | BOUGH_TEXT_FINAL);
    bough_branch_prune(branches, prompt);
    return text;
}

json_t *describe_tree(const struct tree *tree)
{
    const struct forest *forest = tree->forest;
    json_t *prompt = describe_prompt(tree), *nodes = json_array();
    for (const struct node *node = tree->root; node; node = node_next(node, tree->root))
        list_add(&nodes, describe_node(node));
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:f, s:{s:o, s:o, s:o}}", "root", tree->root->id,
                     "prompt", prompt, "prompt_tokens", describe_count(tree->n_prompt), "branches",
                     nodes, "cells", describe_cells(tree), "idle_seconds", forest->max_seconds,
                     "limits", "branches", describe_count(forest->max_nodes), "tokens",
                     describe_count(forest->max_tokens), "context",
                     describe_count(forest->n_context));
}
