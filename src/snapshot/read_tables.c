/* The sections that nodes and branches refer to. */
#include "base/util.h"
#include "sample/bias.h"
#include "snapshot/snapshot.h"

#include <stdlib.h>
#include <string.h>

/* Lists of tokens ascend. `last` starts as BOUGH_NO_TOKEN. */
static bough_status check_next_token(const bough_snapshot *snapshot, bough_token token,
                                     bough_token *last)
{
    if (token <= *last || token >= snapshot->model.n_vocab)
        return MALFORMED("token %d is out of order or not in the vocabulary", token);
    *last = token;
    return BOUGH_OK;
}

/* ---- The model --------------------------------------------------------------------------- */

static bough_status read_name(struct unread *rest, char *name)
{
    uint32_t n_bytes;
    const uint8_t *bytes;
    TRY(READ(rest, n_bytes));
    TRY(unread_take(rest, n_bytes, 1, &bytes));
    if (snapshot_name_length((const char *)bytes, n_bytes) != n_bytes)
        return MALFORMED("a name is too long or not plain text");
    memcpy(name, bytes, n_bytes);
    return BOUGH_OK;
}

bough_status snapshot_read_model(bough_snapshot *snapshot, struct unread *rest)
{
    const struct model_record *model = &snapshot->model;
    TRY(READ(rest, snapshot->model));
    if (model->n_vocab < 1 || model->n_context < 1 || model->n_sections < 1)
        return MALFORMED("a size is not positive");
    if (model->cache_type > BOUGH_CACHE_Q4_0)
        return MALFORMED("%u is no cache type", model->cache_type);
    TRY(read_name(rest, snapshot->architecture));
    return read_name(rest, snapshot->model_name);
}

bough_status snapshot_read_form(bough_snapshot *snapshot, struct unread *rest)
{
    return READ(rest, snapshot->form);
}

bough_status snapshot_read_note(bough_snapshot *snapshot, struct unread *rest)
{
    const uint8_t *note;
    snapshot->n_note_bytes = MIN(rest->n_bytes, BOUGH_MAX_NOTE_BYTES);
    TRY(unread_take(rest, snapshot->n_note_bytes, 1, &note));
    if (snapshot->n_note_bytes > 0) snapshot->note = note;
    return BOUGH_OK;
}

bough_status snapshot_read_map(bough_snapshot *snapshot, struct unread *rest)
{
    snapshot->n_kept = rest->n_bytes / sizeof *snapshot->map;
    if (snapshot->n_kept == 0) return BOUGH_OK;
    snapshot->map = mem_alloc(snapshot->n_kept, sizeof *snapshot->map);
    if (!snapshot->map) return FAIL_NO_MEMORY();
    bough_token last = BOUGH_NO_TOKEN;
    for (size_t i = 0; i < snapshot->n_kept; i++) {
        TRY(READ(rest, snapshot->map[i]));
        TRY(check_next_token(snapshot, snapshot->map[i], &last));
    }
    return BOUGH_OK;
}

/* ---- The bytes of tokens ----------------------------------------------------------------- */

bough_status snapshot_read_pieces(bough_snapshot *snapshot, struct unread *rest)
{
    uint32_t count;
    TRY(unread_count(rest, sizeof(struct piece_record), &count));
    if (rest->n_bytes > UINT32_MAX) return MALFORMED("it has more than 4 GiB");
    struct token_table *table = &snapshot->pieces;
    snapshot->piece_tokens = mem_alloc(count, sizeof *snapshot->piece_tokens);
    table->bytes = mem_alloc(rest->n_bytes, 1);
    table->offsets = mem_alloc((size_t)count + 1, sizeof *table->offsets);
    table->flags = mem_alloc(count, sizeof *table->flags);
    if (!snapshot->piece_tokens || !table->bytes || !table->offsets || !table->flags)
        return FAIL_NO_MEMORY();

    bough_token last = BOUGH_NO_TOKEN;
    for (uint32_t i = 0; i < count; i++) {
        struct piece_record record;
        TRY(READ(rest, record));
        TRY(check_next_token(snapshot, record.token, &last));
        if (record.flags & ~(uint32_t)PIECE_CONTROL) return MALFORMED("unknown flags");
        TRY(unread_copy(rest, table->bytes + table->offsets[i], record.n_bytes));
        snapshot->piece_tokens[i] = record.token;
        table->offsets[i + 1] = table->offsets[i] + record.n_bytes;
        table->flags[i] = record.flags & PIECE_CONTROL ? BOUGH_TOKEN_CONTROL : 0;
    }
    table->n_tokens = (int32_t)count;
    return BOUGH_OK;
}

static int compare_tokens(const void *a, const void *b)
{
    bough_token x = *(const bough_token *)a, y = *(const bough_token *)b;
    return (x > y) - (x < y);
}

bough_token snapshot_find_piece(const bough_snapshot *snapshot, bough_token token)
{
    const bough_token *found =
        bsearch(&token, snapshot->piece_tokens, (size_t)snapshot->pieces.n_tokens, sizeof token,
                compare_tokens);
    return found ? (bough_token)(found - snapshot->piece_tokens) : BOUGH_NO_TOKEN;
}

/* ---- Grammars ---------------------------------------------------------------------------- */

