/* A libFuzzer target: the parts of a request that we take apart ourselves. The input's lines are a
 * method, a path, the headers Host, Origin and Authorization, and a picture's URL. Those that are
 * missing are absent from the request. */
#include "../../server/pictures.h"
#include "../../server/routes.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { METHOD, PATH, HOST, ORIGIN, AUTHORIZATION, URL, N_PARTS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A route's path, with what its "*" captured, has to be the one that was asked for. */
static void check_route(const char *method, const char *path)
{
    struct call call = {0};
    routes_find(&call, method, path);
    if (!call.route) return;
    const char *pattern = call.route->path, *star = strchr(pattern, '*');
    char again[2 * sizeof call.capture];
    snprintf(again, sizeof again, "%.*s%s%s", (int)strcspn(pattern, "*"), pattern, call.capture,
             star ? star + 1 : "");
    if (strcmp(again, path) != 0) abort();
}

static void check_guard(const char *host, const char *origin, const char *authorization)
{
    const struct server_options options = {.host = "127.0.0.1", .api_key = "key"};
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct guard guard;
    if (!guard_init(&guard, &options, (const struct sockaddr *)&address)) abort();
    if (guard_allows_host(&guard, host) && host && !strcasestr(host, "localhost") &&
        !strstr(host, "127.") && host[0] != '[')
        abort();
    if (guard_allows_origin(&guard, origin, host) && origin && !(host && strcasestr(origin, host)))
        abort();
    if (guard_allows_key(&guard, authorization) &&
        !(authorization && strstr(authorization, " key")))
        abort();
}

static void check_picture(const char *url)
{
    struct call call = {0};
    struct picture picture = {0};
    json_t *value = json_string(url);
    bool is_read = picture_read((struct field){&call, .value = value}, &picture);
    if (is_read != call_is_well(&call) || (is_read && picture.n_bytes > strlen(url))) abort();
    picture_release(&picture);
    json_decref(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Each part has a block of its own, for ASan to see a read past its end. */
    char *text = strndup((const char *)data, size), *rest = text, *parts[N_PARTS] = {0};
    for (size_t i = 0; i < N_PARTS && rest; i++) parts[i] = strdup(strsep(&rest, "\n"));
    if (parts[PATH]) check_route(parts[METHOD], parts[PATH]);
    check_guard(parts[HOST], parts[ORIGIN], parts[AUTHORIZATION]);
    if (parts[URL]) check_picture(parts[URL]);
    for (size_t i = 0; i < N_PARTS; i++) free(parts[i]);
    free(text);
    return 0;
}
