/* /metrics, in Prometheus' text format. */
#include "metrics.h"

#include <inttypes.h>
#include <stdlib.h>

enum { N_STATUSES = 600 };

/* One for each route, and a last one for the requests that have none. */
struct tally {
    _Atomic uint64_t counts[N_STATUSES];
};

struct tally *tally_create(void)
{
    return calloc(n_routes + 1, sizeof(struct tally));
}

void tally_free(struct tally *tally)
{
    free(tally);
}

void tally_add(struct tally *tally, const struct route *route, unsigned status)
{
    tally[route ? (size_t)(route - routes) : n_routes].counts[status]++;
}

static void declare(struct text *out, const char *name, const char *type, const char *help)
{
    text_print(out, "# HELP bough_%s %s\n# TYPE bough_%s %s\n", name, help, name, type);
}

static void gauge(struct text *out, const char *name, uint64_t value, const char *help)
{
    declare(out, name, "gauge", help);
    text_print(out, "bough_%s %" PRIu64 "\n", name, value);
}

static void counter(struct text *out, const char *name, uint64_t value, const char *help)
{
    declare(out, name, "counter", help);
    text_print(out, "bough_%s %" PRIu64 "\n", name, value);
}

static void print_requests(struct text *out, const struct server *server)
{
    declare(out, "http_requests_total", "counter",
            "Requests that have ended; 499 if the client left.");
    for (size_t i = 0; i <= n_routes; i++) {
        for (unsigned status = 0; status < N_STATUSES; status++) {
            uint64_t count = server->tally[i].counts[status];
            if (count == 0) continue;
            text_print(out, "bough_http_requests_total{method=\"%s\",route=\"%s\",status=\"%u\"}",
                       i < n_routes ? routes[i].method : "", i < n_routes ? routes[i].path : "",
                       status);
            text_print(out, " %" PRIu64 "\n", count);
        }
    }
    gauge(out, "http_connections", (uint64_t)server->n_connections, "Open connections.");
}

static void print_state(struct text *out, const struct scheduler_stats *stats)
{
    const bough_tree_info *tree = &stats->tree;
    gauge(out, "tasks_queued", stats->n_queued, "Prompts and other work that wait for their turn.");
    gauge(out, "tasks_running", stats->n_running, "Prompts that were admitted and have not ended.");
    gauge(out, "tasks_paused", stats->n_paused, "Running prompts that wait for a slow reader.");
    gauge(out, "cells", (uint64_t)tree->n_cells, "Cells of the cache.");
    gauge(out, "cells_used", (uint64_t)tree->n_cells_used, "Cells in use, by cached prefixes too.");
    gauge(out, "branches", tree->n_branches, "Branches, cached prefixes included.");
    gauge(out, "task_branches", stats->n_task_branches, "Branches that requests hold.");
    gauge(out, "parked_bytes", tree->n_parked_bytes, "Host memory of parked branches.");
    gauge(out, "cache_entries", stats->n_cache_entries, "Cached prefixes.");
    gauge(out, "cache_tokens", stats->n_cache_tokens, "Tokens of cached prefixes.");
}

static void print_work(struct text *out, const struct scheduler_stats *stats)
{
    counter(out, "tasks_done_total", stats->n_done, "Prompts that were answered.");
    counter(out, "tasks_failed_total", stats->n_failed, "Prompts that failed.");
    counter(out, "tasks_cancelled_total", stats->n_cancelled, "Prompts whose request ended first.");
    counter(out, "prompt_tokens_total", stats->n_prompt_tokens, "Tokens of prompts.");
    counter(out, "cached_tokens_total", stats->n_cached_tokens, "Those that came from the cache.");
    counter(out, "generated_tokens_total", stats->n_generated_tokens, "Tokens generated.");
    counter(out, "passes_total", stats->n_passes, "Forward passes.");
    counter(out, "preemptions_total", stats->n_preemptions, "Times that a prompt had to make way.");

    declare(out, "first_token_seconds", "histogram", "From a prompt's arrival to its first token.");
    for (size_t i = 0; i < SCHEDULER_N_BUCKETS; i++)
        text_print(out, "bough_first_token_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                   scheduler_bucket_seconds[i], stats->first_token_buckets[i]);
    text_print(out,
               "bough_first_token_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n"
               "bough_first_token_seconds_count %" PRIu64 "\n"
               "bough_first_token_seconds_sum %.6f\n",
               stats->n_first_tokens, stats->n_first_tokens, stats->first_token_seconds);
}

void route_metrics(struct call *call)
{
    struct text out = {0};
    print_requests(&out, call->server);
    if (call->server->models.scheduler) {
        struct scheduler_stats stats;
        scheduler_get_stats(call->server->models.scheduler, &stats);
        print_state(&out, &stats);
        print_work(&out, &stats);
        gauge(&out, "tree_branches",
              stats.tree.n_branches - stats.n_task_branches - stats.n_cache_entries,
              "Branches of the trees under /v1/branches.");
    }
    call_send_text(call, 200, "text/plain; version=0.0.4; charset=utf-8", &out);
}
