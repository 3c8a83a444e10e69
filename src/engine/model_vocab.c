/* The model's tokens as the grammar engine wants them. */
#include "base/alloc.h"
#include "engine/model.h"
#include "grammar/vocab.h"

#include <string.h>

static bough_status make_vocab(const struct token_table *table, bough_vocab **vocab)
{
    bough_vocab_entry *entries = mem_alloc_aligned((size_t)table->n_tokens, sizeof *entries);
    if (!entries) return FAIL_NO_MEMORY();
    for (bough_token token = 0; token < table->n_tokens; token++) {
        entries[token].bytes = table_bytes(table, token, &entries[token].n_bytes);
        entries[token].flags = table->flags[token];
    }
    bough_status status = bough_vocab_create(entries, (size_t)table->n_tokens, vocab);
    bough_free(entries);
    return status;
}

bough_status bough_model_get_vocab(bough_model *model, bough_vocab **vocab)
{
    REQUIRE(model);
    REQUIRE(vocab);
    if (!model->vocab) return FAIL(BOUGH_EUNSUPPORTED, "the model has no tokeniser");
    if (!atomic_load(&model->grammar_vocab)) {
        /* Threads that race here each make one, and the first to finish is kept. */
        bough_vocab *made, *none = NULL;
        TRY(make_vocab(&model->tokens, &made));
        if (!atomic_compare_exchange_strong(&model->grammar_vocab, &none, made))
            bough_vocab_free(made);
    }
    *vocab = atomic_load(&model->grammar_vocab);
    return BOUGH_OK;
}

static bool same_token(const struct token_table *table, const bough_vocab *vocab, bough_token token)
{
    size_t n_ours, n_theirs;
    const char *ours = table_bytes(table, token, &n_ours);
    const char *theirs = vocab_bytes(vocab, token, &n_theirs);
    return table->flags[token] == vocab->flags[token] && n_ours == n_theirs &&
           memcmp(ours, theirs, n_ours) == 0;
}

bough_status model_check_vocab(const bough_model *model, const bough_vocab *vocab)
{
    if (!vocab)
        return FAIL(BOUGH_EINVAL, "the grammar has no vocabulary: compile it for the model's, "
                                  "which bough_model_get_vocab() gives");
    if (vocab == atomic_load(&model->grammar_vocab)) return BOUGH_OK;
    const struct token_table *table = &model->tokens;
    if (vocab->n_tokens != (size_t)table->n_tokens)
        return FAIL(BOUGH_EINVAL,
                    "the grammar is for a vocabulary of %zu tokens, and the model has %d",
                    vocab->n_tokens, table->n_tokens);
    for (bough_token token = 0; token < table->n_tokens; token++)
        if (!same_token(table, vocab, token))
            return FAIL(BOUGH_EINVAL, "the grammar is for another vocabulary: token %d differs",
                        token);
    return BOUGH_OK;
}
