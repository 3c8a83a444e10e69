/* One model's folder in the cache. A name in it is given only to what is whole, by a rename, so
 * readers take no lock. Writers hold the lock, and keep their work under the names below. */
#ifndef BOUGH_HUB_SLOT_H
#define BOUGH_HUB_SLOT_H

#include "engine/quant.h"
#include "hub/files.h"

#define SLOT_SCRATCH "scratch"  /* worthless after a failure or a kill */
#define SLOT_PARTIAL "partial-" /* starts the names of downloads that can be resumed */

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

/* Imports `folder` as `path`, which is in the slot, by way of its scratch. Needs the lock. */
bough_status slot_import(const struct slot *slot, const char *folder, const struct quant *quant,
                         const char *path, const bough_pull_options *options);

#endif
