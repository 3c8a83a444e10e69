/* The fields that chats and completions share. */
#ifndef SERVER_SETTINGS_H
#define SERVER_SETTINGS_H

#include "fields.h"

/* What the reply's text has to match. */
struct format {
    struct field_name name; /* of the field that gave it */
    bough_grammar_kind kind;
    struct text source; /* its bytes are NULL if there is none */
};

struct settings {
    struct task_request request; /* all but the prompt and the grammar */
    bool stream, with_usage, with_logprobs;
    struct format format;
    bough_unit unit; /* of the search */

    /* What the request points to. */
    bough_bias_entry *bias;
    bough_search_options search;
    bough_answer_pattern *answer;
};

/* OpenAI's defaults. */
void settings_init(struct settings *settings);
void settings_release(struct settings *settings);

/* Reads all but the log-probabilities, which have to be taken first. */
void settings_take(const struct field *body, int64_t least_max_tokens, struct settings *settings);

/* The part of them that says how tokens are picked: sampling, bias, format and stop strings. */
void settings_take_sampling(const struct field *body, struct settings *settings);

/* `logprobs` is a switch, and outside a chat it may be the count of alternatives instead. */
void settings_take_logprobs(const struct field *body, bool takes_count, struct settings *settings);

void format_read(const struct field *body, struct format *format);

/* Sets the request's grammar, for bough_grammar_free(), if there is a format. */
bool format_compile(struct call *call, struct settings *settings);

/* The limits of a request's grammar. */
bough_grammar_options format_options(void);

/* `search`, after the other settings. Returns the unit that its tracker needs. */
bough_unit search_read(struct field search, struct settings *settings);

#endif
