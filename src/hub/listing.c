#include "hub/listing.h"

#include "base/alloc.h"
#include "hub/files.h"
#include "hub/import.h"
#include "hub/safetensors.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { MAX_FILES = 100000, MAX_NAMES_SHOWN = 30 };

bough_status listing_add(struct listing *listing, const char *path, const struct listed_file *file)
{
    if (!path_stays_inside(path)) return BOUGH_OK;
    if (listing->n_files == MAX_FILES)
        return FAIL(BOUGH_ELIMIT, "the model has more than %d files", MAX_FILES);
    TRY(RESERVE(listing->files, listing->capacity, listing->n_files + 1));
    char *copy = mem_printf("%s", path);
    if (!copy) return FAIL_NO_MEMORY();
    listing->files[listing->n_files] = *file;
    listing->files[listing->n_files++].path = copy;
    return BOUGH_OK;
}

static bough_status add_if_file(struct listing *listing, DIR *folder, const char *path)
{
    struct stat info;
    if (fstatat(dirfd(folder), path, &info, 0) != 0 || !S_ISREG(info.st_mode)) return BOUGH_OK;
    struct listed_file file = {.size = (uint64_t)info.st_size};
    snprintf(file.version, sizeof file.version, "%jd.%ld", (intmax_t)info.st_mtim.tv_sec,
             info.st_mtim.tv_nsec);
    return listing_add(listing, path, &file);
}

bough_status listing_add_folder(struct listing *listing, const char *folder)
{
    DIR *entries = opendir(folder);
    if (!entries) return FAIL_FILE("open", folder);
    bough_status status = BOUGH_OK;
    for (struct dirent *entry; status == BOUGH_OK && (entry = readdir(entries));)
        status = add_if_file(listing, entries, entry->d_name);
    for (const char *const *path = import_description_files; status == BOUGH_OK && *path; path++)
        if (strchr(*path, '/')) status = add_if_file(listing, entries, *path);
    closedir(entries);
    return status;
}

void listing_clear(struct listing *listing)
{
    for (size_t i = 0; i < listing->n_files; i++) bough_free(listing->files[i].path);
    bough_free(listing->files);
    *listing = (struct listing){0};
}

const struct listed_file *listing_find(const struct listing *listing, const char *path)
{
    for (size_t i = 0; i < listing->n_files; i++)
        if (strcmp(listing->files[i].path, path) == 0) return &listing->files[i];
    return NULL;
}

static bool import_may_read(const char *path)
{
    for (const char *const *name = import_description_files; *name; name++)
        if (strcmp(path, *name) == 0) return true;
    return strstr(path, ".safetensors") && !strchr(path, '/');
}

void listing_fingerprint(const struct listing *listing, const char *prefix,
                         char digits[FINGERPRINT_BYTES])
{
    uint64_t sum = 0;
    for (size_t i = 0; i < listing->n_files; i++) {
        const struct listed_file *file = &listing->files[i];
        if (prefix ? !starts_with(file->path, prefix) : !import_may_read(file->path)) continue;
        uint64_t hash = XXH3_64bits_withSeed(file->path, strlen(file->path), file->size);
        sum += XXH3_64bits_withSeed(file->version, strlen(file->version), hash);
    }
    snprintf(digits, FINGERPRINT_BYTES, "%016" PRIx64, sum);
}

const struct quant *default_quant(void)
{
    return quant_find("q8_0", 4);
}

bool is_gguf_name(const char *path)
{
    return ends_with(path, ".gguf") && path_last_part(path)[0] != '.';
}

bool is_projector_name(const char *path)
{
    return strcasestr(path, "mmproj") || strcasestr(path_last_part(path), "projector");
}

/* An underscore may come before a name but not after one, or Q4_K_M would hold Q4_K, and Q4_0_4_4
 * would hold Q4_0. */
