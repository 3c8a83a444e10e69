#include "pictures.h"

#include "compute.h"

#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_CACHED_BYTES ((size_t)256 << 20)

struct encoded {
    atomic_size_t n_holders;
    unsigned char digest[SHA256_DIGEST_LENGTH]; /* of the file */
    bough_image *image;
    size_t n_bytes;
};

/* It is used inside compute() alone, so it needs no lock. */
struct picture_cache {
    struct encoded *entries[MAX_PICTURES]; /* the latest to be used is first */
    size_t n_entries, n_bytes;
};

static void let_go(struct encoded *encoded)
{
    if (!encoded || --encoded->n_holders > 0) return;
    bough_image_free(encoded->image);
    free(encoded);
}

struct picture_cache *picture_cache_create(void)
{
    return calloc(1, sizeof(struct picture_cache));
}

void picture_cache_free(struct picture_cache *cache)
{
    for (size_t i = 0; cache && i < cache->n_entries; i++) let_go(cache->entries[i]);
    free(cache);
}

/* The caller gets the cache's hold on it. */
static struct encoded *take_out(struct picture_cache *cache, size_t index)
{
    struct encoded *encoded = cache->entries[index];
    for (size_t i = index + 1; i < cache->n_entries; i++) cache->entries[i - 1] = cache->entries[i];
    cache->n_entries--;
    cache->n_bytes -= encoded->n_bytes;
    return encoded;
}

static void put_first(struct picture_cache *cache, struct encoded *encoded)
{
    while (cache->n_entries == MAX_PICTURES ||
           (cache->n_entries > 0 && cache->n_bytes + encoded->n_bytes > MAX_CACHED_BYTES))
        let_go(take_out(cache, cache->n_entries - 1));
    for (size_t i = cache->n_entries++; i > 0; i--) cache->entries[i] = cache->entries[i - 1];
    cache->entries[0] = encoded;
    cache->n_bytes += encoded->n_bytes;
    encoded->n_holders++;
}

static bool decode_base64(const char *letters, size_t n_letters, struct picture *picture)
{
    EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
    int n_first = 0, n_last = 0;
    if (context) EVP_DecodeInit(context);
    bool good = context && n_letters <= INT_MAX &&
                EVP_DecodeUpdate(context, picture->file, &n_first, (const unsigned char *)letters,
                                 (int)n_letters) >= 0 &&
                EVP_DecodeFinal(context, picture->file + n_first, &n_last) >= 0;
    EVP_ENCODE_CTX_free(context);
    picture->n_bytes = (size_t)n_first + (size_t)n_last;
    return good;
}

bool picture_read(struct field url, struct picture *picture)
{
    static const char scheme[] = "data:", mark[] = ";base64";
    const char *text;
    if (!field_string(field_need(url), &text)) return false;
    picture->name = field_name(&url);
    if (strncasecmp(text, scheme, strlen(scheme)) != 0)
        return field_refuse(url, "has to be a data URL; the server fetches nothing");
    size_t n_head = strcspn(text, ",");
    if (!text[n_head] || n_head < strlen(mark) ||
        strncasecmp(text + n_head - strlen(mark), mark, strlen(mark)) != 0)
        return field_refuse(url, "has to read data:image/png;base64,... or the like");

    size_t n_letters = strlen(text + n_head + 1);
    picture->file = malloc(n_letters + 1);
    if (!picture->file) return call_out_of_memory(url.call);
    return decode_base64(text + n_head + 1, n_letters, picture) ||
           field_refuse(url, "is not valid base64");
}

static struct encoded *encode_anew(struct call *call, const struct picture *picture,
                                   const unsigned char *digest)
{
    struct encoded *encoded = calloc(1, sizeof *encoded);
    if (!encoded) {
        call_out_of_memory(call);
        return NULL;
    }
    encoded->n_holders = 1;
    memcpy(encoded->digest, digest, sizeof encoded->digest);
    bough_image_info info;
    bough_status status = bough_image_encode(call->server->models.projector, picture->file,
                                             picture->n_bytes, &encoded->image);
    if (status == BOUGH_OK) status = bough_image_get_info(encoded->image, &info, sizeof info);
    if (status != BOUGH_OK) {
        call_check(call, picture->name.text, status, NULL);
        let_go(encoded);
        return NULL;
    }
    for (size_t i = 0; i < info.n_segments; i++)
        encoded->n_bytes += info.segments[i].n * info.segments[i].width * sizeof(float);
    return encoded;
}

static void find_or_encode(struct call *call, void *user)
{
    struct picture *picture = user;
    struct picture_cache *cache = call->server->pictures;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!SHA256(picture->file, picture->n_bytes, digest)) {
        call_out_of_memory(call);
        return;
    }
    size_t i = 0;
    while (i < cache->n_entries && memcmp(cache->entries[i]->digest, digest, sizeof digest) != 0)
        i++;
    picture->encoded =
        i < cache->n_entries ? take_out(cache, i) : encode_anew(call, picture, digest);
    if (picture->encoded) put_first(cache, picture->encoded);
}

bool picture_encode(struct call *call, struct picture *picture)
{
    if (!compute(call, find_or_encode, picture)) return false;
    free(picture->file);
    picture->file = NULL;
    bough_image_get_info(picture->encoded->image, &picture->info, sizeof picture->info);
    return true;
}

void picture_release(struct picture *picture)
{
    free(picture->file);
    let_go(picture->encoded);
}
