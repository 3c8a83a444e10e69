#include "hub/tokenizer.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"

#include <stdlib.h>

/* The values of tokenizer.ggml.token_type. */
enum { TYPE_NORMAL = 1, TYPE_CONTROL = 3, TYPE_USER_DEFINED = 4, TYPE_UNUSED = 5, TYPE_BYTE = 6 };

enum { MAX_VOCAB = 1 << 21 /* eight times the largest in use */ };

struct vocabulary {
    const struct recipe *recipe;
    json_t *file, *settings, *generation; /* tokenizer.json, and the two that may be absent */
    json_t *ids;                          /* each token's text to its id; owns `texts` */
    json_t *merges;                       /* strings; owns `merge_texts` */
    size_t n;
    const char **texts, **merge_texts;
    int32_t *types;
    float *scores;
};

#define FAIL_DAMAGED(vocabulary, format, ...)                                                      \
    FAIL(BOUGH_EFORMAT, "%s/tokenizer.json: " format, (vocabulary)->recipe->folder, __VA_ARGS__)

static bough_token id_of(const struct vocabulary *vocabulary, const char *text)
{
    const json_t *id = field(vocabulary->ids, text);
    return id ? (bough_token)json_integer_value(id) : BOUGH_NO_TOKEN;
}

/* llama.cpp aborts on a text that has two ids, so this is checked here. */
static bough_status put(struct vocabulary *vocabulary, size_t id, const char *text, int32_t type)
{
    bough_token known = id_of(vocabulary, text);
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

static bough_status read_tokens(struct vocabulary *vocabulary)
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

/* The embedding matrix is often rounded up past the last token. */
static bough_status pad(struct vocabulary *vocabulary)
{
    for (size_t id = 0; id < vocabulary->n; id++) {
        if (vocabulary->texts[id]) continue;
        char text[32];
        snprintf(text, sizeof text, "[PAD%zu]", id);
        TRY(put(vocabulary, id, text, TYPE_UNUSED));
    }
    return BOUGH_OK;
}

/* A merge is "left right" or ["left", "right"]; the result has `between` between its parts. */
static bough_status spell_merge(const struct vocabulary *vocabulary, size_t rank,
                                const json_t *merge, const char *between, json_t **spelling)
{
    const char *left = text_of(json_is_array(merge) ? json_array_get(merge, 0) : merge);
    size_t n_left = strcspn(left, " ");
    const char *right = json_is_array(merge) ? text_of(json_array_get(merge, 1))
                                             : left + n_left + (left[n_left] == ' ');
    if (n_left == 0 || !*right || strchr(right, ' ') || (json_is_array(merge) && left[n_left]))
        return FAIL_DAMAGED(vocabulary, "merge %zu is not a pair of tokens", rank);
    *spelling = json_sprintf("%.*s%s%s", (int)n_left, left, between, right);
    return *spelling ? BOUGH_OK : FAIL_NO_MEMORY();
}

/* Byte-level BPE takes the merges as a list. The SentencePiece tokeniser has no list: it makes the
 * merge whose result scores highest, so a token's score is minus the rank of its first merge. */
static bough_status read_merges(struct vocabulary *vocabulary)
{
    const json_t *merges = field(field(vocabulary->file, "model"), "merges");
    size_t n = json_array_size(merges);
    if (!json_is_array(merges)) return FAIL_DAMAGED(vocabulary, "%s is missing", "model.merges");
    vocabulary->merge_texts = mem_alloc(n, sizeof *vocabulary->merge_texts);
    if (!vocabulary->merge_texts) return FAIL_NO_MEMORY();
    for (size_t id = 0; id < vocabulary->n; id++) vocabulary->scores[id] = -(float)n;

    for (size_t rank = 0; rank < n; rank++) {
        json_t *spelling;
        TRY(spell_merge(vocabulary, rank, json_array_get(merges, rank), "", &spelling));
        bough_token id = id_of(vocabulary, text_of(spelling));
        json_decref(spelling);
        if (id == BOUGH_NO_TOKEN)
            return FAIL_DAMAGED(vocabulary, "the result of merge %zu is not a token", rank);
        vocabulary->scores[id] = MAX(vocabulary->scores[id], -(float)rank);

        TRY(spell_merge(vocabulary, rank, json_array_get(merges, rank), " ", &spelling));
        if (json_array_append_new(vocabulary->merges, spelling) != 0) return FAIL_NO_MEMORY();
        vocabulary->merge_texts[rank] = text_of(spelling);
    }
    return BOUGH_OK;
}

/* llama.cpp throws when text needs a byte token that is not there. */
static bough_status mark_bytes(struct vocabulary *vocabulary)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        char text[8];
        snprintf(text, sizeof text, "<0x%02X>", byte);
        bough_token id = id_of(vocabulary, text);
        if (id == BOUGH_NO_TOKEN) return FAIL_DAMAGED(vocabulary, "byte token %s is missing", text);
        vocabulary->types[id] = TYPE_BYTE;
    }
    return BOUGH_OK;
}

