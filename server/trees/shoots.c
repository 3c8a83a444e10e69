/* Branches as they grow: from being claimed, through each token, to their release. */
#include "choice.h"
#include "sched/clock.h"
#include "trees/growing.h"

/* ---- The end of a shoot ---- */

static bool starts_inside_character(const struct node *node, size_t index)
{
    const bough_token *tokens;
    const char *bytes = "";
    size_t n_tokens = 0, n_bytes = 0;
    bough_branch_get_tokens(node_tree(node), node->branch, index, &tokens, &n_tokens);
    if (n_tokens > 0) bough_token_get_bytes(node->tree->forest->model, tokens[0], &bytes, &n_bytes);
    return n_bytes > 0 && (bytes[0] & 0xC0) == 0x80;
}

/* Leaves the branch with just the text that was sent. What a token has before the stop string gets
 * tokens of its own. */
static bough_status take_back_stop(const struct shoot *shoot, bough_text_cursor stop)
{
    struct node *node = shoot->node;
    bough_tree *tree = node_tree(node);
    size_t first = stop.token, n_bytes, n_tokens = 0;
    while (stop.byte > 0 && first > shoot->n_before && starts_inside_character(node, first))
        first--;
    const char *text;
    bough_token *tokens = NULL;
    bough_status status =
        bough_branch_get_text(tree, node->branch, &(bough_text_cursor){first, 0},
                              BOUGH_TEXT_STOP | BOUGH_TEXT_FINAL, &text, &n_bytes);
    if (status == BOUGH_OK && n_bytes > 0)
        status = bough_tokenize(node->tree->forest->model, text, n_bytes, BOUGH_TOKENIZE_CONTINUE,
                                &tokens, &n_tokens);
    if (status == BOUGH_OK) status = node_rewind(node, first);
    n_tokens = MIN(n_tokens, node->tree->forest->n_context - first);
    /* For its grammar to see. If the bias bans one, the rest are only read. */
    for (size_t i = 0; status == BOUGH_OK && i < n_tokens; i++)
        if (bough_branch_accept(tree, node->branch, tokens[i]) != BOUGH_OK) {
            status = bough_branch_prefill(tree, node->branch, tokens, n_tokens, 0);
            break;
        }
    bough_free(tokens);
    return status;
}

/* Gives the branch its own settings back, and tells how it ended. */
static void finish_shoot(struct growing *growing, struct shoot *shoot, bough_finish finish)
{
    struct call *call = &growing->job.inner;
    struct node *node = shoot->node;
    bough_boundary boundary = {0};
    bough_branch_get_boundary(node_tree(node), node->branch, &boundary, sizeof boundary);
    /* An unfinished character is left for the next request to complete. */
    json_t *text = describe_text(node, &shoot->cursor,
                                 boundary.stopped ? BOUGH_TEXT_STOP | BOUGH_TEXT_FINAL : 0);
    if (boundary.stopped)
        call_check(call, "stop", take_back_stop(shoot, boundary.stop_start), NULL);
    node->format_at = MIN(node->format_at, node_info(node).n_tokens);
    if (growing->job.given->has_format) call_check(call, NULL, node_restart_format(node), NULL);
    call_check(call, NULL, profile_apply(&node->profile, node_tree(node), node->branch), NULL);
    node->finish =
        shoot->candidate && finish != BOUGH_FINISH_NONE ? shoot->candidate->finish : finish;
    node_release(node);
    shoot->node = NULL;
    job_tell(&growing->job,
             json_pack("{s:s, s:s, s:o, s:s?, s:o}", "type", "finish", "id", node->id, "text", text,
                       "finish_reason", finish_name(node->finish), "branch", describe_node(node)));
}

static json_t *describe_last_token(const struct growing *growing, const struct node *node,
                                   const struct task_token *token)
{
    json_t *list = describe_tokens(node, node_info(node).n_tokens - 1);
    json_t *shown = json_incref(json_array_get(list, 0));
    json_decref(list);
    if (!growing->job.given->settings.with_logprobs) return shown;
    json_t *top = json_array();
    for (size_t i = 0; i < token->n_top; i++)
        list_add(&top, describe_alternative(node->tree->forest->model, token->top[i]));
    object_set(&shown, "top", top);
    return shown;
}

