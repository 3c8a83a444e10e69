/* A repository's slot holds
 *   QUANT.gguf    a model
 *   QUANT/        a model in parts: QUANT-00001-of-0000N.gguf and so on
 *   mmproj-QUANT.gguf   its projector: an import, or a link to projectors/FINGERPRINT.gguf, since
 *                 models of several quants can share a download
 *   text-only     says that the repository has no projector. With neither, the hub has to be asked
 *   default       a link to the repository's only GGUF, when that was taken for want of the default
 *   source/       the safetensors and their description, once they have been imported
 *   partial-WHAT-FINGERPRINT/   a download; the fingerprint keeps versions from being mixed */
#include "hub/import.h"
#include "hub/projector.h"
#include "hub/pull.h"
#include "hub/repo.h"
#include "hub/safetensors.h"
#include "hub/slot.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_LINK "default"
#define PROJECTORS "projectors"
#define SOURCE "source"
#define TEXT_ONLY "text-only"

struct pull {
    const char *name;
    const struct quant *quant; /* as asked for, so maybe NULL */
    const bough_pull_options *options;
    struct slot slot;
    struct repo repo;
    struct pulled *result;
};

static bough_status in_slot(const struct pull *pull, struct path *path, const char *name,
                            const char *suffix)
{
    return path_format(path, "%s/%s%s", pull->slot.folder.text, name, suffix);
}

/* Sets the result if the slot has a model under this label. */
static bool find_model(struct pull *pull, const char *label)
{
    struct path parts;
    if (in_slot(pull, &pull->result->model, label, ".gguf") != BOUGH_OK) return false;
    if (is_file(pull->result->model.text)) return true;
    DIR *entries = in_slot(pull, &parts, label, "") == BOUGH_OK ? opendir(parts.text) : NULL;
    if (!entries) return false;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(entries));)
        found = strstr(entry->d_name, "-00001-of-") &&
                path_format(&pull->result->model, "%s/%s", parts.text, entry->d_name) == BOUGH_OK;
    closedir(entries);
    return found;
}

static bool find_asked_model(struct pull *pull)
{
    if (find_model(pull, (pull->quant ? pull->quant : default_quant())->name)) return true;
    struct path link, target = {""};
    return !pull->quant && in_slot(pull, &link, DEFAULT_LINK, "") == BOUGH_OK &&
           readlink(link.text, target.text, sizeof target.text - 1) > 0 &&
           in_slot(pull, &pull->result->model, target.text, "") == BOUGH_OK &&
           is_file(pull->result->model.text);
}

static bough_status name_projector(struct pull *pull, const char *label)
{
    return path_format(&pull->result->projector, "%s/" SLOT_PROJECTOR_FORMAT,
                       pull->slot.folder.text, label);
}

/* Sets the result if the slot has all that is wanted. */
static bool find_cached(struct pull *pull)
{
    struct pulled *result = pull->result;
    if (!find_asked_model(pull)) return false;
    if (!result->wants_projector) return true;

    struct path label, marker;
    const char *name = result->model.text + strlen(pull->slot.folder.text) + 1;
    if (path_format(&label, "%.*s", (int)strcspn(name, "./"), name) == BOUGH_OK &&
        name_projector(pull, label.text) == BOUGH_OK && is_file(result->projector.text))
        return true;
    result->projector.text[0] = '\0';
    return in_slot(pull, &marker, TEXT_ONLY, "") == BOUGH_OK && is_file(marker.text);
}

/* The marker only saves a request, so a failure to write it is none of the pull's. */
static void mark_text_only(const struct pull *pull, bool text_only)
{
    struct path marker;
    if (in_slot(pull, &marker, TEXT_ONLY, "") != BOUGH_OK) return;
    if (!text_only) {
        path_remove(marker.text);
        return;
    }
    FILE *file = fopen(marker.text, "we");
    if (file) fclose(file);
}

static bough_status make_link(const char *target, const char *link)
{
    path_remove(link);
    return symlink(target, link) == 0 ? BOUGH_OK : FAIL_FILE("create", link);
}

/* Makes the folder for downloading `what`, and drops those for other versions of it. */
static bough_status open_partial(const struct pull *pull, const char *what, const char *stem,
                                 struct path *partial)
{
    char fingerprint[FINGERPRINT_BYTES];
    listing_fingerprint(&pull->repo.listing, stem, fingerprint);
    struct path prefix;
    TRY(path_format(&prefix, SLOT_PARTIAL "%s-", what));
    TRY(in_slot(pull, partial, prefix.text, fingerprint));
    folder_sweep(pull->slot.folder.text, prefix.text, path_last_part(partial->text));
    return folder_make(partial->text);
}

static bough_status rename_folder(const char *from, const char *to)
{
    path_remove(to); /* what is left of one that the user has taken files from */
    return rename(from, to) == 0 ? BOUGH_OK : FAIL_FILE("create", to);
}

