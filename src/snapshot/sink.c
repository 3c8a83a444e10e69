#include "snapshot/sink.h"

#include "base/alloc.h"

#include <string.h>

#define XXH_INLINE_ALL /* for the size of its state, which then comes from our allocator */
#include <xxhash.h>

enum { FILE_BUFFER_BYTES = 256 << 10 };

struct checksum {
    XXH3_state_t state;
};

_Static_assert(_Alignof(struct checksum) <= CACHE_LINE, "mem_alloc_aligned() is enough");

bough_status sink_open(struct sink *sink, struct replacement *file, uint64_t n_bytes)
{
    *sink = (struct sink){.file = file, .checksum = mem_alloc_aligned(1, sizeof *sink->checksum)};
    if (!sink->checksum || (!file && n_bytes > SIZE_MAX)) return FAIL_NO_MEMORY();
    XXH3_64bits_reset(&sink->checksum->state);
    return RESERVE(sink->buffer, sink->capacity, file ? FILE_BUFFER_BYTES : (size_t)n_bytes);
}

void sink_release(struct sink *sink)
{
    bough_free(sink->checksum);
    bough_free(sink->buffer);
}

static bough_status flush(struct sink *sink)
{
    size_t n_bytes = sink->n_buffered;
    XXH3_64bits_update(&sink->checksum->state, sink->buffer, n_bytes);
    if (!sink->file) return BOUGH_OK;
    sink->n_buffered = 0;
    return replace_write(sink->file, sink->buffer, n_bytes);
}

uint8_t *sink_room(struct sink *sink, size_t n_bytes)
{
    sink->n_bytes += n_bytes;
    if (!sink->buffer || sink->status != BOUGH_OK) return NULL;
    if (sink->file && n_bytes > sink->capacity - sink->n_buffered) sink->status = flush(sink);
    if (sink->status == BOUGH_OK)
        sink->status = RESERVE(sink->buffer, sink->capacity, sink->n_buffered + n_bytes);
    if (sink->status != BOUGH_OK) return NULL;
    sink->n_buffered += n_bytes;
    return sink->buffer + sink->n_buffered - n_bytes;
}

void sink_put(struct sink *sink, const void *bytes, size_t n_bytes)
{
    uint8_t *room = sink_room(sink, n_bytes);
    if (room && n_bytes > 0) memcpy(room, bytes, n_bytes);
}

bough_status sink_finish(struct sink *sink)
{
    TRY(sink->status);
    TRY(flush(sink));
    const uint64_t checksum = XXH3_64bits_digest(&sink->checksum->state);
    if (sink->file) return replace_write(sink->file, &checksum, sizeof checksum);
    PUT(sink, checksum);
    return sink->status;
}