bough_status shoots_advance(const struct task_event *event, void *user)
{
    struct growing *growing = user;
    struct shoot *shoot = &growing->shoots[event->choice];
    if (event->kind == TASK_FINISH)
        finish_shoot(growing, shoot, event->finish);
    else
        job_tell(user,
                 json_pack("{s:s, s:s, s:o, s:o}", "type", "token", "id", shoot->node->id, "text",
                           describe_text(shoot->node, &shoot->cursor, BOUGH_TEXT_STOP), "token",
                           describe_last_token(growing, shoot->node, &event->token)));
    return job_status(user);
}

void shoots_end(const struct task_usage *usage, bool failed, void *user)
{
    struct growing *growing = user;
    if (growing->searched) node_release(growing->searched);
    for (struct shoot *shoot = growing->shoots; shoot < growing->shoots + growing->n_shoots;
         shoot++) {
        struct node *node = shoot->node;
        if (!node) continue;
        finish_shoot(growing, shoot, BOUGH_FINISH_NONE);
        /* Its client has not heard of it. */
        if (shoot->is_new && usage->n_generated == 0 && TAILQ_EMPTY(&node->children))
            forest_prune(node);
    }
    if (failed) return;
    job_tell(user,
             json_pack("{s:s, s:s, s:o, s:f, s:o}", "type", "done", "text", "", "completion_tokens",
                       describe_count(usage->n_generated), "seconds",
                       clock_seconds() - growing->began, "cells", describe_cells(growing->tree)));
}

/* ---- The start of the shoots ---- */

bough_status shoot_configure(const struct growing *growing, const struct node *node,
                             bough_branch branch)
{
    struct given *given = growing->job.given;
    bough_tree *tree = node_tree(node);
    struct profile profile = profile_with(node->profile, given);
    bough_status status = node_info(node).n_pending > 0 ? BOUGH_OK : branch_settle(tree, branch);
    if (status == BOUGH_OK) status = profile_apply(&profile, tree, branch);
    return status == BOUGH_OK && given->has_format ? profile_apply_format(&profile, tree, branch)
                                                   : status;
}

void shoot_add(struct growing *growing, struct node *node, size_t max_tokens)
{
    size_t n_tokens = node_info(node).n_tokens;
    node_claim(node, growing->job.running, growing->n_shoots, n_tokens + max_tokens);
    struct shoot *shoot = &growing->shoots[growing->n_shoots++];
    /* Reading the last few tokens leaves the cursor before an unfinished character. */
    size_t n_back = MIN(n_tokens - node->tree->n_prompt, MAX_UNFINISHED_BYTES);
    *shoot = (struct shoot){node, .n_before = n_tokens, .cursor.token = n_tokens - n_back};
    json_decref(describe_text(node, &shoot->cursor, 0));
    node_reopen(node);
    if (!node->has_stream)
        bough_branch_reseed(node_tree(node), node->branch, node_take_stream(node));
    node->has_stream = true;
    if (growing->job.given->has_format) node->format_at = SIZE_MAX;
    call_check(&growing->job.inner, NULL, shoot_configure(growing, node, node->branch), NULL);
}

void shoots_start(struct growing *growing)
{
    struct growth growths[TASK_MAX_CHOICES];
    json_t *nodes = json_array();
    bool repeats = false;
    for (size_t i = 0; i < growing->n_shoots; i++) {
        const struct shoot *shoot = &growing->shoots[i];
        const struct node *node = shoot->node;
        growths[i] = (struct growth){node->branch, node->n_promised - shoot->n_before,
                                     shoot->candidate ? shoot->candidate->tokens : NULL};
        repeats |= node->is_seeded ||
                   profile_with(node->profile, growing->job.given).sampling.temperature == 0;
        list_add(&nodes, describe_node(node));
    }
    struct job *job = &growing->job;
    if (call_is_well(&job->inner))
        job_tell(job, json_pack("{s:s, s:s, s:O}", "type", "start", "text", "", "branches", nodes));
    json_decref(nodes);
    call_check(&job->inner, NULL, task_grow(job->running, growths, growing->n_shoots, repeats),
               NULL);
}

struct shoot *shoot_sprout(struct growing *growing, struct node *parent, size_t max_tokens)
{
    struct node *child = node_fork(&growing->job.inner, parent, node_info(parent).n_tokens);
    if (!child) return NULL;
    shoot_add(growing, child, max_tokens);
    struct shoot *shoot = &growing->shoots[growing->n_shoots - 1];
    shoot->is_new = true;
    return shoot;
}
