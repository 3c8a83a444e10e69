/* A bias: checked and sorted once, and then only read. */
#include "sample/bias.h"

#include "base/alloc.h"
#include "base/util.h"

#include <float.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct bough_bias {
    atomic_size_t n_holds;
    uint64_t serial;
    int32_t n_vocab;
    size_t n_entries;
    bough_bias_entry entries[];
};

static bough_status check_entry(bough_bias_entry entry, size_t index, int32_t n_vocab)
{
    if (entry.token < 0 || entry.token >= n_vocab)
        return FAIL(BOUGH_EINVAL, "bias entry %zu: token %d is not in the vocabulary of %d", index,
                    entry.token, n_vocab);
    if (isnan(entry.value) || entry.value == INFINITY)
        return FAIL(BOUGH_EINVAL,
                    "bias entry %zu: the value for token %d is %s, and has to be finite or minus "
                    "infinity",
                    index, entry.token, isnan(entry.value) ? "NaN" : "plus infinity");
    return BOUGH_OK;
}

static int by_token(const void *a, const void *b)
{
    const bough_bias_entry *x = a, *y = b;
    return (x->token > y->token) - (x->token < y->token);
}

/* qsort() is not stable, and the order of a token's values decides how their sum is rounded. */
static int by_token_and_value(const void *a, const void *b)
{
    const bough_bias_entry *x = a, *y = b;
    return x->token != y->token ? by_token(a, b) : (x->value > y->value) - (x->value < y->value);
}

/* Makes one entry of each token's run. */
static bough_status add_up_repeats(bough_bias *bias)
{
    bough_bias_entry *entries = bias->entries;
    size_t n_tokens = 0;
    for (size_t i = 0; i < bias->n_entries;) {
        bough_token token = entries[i].token;
        double sum = 0;
        while (i < bias->n_entries && entries[i].token == token) sum += entries[i++].value;
        if (isfinite(sum) && fabs(sum) > FLT_MAX)
            return FAIL(BOUGH_EINVAL, "the bias entries for token %d add up to %g, beyond a float",
                        token, sum);
        entries[n_tokens++] = (bough_bias_entry){token, (float)sum};
    }
    bias->n_entries = n_tokens;
    return BOUGH_OK;
}

bough_status bough_bias_create(const bough_bias_entry *entries, size_t n_entries, int32_t n_vocab,
                               bough_bias **bias)
{
    static atomic_uint_least64_t n_made;
    REQUIRE(bias);
    if (n_entries > 0) REQUIRE(entries);
    if (n_vocab < 1) return FAIL(BOUGH_EINVAL, "n_vocab is %d, and has to be 1 or more", n_vocab);
    for (size_t i = 0; i < n_entries; i++) TRY(check_entry(entries[i], i, n_vocab));

    bough_bias *made = mem_alloc(1, sizeof *made + n_entries * sizeof *entries);
    if (!made) return FAIL_NO_MEMORY();
    atomic_init(&made->n_holds, 1);
    made->n_vocab = n_vocab;
    made->n_entries = n_entries;
    if (n_entries > 0) {
        made->serial = atomic_fetch_add(&n_made, 1) + 1;
        memcpy(made->entries, entries, n_entries * sizeof *entries);
        qsort(made->entries, n_entries, sizeof *entries, by_token_and_value);
    }
    bough_status status = add_up_repeats(made);
    if (status == BOUGH_OK)
        *bias = made;
    else
        bough_free(made);
    return status;
}

bough_bias *bias_retain(bough_bias *bias)
{
    if (bias) atomic_fetch_add(&bias->n_holds, 1);
    return bias;
}

void bough_bias_free(bough_bias *bias)
{
    if (bias && atomic_fetch_sub(&bias->n_holds, 1) == 1) bough_free(bias);
}

uint64_t bias_serial(const bough_bias *bias)
{
    return bias ? bias->serial : 0;
}

const bough_bias_entry *bias_entries(const bough_bias *bias, size_t *n_entries)
{
    static const bough_bias_entry NONE;
    *n_entries = bias ? bias->n_entries : 0;
    return bias ? bias->entries : &NONE;
}

bool bias_bans(const bough_bias *bias, bough_token token)
{
    if (!bias) return false;
    const bough_bias_entry key = {.token = token};
    const bough_bias_entry *entry =
        bsearch(&key, bias->entries, bias->n_entries, sizeof key, by_token);
    return entry && entry->value == -INFINITY;
}

bough_status bias_check_fits(const bough_bias *bias, int32_t n_vocab, int32_t max_entries)
{
    if (!bias) return BOUGH_OK;
    if (bias->n_vocab != n_vocab)
        return FAIL(BOUGH_EINVAL, "the bias is for a vocabulary of %d, not of %d", bias->n_vocab,
                    n_vocab);
    if (bias->n_entries > (size_t)max_entries)
        return FAIL(BOUGH_ELIMIT, "the bias has entries for %zu tokens, and may have at most %d",
                    bias->n_entries, max_entries);
    return BOUGH_OK;
}

bough_status bias_read_max_entries(const char *name, int32_t given, int32_t *max_entries)
{
    if (given < 0) return FAIL(BOUGH_EINVAL, "%s is %d, and cannot be negative", name, given);
    *max_entries = MAX(given, BIAS_LEAST_MAX_ENTRIES);
    return BOUGH_OK;
}
