/* The BPE tokenisers of generative models, with their end tokens and chat template. */
#include "hub/tokenizer.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/vocabulary.h"

struct merges {
    json_t *list; /* strings; owns `texts` */
    const char **texts;
    float *scores; /* of each token */
};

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
static bough_status read_merges(const struct vocabulary *vocabulary, struct merges *merges)
{
    const json_t *listed = field(field(vocabulary->file, "model"), "merges");
    size_t n = json_array_size(listed);
    if (!json_is_array(listed)) return FAIL_DAMAGED(vocabulary, "%s is missing", "model.merges");
    *merges = (struct merges){json_array(), mem_alloc(n, sizeof *merges->texts),
                              mem_alloc(vocabulary->n, sizeof *merges->scores)};
    if (!merges->list || !merges->texts || !merges->scores) return FAIL_NO_MEMORY();
    for (size_t id = 0; id < vocabulary->n; id++) merges->scores[id] = -(float)n;

    for (size_t rank = 0; rank < n; rank++) {
        json_t *spelling;
        TRY(spell_merge(vocabulary, rank, json_array_get(listed, rank), "", &spelling));
        bough_token id = vocabulary_id(vocabulary, text_of(spelling));
        json_decref(spelling);
        if (id == BOUGH_NO_TOKEN)
            return FAIL_DAMAGED(vocabulary, "the result of merge %zu is not a token", rank);
        merges->scores[id] = MAX(merges->scores[id], -(float)rank);

        TRY(spell_merge(vocabulary, rank, json_array_get(listed, rank), " ", &spelling));
        if (json_array_append_new(merges->list, spelling) != 0) return FAIL_NO_MEMORY();
        merges->texts[rank] = text_of(spelling);
    }
    return BOUGH_OK;
}

/* llama.cpp throws when text needs a byte token that is not there. */
static bough_status mark_bytes(struct vocabulary *vocabulary)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        char text[8];
        snprintf(text, sizeof text, "<0x%02X>", byte);
        bough_token id = vocabulary_id(vocabulary, text);
        if (id == BOUGH_NO_TOKEN) return FAIL_DAMAGED(vocabulary, "byte token %s is missing", text);
        vocabulary->types[id] = TYPE_BYTE;
    }
    return BOUGH_OK;
}

static bough_status set_tokens(struct vocabulary *vocabulary, const struct merges *merges,
                               const struct splitter *splitter)
{
    struct gguf_writer *writer = vocabulary->recipe->writer;
    writer_set_string(writer, "tokenizer.ggml.model", splitter->name ? "gpt2" : "llama");
    if (splitter->name) {
        writer_set_string(writer, "tokenizer.ggml.pre", splitter->name);
        writer_set_strings(writer, "tokenizer.ggml.merges", merges->texts,
                           json_array_size(merges->list));
    } else {
        TRY(mark_bytes(vocabulary));
        writer_set_f32s(writer, "tokenizer.ggml.scores", merges->scores, vocabulary->n);
        writer_set_bool(writer, "tokenizer.ggml.add_space_prefix", splitter->add_space_prefix);
    }
    return vocabulary_write(vocabulary);
}

/* The token that the post-processor puts before a text, if any. */
static bough_token leading_token(const struct vocabulary *vocabulary)
{
    const json_t *stage = field(vocabulary->file, "post_processor");
    const json_t *list = field(stage, "processors");
    for (size_t i = 0; i < MAX(json_array_size(list), 1); i++) {
        const json_t *step = list ? json_array_get(list, i) : stage;
        const json_t *first = field(json_array_get(field(step, "single"), 0), "SpecialToken");
        if (first) return vocabulary_token(vocabulary, field(first, "id"));
    }
    return BOUGH_NO_TOKEN;
}

