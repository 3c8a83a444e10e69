/* Growing replies, and ending them. */
#include "search/search.h"

#include <stdio.h>

bough_status heads_take(struct heads *heads, struct head *head)
{
    TRY(RESERVE(heads->items, heads->capacity, heads->n + 1));
    heads->items[heads->n++] = *head;
    head->branch = 0;
    return BOUGH_OK;
}

void heads_clear(bough_search *search, struct heads *heads)
{
    for (size_t i = 0; i < heads->n; i++) bough_branch_prune(search->tree, heads->items[i].branch);
    heads->n = 0;
}

void head_give_up(bough_search *search, struct head *head)
{
    spot_of(search, head)->pruned = true;
    search->info.n_pruned++;
    bough_branch_prune(search->tree, head->branch);
    head->branch = 0;
}

bough_status search_fork(bough_search *search, bough_branch branch, unsigned flags,
                         bough_branch *fork)
{
    return bough_branch_fork(search->tree, branch, flags | BOUGH_FORK_DETACHED | BOUGH_FORK_STEER,
                             fork);
}

static bough_status add_spot(bough_search *search, spot_id parent, bough_choice choice, spot_id *id)
{
    if (search->n_spots == UINT32_MAX)
        return FAIL(BOUGH_ELIMIT, "the explored tree has reached %zu tokens", search->n_spots);
    TRY(RESERVE(search->spots, search->spots_capacity, search->n_spots + 1));
    struct spot *before = &search->spots[parent];
    *id = (spot_id)search->n_spots++;
    search->spots[*id] = (struct spot){
        .logprob = before->logprob + search_bounded(choice.logprob),
        .adjusted = before->adjusted + search_bounded(choice.adjusted),
        .score = before->score,
        .token = choice.token,
        .parent = parent,
        .sibling = before->first_child,
        .depth = before->depth + 1,
    };
    before->first_child = *id;
    return BOUGH_OK;
}

/* The end token is never accepted, so that its spelling stays out of the text. */
static bough_status advance(bough_search *search, struct head *head, bough_token token)
{
    head->finish = BOUGH_FINISH_STOP;
    head->at_unit_end = true;
    if (bough_token_is_end(search->model, token)) return BOUGH_OK;
    TRY(bough_branch_accept(search->tree, head->branch, token));

    bough_boundary boundary;
    TRY(bough_branch_get_boundary(search->tree, head->branch, &boundary, sizeof boundary));
    if (boundary.stopped) return BOUGH_OK;
    if (spot_of(search, head)->depth < (uint32_t)search->options.max_tokens) {
        head->finish = BOUGH_FINISH_NONE;
        head->at_unit_end = boundary.at_unit_end || !search->by_units;
        return BOUGH_OK;
    }
    bool must_end;
    TRY(bough_branch_must_end(search->tree, head->branch, &must_end));
    if (!must_end) head->finish = BOUGH_FINISH_LENGTH;
    return BOUGH_OK;
}

bough_status head_grow(bough_search *search, const struct head *head, bough_choice choice,
                       spot_id spot)
{
    struct heads *grown = &search->grown;
    struct head child = *head;
    child.spot = spot;
    TRY(RESERVE(grown->items, grown->capacity, grown->n + 1));
    if (spot == ROOT_SPOT) TRY(add_spot(search, head->spot, choice, &child.spot));

    /* With logits, an accept would run the sampler again, for metrics that we have already. */
    TRY(search_fork(search, head->branch, BOUGH_FORK_NO_LOGITS, &child.branch));
    bough_status status = advance(search, &child, choice.token);
    if (status == BOUGH_OK)
        grown->items[grown->n++] = child;
    else
        bough_branch_prune(search->tree, child.branch);
    return status;
}

bough_status head_end_stuck(bough_search *search, struct head *head)
{
    bool must_end;
    TRY(bough_branch_must_end(search->tree, head->branch, &must_end));
    if (must_end) {
        head->finish = BOUGH_FINISH_STOP;
        head->at_unit_end = true;
        return heads_take(&search->grown, head);
    }
    if (bough_branch_sample(search->tree, head->branch, &(bough_token){0}) != BOUGH_OK)
        snprintf(search->dead_end, sizeof search->dead_end, "%s", bough_last_error());
    head_give_up(search, head);
    return BOUGH_OK;
}
