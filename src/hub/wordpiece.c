/* BERT's tokeniser. llama.cpp's has no settings: it always cleans the text, strips accents, puts it
 * in lower case, and splits off punctuation and Chinese characters. */
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/tokenizer.h"
#include "hub/vocabulary.h"

#define FAIL_UNSUPPORTED(vocabulary, format, ...)                                                  \
    FAIL(BOUGH_EUNSUPPORTED, "%s/tokenizer.json: " format, (vocabulary)->recipe->folder,           \
         __VA_ARGS__)

static bough_status check_stages(const struct vocabulary *vocabulary)
{
    static const struct {
        const char *key, *name, *type;
    } stages[] = {{"model", "model", "WordPiece"},
                  {"normalizer", "normaliser", "BertNormalizer"},
                  {"pre_tokenizer", "pre-tokeniser", "BertPreTokenizer"}};
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        const json_t *stage = field(vocabulary->file, stages[i].key);
        const char *type = text_of(field(stage, "type"));
        bool early_model = !*type && field(stage, "max_input_chars_per_word");
        if (!early_model && strcmp(type, stages[i].type) != 0)
            return FAIL_UNSUPPORTED(vocabulary, "a BERT whose %s is %s, not %s, is not supported",
                                    stages[i].name, *type ? type : "missing", stages[i].type);
    }
    return BOUGH_OK;
}

static bough_status check_normaliser(const struct vocabulary *vocabulary)
{
    /* transformers lets tokenizer_config.json overrule tokenizer.json. */
    static const struct {
        const char *key, *overruling_key, *deed;
    } options[] = {{"lowercase", "do_lower_case", "puts text in lower case"},
                   {"strip_accents", "strip_accents", "strips accents"},
                   {"handle_chinese_chars", "tokenize_chinese_chars", "splits Chinese characters"},
                   {"clean_text", "clean_text", "drops control characters"}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const json_t *setting = json_object_get(vocabulary->settings, options[i].overruling_key);
        const json_t *own = field(field(vocabulary->file, "normalizer"), options[i].key);
        if (json_is_false(setting ? setting : own))
            return FAIL(BOUGH_EUNSUPPORTED, "%s/%s: %s is false, but llama.cpp always %s for BERT",
                        vocabulary->recipe->folder,
                        setting ? "tokenizer_config.json" : "tokenizer.json",
                        setting ? options[i].overruling_key : options[i].key, options[i].deed);
    }
    return BOUGH_OK;
}

/* Whether a template is the first `n` pieces of "[CLS] A [SEP] B [SEP]", with BERT's types. */
static bool is_bert_template(const json_t *pieces, size_t n, const json_t *cls, const json_t *sep)
{
    const char *ids[] = {text_of(cls), "A", text_of(sep), "B", text_of(sep)};
    for (size_t i = 0; i < n; i++) {
        const json_t *piece = field(json_array_get(pieces, i), i % 2 ? "Sequence" : "SpecialToken");
        if (!field_is(piece, "id", ids[i]) ||
            json_number_value(field(piece, "type_id")) != (i < 3 ? 0 : 1))
            return false;
    }
    return json_array_size(pieces) == n;
}

/* Finds the texts of the tokens that go around an input. */
static bough_status read_frame(const struct vocabulary *vocabulary, const json_t **cls,
                               const json_t **sep)
{
    const json_t *stage = field(vocabulary->file, "post_processor");
    *cls = json_array_get(field(stage, "cls"), 0);
    *sep = json_array_get(field(stage, "sep"), 0);
    if (field_is(stage, "type", "BertProcessing")) return BOUGH_OK;

    const json_t *single = field(stage, "single");
    *cls = field(field(json_array_get(single, 0), "SpecialToken"), "id");
    *sep = field(field(json_array_get(single, 2), "SpecialToken"), "id");
    if (is_bert_template(single, 3, *cls, *sep) &&
        is_bert_template(field(stage, "pair"), 5, *cls, *sep))
        return BOUGH_OK;
    return FAIL_UNSUPPORTED(vocabulary, "a post-processor other than %s is not supported",
                            "[CLS] A [SEP] B [SEP]");
}

