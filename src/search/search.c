/* A search's life: its steps, its budgets and its end. */
#include "search/search.h"

#include "base/sized.h"
#include "base/util.h"

#include <math.h>
#include <stdio.h>

double search_bounded(double value)
{
    return fmin(fmax(value, -1e30), 1e30);
}

static bough_status start(bough_search *search, bough_branch branch)
{
    TRY(RESERVE(search->spots, search->spots_capacity, 1));
    search->spots[search->n_spots++] = (struct spot){.score = NAN, .token = BOUGH_NO_TOKEN};
    TRY(heads_take(&search->ready, &(struct head){0}));
    TRY(search_fork(search, branch, 0, &search->ready.items[0].branch));
    return search->method->start(search, &search->ready.items[0]);
}

bough_status bough_search_create(bough_tree *tree, bough_branch branch,
                                 const bough_search_options *options, bough_search **search)
{
    REQUIRE(tree);
    REQUIRE(search);
    bough_search *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    *made = (bough_search){tree, bough_model_retain(bough_tree_get_model(tree)),
                           .started = clock_seconds()};
    bough_status status = search_set_up(made, branch, options);
    if (status == BOUGH_OK) status = start(made, branch);
    if (status == BOUGH_OK)
        *search = made;
    else
        bough_search_free(made);
    return status;
}

/* ---- The end ----------------------------------------------------------------------------- */

/* Replies that there is no memory left for are lost, and the end goes on. */
static void end(bough_search *search, bough_search_end why)
{
    struct heads *const lists[] = {&search->grown, &search->ready, &search->resting, &search->batch,
                                   NULL};
    for (struct heads *const *list = lists; *list; list++)
        for (size_t i = 0; i < (*list)->n; i++) {
            struct head *head = &(*list)->items[i];
            candidates_add_unfinished(search, head);
            bough_branch_prune(search->tree, head->branch);
            head->branch = 0;
        }
    if (search->method && search->method->release) search->method->release(search);
    candidates_fall_back(search);
    search->info.end = why;
    search->info.seconds = clock_seconds() - search->started;
    search->tree = NULL;
}

void bough_search_stop(bough_search *search)
{
    if (!search || !search->tree) return;
    if (search->stepping)
        search->cancelled = true;
    else
        end(search, BOUGH_SEARCH_CANCELLED);
}

void bough_search_free(bough_search *search)
{
    if (!search) return;
    bough_search_stop(search);
    bough_model_free(search->model);
    for (size_t i = 0; i < search->info.n_candidates; i++) bough_free(search->candidates[i]);
    void *owned[] = {search->spots,         search->ready.items,
                     search->batch.items,   search->grown.items,
                     search->resting.items, search->candidates,
                     search->unjudged,      search->fallback,
                     search->choices,       search};
    for (size_t i = 0; i < COUNT_OF(owned); i++) bough_free(owned[i]);
}

/* ---- Steps ------------------------------------------------------------------------------- */

/* Lists the branches at the top of `ready` in `handles`, and returns how many. */
static size_t next_batch(bough_search *search)
{
    size_t n_left = search->info.budget_tokens - search->info.n_tokens;
    size_t n = MIN(MIN(search->ready.n, search->max_batch), n_left);
    for (size_t i = 0; i < n; i++)
        search->handles[i] = search->ready.items[search->ready.n - n + i].branch;
    return n;
}

bough_status bough_search_get_branches(bough_search *search, const bough_branch **branches,
                                       size_t *n)
{
    REQUIRE(search);
    REQUIRE(branches);
    REQUIRE(n);
    *branches = search->handles;
    *n = search->tree && !search->stepping ? next_batch(search) : 0;
    return BOUGH_OK;
}

