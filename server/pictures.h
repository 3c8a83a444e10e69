/* Pictures from data URLs. A chat sends them again with every turn, so the latest stay encoded. */
#ifndef SERVER_PICTURES_H
#define SERVER_PICTURES_H

#include "fields.h"

enum { MAX_PICTURES = 64 }; /* in one request */

struct picture_cache;

struct picture_cache *picture_cache_create(void);
void picture_cache_free(struct picture_cache *cache);

/* Starts zeroed. Release it after a failure too. */
struct picture {
    struct field_name name;
    unsigned char *file; /* until it is encoded */
    size_t n_bytes;
    struct encoded *encoded;
    bough_image_info info; /* of that */
};

/* Takes the file out of a data URL. Any other URL is refused: the server fetches nothing. */
bool picture_read(struct field url, struct picture *picture);

/* Runs the projector on it, unless the cache has it. */
bool picture_encode(struct call *call, struct picture *picture);

void picture_release(struct picture *picture);

#endif
