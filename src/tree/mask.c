#include "tree/mask.h"

#include "base/alloc.h"
#include "base/util.h"
#include "kernels/kernels.h"

bough_status mask_init(struct mask *mask, size_t n_vocab)
{
    *mask = (struct mask){.n_words = BOUGH_MASK_WORDS(ROUND_UP(n_vocab, LOGIT_BLOCK))};
    mask->words = mem_alloc(mask->n_words, sizeof *mask->words);
    return mask->words ? BOUGH_OK : FAIL_NO_MEMORY();
}

void mask_free(struct mask *mask)
{
    bough_free(mask->words);
}

bough_status mask_get(struct mask *mask, const bough_matcher *matcher, const uint32_t **words)
{
    *words = has_grammar(matcher) ? mask->words : NULL;
    if (!*words || (matcher->automaton == mask->of.automaton && matcher->state == mask->of.state))
        return BOUGH_OK;
    mask->of = (bough_matcher){0};
    TRY(bough_matcher_get_mask(matcher, mask->words, mask->n_words));
    mask->of = *matcher;
    return BOUGH_OK;
}

void mask_release_matcher(struct mask *mask, bough_matcher *matcher)
{
    if (matcher->automaton == mask->of.automaton) mask->of = (bough_matcher){0};
    matcher_release(matcher);
}

size_t mask_count(const struct mask *mask, const uint32_t *words)
{
    size_t n_allowed = 0;
    for (size_t i = 0; i < mask->n_words; i++) n_allowed += (size_t)__builtin_popcount(words[i]);
    return n_allowed;
}
