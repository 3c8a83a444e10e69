/* Tells what kind of thing a model's name is. */
#include "hub/pull.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "hub/projector.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum { MAX_NAME_PART = 96 /* the hub's limit */ };

void bough_pull_options_init(bough_pull_options *options, size_t size)
{
    bough_pull_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

static size_t name_part_length(const char *part)
{
    size_t length = strspn(part, ALPHANUMERIC "._-");
    return strspn(part, ALPHANUMERIC "_") > 0 && length <= MAX_NAME_PART ? length : 0;
}

static bool is_repo_name(const char *name)
{
    size_t n_owner = name_part_length(name);
    if (n_owner == 0 || name[n_owner] != '/') return false;
    if (name[0] == '_') return false; /* the cache keeps such folders for itself */
    const char *repo = name + n_owner + 1;
    return *repo && name_part_length(repo) == strlen(repo) && !ends_with(repo, ".gguf") &&
           !ends_with(repo, ".safetensors");
}

static bough_status add_named_quant(const char *name, const struct quant **quant)
{
    const struct quant *named;
    TRY(quant_parse(name, &named));
    if (*quant && *quant != named)
        return FAIL(BOUGH_EINVAL, "the model's name asks for %s, but the quant option for %s",
                    named->name, (*quant)->name);
    *quant = named;
    return BOUGH_OK;
}

static bough_status pull_name(const char *name, const bough_pull_options *options,
                              struct pulled *result)
{
    const struct quant *quant = NULL;
    if (options->quant) TRY(quant_parse(options->quant, &quant));
    if (!*name) return FAIL(BOUGH_EINVAL, "the model's name is empty");

    struct stat info;
    bool exists = stat(name, &info) == 0;
    int cause = errno;
    if (exists && !S_ISDIR(info.st_mode)) {
        TRY(path_format(&result->model, "%s", name));
        return result->wants_projector ? projector_beside(name, &result->projector) : BOUGH_OK;
    }

    const char *colon = exists ? NULL : strrchr(path_last_part(name), ':');
    size_t length = colon ? (size_t)(colon - name) : strlen(name);
    while (exists && length > 1 && name[length - 1] == '/') length--;
    struct path base;
    TRY(path_format(&base, "%.*s", (int)length, name));
    bool local = is_folder(base.text);
    if (!local && !is_repo_name(base.text)) {
        errno = cause;
        if (cause != ENOENT && cause != ENOTDIR) return FAIL_FILE("open", name);
        return FAIL(BOUGH_ENOTFOUND, "%s: no such file or folder, and not a hub's owner/repo",
                    name);
    }
    if (colon) TRY(add_named_quant(colon + 1, &quant));
    return (local ? pull_folder : pull_repo)(base.text, quant, options, result);
}

static bough_status pull(const char *name, const bough_pull_options *options, bool wants_projector,
                         char **path)
{
    REQUIRE(name);
    REQUIRE(path);
    *path = NULL;
    bough_pull_options settings;
    bough_pull_options_init(&settings, sizeof settings);
    TRY(sized_read(&settings, sizeof settings, options, "bough_pull_options"));

    struct pulled result = {.wants_projector = wants_projector};
    TRY(pull_name(name, &settings, &result));
    const char *found = wants_projector ? result.projector.text : result.model.text;
    if (!*found) return BOUGH_OK;
    *path = mem_printf("%s", found);
    return *path ? BOUGH_OK : FAIL_NO_MEMORY();
}

bough_status bough_pull(const char *name, const bough_pull_options *options, char **path)
{
    return pull(name, options, false, path);
}

bough_status bough_pull_projector(const char *name, const bough_pull_options *options, char **path)
{
    return pull(name, options, true, path);
}
