/* One fast scan takes the maximum of each block of logits. From those comes a floor that no kept
 * token can be under, and only the blocks that reach it are read again, for candidates. With the
 * default settings that is about 40 blocks and as many candidates, whatever the vocabulary.
 * A grammar's mask is applied as the logits are read, and a block that it empties is not read.
 *
 * Candidates stay in token order through every filter. So when rounding moves the logits a little,
 * the draw's boundaries move a little, where a sorted list would swap two near ties outright. */
#include "sample/sampler.h"

#include "base/alloc.h"
#include "base/util.h"
#include "sample/bias.h"
#include "sample/cutoff.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Most arrays have room for the vocabulary, but few of their pages are ever touched. */
struct sampler {
    const struct kernels *kernels;
    size_t n_vocab, n_blocks;

    const float *row;
    const uint32_t *mask; /* may be NULL */
    float *edits;         /* [n_vocab]; a block is copied here from the row at its first edit */
    bool *edited;         /* [n_blocks] */
    float *maxima;        /* [n_blocks], with the edits */
    uint32_t *own_mask;   /* for whole blocks; stands in for `mask` once the row has been opened */

    uint32_t *counts;     /* [n_vocab], occurrences in the penalty window */
    bough_token *counted; /* [n_counted], the tokens whose count is not 0 */
    size_t n_counted;

    /* The candidates. */
    size_t n;
    bough_token *tokens;
    float *logits;  /* finite */
    float *weights; /* in proportion to their probabilities */
    float top;      /* the largest of `logits` */
    float scale;    /* 1 / temperature */
    double total;   /* of `weights` */
    bool is_whole;  /* they are all the tokens, at temperature 1 */

    float *scores;
    struct cutoff_item *scratch;
};

bough_status sampler_create(const struct kernels *kernels, size_t n_vocab, struct sampler **sampler)
{
    struct sampler *s = mem_alloc(1, sizeof *s);
    if (!s) return FAIL_NO_MEMORY();
    size_t n_blocks = DIV_UP(n_vocab, LOGIT_BLOCK);
    *s = (struct sampler){
        .kernels = kernels,
        .n_vocab = n_vocab,
        .n_blocks = n_blocks,
        .edits = mem_alloc_aligned(n_vocab, sizeof *s->edits),
        .edited = mem_alloc(n_blocks, sizeof *s->edited),
        .maxima = mem_alloc_aligned(n_blocks, sizeof *s->maxima),
        .own_mask = mem_alloc_aligned(n_blocks, LOGIT_BLOCK / 8),
        .counts = mem_alloc(n_vocab, sizeof *s->counts),
        .counted = mem_alloc_aligned(n_vocab, sizeof *s->counted),
        .tokens = mem_alloc_aligned(n_vocab, sizeof *s->tokens),
        .logits = mem_alloc_aligned(n_vocab, sizeof *s->logits),
        .weights = mem_alloc_aligned(n_vocab, sizeof *s->weights),
        .scores = mem_alloc_aligned(n_vocab, sizeof *s->scores),
        .scratch = mem_alloc_aligned(n_vocab, sizeof *s->scratch),
    };
    if (!s->edits || !s->edited || !s->maxima || !s->own_mask || !s->counts || !s->counted ||
        !s->tokens || !s->logits || !s->weights || !s->scores || !s->scratch) {
        sampler_free(s);
        return FAIL_NO_MEMORY();
    }
    *sampler = s;
    return BOUGH_OK;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler) return;
    void *owned[] = {sampler->edits,   sampler->edited,  sampler->maxima,  sampler->own_mask,
                     sampler->counts,  sampler->counted, sampler->tokens,  sampler->logits,
                     sampler->weights, sampler->scores,  sampler->scratch, sampler};
    for (size_t i = 0; i < COUNT_OF(owned); i++) bough_free(owned[i]);
}

/* ---- Edits, laid over the row ------------------------------------------------------------ */

static size_t block_length(const struct sampler *s, size_t block)
{
    return MIN(s->n_vocab - block * LOGIT_BLOCK, LOGIT_BLOCK);
}

static const float *block_logits(const struct sampler *s, size_t block)
{
    return (s->edited[block] ? s->edits : s->row) + block * LOGIT_BLOCK;
}

static float *editable(struct sampler *s, bough_token token)
{
    size_t block = (size_t)token / LOGIT_BLOCK, start = block * LOGIT_BLOCK;
    if (!s->edited[block])
        memcpy(s->edits + start, s->row + start, block_length(s, block) * sizeof(float));
    s->edited[block] = true;
    return &s->edits[token];
}

/* Where the stretch of blocks from `first` on that are all edited, or all not, ends. */
static size_t stretch_end(const struct sampler *s, size_t first)
{
    const bool *other = memchr(s->edited + first, !s->edited[first], s->n_blocks - first);
    return other ? (size_t)(other - s->edited) : s->n_blocks;
}

