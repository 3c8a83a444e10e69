/* Counting tokens. Text is cleaned on its way into a buffer, so where the buffer is cut depends
 * neither on how the text was handed over nor on its line ends. */
#include "vocab/corpus.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/vocab.h"
#include "engine/vocab_text.h"

#include <inttypes.h>
#include <string.h>

bough_status bough_corpus_create(bough_model *model, bough_corpus **corpus)
{
    REQUIRE(model);
    REQUIRE(corpus);
    if (!model->vocab) return FAIL(BOUGH_EUNSUPPORTED, "the model has no tokeniser");
    bough_corpus *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->model = bough_model_retain(model);
    made->counts = mem_alloc((size_t)model->tokens.n_tokens, sizeof *made->counts);
    made->required = mem_alloc((size_t)model->tokens.n_tokens, sizeof *made->required);
    if (!made->counts || !made->required) {
        bough_corpus_free(made);
        return FAIL_NO_MEMORY();
    }
    corpus_require_basics(made);
    *corpus = made;
    return BOUGH_OK;
}

void bough_corpus_free(bough_corpus *corpus)
{
    if (!corpus) return;
    bough_model_free(corpus->model);
    bough_free(corpus->counts);
    bough_free(corpus->required);
    bough_free(corpus);
}

/* Counts the buffer's first `n_bytes`, and takes them out. */
static bough_status count_buffered(bough_corpus *corpus, size_t n_bytes)
{
    if (n_bytes == 0) return BOUGH_OK;
    bough_token *tokens;
    size_t n_tokens;
    TRY(bough_tokenize(corpus->model, corpus->buffer, n_bytes, BOUGH_TOKENIZE_CONTINUE, &tokens,
                       &n_tokens));
    for (size_t i = 0; i < n_tokens; i++) corpus->counts[tokens[i]]++;
    bough_free(tokens);
    corpus->reader.n_buffered -= n_bytes;
    memmove(corpus->buffer, corpus->buffer + n_bytes, corpus->reader.n_buffered);
    return BOUGH_OK;
}

static bough_status append(bough_corpus *corpus, const char *character, size_t n_bytes)
{
    struct reader *reader = &corpus->reader;
    const struct vocab *vocab = corpus->model->vocab;
    if (vocab->merges && !vocab_spells(vocab, character, n_bytes)) {
        corpus->n_unspelt++;
        return count_buffered(corpus, reader->n_buffered); /* so that its neighbours don't join */
    }
    if (reader->n_buffered + n_bytes > CORPUS_BUFFER_BYTES)
        TRY(count_buffered(corpus, plain_last_cut(vocab, corpus->buffer, reader->n_buffered)));
    memcpy(corpus->buffer + reader->n_buffered, character, n_bytes);
    reader->n_buffered += n_bytes;
    return BOUGH_OK;
}

static bough_status take_character(bough_corpus *corpus, const char *character, size_t n_bytes)
{
    struct reader *reader = &corpus->reader;
    bool is_mark = reader->offset == 0 && utf8_code_point(character, n_bytes) == 0xFEFF;
    reader->offset += n_bytes;
    if (reader->holds_return && *character != '\n') TRY(append(corpus, "\r", 1));
    reader->holds_return = *character == '\r';
    return is_mark || reader->holds_return ? BOUGH_OK : append(corpus, character, n_bytes);
}

static bough_status not_utf8(const struct reader *reader)
{
    return FAIL(BOUGH_EINVAL, "the text is not UTF-8: byte 0x%02X at offset %" PRIu64,
                (uint8_t)reader->unfinished[0], reader->offset);
}

static bough_status take_bytes(bough_corpus *corpus, const char *text, size_t n_bytes)
{
    struct reader *reader = &corpus->reader;
    for (size_t at = 0, length; at < n_bytes; at++) {
        reader->unfinished[reader->n_unfinished++] = text[at];
        enum utf8_kind kind = utf8_next(reader->unfinished, reader->n_unfinished, &length);
        if (kind == UTF8_INVALID) return not_utf8(reader);
        if (kind == UTF8_UNFINISHED) continue;
        reader->n_unfinished = 0;
        TRY(take_character(corpus, reader->unfinished, length));
    }
    return BOUGH_OK;
}

static bough_status end_text(bough_corpus *corpus)
{
    if (corpus->reader.n_unfinished) return not_utf8(&corpus->reader);
    if (corpus->reader.holds_return) TRY(append(corpus, "\r", 1));
    return count_buffered(corpus, corpus->reader.n_buffered);
}

bough_status bough_corpus_add(bough_corpus *corpus, const char *text, size_t n_bytes,
                              unsigned flags)
{
    REQUIRE(corpus);
    REQUIRE(text);
    TRY(check_flags(flags, BOUGH_CORPUS_MORE));
    bool ends = !(flags & BOUGH_CORPUS_MORE);
    bough_status status = take_bytes(corpus, text, n_bytes);
    if (status == BOUGH_OK && ends) status = end_text(corpus);
    if (status != BOUGH_OK || ends) corpus->reader = (struct reader){0};
    return status;
}
