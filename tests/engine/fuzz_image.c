/* Pictures' files. The libraries parse nearly all of them; ours are the callbacks, the search for
 * EXIF data and the turning. */
#include "base/alloc.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Large pictures are only slow. */
static bool is_small(size_t n_bytes, void *user)
{
    (void)user;
    return n_bytes < 1 << 20;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *rgb;
    int32_t width, height;
    mem_set_hook(is_small, NULL);
    if (bough_image_decode(data, size, &rgb, &width, &height) != BOUGH_OK) return 0;
    if (width < 1 || height < 1) abort();
    rgb[(size_t)width * (size_t)height * 3 - 1] = 0; /* for ASan to check */
    bough_free(rgb);
    return 0;
}
