#include "hub/vocabulary.h"

#include "base/alloc.h"
#include "hub/fields.h"
#include "hub/files.h"

#include <stdlib.h>

enum { MAX_VOCAB = 1 << 21 /* eight times the largest in use */ };

bough_status vocabulary_open(struct vocabulary *vocabulary, const struct recipe *recipe, size_t n)
{
    *vocabulary = (struct vocabulary){.recipe = recipe, .n = n};
    const char *folder = recipe->folder;
    if (n > MAX_VOCAB)
        return FAIL(BOUGH_ELIMIT, "%s/config.json: vocab_size is above %d", folder, MAX_VOCAB);
    vocabulary->ids = json_object();
    vocabulary->texts = mem_alloc(n, sizeof *vocabulary->texts);
    vocabulary->types = mem_alloc(n, sizeof *vocabulary->types);
    if (!vocabulary->ids || !vocabulary->texts || !vocabulary->types) return FAIL_NO_MEMORY();

    TRY(file_read_json(folder, "tokenizer.json", false, &vocabulary->file));
    if (!vocabulary->file) return FAIL(BOUGH_EUNSUPPORTED, "%s has no tokenizer.json", folder);
    return file_read_json(folder, "tokenizer_config.json", false, &vocabulary->settings);
}

void vocabulary_close(struct vocabulary *vocabulary)
{
    json_decref(vocabulary->file);
    json_decref(vocabulary->settings);
    json_decref(vocabulary->ids);
    bough_free(vocabulary->texts);
    bough_free(vocabulary->types);
}

bough_token vocabulary_id(const struct vocabulary *vocabulary, const char *text)
{
    const json_t *id = field(vocabulary->ids, text);
    return id ? (bough_token)json_integer_value(id) : BOUGH_NO_TOKEN;
}

/* llama.cpp aborts on a text that has two ids, so this is checked here. */
static bough_status put(struct vocabulary *vocabulary, size_t id, const char *text, int32_t type)
{
    bough_token known = vocabulary_id(vocabulary, text);
    if (!*text) return FAIL_DAMAGED(vocabulary, "token %zu is empty", id);
    if (known != BOUGH_NO_TOKEN && (size_t)known != id)
        return FAIL_DAMAGED(vocabulary, "'%s' is both token %d and token %zu", text, known, id);
    if (known == BOUGH_NO_TOKEN) {
        if (vocabulary->texts[id])
            return FAIL_DAMAGED(vocabulary, "token %zu is both '%s' and '%s'", id,
                                vocabulary->texts[id], text);
        if (json_object_set_new(vocabulary->ids, text, json_integer((json_int_t)id)) != 0)
            return FAIL_NO_MEMORY();
        vocabulary->texts[id] = json_object_iter_key(json_object_iter_at(vocabulary->ids, text));
    }
    vocabulary->types[id] = type;
    return BOUGH_OK;
}

static bough_status put_added(struct vocabulary *vocabulary, uint64_t id, const json_t *token)
{
    const char *text = text_of(field(token, "content"));
    if (id >= vocabulary->n) {
        log_line(vocabulary->recipe->warnings, "added token '%s' has no embedding and is left out",
                 text);
        return BOUGH_OK;
    }
    if (field_is_true(token, "lstrip") || field_is_true(token, "rstrip"))
        log_line(vocabulary->recipe->warnings,
                 "added token '%s' will not absorb the spaces beside it", text);
    /* Some models forget to mark their turn markers, which users' text could then spell. */
    bool control =
        field_is_true(token, "special") || (starts_with(text, "<|") && ends_with(text, "|>"));
    return put(vocabulary, id, text, control ? TYPE_CONTROL : TYPE_USER_DEFINED);
}

bough_status vocabulary_read(struct vocabulary *vocabulary)
{
    json_t *vocab = field(field(vocabulary->file, "model"), "vocab"), *value;
    if (json_object_size(vocab) == 0) return FAIL_DAMAGED(vocabulary, "%s is empty", "model.vocab");
    const char *key;
    uint64_t id;
    json_object_foreach(vocab, key, value)
    {
        if (!whole_number(value, vocabulary->n - 1, &id))
            return FAIL_DAMAGED(vocabulary, "the id of '%s' is not below vocab_size, %zu", key,
                                vocabulary->n);
        TRY(put(vocabulary, id, key, TYPE_NORMAL));
    }

    json_t *added = field(vocabulary->file, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        if (!whole_number(field(json_array_get(added, i), "id"), INT32_MAX, &id))
            return FAIL_DAMAGED(vocabulary, "added token %zu has no id", i);
        TRY(put_added(vocabulary, id, json_array_get(added, i)));
    }

    /* transformers also adds the tokens that only the settings list. */
    json_object_foreach(field(vocabulary->settings, "added_tokens_decoder"), key, value)
    {
        id = strtoull(key, NULL, 10);
        if (id < vocabulary->n && !vocabulary->texts[id]) TRY(put_added(vocabulary, id, value));
    }
    return BOUGH_OK;
}

bough_status vocabulary_respell(struct vocabulary *vocabulary,
                                json_t *(*spell)(const struct vocabulary *, const char *text))
{
    json_t *old_ids = vocabulary->ids; /* keeps the old texts alive */
    vocabulary->ids = json_object();
    bough_status status = vocabulary->ids ? BOUGH_OK : FAIL_NO_MEMORY();
    for (size_t id = 0; id < vocabulary->n && status == BOUGH_OK; id++) {
        const char *text = vocabulary->texts[id];
        int32_t type = vocabulary->types[id];
        if (!text) continue;
        vocabulary->texts[id] = NULL;
        json_t *spelling = type == TYPE_NORMAL ? spell(vocabulary, text) : json_string(text);
        status = spelling ? put(vocabulary, id, text_of(spelling), type) : FAIL_NO_MEMORY();
        json_decref(spelling);
    }
    json_decref(old_ids);
    return status;
}

bough_status vocabulary_write(struct vocabulary *vocabulary)
{
    /* The embedding matrix is often rounded up past the last token. */
    for (size_t id = 0; id < vocabulary->n; id++) {
        if (vocabulary->texts[id]) continue;
        char text[32];
        snprintf(text, sizeof text, "[PAD%zu]", id);
        TRY(put(vocabulary, id, text, TYPE_UNUSED));
    }
    struct gguf_writer *writer = vocabulary->recipe->writer;
    writer_set_strings(writer, "tokenizer.ggml.tokens", vocabulary->texts, vocabulary->n);
    writer_set_i32s(writer, "tokenizer.ggml.token_type", vocabulary->types, vocabulary->n);
    return BOUGH_OK;
}

bough_token vocabulary_token(const struct vocabulary *vocabulary, const json_t *value)
{
    uint64_t id;
    if (whole_number(value, vocabulary->n - 1, &id)) return (bough_token)id;
    return vocabulary_id(vocabulary,
                         text_of(json_is_object(value) ? field(value, "content") : value));
}

void vocabulary_set_id(const struct vocabulary *vocabulary, const char *role, bough_token id)
{
    char key[64];
    snprintf(key, sizeof key, "tokenizer.ggml.%s_token_id", role);
    if (id != BOUGH_NO_TOKEN) writer_set_u32(vocabulary->recipe->writer, key, (uint32_t)id);
}