static bough_status set_tokens(struct vocabulary *vocabulary, const struct splitter *splitter)
{
    struct gguf_writer *writer = vocabulary->recipe->writer;
    writer_set_string(writer, "tokenizer.ggml.model", splitter->name ? "gpt2" : "llama");
    if (splitter->name) {
        writer_set_string(writer, "tokenizer.ggml.pre", splitter->name);
        writer_set_strings(writer, "tokenizer.ggml.merges", vocabulary->merge_texts,
                           json_array_size(vocabulary->merges));
    } else {
        TRY(mark_bytes(vocabulary));
        writer_set_f32s(writer, "tokenizer.ggml.scores", vocabulary->scores, vocabulary->n);
        writer_set_bool(writer, "tokenizer.ggml.add_space_prefix", splitter->add_space_prefix);
    }
    writer_set_strings(writer, "tokenizer.ggml.tokens", vocabulary->texts, vocabulary->n);
    writer_set_i32s(writer, "tokenizer.ggml.token_type", vocabulary->types, vocabulary->n);
    return BOUGH_OK;
}

/* A token is given by its id, its text or an object with its text. */
static bough_token token_from(const struct vocabulary *vocabulary, const json_t *value)
{
    uint64_t id;
    if (whole_number(value, vocabulary->n - 1, &id)) return (bough_token)id;
    return id_of(vocabulary, text_of(json_is_object(value) ? field(value, "content") : value));
}

/* The token that the post-processor puts before a text, if any. */
static bough_token leading_token(const struct vocabulary *vocabulary)
{
    const json_t *stage = field(vocabulary->file, "post_processor");
    const json_t *list = field(stage, "processors");
    for (size_t i = 0; i < MAX(json_array_size(list), 1); i++) {
        const json_t *step = list ? json_array_get(list, i) : stage;
        const json_t *first = field(json_array_get(field(step, "single"), 0), "SpecialToken");
        if (first) return token_from(vocabulary, field(first, "id"));
    }
    return BOUGH_NO_TOKEN;
}

static void set_id(const struct vocabulary *vocabulary, const char *role, bough_token id)
{
    char key[64];
    snprintf(key, sizeof key, "tokenizer.ggml.%s_token_id", role);
    if (id != BOUGH_NO_TOKEN) writer_set_u32(vocabulary->recipe->writer, key, (uint32_t)id);
}

/* A GGUF has three keys for tokens that end generation. llama.cpp knows common ones by name too. */
static bough_status set_end_tokens(const struct vocabulary *vocabulary, bough_token *first)
{
    static const char *const roles[] = {"eos", "eot", "eom"};
    enum { N_SOURCES = 3 };
    const json_t *sources[N_SOURCES] = {field(vocabulary->settings, "eos_token"),
                                        field(vocabulary->generation, "eos_token_id"),
                                        field(vocabulary->recipe->config, "eos_token_id")};
    bough_token ends[] = {BOUGH_NO_TOKEN, BOUGH_NO_TOKEN, BOUGH_NO_TOKEN};
    size_t n = 0;
    for (size_t s = 0; s < N_SOURCES; s++) {
        for (size_t i = 0; i < MAX(json_array_size(sources[s]), 1); i++) {
            const json_t *value =
                json_is_array(sources[s]) ? json_array_get(sources[s], i) : sources[s];
            bough_token id = token_from(vocabulary, value);
            if (id == BOUGH_NO_TOKEN || id == ends[0] || id == ends[1] || id == ends[2]) continue;
            if (n < COUNT_OF(ends))
                ends[n++] = id;
            else
                log_line(vocabulary->recipe->warnings,
                         "a GGUF names three end tokens, so '%s' is left out",
                         vocabulary->texts[id]);
        }
    }
    /* llama.cpp would make one up. */
    if (n == 0)
        return FAIL(BOUGH_EFORMAT, "%s/config.json has no eos_token_id below vocab_size",
                    vocabulary->recipe->folder);
    for (size_t i = 0; i < n; i++) set_id(vocabulary, roles[i], ends[i]);
    *first = ends[0];
    return BOUGH_OK;
}

