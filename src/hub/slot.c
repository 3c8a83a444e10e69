#include "hub/slot.h"

#include "hub/environment.h"
#include "hub/import.h"
#include "hub/progress.h"
#include "hub/projector.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

bough_status slot_init(struct slot *slot, const bough_pull_options *options, const char *name)
{
    slot->lock_fd = -1;
    struct path cache;
    TRY(environment_cache(options, &cache));
    return path_format(&slot->folder, "%s/models/%s", cache.text, name);
}

bough_status slot_lock(struct slot *slot, const char *item, const bough_pull_options *options)
{
    struct path lock;
    TRY(folder_make(slot->folder.text));
    TRY(path_format(&lock, "%s/lock", slot->folder.text));
    slot->lock_fd = open(lock.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (slot->lock_fd < 0) return FAIL_FILE("create", lock.text);
    while (flock(slot->lock_fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK && errno != EINTR) return FAIL_FILE("lock", lock.text);
        TRY(report(options, BOUGH_PULL_WAIT, item, 0, 0));
        pause_one_tick();
    }
    folder_sweep(slot->folder.text, SLOT_SCRATCH, NULL);
    return BOUGH_OK;
}

void slot_unlock(struct slot *slot)
{
    if (slot->lock_fd >= 0) close(slot->lock_fd);
    slot->lock_fd = -1;
}

static bough_status import_part(const struct slot *slot, const char *folder, enum import_part part,
                                const struct quant *quant, const char *path,
                                const bough_pull_options *options)
{
    struct path scratch;
    TRY(path_format(&scratch, "%s/" SLOT_SCRATCH, slot->folder.text));
    TRY(folder_make(scratch.text));
    bough_status status = import_folder(folder, part, quant, scratch.text, path, options);
    path_remove(scratch.text);
    return status;
}

bough_status slot_import(const struct slot *slot, const char *folder, const struct quant *quant,
                         const bough_pull_options *options, struct pulled *result)
{
    const char *model = result->model.text, *projector = result->projector.text;
    bool has_projector, has_model = is_file(model);
    TRY(import_check_architecture(folder, quant, &has_projector));
    if (!has_projector) result->projector.text[0] = '\0';

    /* A projector without its model may come from another version of the weights. */
    if (has_projector && !(has_model && is_file(projector))) {
        if (!has_model) TRY(import_check_description(folder, IMPORT_MODEL));
        TRY(import_part(slot, folder, IMPORT_PROJECTOR, projector_quant(quant), projector,
                        options));
    }
    if (has_model) return BOUGH_OK;
    bough_status status = import_part(slot, folder, IMPORT_MODEL, quant, model, options);
    if (has_projector && !is_file(model)) path_remove(projector);
    return status;
}
