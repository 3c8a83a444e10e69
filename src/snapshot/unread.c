/* Taking bytes off the front of a section, and never more than it has. */
#include "snapshot/snapshot.h"

#include <string.h>

bough_status unread_take(struct unread *rest, uint64_t count, uint64_t size, const uint8_t **items)
{
    if (size > 0 && count > rest->n_bytes / size) return MALFORMED("it ends too soon");
    *items = rest->at;
    rest->at += count * size;
    rest->n_bytes -= count * size;
    return BOUGH_OK;
}

bough_status unread_copy(struct unread *rest, void *record, size_t n_bytes)
{
    const uint8_t *bytes;
    TRY(unread_take(rest, 1, n_bytes, &bytes));
    memcpy(record, bytes, n_bytes);
    return BOUGH_OK;
}

bough_status unread_count(struct unread *rest, size_t least_bytes_each, uint32_t *count)
{
    const uint8_t *items;
    TRY(READ(rest, *count));
    return unread_take(&(struct unread){rest->at, rest->n_bytes}, *count, least_bytes_each, &items);
}

bough_status unread_string(struct unread *rest, const char **string)
{
    const uint8_t *bytes;
    TRY(unread_take(rest, strnlen((const char *)rest->at, rest->n_bytes) + 1, 1, &bytes));
    *string = (const char *)bytes;
    return BOUGH_OK;
}