static size_t stretch_length(const struct sampler *s, size_t first, size_t end)
{
    return MIN(end * LOGIT_BLOCK, s->n_vocab) - first * LOGIT_BLOCK;
}

static void make_all_editable(struct sampler *s)
{
    for (size_t first = 0, end; first < s->n_blocks; first = end) {
        end = stretch_end(s, first);
        size_t start = first * LOGIT_BLOCK;
        if (!s->edited[first])
            memcpy(s->edits + start, s->row + start, stretch_length(s, first, end) * sizeof(float));
    }
    memset(s->edited, true, s->n_blocks * sizeof *s->edited);
}

void sampler_begin(struct sampler *sampler, const float *logits, const uint32_t *mask)
{
    sampler->row = logits;
    sampler->mask = mask;
    memset(sampler->edited, 0, sampler->n_blocks * sizeof *sampler->edited);
    while (sampler->n_counted > 0) sampler->counts[sampler->counted[--sampler->n_counted]] = 0;
}

void sampler_bias(struct sampler *sampler, const int32_t *tokens, const float *values, size_t n)
{
    /* Many edits break the row into short stretches, which cost more than one copy of it all. */
    if (n > sampler->n_blocks / 8) make_all_editable(sampler);
    for (size_t i = 0; i < n; i++) {
        float *logit = editable(sampler, tokens[i]);
        *logit = bias_add(*logit, values[i]);
    }
}

void sampler_ban(struct sampler *sampler, bough_token token)
{
    *editable(sampler, token) = -INFINITY;
}

float *sampler_open_row(struct sampler *sampler)
{
    make_all_editable(sampler);
    for (size_t block = 0; block < sampler->n_blocks; block++) {
        const float *values = block_logits(sampler, block);
        uint64_t left = sampler->kernels->reaching(values, block_length(sampler, block), -FLT_MAX);
        left &= mask_bits(mask_from(sampler->mask, block));
        sampler->own_mask[2 * block] = (uint32_t)left;
        sampler->own_mask[2 * block + 1] = (uint32_t)(left >> 32);
    }
    sampler->mask = sampler->own_mask;
    softmax_write_mask(sampler->edits, sampler->mask, sampler->n_vocab);
    return sampler->edits;
}

void sampler_count(struct sampler *sampler, bough_token token)
{
    if (sampler->counts[token]++ == 0) sampler->counted[sampler->n_counted++] = token;
}

static void penalise(struct sampler *s, const bough_sampling *settings)
{
    for (size_t i = 0; i < s->n_counted; i++) {
        bough_token token = s->counted[i];
        float *logit = editable(s, token);
        if (!isfinite(*logit)) continue;
        /* In doubles and clamped: however large a penalty is, it does not ban. */
        double repeat = settings->repeat_penalty;
        double value = *logit > 0 ? *logit / repeat : *logit * repeat;
        value -= s->counts[token] * (double)settings->frequency_penalty;
        value -= settings->presence_penalty;
        *logit = (float)MIN(MAX(value, -FLT_MAX), FLT_MAX);
    }
}

/* ---- From the row to candidates ---------------------------------------------------------- */

static float find_maxima(struct sampler *s)
{
    float top = -INFINITY;
    for (size_t first = 0, end; first < s->n_blocks; first = end) {
        end = stretch_end(s, first);
        size_t n = stretch_length(s, first, end);
        top = fmaxf(top, s->kernels->block_maxima(block_logits(s, first), mask_from(s->mask, first),
                                                  n, s->maxima + first));
    }
    return top;
}

/* The sum of exp(logit - top) over the vocabulary. */
static double row_weight(const struct sampler *s, float top)
{
    double sum = 0;
    for (size_t first = 0, end; first < s->n_blocks; first = end) {
        end = stretch_end(s, first);
        size_t n = stretch_length(s, first, end);
        sum += s->kernels->sum_exp(block_logits(s, first), mask_from(s->mask, first), n, top, NULL);
    }
    return sum;
}

/* Drops the candidates that `cutoff` does not keep. The others' weights are then out of date. */
static void cut(struct sampler *s, const float *scores, const float *weights, struct cutoff cutoff)
{
    size_t n = 0;
    for (size_t i = 0; i < s->n; i++) {
        bool keep = cutoff_keeps(&cutoff, scores[i], weights ? weights[i] : 1);
        s->tokens[n] = s->tokens[i];
        s->logits[n] = s->logits[i];
        n += keep;
    }
    s->n = n;
}

/* Keeps the best candidates until their weights reach `target`. Returns the lowest score kept. */
static float keep_best(struct sampler *s, const float *scores, const float *weights, double target)
{
    struct cutoff cutoff = cutoff_find(scores, weights, s->n, target, s->scratch);
    cut(s, scores, weights, cutoff);
    return cutoff.score;
}

