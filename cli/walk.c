#include "walk.h"

#include "program.h"
#include "tokens.h"

#include <stdlib.h>

int walker_start(bough_model *model, struct walker *walker)
{
    bough_model_info info;
    bough_model_get_info(model, &info, sizeof info);
    *walker = (struct walker){.model = model,
                              .end = next_end_token(model, BOUGH_NO_TOKEN),
                              .n_words = BOUGH_MASK_WORDS(info.n_vocab)};
    if (walker->end == BOUGH_NO_TOKEN) return fail("the model has no token that ends a text");
    walker->mask = calloc(walker->n_words, sizeof *walker->mask);
    if (!walker->mask) return fail("out of memory");
    return exit_code(bough_model_get_vocab(model, &walker->vocab));
}

void walker_release(struct walker *walker)
{
    free(walker->mask);
}

bough_status walker_step(const struct walker *walker, bough_matcher *matcher, bough_token token,
                         bool *allowed)
{
    bough_status status = bough_matcher_get_mask(matcher, walker->mask, walker->n_words);
    *allowed = walker->mask[token / 32] >> token % 32 & 1;
    return status == BOUGH_OK && *allowed ? bough_matcher_accept(matcher, token) : status;
}

size_t walker_offset(const struct walker *walker, const bough_token *tokens, size_t n_tokens)
{
    size_t offset = 0;
    for (size_t i = 0; i < n_tokens; i++) {
        const char *bytes;
        size_t n_bytes = 0;
        bough_token_get_bytes(walker->model, tokens[i], &bytes, &n_bytes);
        offset += n_bytes;
    }
    return offset;
}