const struct quant *quant_in_path(const char *path)
{
    const struct quant *found = NULL;
    for (const char *word = path; *word;) {
        const struct quant *quant = quant_find(word, strcspn(word, "-./ "));
        if (quant) found = quant;
        word += strcspn(word, "-./ _");
        word += *word != '\0';
    }
    return found;
}

/* False for what is no model's GGUF, and for the later parts of a split one. */
static bool read_gguf_name(const struct listed_file *file, struct model_source *source)
{
    const char *path = file->path, *name = path_last_part(path);
    if (!is_gguf_name(path) || is_projector_name(path)) return false;
    *source = (struct model_source){file, strlen(path) - strlen(".gguf"), 0, quant_in_path(path)};
    /* With a quantisation in its name, it is a model that was made with such a matrix. */
    if (strcasestr(name, "imatrix") && !source->quant) return false;

    size_t n_suffix = strlen("-00001-of-00002.gguf");
    if (strlen(name) <= n_suffix) return true;
    const char *suffix = path + strlen(path) - n_suffix, *digits = "0123456789";
    if (suffix[0] != '-' || strspn(suffix + 1, digits) != 5 || !starts_with(suffix + 6, "-of-") ||
        strspn(suffix + 10, digits) != 5)
        return true;
    source->stem_length = (size_t)(suffix - path);
    source->n_parts = (unsigned)strtoul(suffix + 10, NULL, 10);
    return starts_with(suffix, "-00001") && source->n_parts > 0;
}

/* Counts the models of `quant`, or with NULL all of them, and gives one. Some repositories have the
 * same model both whole and in parts; that counts once. */
static size_t count_ggufs(const struct listing *listing, const struct quant *quant,
                          struct model_source *source)
{
    size_t n = 0;
    for (size_t i = 0; i < listing->n_files; i++) {
        struct model_source next;
        if (!read_gguf_name(&listing->files[i], &next) || (quant && next.quant != quant)) continue;
        bool same = n > 0 && next.stem_length == source->stem_length &&
                    strncmp(next.gguf->path, source->gguf->path, next.stem_length) == 0;
        if (!same || next.n_parts == 0) *source = next;
        n += !same;
    }
    return n;
}

/* Adds the names of those models to the error message. */
static void append_ggufs(const struct listing *listing, const struct quant *quant)
{
    size_t n = 0;
    for (size_t i = 0; i < listing->n_files && n <= MAX_NAMES_SHOWN; i++) {
        struct model_source next;
        if (!read_gguf_name(&listing->files[i], &next) || (quant && next.quant != quant)) continue;
        error_set("%s%s %s", bough_last_error(), n ? "," : "",
                  n < MAX_NAMES_SHOWN ? next.gguf->path : "...");
        n++;
    }
}

bough_status listing_choose(const struct listing *listing, const char *name,
                            const struct quant *quant, struct model_source *source)
{
    const struct quant *wanted = quant ? quant : default_quant();
    size_t n_matches = count_ggufs(listing, wanted, source);
    if (n_matches == 1) return BOUGH_OK;
    size_t n_ggufs = count_ggufs(listing, NULL, source);
    if (n_ggufs == 1 && !quant) return BOUGH_OK;

    *source = (struct model_source){.quant = wanted};
    if (listing_find(listing, SAFETENSORS_FILE) || listing_find(listing, SAFETENSORS_INDEX)) {
        if (listing_find(listing, "config.json")) return BOUGH_OK;
        if (n_ggufs == 0) return FAIL(BOUGH_ENOTFOUND, "%s has no config.json", name);
    }
    if (n_ggufs == 0)
        return FAIL(BOUGH_ENOTFOUND,
                    "%s has no GGUF file and no " SAFETENSORS_FILE "; use a GGUF of this model",
                    name);
    if (n_matches > 1)
        error_set("%s has several %s files; give the path of a local copy of one:", name,
                  wanted->name);
    else
        error_set("%s has no %s file; name the quantisation of one that it has:", name,
                  wanted->name);
    append_ggufs(listing, n_matches > 1 ? wanted : NULL);
    return BOUGH_ENOTFOUND;
}