static void gather_block(struct sampler *s, size_t block, float floor)
{
    const float *values = block_logits(s, block);
    uint64_t hits = s->kernels->reaching(values, block_length(s, block), floor);
    hits &= mask_bits(mask_from(s->mask, block));
    size_t n = s->n;
    /* With no filter most of a block is wanted, which shows in bits that are side by side. */
    if ((hits & hits >> 1 & hits >> 2) && block_length(s, block) == LOGIT_BLOCK) {
        bough_token first = (bough_token)(block * LOGIT_BLOCK);
        s->n += s->kernels->pack_chosen(values, hits, first, s->logits + n, s->tokens + n);
        return;
    }
    for (; hits; hits &= hits - 1, n++) {
        size_t i = (size_t)__builtin_ctzll(hits);
        s->tokens[n] = (bough_token)(block * LOGIT_BLOCK + i);
        s->logits[n] = values[i];
    }
    s->n = n;
}

/* The tokens at or above `floor` become the candidates, or at least the best `k` of them do. */
static void gather(struct sampler *s, float floor, size_t k)
{
    floor = fmaxf(floor, -FLT_MAX);
    for (size_t first = 0; first < s->n_blocks; first += LOGIT_BLOCK) {
        size_t n_blocks = MIN(s->n_blocks - first, LOGIT_BLOCK);
        uint64_t hits = s->kernels->reaching(s->maxima + first, n_blocks, floor);
        for (; hits; hits &= hits - 1) {
            gather_block(s, first + (size_t)__builtin_ctzll(hits), floor);
            /* Ties or a large k let too many through. A later token must beat the k-th so far. */
            if (s->n / 2 > k)
                floor = nextafterf(keep_best(s, s->logits, NULL, (double)k), INFINITY);
        }
    }
}

/* The tokens at plus infinity become the candidates, as equals. */
static void gather_infinite(struct sampler *s)
{
    gather(s, INFINITY, SIZE_MAX);
    memset(s->logits, 0, s->n * sizeof *s->logits);
    s->top = 0;
}

/* k blocks reach the k-th largest maximum, so at least k tokens do. That holds for any grouping of
 * the blocks, so their maxima are first folded down to a few times k, which is less to rank. */
static float top_k_floor(const struct sampler *s, size_t k)
{
    if (k == 1) return s->top;
    if (k > s->n_blocks) return -INFINITY;
    size_t n_groups = MIN(s->n_blocks, 3 * k);
    float *tops = memcpy(s->scores, s->maxima, n_groups * sizeof *tops);
    for (size_t first = n_groups; first < s->n_blocks; first += n_groups)
        for (size_t i = 0; i < MIN(n_groups, s->n_blocks - first); i++)
            tops[i] = MAX(tops[i], s->maxima[first + i]);
    return cutoff_find(tops, NULL, n_groups, (double)k, s->scratch).score;
}

/* Tokens that each weigh less than an even share of what top-p leaves out fit in that together. */
static float top_p_floor(const struct sampler *s, float top_p, double total)
{
    return s->top + (float)log((1.0 - top_p) * total / (double)s->n_vocab);
}

static float min_p_floor(const struct sampler *s, float min_p)
{
    return s->top + logf(min_p);
}

/* ---- Filters ----------------------------------------------------------------------------- */

static void weigh(struct sampler *s, float scale)
{
    s->scale = scale;
    s->total = s->kernels->exp_shifted(s->logits, s->n, s->top, scale, s->weights);
}

static void keep_top_k(struct sampler *s, size_t k)
{
    if (s->n > k) keep_best(s, s->logits, NULL, (double)k);
}

/* A token's surprisal is as far from the entropy as its logit is from the mean logit. */
static void keep_typical(struct sampler *s, float typical_p)
{
    weigh(s, 1);
    double moment = 0;
    for (size_t i = 0; i < s->n; i++) moment += s->weights[i] * ((double)s->logits[i] - s->top);
    float mean = (float)(moment / s->total);
    for (size_t i = 0; i < s->n; i++) s->scores[i] = -fabsf(s->logits[i] - s->top - mean);

    /* In llama.cpp this filter has to pass its share, where top-p only has to reach it. */
    keep_best(s, s->scores, s->weights, nextafter(typical_p * s->total, INFINITY));
    /* The best one may be gone. */
    s->top = s->kernels->block_maxima(s->logits, NULL, s->n, s->scores);
}

/* `total` is the weight that the share is of, or 0 for the candidates' own. */
static void keep_top_p(struct sampler *s, float top_p, double total)
{
    weigh(s, 1);
    keep_best(s, s->logits, s->weights, top_p * (total > 0 ? total : s->total));
}

