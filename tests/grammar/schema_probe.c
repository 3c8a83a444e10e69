/* Lets the Python tests try schemas through the public API. Each line of input is
 *   {"schema": TEXT, "instances": [TEXT...], "n_random": N, "max_tokens": N, "seed": N}
 * and is answered by a line of
 *   {"status": NAME, "message": TEXT, "accepted": [BOOL...], "texts": [TEXT...],
 *    "faults": [TEXT...]}
 * The texts are drawn at random through the masks. A draw that runs out of tokens gives none. */
#include "bough.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Pieces that span JSON's tokens, or stop inside an escape or a character. */
static const char *const pieces[] = {
    "{\"",   "\":",   "\": ",   "\":\"",    "\",",      "\", \"",   "\"}",      "\"]",  "\"\"",
    ",\"",   "[]",    "{}",     "[[",       "]]",       "}}",       "},{",      "],",   "true",
    "false", "null",  "ue,",    "ll}",      "0.",       ".0",       ".5",       "00",   "10",
    "25",    "-1",    "1,",     "0]",       "2}",       "e1",       "E-2",      "e-01", "e0",
    "  ",    "\n\t",  "ab",     "ba",       "a\"",      "\"b\"",    "x-",       "\\n",  "\\\"",
    "\\\\",  "\\u",   "\\u00",  "\\u0061",  "\\ud83e",  "\\udeb4",  "é",        "é\"",  "木",
    "🪴",  "a\xC3", "\xA9\"", "\xE6\x9C", "\xF0\x9F", "\xAA\xB4", "\xA8\xC3",
};

/* The first 256 tokens are the bytes. */
enum {
    N_PIECES = sizeof pieces / sizeof *pieces,
    END = 256 + N_PIECES,
    N_TOKENS,
    MAX_PIECE_BYTES = 8
};

static bough_vocab_entry entries[N_TOKENS];

static bough_status make_vocab(bough_vocab **vocab)
{
    static char bytes[256];
    for (int i = 0; i < 256; i++) {
        bytes[i] = (char)i;
        entries[i] = (bough_vocab_entry){&bytes[i], 1, 0};
    }
    for (int i = 0; i < N_PIECES; i++)
        entries[256 + i] = (bough_vocab_entry){pieces[i], strlen(pieces[i]), 0};
    entries[END] = (bough_vocab_entry){"", 0, BOUGH_TOKEN_END};
    return bough_vocab_create(entries, N_TOKENS, vocab);
}

struct probe {
    bough_grammar *grammar;
    json_t *faults;
    unsigned short random[3];
    const char *schema, *echo; /* the second runs through the first, to offer its words */
    uint32_t mask[BOUGH_MASK_WORDS(N_TOKENS)];
};

static size_t below(struct probe *probe, size_t n)
{
    return (size_t)nrand48(probe->random) % n;
}

static bool allowed(const struct probe *probe, int token)
{
    return probe->mask[token / 32] >> token % 32 & 1;
}

/* An allowed token from `low` up to `high`, or -1. */
static int pick_from(struct probe *probe, int low, int high)
{
    int picked = -1, n_seen = 0;
    for (int token = low; token < high; token++)
        if (allowed(probe, token) && below(probe, ++n_seen) == 0) picked = token;
    return picked;
}

static int pick_echo(struct probe *probe)
{
    for (int tries = 0; tries < 8; tries++) {
        if (*probe->echo && allowed(probe, (uint8_t)*probe->echo)) return (uint8_t)*probe->echo++;
        probe->echo = probe->schema + below(probe, strlen(probe->schema));
    }
    return -1;
}

/* With a chance of `haste` percent, the pick is one that closes something. -1 at a dead end. */
static int pick(struct probe *probe, size_t haste)
{
    if (allowed(probe, END) && below(probe, 2)) return END;
    if (below(probe, 100) < haste)
        for (const char *closer = "\"}],"; *closer; closer++)
            if (allowed(probe, *closer) && below(probe, 8)) return *closer;

    int token = -1;
    switch (below(probe, 8)) {
    case 0: break;
    case 1:
    case 2: token = pick_from(probe, 256, END); break;
    case 3:
    case 4: token = pick_from(probe, '!', '~' + 1); break;
    default: token = pick_echo(probe);
    }
    return token >= 0 ? token : pick_from(probe, 0, N_TOKENS);
}

static void report(struct probe *probe, const char *cause, const char *text, size_t n_bytes)
{
    json_t *fault = NULL;
    for (; !fault; n_bytes--) /* back to a whole character */
        fault = json_sprintf("%s after %.*s", cause, (int)n_bytes, text);
    json_array_append_new(probe->faults, fault);
}

