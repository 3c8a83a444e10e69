/* A libFuzzer target: the names in a repository's listing, one a line. None that is kept leads out
 * of a folder, and a model and a projector that are chosen are files of their kinds. */
#include "hub/projector.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_path(const char *path)
{
    struct path framed;
    if (path_format(&framed, "/%s/", path) != BOUGH_OK) return;
    if (strstr(framed.text, "/../") || strstr(framed.text, "//")) abort();
}

static void check_choice(const struct listing *listing, const struct quant *quant)
{
    struct model_source source;
    if (listing_choose(listing, "o/r", quant, &source) != BOUGH_OK || !source.gguf) return;
    const char *model = source.gguf->path;
    size_t n_suffix = strlen(source.n_parts ? "-00001-of-00002.gguf" : ".gguf");
    if (is_projector_name(model) || source.stem_length + n_suffix != strlen(model) ||
        (quant && source.quant != quant))
        abort();

    const struct listed_file *projector;
    if (projector_choose(listing, "o/r", model, &projector) != BOUGH_OK || !projector) return;
    if (!is_gguf_name(projector->path) || !is_projector_name(projector->path)) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct listing listing = {0};
    char *text = strndup((const char *)data, size), *rest = text;
    for (const char *path; (path = strsep(&rest, "\n"));)
        if (listing_add(&listing, path, &(struct listed_file){0}) != BOUGH_OK) abort();
    free(text);
    for (size_t i = 0; i < listing.n_files; i++) check_path(listing.files[i].path);
    check_choice(&listing, NULL);
    check_choice(&listing, quant_in_path("Q4_K_M"));
    listing_clear(&listing);
    return 0;
}