/* Where the cache cannot hold so many replies at once, it takes fewer from then on. */
static bough_status decode(bough_search *search)
{
    double before = clock_seconds();
    size_t n = next_batch(search);
    bough_status status;
    while ((status = bough_tree_flush(search->tree, search->handles, n)) == BOUGH_EFULL && n > 1) {
        search->max_batch = n * 3 / 4;
        n = next_batch(search);
    }
    search->info.model_seconds += clock_seconds() - before;
    TRY(status);

    TRY(RESERVE(search->batch.items, search->batch.capacity, n));
    search->ready.n -= n;
    for (size_t i = 0; i < n; i++)
        search->batch.items[i] = search->ready.items[search->ready.n + i];
    search->batch.n = n;
    search->info.n_tokens += n;
    return BOUGH_OK;
}

static bough_status judge_and_settle(bough_search *search)
{
    TRY(candidates_judge(search));
    TRY(search->method->settle(search));
    heads_clear(search, &search->grown);
    if (search->options.stop_on_pass && search->leader && search->leader->passed)
        search->info.end = BOUGH_SEARCH_PASSED;
    return BOUGH_OK;
}

static bough_status advance(bough_search *search)
{
    TRY(decode(search));
    TRY(search->method->expand(search));
    heads_clear(search, &search->batch);
    TRY(judge_and_settle(search));
    bool can_go_on = search->info.end == BOUGH_SEARCH_RUNNING &&
                     search->info.n_tokens < search->info.budget_tokens;
    if (can_go_on && search->method->launch) {
        TRY(search->method->launch(search));
        TRY(judge_and_settle(search));
    }
    search->info.n_steps++;
    if (search->info.end == BOUGH_SEARCH_FINISHED && !search->leader && !search->fallback &&
        search->dead_end[0])
        return FAIL(BOUGH_ENOTOKEN, "no reply could be finished: %s", search->dead_end);
    return BOUGH_OK;
}

static bough_search_end why_end(bough_search *search)
{
    const bough_search_options *options = &search->options;
    if (options->progress && !options->progress(search, options->progress_user))
        search->cancelled = true;
    if (search->info.end != BOUGH_SEARCH_RUNNING) return search->info.end;
    if (search->cancelled) return BOUGH_SEARCH_CANCELLED;
    if (search->info.n_tokens >= search->info.budget_tokens) return BOUGH_SEARCH_TOKENS;
    if (clock_seconds() - search->started >= options->budget_seconds) return BOUGH_SEARCH_SECONDS;
    return BOUGH_SEARCH_RUNNING;
}

bough_status bough_search_step(bough_search *search)
{
    REQUIRE(search);
    if (search->stepping) return FAIL(BOUGH_EINVAL, "a search's own callback cannot step it");
    if (!search->tree) return BOUGH_OK;
    search->stepping = true;
    bough_status status = advance(search);
    bough_search_end why = status == BOUGH_OK ? why_end(search) : BOUGH_SEARCH_FAILED;
    search->stepping = false;
    if (why == BOUGH_SEARCH_RUNNING) return BOUGH_OK;

    char cause[512];
    snprintf(cause, sizeof cause, "%s", bough_last_error());
    end(search, status == BOUGH_EABORTED ? BOUGH_SEARCH_CANCELLED : why);
    return status == BOUGH_OK ? BOUGH_OK : FAIL(status, "%s", cause);
}

bough_status bough_search_run(bough_search *search)
{
    REQUIRE(search);
    while (search->tree) TRY(bough_search_step(search));
    return BOUGH_OK;
}

/* ---- Reading ----------------------------------------------------------------------------- */

bough_status bough_search_get_info(const bough_search *search, bough_search_info *info, size_t size)
{
    REQUIRE(search);
    REQUIRE(info);
    bough_search_info ours = search->info;
    if (search->tree) {
        ours.seconds = clock_seconds() - search->started;
        ours.n_running = search->ready.n;
        for (size_t i = 0; i < search->resting.n; i++)
            ours.n_running += search->resting.items[i].branch != 0;
    }
    sized_write(info, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status bough_search_get_candidates(bough_search *search,
                                         const bough_candidate *const **candidates, size_t *n)
{
    REQUIRE(search);
    REQUIRE(candidates);
    REQUIRE(n);
    candidates_rank(search);
    *candidates = (const bough_candidate *const *)search->candidates;
    *n = search->info.n_candidates;
    return BOUGH_OK;
}
