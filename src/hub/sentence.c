#include "hub/sentence.h"

#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"

/* Older files have a switch for each mode, and newer ones name the modes in pooling_mode. */
static const struct {
    const char *name, *key;
    int pooling; /* 0 where llama.cpp has none */
} modes[] = {
    {"cls", "pooling_mode_cls_token", POOLING_CLS},
    {"mean", "pooling_mode_mean_tokens", POOLING_MEAN},
    {"lasttoken", "pooling_mode_lasttoken", POOLING_LAST},
    /* A multiple of the mean, and so the same at unit length. */
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", POOLING_MEAN},
    {"max", "pooling_mode_max_tokens", 0},
    {"weightedmean", "pooling_mode_weightedmean_tokens", 0},
};

/* Gives the first mode's name, and the number of modes. */
static size_t find_modes(const json_t *config, const char **name)
{
    const json_t *named = field(config, "pooling_mode");
    *name = text_of(json_is_array(named) ? json_array_get(named, 0) : named);
    if (named) return json_is_array(named) ? json_array_size(named) : 1;
    size_t n = 0;
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (field_is_true(config, modes[i].key) && n++ == 0) *name = modes[i].name;
    return n;
}

static bough_status choose_pooling(const char *folder, const json_t *config, enum pooling *pooling)
{
    const char *name;
    size_t n = find_modes(config, &name);
    if (n == 0) return FAIL(BOUGH_EFORMAT, "%s/" SENTENCE_POOLING " names no pooling", folder);
    if (n > 1)
        return FAIL(BOUGH_EUNSUPPORTED,
                    "%s/" SENTENCE_POOLING ": joining %zu kinds of pooling is not supported",
                    folder, n);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (strcmp(name, modes[i].name) != 0 || !modes[i].pooling) continue;
        *pooling = (enum pooling)modes[i].pooling;
        return BOUGH_OK;
    }
    return FAIL(BOUGH_EUNSUPPORTED, "%s/" SENTENCE_POOLING ": %s pooling is not supported", folder,
                name);
}

/* Normalising is left to whoever runs the encoder. */
static bough_status check_modules(const char *folder, const json_t *modules, bool is_classifier)
{
    static const struct {
        const char *class_name, *path;
    } order[] = {{".Transformer", ""}, {".Pooling", SENTENCE_POOLING_FOLDER}, {".Normalize", NULL}};
    size_t n = json_array_size(modules), n_allowed = is_classifier ? 1 : COUNT_OF(order);
    for (size_t i = 0; i < n; i++) {
        const json_t *module = json_array_get(modules, i);
        const char *type = text_of(field(module, "type"));
        if (i >= n_allowed || !starts_with(type, "sentence_transformers.") ||
            !ends_with(type, order[i].class_name) ||
            (order[i].path && !field_is(module, "path", order[i].path)))
            return FAIL(BOUGH_EUNSUPPORTED,
                        "%s/" SENTENCE_MODULES ": the module %s in '%s' is not supported", folder,
                        type, text_of(field(module, "path")));
    }
    if (n >= 2 || is_classifier) return BOUGH_OK;
    return FAIL(BOUGH_EUNSUPPORTED,
                "%s/" SENTENCE_MODULES ": an encoder without pooling is not supported", folder);
}

static bough_status read_pooling(const char *folder, enum pooling *pooling)
{
    json_t *config;
    TRY(file_read_json(folder, SENTENCE_POOLING, true, &config));
    bough_status status = choose_pooling(folder, config, pooling);
    json_decref(config);
    return status;
}

static bough_status read_max_length(const char *folder, size_t *max_length)
{
    json_t *config;
    TRY(file_read_json(folder, SENTENCE_ENCODER, false, &config));
    const json_t *value = field(config, "max_seq_length");
    uint64_t length = *max_length;
    bool valid = !value || whole_number(value, INT32_MAX, &length);
    json_decref(config);
    *max_length = length;
    if (valid) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s/" SENTENCE_ENCODER ": max_seq_length must be a whole number",
                folder);
}

static bough_status warn_of_prompt(const struct recipe *recipe)
{
    json_t *config;
    TRY(file_read_json(recipe->folder, SENTENCE_PROMPTS, false, &config));
    const char *name = text_of(field(config, "default_prompt_name"));
    const char *prompt = text_of(field(field(config, "prompts"), name));
    if (*prompt)
        log_line(recipe->warnings, "a GGUF holds no default prompt, so start each input with '%s'",
                 prompt);
    json_decref(config);
    return BOUGH_OK;
}

bough_status sentence_read(const struct recipe *recipe, struct sentence_settings *settings)
{
    /* Without the list, sentence-transformers reads none of the other files. */
    json_t *modules;
    TRY(file_read_json_list(recipe->folder, SENTENCE_MODULES, false, &modules));
    if (!modules) return BOUGH_OK;
    bool is_classifier = settings->pooling == POOLING_RANK;
    bough_status status = check_modules(recipe->folder, modules, is_classifier);
    json_decref(modules);
    TRY(status);

    if (!is_classifier) TRY(read_pooling(recipe->folder, &settings->pooling));
    TRY(read_max_length(recipe->folder, &settings->max_length));
    return warn_of_prompt(recipe);
}