static bough_status set_special_tokens(struct vocabulary *vocabulary)
{
    const json_t *cls, *sep, *settings = vocabulary->settings;
    TRY(read_frame(vocabulary, &cls, &sep));
    const struct {
        const char *role; /* as llama.cpp spells it */
        const json_t *token;
        bool needed;
    } roles[] = {{"bos", cls, true},
                 {"eos", sep, true},
                 {"seperator", sep, true},
                 {"unknown", field(field(vocabulary->file, "model"), "unk_token"), true},
                 {"padding", field(settings, "pad_token"), false},
                 {"mask", field(settings, "mask_token"), false}};
    bough_token id = BOUGH_NO_TOKEN;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        /* llama.cpp would assume bert-base's id for one that is left out, so that is [UNK]. */
        bough_token own = vocabulary_token(vocabulary, roles[i].token);
        if (own == BOUGH_NO_TOKEN && roles[i].needed)
            return FAIL_DAMAGED(vocabulary, "its %s token '%s' is not in the vocabulary",
                                roles[i].role, text_of(roles[i].token));
        if (roles[i].needed) id = own;
        vocabulary_set_id(vocabulary, roles[i].role, own == BOUGH_NO_TOKEN ? id : own);
        if (own != BOUGH_NO_TOKEN) vocabulary->types[own] = TYPE_CONTROL;
    }
    /* With these, llama.cpp's programs frame a pair as [CLS] A [SEP] B [SEP]. */
    struct gguf_writer *writer = vocabulary->recipe->writer;
    writer_set_bool(writer, "tokenizer.ggml.add_bos_token", true);
    writer_set_bool(writer, "tokenizer.ggml.add_eos_token", true);
    writer_set_bool(writer, "tokenizer.ggml.add_sep_token", false);
    return BOUGH_OK;
}

/* WordPiece marks the pieces that go on with a word, and llama.cpp those that start one. */
static json_t *spell(const struct vocabulary *vocabulary, const char *text)
{
    const json_t *prefix = field(field(vocabulary->file, "model"), "continuing_subword_prefix");
    size_t n_prefix = json_string_length(prefix);
    if (!starts_with(text, text_of(prefix)) || !text[n_prefix])
        return json_sprintf(SPACE_MARK "%s", text);
    /* A piece that starts with the mark itself would be found at the start of every word. */
    return json_string(starts_with(text + n_prefix, SPACE_MARK) ? text : text + n_prefix);
}

static void warn_of_added_tokens(const struct vocabulary *vocabulary)
{
    for (size_t id = 0; id < vocabulary->n; id++)
        if (vocabulary->types[id] == TYPE_USER_DEFINED)
            log_line(vocabulary->recipe->warnings,
                     "added token '%s' will be found only in this case and with these accents",
                     vocabulary->texts[id]);
}

static bough_status import_into(struct vocabulary *vocabulary)
{
    TRY(check_stages(vocabulary));
    TRY(check_normaliser(vocabulary));
    if (field_is(field(vocabulary->file, "model"), "continuing_subword_prefix", ""))
        return FAIL_UNSUPPORTED(vocabulary, "an empty %s is not supported",
                                "continuing_subword_prefix");
    TRY(vocabulary_read(vocabulary));
    TRY(set_special_tokens(vocabulary));
    TRY(vocabulary_respell(vocabulary, spell));
    warn_of_added_tokens(vocabulary);
    writer_set_string(vocabulary->recipe->writer, "tokenizer.ggml.model", "bert");
    return vocabulary_write(vocabulary);
}

bough_status wordpiece_import(struct recipe *recipe, size_t n_vocab, size_t *max_length)
{
    struct vocabulary vocabulary;
    bough_status status = vocabulary_open(&vocabulary, recipe, n_vocab);
    if (status == BOUGH_OK) status = import_into(&vocabulary);
    uint64_t length;
    bool limited = whole_number(field(vocabulary.settings, "model_max_length"), INT32_MAX, &length);
    *max_length = limited ? length : SIZE_MAX;
    vocabulary_close(&vocabulary);
    return status;
}
