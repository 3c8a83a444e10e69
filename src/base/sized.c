#include "base/sized.h"

#include "base/error.h"

#include <string.h>

void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
}

void sized_init(void *theirs, size_t their_size, const void *defaults, size_t our_size)
{
    if (!theirs || their_size < sizeof their_size) return;
    sized_write(theirs, their_size, defaults, our_size);
    memcpy(theirs, &their_size, sizeof their_size);
}

bough_status sized_read(void *ours, size_t our_size, const void *theirs, const char *type)
{
    if (theirs) {
        size_t their_size;
        memcpy(&their_size, theirs, sizeof their_size);
        if (their_size < sizeof their_size || their_size > our_size)
            return FAIL(BOUGH_EINVAL, "%s has size %zu, and this library's has %zu: call %s_init()",
                        type, their_size, our_size, type);
        memcpy(ours, theirs, their_size);
    }
    memcpy(ours, &our_size, sizeof our_size);
    return BOUGH_OK;
}