/* A file that isn't a GGUF, such as a proxy's page, is removed. */
static bough_status download_gguf(struct pull *pull, const char *file, const char *path)
{
    TRY(repo_download(&pull->repo, file, path));
    int fd;
    uint64_t size;
    char magic[4] = "";
    TRY(file_open(path, &fd, &size));
    bough_status status = size < sizeof magic ? BOUGH_OK : file_read_at(fd, path, 0, magic, 4);
    close(fd);
    if (status != BOUGH_OK || memcmp(magic, "GGUF", sizeof magic) == 0) return status;
    path_remove(path);
    return FAIL(BOUGH_EFORMAT, "%s: %s is not a GGUF file", pull->name, file);
}

/* Downloads a GGUF that is one file by way of `partial`, which it then removes. */
static bough_status download_whole(struct pull *pull, const char *file, const char *partial,
                                   const char *final)
{
    struct path path;
    TRY(path_format(&path, "%s/%s", partial, path_last_part(final)));
    TRY(download_gguf(pull, file, path.text));
    TRY(file_publish(path.text, final));
    path_remove(partial);
    return BOUGH_OK;
}

static bough_status download_projector(struct pull *pull, const char *file, const char *link)
{
    char fingerprint[FINGERPRINT_BYTES];
    listing_fingerprint(&pull->repo.listing, file, fingerprint);
    struct path target, final, folder, partial;
    TRY(path_format(&target, PROJECTORS "/%s.gguf", fingerprint));
    TRY(in_slot(pull, &final, target.text, ""));
    if (!is_file(final.text)) {
        TRY(in_slot(pull, &folder, PROJECTORS, ""));
        TRY(folder_make(folder.text));
        TRY(open_partial(pull, "mmproj", file, &partial));
        TRY(download_whole(pull, file, partial.text, final.text));
    }
    return make_link(target.text, link);
}

/* Sets the result's projector, and `*text_only` if the repository has none. */
static bough_status get_projector(struct pull *pull, const struct model_source *source,
                                  const char *label, bool *text_only)
{
    const struct listed_file *file;
    bough_status status =
        projector_choose(&pull->repo.listing, pull->name, source->gguf->path, &file);
    *text_only = status == BOUGH_OK && !file;
    if (!*text_only) mark_text_only(pull, false);
    TRY(name_projector(pull, label));
    char *link = pull->result->projector.text;
    if (file) return download_projector(pull, file->path, link);

    path_remove(link); /* that of an older version, whose model the user has removed */
    link[0] = '\0';
    if (status == BOUGH_OK || pull->result->wants_projector) return status;
    /* The model is still good for text. */
    log_line(BOUGH_LOG_WARNING, "%s", bough_last_error());
    return BOUGH_OK;
}

static bough_status download_model(struct pull *pull, const struct model_source *source,
                                   const char *label)
{
    struct path stem, partial, file, path, final;
    TRY(path_format(&stem, "%.*s", (int)source->stem_length, source->gguf->path));
    TRY(open_partial(pull, label, stem.text, &partial));
    if (source->n_parts == 0) {
        TRY(in_slot(pull, &final, label, ".gguf"));
        return download_whole(pull, source->gguf->path, partial.text, final.text);
    }
    for (unsigned part = 1, n = source->n_parts; part <= n; part++) {
        TRY(path_format(&file, "%s" GGUF_PART_FORMAT, stem.text, part, n));
        TRY(path_format(&path, "%s/%s" GGUF_PART_FORMAT, partial.text, label, part, n));
        TRY(download_gguf(pull, file.text, path.text));
    }
    TRY(in_slot(pull, &final, label, ""));
    return rename_folder(partial.text, final.text);
}

static bough_status get_gguf(struct pull *pull, const struct model_source *source)
{
    const char *label = source->quant ? source->quant->name : "model";
    bool text_only;
    TRY(get_projector(pull, source, label, &text_only));
    if (!find_model(pull, label)) {
        TRY(download_model(pull, source, label));
        if (!find_model(pull, label)) return FAIL_FILE("find", pull->result->model.text);
    }
    mark_text_only(pull, text_only);
    if (pull->quant || source->quant == default_quant()) return BOUGH_OK;

    struct path link;
    TRY(in_slot(pull, &link, DEFAULT_LINK, ""));
    return make_link(pull->result->model.text + strlen(pull->slot.folder.text) + 1, link.text);
}

static bough_status download_into(struct pull *pull, const char *file, const char *folder)
{
    struct path path, parent;
    TRY(path_format(&path, "%s/%s", folder, file));
    TRY(path_format(&parent, "%.*s", (int)(path_last_part(path.text) - path.text - 1), path.text));
    TRY(folder_make(parent.text));
    return repo_download(&pull->repo, file, path.text);
}