/* A GGUF has three keys for tokens that end generation. llama.cpp knows common ones by name too. */
static bough_status set_end_tokens(const struct vocabulary *vocabulary, const json_t *generation,
                                   bough_token *first)
{
    static const char *const roles[] = {"eos", "eot", "eom"};
    enum { N_SOURCES = 3 };
    const json_t *sources[N_SOURCES] = {field(vocabulary->settings, "eos_token"),
                                        field(generation, "eos_token_id"),
                                        field(vocabulary->recipe->config, "eos_token_id")};
    bough_token ends[] = {BOUGH_NO_TOKEN, BOUGH_NO_TOKEN, BOUGH_NO_TOKEN};
    size_t n = 0;
    for (size_t s = 0; s < N_SOURCES; s++) {
        for (size_t i = 0; i < MAX(json_array_size(sources[s]), 1); i++) {
            const json_t *value =
                json_is_array(sources[s]) ? json_array_get(sources[s], i) : sources[s];
            bough_token id = vocabulary_token(vocabulary, value);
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
    for (size_t i = 0; i < n; i++) vocabulary_set_id(vocabulary, roles[i], ends[i]);
    *first = ends[0];
    return BOUGH_OK;
}

static bough_status set_special_tokens(const struct vocabulary *vocabulary)
{
    bough_token end = BOUGH_NO_TOKEN;
    json_t *generation;
    TRY(file_read_json(vocabulary->recipe->folder, "generation_config.json", false, &generation));
    bough_status status = set_end_tokens(vocabulary, generation, &end);
    json_decref(generation);
    TRY(status);

    const json_t *settings = vocabulary->settings, *asked = field(settings, "add_bos_token");
    bough_token bos = leading_token(vocabulary);
    bool add_bos = json_is_boolean(asked) ? json_is_true(asked) : bos != BOUGH_NO_TOKEN;
    if (bos == BOUGH_NO_TOKEN) bos = vocabulary_token(vocabulary, field(settings, "bos_token"));
    if (bos == BOUGH_NO_TOKEN)
        bos = vocabulary_token(vocabulary, field(vocabulary->recipe->config, "bos_token_id"));

    vocabulary_set_id(vocabulary, "bos", bos == BOUGH_NO_TOKEN ? end : bos);
    vocabulary_set_id(vocabulary, "unknown",
                      vocabulary_token(vocabulary, field(settings, "unk_token")));
    vocabulary_set_id(vocabulary, "padding",
                      vocabulary_token(vocabulary, field(settings, "pad_token")));
    writer_set_bool(vocabulary->recipe->writer, "tokenizer.ggml.add_bos_token",
                    add_bos && bos != BOUGH_NO_TOKEN);
    return BOUGH_OK;
}

/* The settings hold the default template, or a list of named ones. */
static const char *template_in_settings(const json_t *settings, const char *name)
{
    const json_t *value = field(settings, "chat_template");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (field_is(json_array_get(value, i), "name", name))
            return text_of(field(json_array_get(value, i), "template"));
    return strcmp(name, "default") == 0 ? text_of(value) : "";
}

/* As Python reads a text file. */
static void drop_carriage_returns(char *text)
{
    char *kept = text;
    for (; *text; text++)
        if (text[0] != '\r' || text[1] != '\n') *kept++ = *text;
    *kept = '\0';
}

static bough_status set_chat_template(const struct vocabulary *vocabulary, const char *name,
                                      const char *file, const char *key)
{
    const struct recipe *recipe = vocabulary->recipe;
    char *own_file;
    TRY(file_read_text(recipe->folder, file, false, &own_file));
    if (own_file) drop_carriage_returns(own_file);
    json_t *processor = NULL; /* where models that read images used to keep it */
    if (!own_file) TRY(file_read_json(recipe->folder, "chat_template.json", false, &processor));
    const char *text = own_file ? own_file : template_in_settings(processor, name);
    if (!own_file && !*text) text = template_in_settings(vocabulary->settings, name);
    bool valid = utf8_valid_prefix(text, strlen(text)) == strlen(text);
    if (*text) writer_set_string(recipe->writer, key, text);
    bough_free(own_file);
    json_decref(processor);
    if (valid) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s/%s is not UTF-8 text", recipe->folder, file);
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

static bough_status import_into(struct vocabulary *vocabulary, struct merges *merges,
                                const char *const *required)
{
    const char *folder = vocabulary->recipe->folder;
    TRY(check_model(field(vocabulary->file, "model"), folder));
    struct splitter splitter;
    TRY(splitter_recognise(vocabulary->file, folder, &splitter));

    TRY(vocabulary_read(vocabulary));
    for (; required && *required; required++)
        if (vocabulary_id(vocabulary, *required) == BOUGH_NO_TOKEN)
            return FAIL(BOUGH_EUNSUPPORTED, "%s/tokenizer.json lacks %s, which llama.cpp needs",
                        folder, *required);
    TRY(read_merges(vocabulary, merges));
    TRY(set_tokens(vocabulary, merges, &splitter));
    TRY(set_special_tokens(vocabulary));
    TRY(set_chat_template(vocabulary, "default", "chat_template.jinja", "tokenizer.chat_template"));
    return set_chat_template(vocabulary, "tool_use", "additional_chat_templates/tool_use.jinja",
                             "tokenizer.chat_template.tool_use");
}

bough_status bpe_import(struct recipe *recipe, size_t n_vocab, const char *const *required)
{
    struct vocabulary vocabulary;
    struct merges merges = {0};
    bough_status status = vocabulary_open(&vocabulary, recipe, n_vocab);
    if (status == BOUGH_OK) status = import_into(&vocabulary, &merges, required);
    vocabulary_close(&vocabulary);
    json_decref(merges.list);
    bough_free(merges.texts);
    bough_free(merges.scores);
    return status;
}