/* What follows the record. The arrays have room for its counts. Whether the grammar compiles shows
 * only with a model. */
static bough_status read_origin(struct unread *rest, const struct grammar_record *record,
                                bough_token *tokens, const char **patterns, struct origin **origin)
{
    const uint8_t *bytes;
    TRY(unread_copy(rest, tokens, record->n_tokens * sizeof *tokens));
    for (uint32_t i = 0; i < record->n_patterns; i++) TRY(unread_string(rest, &patterns[i]));
    TRY(unread_take(rest, record->n_bytes, 1, &bytes));
    const bough_grammar_options options = {
        .size = sizeof options,
        .lenient = record->flags & GRAMMAR_LENIENT,
        .max_blanks = record->max_blanks,
        .trigger_patterns = patterns,
        .n_trigger_patterns = record->n_patterns,
        .trigger_tokens = tokens,
        .n_trigger_tokens = record->n_tokens,
        .after_trigger = record->flags & GRAMMAR_AFTER_TRIGGER,
        .max_work = record->max_work,
        .max_memory = (size_t)MIN(record->max_memory, SIZE_MAX),
    };
    return origin_create((bough_grammar_kind)record->kind, (const char *)bytes, record->n_bytes,
                         &options, origin);
}

static bough_status read_grammar(struct unread *rest, struct origin **origin)
{
    struct grammar_record record;
    TRY(READ(rest, record));
    if (record.kind > BOUGH_GRAMMAR_SCHEMA ||
        record.flags & ~(uint32_t)(GRAMMAR_LENIENT | GRAMMAR_AFTER_TRIGGER))
        return MALFORMED("unknown kind or flags");
    if ((uint64_t)record.n_tokens * sizeof(bough_token) + record.n_patterns > rest->n_bytes)
        return MALFORMED("it has too many triggers");
    bough_token *tokens = mem_alloc(record.n_tokens, sizeof *tokens);
    const char **patterns = mem_alloc(record.n_patterns, sizeof *patterns);
    bough_status status = tokens && patterns ? read_origin(rest, &record, tokens, patterns, origin)
                                             : FAIL_NO_MEMORY();
    bough_free(tokens);
    bough_free(patterns);
    return status;
}

bough_status snapshot_read_grammars(bough_snapshot *snapshot, struct unread *rest)
{
    uint32_t count;
    TRY(unread_count(rest, sizeof(struct grammar_record), &count));
    snapshot->grammars = mem_alloc((size_t)count + 1, sizeof(struct origin *));
    if (!snapshot->grammars) return FAIL_NO_MEMORY();
    snapshot->n_grammars = count;
    for (size_t i = 1; i <= count; i++) TRY(read_grammar(rest, &snapshot->grammars[i]));
    return BOUGH_OK;
}

/* ---- Biases and logits ------------------------------------------------------------------- */

static bough_status read_bias(bough_snapshot *snapshot, struct unread *rest, bough_bias **bias)
{
    uint32_t count;
    TRY(unread_count(rest, sizeof(bough_bias_entry), &count));
    if (count == 0) return MALFORMED("a bias is empty");
    bough_bias_entry *entries = mem_alloc(count, sizeof *entries);
    if (!entries) return FAIL_NO_MEMORY();
    bough_status status = unread_copy(rest, entries, count * sizeof *entries);
    bough_token last = BOUGH_NO_TOKEN;
    for (size_t i = 0; i < count && status == BOUGH_OK; i++)
        status = check_next_token(snapshot, entries[i].token, &last);
    if (status == BOUGH_OK)
        status = bough_bias_create(entries, count, snapshot->model.n_vocab, bias);
    bough_free(entries);
    snapshot->max_bias_entries = MAX(snapshot->max_bias_entries, count);
    return status;
}

bough_status snapshot_read_biases(bough_snapshot *snapshot, struct unread *rest)
{
    uint32_t count;
    TRY(unread_count(rest, sizeof(uint32_t), &count));
    snapshot->biases = mem_alloc((size_t)count + 1, sizeof(bough_bias *));
    if (!snapshot->biases) return FAIL_NO_MEMORY();
    snapshot->n_biases = count;
    for (size_t i = 1; i <= count; i++) TRY(read_bias(snapshot, rest, &snapshot->biases[i]));
    return BOUGH_OK;
}

bough_status snapshot_read_logits(bough_snapshot *snapshot, struct unread *rest)
{
    uint32_t count;
    TRY(unread_count(rest, sizeof(uint32_t), &count));
    snapshot->logits = mem_alloc((size_t)count + 1, sizeof *snapshot->logits);
    if (!snapshot->logits) return FAIL_NO_MEMORY();
    snapshot->n_logits = count;
    size_t n_values = snapshot->map ? snapshot->n_kept : (size_t)snapshot->model.n_vocab;
    for (size_t i = 1; i <= count; i++) {
        uint32_t flags;
        TRY(READ(rest, flags));
        if (flags == LOGITS_DROPPED) continue;
        if (flags & ~(uint32_t)LOGITS_EDITED) return MALFORMED("logits %zu: unknown flags", i);
        snapshot->logits[i].edited = flags & LOGITS_EDITED;
        TRY(unread_take(rest, n_values, sizeof(float), &snapshot->logits[i].values));
    }
    return BOUGH_OK;
}
