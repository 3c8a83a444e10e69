#include "hub/environment.h"

#include "base/alloc.h"
#include "base/util.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"

struct place {
    const char *root, *below;
};

/* The first of the places whose root is set; empty if none is. */
static bough_status first_place(const struct place *places, size_t n, struct path *path)
{
    path->text[0] = '\0';
    for (size_t i = 0; i < n; i++)
        if (places[i].root && *places[i].root)
            return path_format(path, "%s%s", places[i].root, places[i].below);
    return BOUGH_OK;
}

bool environment_flag(const char *name)
{
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *value = getenv(name);
    for (size_t i = 0; value && i < COUNT_OF(yes); i++)
        if (strcasecmp(value, yes[i]) == 0) return true;
    return false;
}

bough_status environment_cache(const bough_pull_options *options, struct path *folder)
{
    const struct place places[] = {{options->cache_dir, ""},
                                   {getenv("BOUGH_CACHE"), ""},
                                   {getenv("XDG_CACHE_HOME"), "/bough"},
                                   {getenv("HOME"), "/.cache/bough"}};
    TRY(first_place(places, COUNT_OF(places), folder));
    if (folder->text[0]) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "there is no folder for the cache; set BOUGH_CACHE or HOME");
}

const char *environment_endpoint(const bough_pull_options *options)
{
    const char *endpoint = options->endpoint ? options->endpoint : getenv("HF_ENDPOINT");
    return endpoint && *endpoint ? endpoint : DEFAULT_ENDPOINT;
}

/* One that has been in a file often has a line break after it. */
static bough_status take_token(struct token *token, const char *text)
{
    const char *spaces = " \t\r\n";
    text += strspn(text, spaces);
    size_t length = 0;
    while (text[length] > ' ' && text[length] < '\x7f') length++;
    if (text[length + strspn(text + length, spaces)])
        return FAIL(BOUGH_EINVAL, "the token in %s has characters that no token has",
                    token->source.text);
    if (length == 0) return BOUGH_OK;
    token->text = mem_printf("%.*s", (int)length, text);
    return token->text ? BOUGH_OK : FAIL_NO_MEMORY();
}

static bough_status take_saved_token(struct token *token)
{
    const struct place places[] = {{getenv("HF_TOKEN_PATH"), ""},
                                   {getenv("HF_HOME"), "/token"},
                                   {getenv("XDG_CACHE_HOME"), "/huggingface/token"},
                                   {getenv("HOME"), "/.cache/huggingface/token"}};
    TRY(first_place(places, COUNT_OF(places), &token->source));
    if (!is_file(token->source.text)) return BOUGH_OK;
    char *text;
    bough_status status = file_read_string(token->source.text, &text);
    if (status == BOUGH_OK) status = take_token(token, text);
    bough_free(text);
    if (status == BOUGH_OK || status == BOUGH_ENOMEM) return status;
    /* Nobody has asked for it, it may be another user's, and most models need none. */
    log_line(BOUGH_LOG_WARNING, "%s; going on without a token", bough_last_error());
    return BOUGH_OK;
}

bough_status environment_token(const bough_pull_options *options, struct token *token)
{
    *token = (struct token){.source = {"the options"}};
    if (options->token) return take_token(token, options->token);
    *token = (struct token){.source = {"HF_TOKEN"}};
    const char *variable = getenv("HF_TOKEN");
    if (variable) TRY(take_token(token, variable));
    if (token->text || environment_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return BOUGH_OK;
    return take_saved_token(token);
}
