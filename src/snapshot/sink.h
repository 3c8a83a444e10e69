/* Where a snapshot's bytes go: to a file, to memory, or nowhere, to be counted. The first failure
 * is kept in `status`, and what is put after it is ignored. */
#ifndef BOUGH_SNAPSHOT_SINK_H
#define BOUGH_SNAPSHOT_SINK_H

#include "hub/replace.h"

/* All zeros is one that counts. */
struct sink {
    bough_status status;
    uint64_t n_bytes;
    uint8_t *buffer;
    size_t n_buffered, capacity;
    struct replacement *file;
    struct checksum *checksum;
};

/* Without a file, `buffer` ends up with all `n_bytes`. Release it after a failure too. */
bough_status sink_open(struct sink *sink, struct replacement *file, uint64_t n_bytes);
void sink_release(struct sink *sink);

/* Room for the next bytes, to be filled at once. NULL if they are not needed. */
uint8_t *sink_room(struct sink *sink, size_t n_bytes);

void sink_put(struct sink *sink, const void *bytes, size_t n_bytes);

#define PUT(sink, record) sink_put(sink, &(record), sizeof(record))

static inline void sink_put_u32(struct sink *sink, size_t value)
{
    const uint32_t word = (uint32_t)value;
    PUT(sink, word);
}

/* Ends with the checksum of all that was put. */
bough_status sink_finish(struct sink *sink);

#endif
