#include "walk.h"

#include "model.h"
#include "program.h"
#include "screen.h"

#include <stdio.h>
#include <stdlib.h>

enum { BYTES_BEFORE = 48, BYTES_AFTER = 24 };

int walker_start(bough_model *model, struct walker *walker)
{
    bough_model_info info;
    bough_model_get_info(model, &info, sizeof info);
    *walker = (struct walker){
        .model = model, .end = model_end_token(model), .n_words = BOUGH_MASK_WORDS(info.n_vocab)};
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

/* Moves back to the start of the character. */
static size_t align(const char *text, size_t n_bytes, size_t offset)
{
    for (size_t at = offset; at < n_bytes && offset - at < 4; at--) {
        unsigned char byte = (unsigned char)text[at];
        if (byte >= 0xC0) return at;
        if (byte < 0x80) break;
    }
    return offset;
}

struct place describe_place(const char *text, size_t n_bytes, size_t offset)
{
    offset = align(text, n_bytes, offset);
    struct place place = {.line = 1, .column = 1};
    for (size_t i = 0; i < offset; i++) {
        place.line += text[i] == '\n';
        place.column = text[i] == '\n' ? 1 : place.column + ((text[i] & 0xC0) != 0x80);
    }

    size_t from = align(text, n_bytes, offset < BYTES_BEFORE ? 0 : offset - BYTES_BEFORE);
    size_t to =
        n_bytes - offset < BYTES_AFTER ? n_bytes : align(text, n_bytes, offset + BYTES_AFTER);
    char before[4 * (BYTES_BEFORE + 4)], after[4 * BYTES_AFTER + 1];
    screen_quote(text + from, offset - from, before);
    screen_quote(text + offset, to - offset, after);
    if (n_bytes == 0)
        snprintf(place.words, sizeof place.words, "the text cannot be empty");
    else if (offset == n_bytes)
        snprintf(place.words, sizeof place.words, "the text cannot end after '%s'", before);
    else if (offset == 0)
        snprintf(place.words, sizeof place.words, "the text cannot start with '%s'", after);
    else
        snprintf(place.words, sizeof place.words, "'%s' cannot follow '%s'", after, before);
    return place;
}