static void keep_min_p(struct sampler *s, float min_p)
{
    struct cutoff cutoff = {.score = min_p_floor(s, min_p), .wanted = INFINITY};
    cut(s, s->logits, NULL, cutoff);
}

/* Gathers as few candidates as the first filter allows. If top-p comes first, its share is of the
 * whole row's weight, which is returned; otherwise 0 is. */
static double gather_for(struct sampler *s, const bough_sampling *settings, size_t top_k)
{
    if (s->top == INFINITY) {
        gather_infinite(s);
        return 0;
    }
    double total = 0;
    float floor = min_p_floor(s, settings->min_p);
    if (top_k < s->n_vocab) {
        floor = top_k_floor(s, top_k);
    } else if (settings->typical_p < 1) {
        floor = -INFINITY;
    } else if (settings->top_p < 1) {
        total = row_weight(s, s->top);
        floor = fmaxf(floor, top_p_floor(s, settings->top_p, total));
    }
    gather(s, fminf(floor, s->top), top_k);
    return total;
}

bool sampler_filter(struct sampler *sampler, const bough_sampling *settings)
{
    penalise(sampler, settings);
    sampler->n = 0;
    sampler->is_whole = false;
    sampler->top = find_maxima(sampler);
    if (sampler->top == -INFINITY) return false;

    /* Of all the filters only the typical one can cut the best token. */
    bool greedy = settings->temperature == 0;
    size_t top_k = settings->top_k > 0 ? (size_t)settings->top_k : SIZE_MAX;
    if (greedy && settings->typical_p == 1) top_k = 1;

    sampler->is_whole = isfinite(sampler->top) && top_k >= sampler->n_vocab &&
                        settings->typical_p == 1 && settings->top_p == 1 && settings->min_p == 0 &&
                        settings->temperature == 1;
    double total = gather_for(sampler, settings, top_k);
    keep_top_k(sampler, top_k);
    if (settings->typical_p < 1) keep_typical(sampler, settings->typical_p);
    if (settings->top_p < 1) keep_top_p(sampler, settings->top_p, total);
    if (settings->min_p > 0) keep_min_p(sampler, settings->min_p);
    if (greedy) keep_top_k(sampler, 1);
    weigh(sampler, greedy ? 1 : fminf(1 / settings->temperature, FLT_MAX));
    return true;
}

/* ---- The result -------------------------------------------------------------------------- */

bough_token sampler_draw(const struct sampler *sampler, double uniform)
{
    const float *weights = sampler->weights;
    double left = uniform * sampler->total;
    size_t i = 0;
    while (i + 1 < sampler->n && left >= weights[i]) left -= weights[i++];
    /* Rounding can run past the last weight that is not 0. The top one is 1, so this stops. */
    while (weights[i] == 0) i--;
    return sampler->tokens[i];
}

bool sampler_is_candidate(const struct sampler *sampler, bough_token token)
{
    size_t block = (size_t)token / LOGIT_BLOCK, i = (size_t)token % LOGIT_BLOCK;
    return mask_bits(mask_from(sampler->mask, block)) >> i & 1 &&
           block_logits(sampler, block)[i] > -INFINITY;
}

size_t sampler_kept(const struct sampler *sampler, const bough_token **tokens)
{
    *tokens = sampler->tokens;
    return sampler->n;
}

bool sampler_has_edits(const struct sampler *sampler)
{
    return sampler->mask || memchr(sampler->edited, true, sampler->n_blocks);
}

float sampler_logit(const struct sampler *sampler, bough_token token)
{
    return block_logits(sampler, (size_t)token / LOGIT_BLOCK)[(size_t)token % LOGIT_BLOCK];
}

struct softmax sampler_softmax(const struct sampler *sampler)
{
    if (sampler->is_whole) return (struct softmax){sampler->top, log(sampler->total)};
    float top = -INFINITY; /* the sampler's own may have been cut by now */
    for (size_t i = 0; i < sampler->n_blocks; i++) top = MAX(top, sampler->maxima[i]);
    if (isfinite(top)) return (struct softmax){top, log(row_weight(sampler, top))};
    size_t n_infinite = 0;
    for (bough_token token = 0; top > 0 && (size_t)token < sampler->n_vocab; token++)
        n_infinite += sampler_is_candidate(sampler, token) && sampler_logit(sampler, token) == top;
    return (struct softmax){top, log((double)n_infinite)};
}

double sampler_logprob(const struct sampler *sampler, bough_token token)
{
    size_t low = 0, high = sampler->n;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sampler->tokens[middle] < token)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == sampler->n || sampler->tokens[low] != token) return -INFINITY;
    return ((double)sampler->logits[low] - sampler->top) * sampler->scale - log(sampler->total);
}
