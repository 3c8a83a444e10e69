#include "key.h"

#include "program.h"
#include "tokens.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SHOWN_PIECES = 8 };

#define refuse(key, format, ...) fail("%s '%.200s': " format, (key)->flag, (key)->word, __VA_ARGS__)

static int refuse_pieces(const struct key *key, const bough_model *model, const bough_token *tokens,
                         size_t n_tokens)
{
    char list[MAX_SHOWN_PIECES * 128] = "";
    for (size_t i = 0, at = 0; i < n_tokens && i < MAX_SHOWN_PIECES && at < sizeof list; i++) {
        const char *bytes;
        size_t n_bytes;
        TRY_EXIT(bough_token_get_bytes(model, tokens[i], &bytes, &n_bytes));
        json_t *piece = json_stringn(bytes, n_bytes); /* NULL unless it is whole characters */
        char *quoted = json_dumps(piece, JSON_ENCODE_ANY);
        at += (size_t)snprintf(list + at, sizeof list - at, "%s%d %.100s", i ? ", " : "", tokens[i],
                               quoted ? quoted : "(part of a character)");
        free(quoted);
        json_decref(piece);
    }
    return refuse(key, "the text is %zu tokens, not one: %s%s", n_tokens, list,
                  n_tokens > MAX_SHOWN_PIECES ? ", ..." : "");
}

static int read_text(const struct key *key, const char *text, size_t n_bytes,
                     const bough_model *model, bough_token *token)
{
    if (n_bytes == 0) return refuse(key, "%s", "the text is empty");
    bough_token *tokens;
    size_t n_tokens;
    const char *cause =
        tokenize_exactly(model, text, n_bytes, BOUGH_TOKENIZE_CONTROL, &tokens, &n_tokens);
    if (cause) return refuse(key, "%s", cause);
    int code = n_tokens == 1 ? EXIT_OK : refuse_pieces(key, model, tokens, n_tokens);
    *token = tokens[0];
    bough_free(tokens);
    return code;
}

static int read_quoted(const struct key *key, const bough_model *model, bough_token *token)
{
    json_error_t error;
    json_t *string = json_loadb(key->word, key->n_bytes, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!string) return refuse(key, "text in double quotes is a JSON string: %s", error.text);
    int code = read_text(key, json_string_value(string), json_string_length(string), model, token);
    json_decref(string);
    return code;
}

static int read_id(const struct key *key, const bough_model *model, bough_token *token)
{
    bough_model_info info;
    TRY_EXIT(bough_model_get_info(model, &info, sizeof info));
    long long id = strtoll(key->word, NULL, 10); /* which saturates */
    if (id < 0 || id >= info.n_vocab)
        return refuse(key, "the model's ids go from 0 to %d", info.n_vocab - 1);
    *token = (bough_token)id;
    return EXIT_OK;
}

/* The shell takes one pair of quotes away, so text has to be known without any. */
int key_find_token(const struct key *key, const bough_model *model, bough_token *token)
{
    const char *word = key->word;
    size_t n_sign = word[0] == '-', n_digits = strspn(word + n_sign, "0123456789");
    if (n_digits > 0 && n_sign + n_digits == key->n_bytes) return read_id(key, model, token);
    if (key->n_bytes >= 2 && word[0] == '"' && word[key->n_bytes - 1] == '"')
        return read_quoted(key, model, token);
    return read_text(key, word, key->n_bytes, model, token);
}
