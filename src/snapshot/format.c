#include "snapshot/format.h"

#include "base/utf8.h"
#include "base/util.h"

#include <xxhash.h>

size_t snapshot_name_length(const char *name, size_t n_bytes)
{
    size_t at = 0, end = MIN(n_bytes, (size_t)MAX_NAME_BYTES);
    for (size_t length; at < end; at += length) {
        if (utf8_next(name + at, end - at, &length) != UTF8_WHOLE) break;
        uint32_t character = utf8_code_point(name + at, length);
        if (character < 0x20 || (character >= 0x7F && character < 0xA0)) break;
    }
    return at;
}

uint64_t snapshot_head_checksum(const struct file_head *head)
{
    return XXH3_64bits(head, offsetof(struct file_head, checksum));
}