static bough_status set_special_tokens(const struct vocabulary *vocabulary)
{
    bough_token end;
    TRY(set_end_tokens(vocabulary, &end));
    const json_t *settings = vocabulary->settings, *asked = field(settings, "add_bos_token");
    bough_token bos = leading_token(vocabulary);
    bool add_bos = json_is_boolean(asked) ? json_is_true(asked) : bos != BOUGH_NO_TOKEN;
    if (bos == BOUGH_NO_TOKEN) bos = token_from(vocabulary, field(settings, "bos_token"));
    if (bos == BOUGH_NO_TOKEN)
        bos = token_from(vocabulary, field(vocabulary->recipe->config, "bos_token_id"));

    set_id(vocabulary, "bos", bos == BOUGH_NO_TOKEN ? end : bos);
    set_id(vocabulary, "unknown", token_from(vocabulary, field(settings, "unk_token")));
    set_id(vocabulary, "padding", token_from(vocabulary, field(settings, "pad_token")));
    writer_set_bool(vocabulary->recipe->writer, "tokenizer.ggml.add_bos_token",
                    add_bos && bos != BOUGH_NO_TOKEN);
    return BOUGH_OK;
}

/* The settings hold one template, or a list of named ones. */
static const char *template_in_settings(const json_t *settings)
{
    const json_t *value = field(settings, "chat_template");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (field_is(json_array_get(value, i), "name", "default"))
            return text_of(field(json_array_get(value, i), "template"));
    return text_of(value);
}

/* As Python reads a text file. */
static void drop_carriage_returns(char *text)
{
    char *kept = text;
    for (; *text; text++)
        if (text[0] != '\r' || text[1] != '\n') *kept++ = *text;
    *kept = '\0';
}

static bough_status set_chat_template(const struct vocabulary *vocabulary)
{
    const struct recipe *recipe = vocabulary->recipe;
    char *own_file;
    TRY(file_read_text(recipe->folder, "chat_template.jinja", false, &own_file));
    if (own_file) drop_carriage_returns(own_file);
    const char *text = own_file ? own_file : template_in_settings(vocabulary->settings);
    bool valid = utf8_valid_prefix(text, strlen(text)) == strlen(text);
    if (*text) writer_set_string(recipe->writer, "tokenizer.chat_template", text);
    bough_free(own_file);
    if (valid) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s/chat_template.jinja is not UTF-8 text", recipe->folder);
}

static bough_status check_model(const json_t *model, const char *folder)
{
    /* Early files have no type. */
    if (field(model, "type") && !field_is(model, "type", "BPE"))
        return FAIL(BOUGH_EUNSUPPORTED, "%s/tokenizer.json: the model %s is not supported", folder,
                    text_of(field(model, "type")));
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++)
        if (!field_is(model, affixes[i], ""))
            return FAIL(BOUGH_EUNSUPPORTED, "%s/tokenizer.json: %s is not supported", folder,
                        affixes[i]);
    return BOUGH_OK;
}

static bough_status import_into(struct vocabulary *vocabulary)
{
    const char *folder = vocabulary->recipe->folder;
    TRY(file_read_json(folder, "tokenizer.json", false, &vocabulary->file));
    if (!vocabulary->file) return FAIL(BOUGH_EUNSUPPORTED, "%s has no tokenizer.json", folder);
    TRY(file_read_json(folder, "tokenizer_config.json", false, &vocabulary->settings));
    TRY(file_read_json(folder, "generation_config.json", false, &vocabulary->generation));
    TRY(check_model(field(vocabulary->file, "model"), folder));
    struct splitter splitter;
    TRY(splitter_recognise(vocabulary->file, folder, &splitter));

    TRY(read_tokens(vocabulary));
    TRY(read_merges(vocabulary));
    TRY(pad(vocabulary));
    TRY(set_tokens(vocabulary, &splitter));
    TRY(set_special_tokens(vocabulary));
    return set_chat_template(vocabulary);
}

bough_status tokenizer_import(struct recipe *recipe, size_t n_vocab)
{
    if (n_vocab > MAX_VOCAB)
        return FAIL(BOUGH_ELIMIT, "%s/config.json: vocab_size is above %d", recipe->folder,
                    MAX_VOCAB);
    struct vocabulary vocabulary = {
        .recipe = recipe,
        .ids = json_object(),
        .merges = json_array(),
        .n = n_vocab,
        .texts = mem_alloc(n_vocab, sizeof(char *)),
        .types = mem_alloc(n_vocab, sizeof(int32_t)),
        .scores = mem_alloc(n_vocab, sizeof(float)),
    };
    bool allocated = vocabulary.ids && vocabulary.merges && vocabulary.texts && vocabulary.types &&
                     vocabulary.scores;
    bough_status status = allocated ? import_into(&vocabulary) : FAIL_NO_MEMORY();

    json_decref(vocabulary.file);
    json_decref(vocabulary.settings);
    json_decref(vocabulary.generation);
    json_decref(vocabulary.ids);
    json_decref(vocabulary.merges);
    bough_free(vocabulary.texts);
    bough_free(vocabulary.merge_texts);
    bough_free(vocabulary.types);
    bough_free(vocabulary.scores);
    return status;
}
