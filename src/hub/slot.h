/* One model's folder in the cache. A name in it is given only to what is whole, by a rename, so
 * readers take no lock. Writers hold the lock, and keep their work under the names below. A
 * projector gets its name before its model does, so no failure leaves a model without it. */
#ifndef BOUGH_HUB_SLOT_H
#define BOUGH_HUB_SLOT_H

#include "hub/pull.h"

#define SLOT_SCRATCH "scratch"  /* worthless after a failure or a kill */
#define SLOT_PARTIAL "partial-" /* starts the names of downloads that can be resumed */

/* The projector of the model LABEL.gguf, so named that it is found from the model's path too. */
#define SLOT_PROJECTOR_FORMAT "mmproj-%s.gguf"

struct slot {
    struct path folder;
    int lock_fd; /* -1 while it is not held */
};

/* The slot <cache>/models/NAME, which need not exist. */
bough_status slot_init(struct slot *slot, const bough_pull_options *options, const char *name);

/* Makes the folder, waits for the lock, and clears away a killed pull's scratch. The system drops
 * the lock when its process dies. `item` is for progress reports. */
bough_status slot_lock(struct slot *slot, const char *item, const bough_pull_options *options);
void slot_unlock(struct slot *slot);

/* Imports those of the result's two files that are missing, by way of the slot's scratch. They are
 * in the slot, and the projector's path is emptied if `folder` has none. Needs the lock. */
bough_status slot_import(const struct slot *slot, const char *folder, const struct quant *quant,
                         const bough_pull_options *options, struct pulled *result);

#endif