static bool accepts(struct probe *probe, const char *text, size_t n_bytes, size_t *n_allowed)
{
    bough_matcher *matcher = NULL;
    bough_status status = bough_matcher_create(probe->grammar, &matcher);
    if (status == BOUGH_OK) status = bough_matcher_accept_bytes(matcher, text, n_bytes, n_allowed);
    if (status != BOUGH_OK && status != BOUGH_ENOTOKEN) report(probe, bough_last_error(), "", 0);
    bool accepted = status == BOUGH_OK && bough_matcher_is_complete(matcher);
    bough_matcher_free(matcher);
    return accepted;
}

/* Goes on from the `n_bytes` that are in `text`. Gives the whole text, or NULL. */
static json_t *draw(struct probe *probe, char *text, size_t n_bytes, size_t max_tokens)
{
    bough_matcher *matcher = NULL;
    bough_status status = bough_matcher_create(probe->grammar, &matcher);
    if (status == BOUGH_OK) status = bough_matcher_accept_bytes(matcher, text, n_bytes, NULL);

    int token = 0;
    for (size_t step = 0; status == BOUGH_OK && token != END && step < max_tokens; step++) {
        status = bough_matcher_get_mask(matcher, probe->mask, BOUGH_MASK_WORDS(N_TOKENS));
        if (status != BOUGH_OK || (token = pick(probe, step < 60 ? 15 + step : 75)) < 0) break;
        status = bough_matcher_accept(matcher, token);
        memcpy(text + n_bytes, entries[token].bytes, entries[token].n_bytes);
        n_bytes += entries[token].n_bytes;
    }
    bough_matcher_free(matcher);

    json_t *drawn = token == END ? json_stringn(text, n_bytes) : NULL;
    if (status != BOUGH_OK)
        report(probe, bough_last_error(), text, n_bytes);
    else if (token < 0)
        report(probe, "a dead end", text, n_bytes);
    else if (token == END && !(drawn && accepts(probe, text, n_bytes, NULL)))
        report(probe, "an end that is refused byte by byte, or not UTF-8,", text, n_bytes);
    return drawn;
}

/* Half of the draws start inside an instance, which takes them where chance seldom does. */
static json_t *draw_from(struct probe *probe, const json_t *instances, size_t max_tokens)
{
    const json_t *start =
        json_array_get(instances, below(probe, 2 * json_array_size(instances) + 1));
    const char *prefix = start ? json_string_value(start) : "";
    size_t n_bytes = 0;
    accepts(probe, prefix, json_string_length(start), &n_bytes);
    n_bytes = below(probe, n_bytes + 1);

    char *text = malloc(n_bytes + max_tokens * MAX_PIECE_BYTES);
    json_t *drawn = text ? draw(probe, memcpy(text, prefix, n_bytes), n_bytes, max_tokens) : NULL;
    free(text);
    return drawn;
}

static json_t *answer(bough_vocab *vocab, json_t *request)
{
    const char *schema;
    json_t *instances;
    int n_random, max_tokens, seed;
    if (json_unpack(request, "{ss so si si si}", "schema", &schema, "instances", &instances,
                    "n_random", &n_random, "max_tokens", &max_tokens, "seed", &seed))
        return NULL;

    struct probe probe = {NULL, json_array(), {1, seed, seed >> 16}, schema, .echo = schema};
    bough_status status = bough_grammar_compile(vocab, BOUGH_GRAMMAR_SCHEMA, schema, strlen(schema),
                                                NULL, &probe.grammar);
    json_t *message = json_string(status ? bough_last_error() : "");
    json_t *accepted = json_array(), *texts = json_array();
    for (size_t i = 0; i < json_array_size(instances); i++) {
        const json_t *text = json_array_get(instances, i);
        bool is_accepted = status == BOUGH_OK &&
                           accepts(&probe, json_string_value(text), json_string_length(text), NULL);
        json_array_append_new(accepted, json_boolean(is_accepted));
    }
    for (int i = 0; status == BOUGH_OK && i < n_random; i++) {
        json_t *text = draw_from(&probe, instances, max_tokens);
        if (text) json_array_append_new(texts, text);
    }
    bough_grammar_free(probe.grammar);
    return json_pack("{ss so so so so}", "status", bough_status_name(status), "message", message,
                     "accepted", accepted, "texts", texts, "faults", probe.faults);
}

int main(void)
{
    bough_vocab *vocab;
    if (make_vocab(&vocab) != BOUGH_OK) return 1;

    char *line = NULL;
    size_t capacity = 0;
    bool failed = false;
    while (!failed && getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL), *reply = answer(vocab, request);
        failed = json_dumpf(reply, stdout, 0) || puts("") < 0 || fflush(stdout);
        json_decref(reply);
        json_decref(request);
    }
    free(line);
    bough_vocab_free(vocab);
    return failed;
}
