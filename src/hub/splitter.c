#include "base/error.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/tokenizer.h"
#include "hub/vocabulary.h"

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

static const struct {
    const char *name, *regex;
    bool ignore_merges; /* a piece that is in the vocabulary is taken whole */
} patterns[] = {
    {"llama-bpe", CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}{1,3}|" SYMBOLS "[\\r\\n]*|" SPACES, true},
    {"dbrx", CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}{1,3}|" SYMBOLS "[\\r\\n]*|" SPACES, false},
    {"qwen2", CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}|" SYMBOLS "[\\r\\n]*|" SPACES, false},
    {"tekken",
     LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}|" SYMBOLS "[\\r\\n/]*|" SPACES, true},
};

/* A stage of the pipeline is absent, one step, or a Sequence of steps. */
struct steps {
    const json_t *first, *second;
    size_t n;
};

static struct steps steps_of(const json_t *stage, const char *list_key)
{
    if (!field_is(stage, "type", "Sequence")) return (struct steps){stage, NULL, stage ? 1 : 0};
    const json_t *list = field(stage, list_key);
    return (struct steps){json_array_get(list, 0), json_array_get(list, 1), json_array_size(list)};
}

static bool is_byte_level(const json_t *step, bool use_regex)
{
    return field_is(step, "type", "ByteLevel") && !field_is_true(step, "add_prefix_space") &&
           json_is_false(field(step, "use_regex")) != use_regex;
}

static const char *byte_level_name(struct steps split, bool ignore_merges)
{
    if (split.n == 1 && is_byte_level(split.first, true) && !ignore_merges) return "gpt-2";
    if (split.n != 2) return NULL;
    if (field_is(split.first, "type", "Digits") && field_is_true(split.first, "individual_digits"))
        return is_byte_level(split.second, true) && !ignore_merges ? "smollm" : NULL;
    if (!field_is(split.first, "type", "Split") || !field_is(split.first, "behavior", "Isolated") ||
        field_is_true(split.first, "invert") || !is_byte_level(split.second, false))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (field_is(field(split.first, "pattern"), "Regex", patterns[i].regex) &&
            patterns[i].ignore_merges == ignore_merges)
            return patterns[i].name;
    return NULL;
}

static bool marks_spaces(const json_t *step)
{
    return field_is(step, "type", "Replace") && field_is(field(step, "pattern"), "String", " ") &&
           field_is(step, "content", SPACE_MARK);
}

/* Older files mark spaces in the normaliser, and newer ones in a Metaspace pre-tokeniser. */
static bool is_sentencepiece(struct steps normal, struct steps split, bool *add_space_prefix)
{
    if (normal.n == 0 && split.n == 1) {
        *add_space_prefix = !field_is(split.first, "prepend_scheme", "never") &&
                            !json_is_false(field(split.first, "add_prefix_space"));
        return field_is(split.first, "type", "Metaspace") &&
               field_is(split.first, "replacement", SPACE_MARK) &&
               json_is_false(field(split.first, "split"));
    }
    *add_space_prefix = normal.n == 2;
    if (split.n != 0) return false;
    if (normal.n == 1) return marks_spaces(normal.first);
    return normal.n == 2 && field_is(normal.first, "type", "Prepend") &&
           field_is(normal.first, "prepend", SPACE_MARK) && marks_spaces(normal.second);
}

static void describe(const char *stage, struct steps steps)
{
    const char *regex = text_of(field(field(steps.first, "pattern"), "Regex"));
    error_set("%s %s [%.40s%s%.300s%s%.40s%s]", bough_last_error(), stage,
              text_of(field(steps.first, "type")), *regex ? " " : "", regex,
              steps.n > 1 ? ", " : "", text_of(field(steps.second, "type")),
              steps.n > 2 ? ", ..." : "");
}

bough_status splitter_recognise(const json_t *tokenizer, const char *folder,
                                struct splitter *splitter)
{
    const json_t *model = field(tokenizer, "model");
    struct steps normal = steps_of(field(tokenizer, "normalizer"), "normalizers");
    struct steps split = steps_of(field(tokenizer, "pre_tokenizer"), "pretokenizers");
    bool ignore_merges = field_is_true(model, "ignore_merges");
    *splitter = (struct splitter){0};

    /* llama.cpp leaves out NFC, which changes only text that is not composed already. */
    if (normal.n == 0 || (normal.n == 1 && field_is(normal.first, "type", "NFC")))
        splitter->name = byte_level_name(split, ignore_merges);
    if (splitter->name) return BOUGH_OK;
    if (field_is_true(model, "byte_fallback") && !ignore_merges &&
        is_sentencepiece(normal, split, &splitter->add_space_prefix))
        return BOUGH_OK;

    error_set("%s/tokenizer.json:", folder);
    describe("the pre-tokeniser", split);
    if (normal.n) describe("after the normaliser", normal);
    return FAIL(BOUGH_EUNSUPPORTED, "%s is not supported with these settings", bough_last_error());
}
