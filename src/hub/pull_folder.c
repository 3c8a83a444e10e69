/* A local folder has the slot _folders/NAME-HASH, which holds version-FINGERPRINT/QUANT.gguf
 * and any projector. */
#include "hub/import.h"
#include "hub/listing.h"
#include "hub/projector.h"
#include "hub/pull.h"
#include "hub/slot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define VERSION_PREFIX "version-"

static bough_status find_slot(const char *folder, const bough_pull_options *options,
                              struct slot *slot)
{
    struct path real, name;
    if (!realpath(folder, real.text)) return FAIL_FILE("open", folder);
    TRY(path_format(&name, "_folders/%.64s-%016" PRIx64, path_last_part(real.text),
                    (uint64_t)XXH3_64bits(real.text, strlen(real.text))));
    return slot_init(slot, options, name.text);
}

static bool is_cached(const struct pulled *result)
{
    const char *projector = result->projector.text;
    return is_file(result->model.text) &&
           (!result->wants_projector || !*projector || is_file(projector));
}

static bough_status import_cached(const char *folder, const struct listing *listing,
                                  const struct quant *quant, const bough_pull_options *options,
                                  struct pulled *result)
{
    struct slot slot;
    TRY(find_slot(folder, options, &slot));
    char fingerprint[FINGERPRINT_BYTES];
    listing_fingerprint(listing, NULL, fingerprint);
    struct path version;
    TRY(path_format(&version, "%s/" VERSION_PREFIX "%s", slot.folder.text, fingerprint));
    TRY(path_format(&result->model, "%s/%s.gguf", version.text, quant->name));
    bool has_projector;
    TRY(import_check_architecture(folder, quant, &has_projector));
    if (has_projector)
        TRY(path_format(&result->projector, "%s/" SLOT_PROJECTOR_FORMAT, version.text,
                        quant->name));
    if (is_cached(result)) return BOUGH_OK;

    bough_status status = slot_lock(&slot, folder, options);
    if (status == BOUGH_OK && !is_cached(result)) {
        status = folder_make(version.text);
        if (status == BOUGH_OK) status = slot_import(&slot, folder, quant, options, result);
        if (status == BOUGH_OK)
            folder_sweep(slot.folder.text, VERSION_PREFIX, path_last_part(version.text));
        else
            remove(version.text); /* if it is empty */
    }
    slot_unlock(&slot);
    return status;
}

bough_status pull_folder(const char *folder, const struct quant *quant,
                         const bough_pull_options *options, struct pulled *result)
{
    struct listing listing = {0};
    struct model_source source;
    bough_status status = listing_add_folder(&listing, folder);
    if (status == BOUGH_OK) status = listing_choose(&listing, folder, quant, &source);
    if (status == BOUGH_OK)
        status = source.gguf ? path_format(&result->model, "%s/%s", folder, source.gguf->path)
                             : import_cached(folder, &listing, source.quant, options, result);
    if (status == BOUGH_OK && source.gguf && result->wants_projector)
        status = projector_beside(result->model.text, &result->projector);
    listing_clear(&listing);
    return status;
}
