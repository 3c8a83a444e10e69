/* The functions of ggml that the kernels' tests call, passed on to with_ggml. */
#include "kernels/tiers/ggml_link.h"

#include <err.h>
#include <pthread.h>
#include <string.h>

static void ask(struct request request, const void *in, size_t in_bytes, void *out,
                size_t out_bytes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!link_send(LINK_DESCRIPTOR, &request, sizeof request) ||
        !link_send(LINK_DESCRIPTOR, in, in_bytes) || !link_receive(LINK_DESCRIPTOR, out, out_bytes))
        errx(1, "no answer from with_ggml");
    pthread_mutex_unlock(&lock);
}

/* ggml's dequantisers are not told their type, so each of the 64 that there is room for gets its
 * own function, with the number in octal. */
#define EIGHT(X, high)                                                                             \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define TYPES(X)                                                                                   \
    EIGHT(X, 00)                                                                                   \
    EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)

#define DEFINE(type)                                                                               \
    static void to_float_##type(const void *row, float *out, int64_t n)                            \
    {                                                                                              \
        ask((struct request){ASK_TO_FLOAT, type, 1, n}, row, ggml_row_size(type, n), out,          \
            n * sizeof *out);                                                                      \
    }
TYPES(DEFINE)

#define ENTRY(type) {.to_float = to_float_##type},
static struct ggml_type_traits known[] = {TYPES(ENTRY)};
static struct traits answers[GGML_TYPE_COUNT];

_Static_assert(GGML_TYPE_COUNT <= sizeof known / sizeof *known, "a type has no function");

/* The tests ask about a type before they give it to their threads. */
const struct ggml_type_traits *ggml_get_type_traits(enum ggml_type type)
{
    if (!known[type].type_name) {
        ask((struct request){ASK_TRAITS, .type = type}, "", 0, &answers[type], sizeof *answers);
        known[type].type_name = answers[type].name;
        known[type].blck_size = answers[type].block_length;
        known[type].type_size = (size_t)answers[type].block_bytes;
    }
    return &known[type];
}

const char *ggml_type_name(enum ggml_type type)
{
    return ggml_get_type_traits(type)->type_name;
}

int64_t ggml_blck_size(enum ggml_type type)
{
    return ggml_get_type_traits(type)->blck_size;
}

size_t ggml_row_size(enum ggml_type type, int64_t ne)
{
    return (size_t)(ne / ggml_blck_size(type)) * ggml_get_type_traits(type)->type_size;
}

size_t ggml_quantize_chunk(enum ggml_type type, const float *src, void *dst, int64_t start,
                           int64_t nrows, int64_t n_per_row, const float *imatrix)
{
    if (start || imatrix) errx(1, "with_ggml takes no start and no importance matrix");
    size_t n_bytes = nrows * ggml_row_size(type, n_per_row);
    ask((struct request){ASK_QUANTISE, type, nrows, n_per_row}, src,
        nrows * n_per_row * sizeof *src, dst, n_bytes);
    return n_bytes;
}

/* These two are called a million times, one value at a time, so the compiler's stand in. */
float ggml_fp16_to_fp32(ggml_fp16_t bits)
{
    __fp16 half;
    memcpy(&half, &bits, sizeof half);
    return half;
}

ggml_fp16_t ggml_fp32_to_fp16(float value)
{
    __fp16 half = value;
    ggml_fp16_t bits;
    memcpy(&bits, &half, sizeof bits);
    return bits;
}