/* The small files come first, so that a refusal comes before the weights. */
static bough_status download_source(struct pull *pull, const struct quant *quant,
                                    const char *folder, bool *needs_weights)
{
    const struct listing *listing = &pull->repo.listing;
    TRY(download_into(pull, import_description_files[0], folder));
    bool has_projector;
    TRY(import_check_architecture(folder, quant, &has_projector));
    for (const char *const *file = import_description_files + 1; *file; file++)
        if (listing_find(listing, *file)) TRY(download_into(pull, *file, folder));
    TRY(import_check_description(folder, IMPORT_MODEL));
    if (has_projector) TRY(import_check_description(folder, IMPORT_PROJECTOR));

    /* A model that is here already lacks no more than the news that it has no projector. */
    *needs_weights = has_projector || !find_model(pull, quant->name);
    if (!*needs_weights) return BOUGH_OK;

    if (!listing_find(listing, SAFETENSORS_FILE))
        TRY(download_into(pull, SAFETENSORS_INDEX, folder));
    json_t *shards;
    TRY(safetensors_list_shards(folder, &shards));
    bough_status status = BOUGH_OK;
    for (void *at = json_object_iter(shards); at && status == BOUGH_OK;
         at = json_object_iter_next(shards, at))
        status = download_into(pull, json_object_iter_key(at), folder);
    json_decref(shards);
    return status;
}

static bough_status import_from(struct pull *pull, const char *folder, const struct quant *quant)
{
    TRY(in_slot(pull, &pull->result->model, quant->name, ".gguf"));
    TRY(name_projector(pull, quant->name));
    TRY(slot_import(&pull->slot, folder, quant, pull->options, pull->result));
    mark_text_only(pull, !pull->result->projector.text[0]);
    return BOUGH_OK;
}

/* The user knows the repository's name, and not the folder that its files were put in. */
static void blame_repo(const struct pull *pull, const char *folder)
{
    if (starts_with(bough_last_error(), folder))
        error_set("%s%s", pull->name, bough_last_error() + strlen(folder));
}

static bool has_hashes(const struct listing *listing)
{
    for (size_t i = 0; i < listing->n_files; i++)
        if (listing->files[i].version_is_sha256) return true;
    return false;
}

static bough_status get_safetensors(struct pull *pull, const struct quant *quant)
{
    struct path partial, source;
    TRY(open_partial(pull, SOURCE, NULL, &partial));
    bool needs_weights = true, is_new = !find_model(pull, quant->name);
    bough_status status = download_source(pull, quant, partial.text, &needs_weights);
    bool verified = status == BOUGH_OK && has_hashes(&pull->repo.listing);
    if (status == BOUGH_OK) status = import_from(pull, partial.text, quant);
    if (status != BOUGH_OK) blame_repo(pull, partial.text);
    /* Without a hash, damage may have come in transit, and would then be kept for ever. */
    if (status == BOUGH_EFORMAT && !verified) path_remove(partial.text);
    if (!needs_weights) path_remove(partial.text);
    /* A request to stop that comes while quantising still leaves the model. */
    bool finished = status == BOUGH_OK || (is_new && find_model(pull, quant->name));
    if (!needs_weights || !finished) return status;
    TRY(in_slot(pull, &source, SOURCE, ""));
    TRY(rename_folder(partial.text, source.text));
    return status;
}

/* Sets `*done` unless the hub has to be asked. */
static bough_status pull_offline(struct pull *pull, bool *done)
{
    const struct quant *quant = pull->quant ? pull->quant : default_quant();
    struct path source;
    TRY(in_slot(pull, &source, SOURCE, ""));
    *done = find_cached(pull);
    if (*done || !is_folder(source.text) || quant->method == QUANT_DOWNLOAD) return BOUGH_OK;
    if (pull->slot.lock_fd < 0) TRY(slot_lock(&pull->slot, pull->name, pull->options));
    bough_status status = find_cached(pull) ? BOUGH_OK : import_from(pull, source.text, quant);
    *done = status != BOUGH_ENOTFOUND; /* the user has removed the weights to save room */
    return *done ? status : BOUGH_OK;
}

static bough_status pull_online(struct pull *pull)
{
    /* The listing comes before the lock, so that a mistyped name leaves nothing in the cache. */
    struct model_source source;
    TRY(repo_open(&pull->repo, pull->name, pull->options));
    TRY(listing_choose(&pull->repo.listing, pull->name, pull->quant, &source));
    if (pull->slot.lock_fd < 0) {
        TRY(slot_lock(&pull->slot, pull->name, pull->options));
        bool done;
        TRY(pull_offline(pull, &done)); /* with what another pull has left meanwhile */
        if (done) return BOUGH_OK;
    }
    return source.gguf ? get_gguf(pull, &source) : get_safetensors(pull, source.quant);
}

bough_status pull_repo(const char *name, const struct quant *quant,
                       const bough_pull_options *options, struct pulled *result)
{
    struct pull pull = {.name = name, .quant = quant, .options = options, .result = result};
    TRY(slot_init(&pull.slot, options, name));
    bool done;
    bough_status status = pull_offline(&pull, &done);
    if (status == BOUGH_OK && !done) {
        status = pull_online(&pull);
        repo_close(&pull.repo);
    }
    slot_unlock(&pull.slot);
    return status;
}
