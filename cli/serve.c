/* `bough serve`: OpenAI's routes over HTTP, until a signal comes. */
#include "commands.h"
#include "program.h"
#include "serve_models.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DEFAULT_CELLS = 8192, MAX_NAMES = 256, A_DAY = 24 * 60 * 60, POLL_MS = 50 };

struct job {
    struct server_options options;
    struct list_flag origins, hosts;
    float drain_seconds, cache_seconds;
    int32_t prefill_chunk;
    struct serve_choice choice;
};

#define FIELD(name) .offset = offsetof(struct job, name)

static const struct flag access_flags[] = {
    {0, "host", "ADDRESS", "where to listen (127.0.0.1)", FLAG_TEXT, FIELD(options.host)},
    {0, "port", "N", "0 takes a free one (8080)", FLAG_INT, FIELD(options.port), 0, 65535},
    {0, "api-key", "KEY", "what requests have to send ($BOUGH_API_KEY)", FLAG_TEXT,
     FIELD(options.api_key)},
    {0, "allow-origin", "ORIGIN", "lets its pages call, or * for all; repeatable", FLAG_LIST,
     FIELD(origins), 0, MAX_NAMES},
    {0, "allow-host", "NAME", "a name for the Host header, or *; repeatable", FLAG_LIST,
     FIELD(hosts), 0, MAX_NAMES},
    {0, "strict", NULL, "refuse unknown fields, which are otherwise ignored", FLAG_SWITCH,
     FIELD(options.strict)},
    {'q', "quiet", NULL, "log no requests", FLAG_SWITCH, FIELD(options.quiet)},
    {0},
};

static const struct flag limit_flags[] = {
    {0, "max-body", "MIB", "of a request (16)", FLAG_MIB, FIELD(options.max_body_bytes), 1, 1024},
    {0, "max-n", "N", "choices of a request, over all its prompts (128)", FLAG_INT,
     FIELD(options.max_choices), 1, TASK_MAX_CHOICES},
    {0, "max-queue", "N", "prompts that may wait for their turn (256)", FLAG_INT,
     FIELD(options.max_queue), 1, 1 << 16},
    {0, "max-connections", "N", "that may be open at once (512)", FLAG_INT,
     FIELD(options.max_connections), 1, 1 << 16},
    {0, "idle-seconds", "N", "until a client that stalls is dropped (60)", FLAG_INT,
     FIELD(options.idle_seconds), 1, A_DAY},
    {0, "drain-seconds", "X", "that running requests get after SIGTERM (30)", FLAG_FLOAT,
     FIELD(drain_seconds), 0, A_DAY},
    {0, "cache-seconds", "X", "for which an unused prefix stays cached (600)", FLAG_FLOAT,
     FIELD(cache_seconds), 0, 365 * A_DAY},
    {0, "prefill-chunk", "N", "prompt tokens in a pass beside running replies (64)", FLAG_INT,
     FIELD(prefill_chunk), 1, 1 << 20},
    {0},
};

static const struct flag kept_flags[] = {
    {0, "tree-seconds", "X", "without a request, until a tree expires (3600)", FLAG_FLOAT,
     FIELD(options.tree_seconds), 0.001, 365 * A_DAY},
    {0, "max-trees", "N", "at a time (1024)", FLAG_INT, FIELD(options.max_trees), 1, 1 << 20},
    {0, "max-branches", "N", "of a tree (4096)", FLAG_INT, FIELD(options.max_tree_branches), 1,
     1 << 20},
    {0, "max-tree-tokens", "N", "of a tree; a shared one counts once (131072)", FLAG_INT,
     FIELD(options.max_tree_tokens), 1, 1 << 26},
    {0, "max-upload", "MIB", "of a snapshot (512)", FLAG_MIB, FIELD(options.max_upload_bytes), 1,
     1 << 16},
    {0},
};

static const struct own_default engine_defaults[] = {
    {"cells", "8192"}, {"sequences", "32"}, {"max-parked", "1024"}, {0}};

static atomic_int n_signals; /* any thread may take one */

static void on_signal(int signal_number)
{
    (void)signal_number;
    n_signals++;
}

