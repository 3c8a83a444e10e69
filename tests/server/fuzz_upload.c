/* A libFuzzer target: whatever note a snapshot has, a server of our own on the loopback refuses it
 * or keeps a tree that can be read, changed, downloaded and uploaded again. The input's first byte
 * picks the branch to use and a place in it, and the rest is the note. */
#include "../../server/server.h"
#include "../../server/text.h"
#include "snapshot/grove.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct server *server;
static CURL *client;
static struct text reply;

static size_t receive(char *bytes, size_t one, size_t n_bytes, void *unused)
{
    (void)one;
    (void)unused;
    text_add(&reply, bytes, n_bytes);
    return n_bytes;
}

static void start(void)
{
    bough_branch branches[N_GROVE];
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256, .n_sequences = 3);
    grow_grove(branches);
    track_grove(branches);

    struct scheduler_options sizes;
    scheduler_options_init(&sizes);
    sizes.tree.n_cells = 256;
    sizes.tree.n_sequences = 4;
    sizes.tree.n_threads = 1;
    const struct server_models models = {
        .name = "tiny",
        .model = model,
        .scheduler = scheduler_create(model, &sizes, &(struct scheduler_error){0})};
    struct server_options options;
    server_options_init(&options);
    options.port = 0;
    options.quiet = true;
    options.max_trees = 4; /* two uploads, so one that is left behind shows */
    char error[256];
    server = server_create(&options, error, sizeof error);
    client = curl_easy_init();
    if (!models.scheduler || !server || !server_start(server, &models) || !client) abort();
    curl_easy_setopt(client, CURLOPT_PROXY, "");
    curl_easy_setopt(client, CURLOPT_WRITEFUNCTION, receive);
}

/* Says whether the server took it. The only other right answer is 400. */
static bool ask(const char *method, const char *path, const void *body, size_t n_bytes)
{
    char url[256];
    long status = 0;
    snprintf(url, sizeof url, "%s/v1/%s", server_url(server), path);
    curl_easy_setopt(client, CURLOPT_URL, url);
    curl_easy_setopt(client, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(client, CURLOPT_POSTFIELDSIZE, (long)n_bytes);
    curl_easy_setopt(client, CURLOPT_COPYPOSTFIELDS, body);
    reply.n_bytes = 0;
    curl_easy_perform(client);
    curl_easy_getinfo(client, CURLINFO_RESPONSE_CODE, &status);
    if (status == 200 || status == 400) return status == 200;
    fprintf(stderr, "%s %s: %ld %.*s\n", method, path, status, (int)reply.n_bytes, reply.bytes);
    abort();
}

static bool ask_branch(const char *method, const json_t *id, const char *route, const char *body)
{
    char path[128];
    snprintf(path, sizeof path, "branches/%s%s", json_string_value(id), route);
    return ask(method, path, body, strlen(body));
}

static json_t *take_field(const char *key)
{
    json_t *all = json_loadb(reply.bytes, reply.n_bytes, JSON_ALLOW_NUL, NULL);
    json_t *field = json_incref(json_object_get(all, key));
    json_decref(all);
    if (!field) abort();
    return field;
}

static void use_tree(const json_t *root, size_t choice)
{
    if (!ask_branch("GET", root, "/tree", "")) abort();
    json_t *branches = take_field("branches");
    size_t n = json_array_size(branches);
    const json_t *id = json_object_get(json_array_get(branches, choice % n), "id");
    char at[32];
    snprintf(at, sizeof at, "{\"at\": %zu}", choice / n);
    ask_branch("POST", id, "/next", at);
    ask_branch("POST", id, "/fork", at);
    ask_branch("POST", id, "/generate", "{\"max_tokens\": 2, \"seed\": 1}");
    ask_branch("POST", id, "/rewind", at);
    ask_branch("POST", id, "/append", "{\"text\": \"a1\"}");
    json_decref(branches);

    if (!ask_branch("GET", root, "/snapshot", "")) abort();
    if (!ask("POST", "snapshots", reply.bytes, reply.n_bytes)) abort();
    json_t *copy = take_field("id");
    if (!ask_branch("DELETE", copy, "", "")) abort();
    json_decref(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 1) return 0;
    /* A request is slow, and any note that is not JSON is read as the empty one is. */
    json_t *note = json_loadb((const char *)data + 1, size - 1, JSON_ALLOW_NUL, NULL);
    bool is_json = note != NULL;
    json_decref(note);
    if (size > 1 && !is_json) return -1;

    if (!server) start();
    const bough_save_options options = {sizeof options, 0, (const char *)data + 1, size - 1};
    void *bytes;
    size_t n_bytes;
    assert_ok(bough_tree_save_memory(tree, &options, &bytes, &n_bytes));
    bool is_taken = ask("POST", "snapshots", bytes, n_bytes);
    bough_free(bytes);
    if (!is_taken) return 0;
    json_t *roots = take_field("ids");
    use_tree(json_array_get(roots, 0), data[0]);
    for (size_t i = 0; i < json_array_size(roots); i++)
        if (!ask_branch("DELETE", json_array_get(roots, i), "", "")) abort();
    json_decref(roots);
    return 0;
}
