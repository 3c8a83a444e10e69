#include "routes.h"

#include "page/page.h"
#include "trees/routes.h"

#include <stdio.h>
#include <string.h>

static void route_health(struct call *call)
{
    call_send_json(call, json_pack("{s:s}", "status", "ok"));
}

static json_t *describe_model(const struct server *server, const char *name)
{
    json_t *model =
        json_pack("{s:o, s:s, s:I, s:s}", "id", spell_bytes(name, strlen(name), ""), "object",
                  "model", "created", (json_int_t)server->started, "owned_by", "bough");
    const struct scheduler *scheduler = server->models.scheduler;
    if (scheduler && strcmp(name, server->models.name) == 0)
        json_object_set_new(model, "max_model_len",
                            json_integer((json_int_t)scheduler_context(scheduler)));
    return model;
}

enum { MAX_MODELS = 3 };

static size_t list_names(const struct server_models *models, const char *names[MAX_MODELS])
{
    const char *others[] = {models->embedder_name, models->reranker_name};
    size_t n_names = 0;
    names[n_names++] = models->name;
    for (size_t i = 0; i < LENGTH_OF(others); i++)
        if (others[i] && strcmp(others[i], models->name) != 0) names[n_names++] = others[i];
    return n_names;
}

static void route_models(struct call *call)
{
    const char *names[MAX_MODELS];
    size_t n_names = list_names(&call->server->models, names);
    json_t *data = json_array();
    for (size_t i = 0; i < n_names; i++)
        json_array_append_new(data, describe_model(call->server, names[i]));
    call_send_json(call, json_pack("{s:s, s:o}", "object", "list", "data", data));
}

/* Any other name is the main model's, as it is in a request. */
static void route_model(struct call *call)
{
    const char *names[MAX_MODELS];
    size_t index = list_names(&call->server->models, names) - 1;
    while (index > 0 && strcmp(names[index], call->capture) != 0) index--;
    call_send_json(call, describe_model(call->server, names[index]));
}

const struct route routes[] = {
    {"POST", "/v1/chat/completions", route_chat, 0},
    {"POST", "/v1/completions", route_completions, 0},
    {"POST", "/v1/embeddings", route_embeddings, 0},
    {"POST", "/v1/rerank", route_rerank, 0},
    {"GET", "/v1/models", route_models, 0},
    {"GET", "/v1/models/*", route_model, 0},
    {"GET", "/", route_page, ROUTE_OPEN | ROUTE_PROBE | ROUTE_PAGE},
    {"GET", "/page/*", route_page, ROUTE_OPEN | ROUTE_PROBE | ROUTE_PAGE},
    {"POST", "/v1/branches", route_plant, 0},
    {"GET", "/v1/branches/*", route_branch, ROUTE_BRANCH},
    {"DELETE", "/v1/branches/*", route_prune, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/fork", route_fork, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/generate", route_generate, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/grow", route_grow, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/stop", route_stop, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/append", route_append, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/rewind", route_rewind, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/keep", route_keep, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/settings", route_settings, ROUTE_BRANCH},
    {"POST", "/v1/branches/*/next", route_next, ROUTE_BRANCH},
    {"GET", "/v1/branches/*/tree", route_tree, ROUTE_BRANCH},
    {"GET", "/v1/branches/*/snapshot", route_download, ROUTE_BRANCH},
    {"POST", "/v1/snapshots", route_upload, ROUTE_UPLOAD},
    {"POST", "/v1/tokenize", route_tokenize, 0},
    {"GET", "/openapi.json", route_openapi, ROUTE_OPEN},
    {"GET", "/health", route_health, ROUTE_OPEN | ROUTE_PROBE},
    {"GET", "/metrics", route_metrics, ROUTE_PROBE},
};
const size_t n_routes = LENGTH_OF(routes);

static bool path_matches(const char *pattern, const char *path, char *capture, size_t capacity)
{
    const char *star = strchr(pattern, '*');
    capture[0] = '\0';
    if (!star) return strcmp(pattern, path) == 0;
    size_t n_before = (size_t)(star - pattern), n_after = strlen(star + 1), length = strlen(path);
    if (length <= n_before + n_after || length - n_before - n_after >= capacity) return false;
    if (memcmp(pattern, path, n_before) != 0 || strcmp(star + 1, path + length - n_after) != 0)
        return false;
    snprintf(capture, capacity, "%.*s", (int)(length - n_before - n_after), path + n_before);
    return true;
}

void routes_find(struct call *call, const char *method, const char *path)
{
    if (strcmp(method, "HEAD") == 0) method = "GET"; /* libmicrohttpd leaves the body out */
    for (const struct route *route = routes; route < routes + n_routes; route++) {
        if (!path_matches(route->path, path, call->capture, sizeof call->capture)) continue;
        if ((route->flags & ROUTE_BRANCH) && strchr(call->capture, '/')) continue;
        if (strcmp(route->method, method) == 0) {
            call->route = route;
            return;
        }
        size_t length = strlen(call->allow);
        if (!strstr(call->allow, route->method))
            snprintf(call->allow + length, sizeof call->allow - length, "%s%s", length ? ", " : "",
                     route->method);
    }
}
