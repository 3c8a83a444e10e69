/* From a row of logits to the distribution that a token is drawn from. The row is only read, since
 * branches share it. One sampler serves any number of branches, and allocates only when made.
 *
 * Call sampler_begin(), then the edits that are needed, then sampler_filter(). After that, the
 * result may be asked for any number of times. */
#ifndef BOUGH_SAMPLE_SAMPLER_H
#define BOUGH_SAMPLE_SAMPLER_H

#include "bough.h"
#include "sample/softmax.h"

struct sampler;

bough_status sampler_create(const struct kernels *kernels, size_t n_vocab,
                            struct sampler **sampler);
void sampler_free(struct sampler *sampler);

/* `mask` is as in kernels.h, and may be NULL. Both have to last while the result is used. */
void sampler_begin(struct sampler *sampler, const float *logits, const uint32_t *mask);

/* One slot of a bias batch. */
void sampler_bias(struct sampler *sampler, const int32_t *tokens, const float *values, size_t n);

void sampler_ban(struct sampler *sampler, bough_token token);

/* Lends the whole row as edited so far, to be written. Every token that is out by now has minus
 * infinity there, and stays out whatever is written. */
float *sampler_open_row(struct sampler *sampler);

/* One occurrence of the token in the penalty window. */
void sampler_count(struct sampler *sampler, bough_token token);

/* Applies penalties, filters and temperature. False if no token is left. NaN and minus infinity
 * are never kept, and among equal logits a lower id goes first. */
bool sampler_filter(struct sampler *sampler, const bough_sampling *settings);

/* The token that a number in [0, 1) stands for. */
bough_token sampler_draw(const struct sampler *sampler, double uniform);

/* Whether the token was left when the filters began. */
bool sampler_is_candidate(const struct sampler *sampler, bough_token token);

/* Lends the tokens that the filters kept, ascending, and returns how many. */
size_t sampler_kept(const struct sampler *sampler, const bough_token **tokens);

/* Whether a mask or an edit may have made the row differ from the one that was given. */
bool sampler_has_edits(const struct sampler *sampler);

/* A candidate's logit, and the softmax of all of them, as they were when the filters began. */
float sampler_logit(const struct sampler *sampler, bough_token token);
struct softmax sampler_softmax(const struct sampler *sampler);

/* Minus infinity for a token that was cut. */
double sampler_logprob(const struct sampler *sampler, bough_token token);

#endif
