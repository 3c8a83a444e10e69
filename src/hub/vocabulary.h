/* The table of tokens in tokenizer.json, which every kind of tokeniser has. */
#ifndef BOUGH_HUB_VOCABULARY_H
#define BOUGH_HUB_VOCABULARY_H

#include "base/error.h"
#include "hub/recipe.h"

#define SPACE_MARK "\xE2\x96\x81"

/* The values of tokenizer.ggml.token_type. */
enum { TYPE_NORMAL = 1, TYPE_CONTROL = 3, TYPE_USER_DEFINED = 4, TYPE_UNUSED = 5, TYPE_BYTE = 6 };

struct vocabulary {
    const struct recipe *recipe;
    json_t *file, *settings; /* tokenizer.json, and tokenizer_config.json or NULL */
    json_t *ids;             /* each token's text to its id; owns `texts` */
    size_t n;
    const char **texts; /* NULL for an id without a token */
    int32_t *types;
};

#define FAIL_DAMAGED(vocabulary, format, ...)                                                      \
    FAIL(BOUGH_EFORMAT, "%s/tokenizer.json: " format, (vocabulary)->recipe->folder, __VA_ARGS__)

/* Reads the two files, and makes room for `n` tokens. Close it even after a failure. */
bough_status vocabulary_open(struct vocabulary *vocabulary, const struct recipe *recipe, size_t n);
void vocabulary_close(struct vocabulary *vocabulary);

/* Fills in the model's tokens and the added ones. */
bough_status vocabulary_read(struct vocabulary *vocabulary);

/* Gives each normal token the text of the new JSON string that `spell` makes of its own. */
bough_status vocabulary_respell(struct vocabulary *vocabulary,
                                json_t *(*spell)(const struct vocabulary *, const char *text));

/* Sets the GGUF's tokens and their types, with an unused token for each id that has none. */
bough_status vocabulary_write(struct vocabulary *vocabulary);

/* Both give BOUGH_NO_TOKEN if there is none. `value` is an id, a text or an object with a text. */
bough_token vocabulary_id(const struct vocabulary *vocabulary, const char *text);
bough_token vocabulary_token(const struct vocabulary *vocabulary, const json_t *value);

/* Sets tokenizer.ggml.ROLE_token_id, unless `id` is BOUGH_NO_TOKEN. */
void vocabulary_set_id(const struct vocabulary *vocabulary, const char *role, bough_token id);

#endif