static void serve_until_signal(const struct job *job, struct server *server)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    if (!server_is_loopback(server) && !job->options.api_key)
        notice("warning: other machines can reach this address, and there is no --api-key");
    notice("listening on %s", server_url(server));
    while (n_signals == 0) nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);

    double deadline_ms = elapsed_ms() + 1e3 * job->drain_seconds;
    if (server_drain(server, 0)) return;
    notice("stopping: running requests have %g s, or until another signal", job->drain_seconds);
    while (n_signals == 1 && elapsed_ms() < deadline_ms && !server_drain(server, POLL_MS)) continue;
}

/* One that no header could match would only show as a 403 later. */
static int vet_access(const struct job *job)
{
    for (size_t i = 0; i < job->origins.n_items; i++) {
        const char *origin = job->origins.items[i], *scheme_end = strstr(origin, "://");
        if (strcmp(origin, "*") != 0 && strcmp(origin, "null") != 0 &&
            (!scheme_end || strpbrk(scheme_end + 3, "/*")))
            return fail("--allow-origin takes one like http://localhost:3000, not '%s'", origin);
    }
    for (size_t i = 0; i < job->hosts.n_items; i++) {
        const char *host = job->hosts.items[i], *colon = strchr(host, ':');
        if (strpbrk(host, "/[") || (colon && colon == strrchr(host, ':')))
            return fail("--allow-host takes a name with no scheme or port, not '%s'", host);
    }
    const char *key = job->options.api_key;
    if (key && !key[0]) return fail("BOUGH_API_KEY is empty; unset it to serve without a key");
    for (; key && *key; key++)
        if (*key <= ' ' || *key > '~')
            return fail("the API key has to be ASCII with no blanks, or no client could send it");
    return EXIT_OK;
}

static int serve(struct job *job)
{
    TRY(model_require(&job->choice.main));
    TRY(vet_access(job));
    TRY(serve_choice_settle(&job->choice));
    char error[512];
    struct server *server = server_create(&job->options, error, sizeof error);
    if (!server) return fail("%s", error);
    struct serve_models models = {0};
    int code = serve_models_load(&job->choice, &models);
    if (!job->choice.main.verbose) log_show(LOG_NOTHING); /* or clients could fill the log */
    if (code == EXIT_OK && !server_start(server, &models.lent))
        code = fail("libmicrohttpd could not start");
    if (code == EXIT_OK) serve_until_signal(job, server);
    server_free(server);
    serve_models_release(&models);
    return code;
}

int command_serve(int argc, char **argv)
{
    struct job job = {.drain_seconds = 30, .choice.main = model_choice_default()};
    struct scheduler_options *scheduler = &job.choice.scheduler;
    server_options_init(&job.options);
    job.options.api_key = getenv("BOUGH_API_KEY");
    scheduler_options_init(scheduler);
    scheduler->tree.n_cells = DEFAULT_CELLS;
    job.cache_seconds = (float)scheduler->cache_seconds;
    job.prefill_chunk = (int32_t)scheduler->prefill_chunk;
    const struct flag_group groups[] = {{"Models", model_flags, &job.choice.main},
                                        {NULL, chat_flags, &job.choice.chat},
                                        {NULL, serve_model_flags, &job.choice},
                                        {NULL, projector_flags, &job.choice.projector},
                                        {"Access", access_flags, &job},
                                        {"Limits", limit_flags, &job},
                                        {"Trees", kept_flags, &job},
                                        {"Engine", tree_flags, &scheduler->tree},
                                        {NULL, gpu_flags, &job.choice.main}};
    const struct usage usage = {
        "serve",
        "-m MODEL",
        "Answers OpenAI's API at http://127.0.0.1:8080/v1. Requests share the cells of\n"
        "their common prefixes, and decode together.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 0,
        .defaults = engine_defaults,
    };
    flags_parse(&usage, argc, argv);
    job.options.origins = job.origins.items;
    job.options.n_origins = job.origins.n_items;
    job.options.hosts = job.hosts.items;
    job.options.n_hosts = job.hosts.n_items;
    scheduler->max_queue = (size_t)job.options.max_queue;
    scheduler->cache_seconds = job.cache_seconds;
    scheduler->prefill_chunk = (size_t)job.prefill_chunk;
    int code = serve(&job);
    chat_release(&job.choice.chat);
    list_flag_release(&job.origins);
    list_flag_release(&job.hosts);
    return code;
}
