#include "tree/text.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"

#include <string.h>

void text_buffers_free(struct text_buffers *buffers)
{
    bough_free(buffers->bytes);
    bough_free(buffers->text);
}

/* Some tokens, as a source of bytes. */
struct pieces {
    const struct token_table *table;
    const bough_token *tokens;
    size_t n;
    bool with_control;
};

static size_t piece_length(const struct pieces *pieces, size_t i)
{
    const struct token_table *table = pieces->table;
    bough_token token = pieces->tokens[i];
    if (token == BOUGH_NO_TOKEN) return 0;
    if (table_is_silent(table, token) && !pieces->with_control) return 0;
    return table->offsets[token + 1] - table->offsets[token];
}

static bough_status join_pieces(const struct pieces *pieces, struct text_buffers *buffers,
                                size_t *n_bytes)
{
    *n_bytes = 0;
    for (size_t i = 0; i < pieces->n; i++) *n_bytes += piece_length(pieces, i);
    TRY(RESERVE(buffers->bytes, buffers->bytes_capacity, *n_bytes + 1));
    char *end = buffers->bytes;
    for (size_t i = 0; i < pieces->n; i++) {
        size_t length = piece_length(pieces, i);
        if (length == 0) continue;
        memcpy(end, pieces->table->bytes + pieces->table->offsets[pieces->tokens[i]], length);
        end += length;
    }
    return BOUGH_OK;
}

/* Writes bytes `*at` to `end` of buffers->bytes as whole characters, and moves `*at` past them. */
static bough_status write_text(struct text_buffers *buffers, size_t *at, size_t end, bool final,
                               size_t *n_written)
{
    enum { REPLACEMENT_BYTES = sizeof UTF8_REPLACEMENT - 1 };
    TRY(RESERVE(buffers->text, buffers->text_capacity, (end - *at) * REPLACEMENT_BYTES + 1));
    size_t n = 0;
    for (size_t length; *at < end; *at += length) {
        enum utf8_kind kind = utf8_next(buffers->bytes + *at, end - *at, &length);
        if (kind == UTF8_UNFINISHED && !final) break;
        size_t n_new = kind == UTF8_WHOLE ? length : REPLACEMENT_BYTES;
        memcpy(buffers->text + n, kind == UTF8_WHOLE ? buffers->bytes + *at : UTF8_REPLACEMENT,
               n_new);
        n += n_new;
    }
    buffers->text[n] = '\0';
    *n_written = n;
    return BOUGH_OK;
}

bough_status text_read(struct text_buffers *buffers, const struct token_table *table,
                       const bough_token *tokens, size_t n, bough_text_cursor *cursor,
                       bough_text_cursor end, unsigned flags, const char **text, size_t *n_bytes)
{
    const struct pieces pieces = {table, tokens, n, flags & BOUGH_TEXT_CONTROL};
    bough_text_cursor place = *cursor;
    if (place.byte > (n > 0 ? piece_length(&pieces, 0) : 0))
        return FAIL(BOUGH_EINVAL, "the cursor's byte %zu is past the end of token %zu", place.byte,
                    place.token);

    size_t n_joined;
    TRY(join_pieces(&pieces, buffers, &n_joined));
    size_t n_whole = end.token > place.token ? end.token - place.token : 0;
    for (size_t i = n_whole; i < n; i++) n_joined -= piece_length(&pieces, i);
    if (end.token >= place.token) n_joined += end.byte;
    TRY(write_text(buffers, &place.byte, MAX(n_joined, place.byte), flags & BOUGH_TEXT_FINAL,
                   n_bytes));
    *text = buffers->text;

    for (size_t i = 0; i < n_whole && place.byte >= piece_length(&pieces, i); i++) {
        place.byte -= piece_length(&pieces, i);
        place.token++;
    }
    *cursor = place;
    return BOUGH_OK;
}
