/* One reply as it grows. Its text trails its tokens, by unfinished characters and by what may be
 * the start of a stop string. So each token is held until the text has reached it, and those of a
 * stop string are never shown. */
#ifndef SERVER_CHOICE_H
#define SERVER_CHOICE_H

#include "settings.h"

/* Starts zeroed but for its first three fields. */
struct choice {
    struct call *call;
    const struct settings *settings;
    size_t index;

    bool started;
    bough_finish finish;
    const bough_candidate *candidate; /* of a search; lasts as long as the task */

    /* The settled text goes to the parser if there is one, and else into `text`. */
    bough_reply *parser;
    struct text text;

    /* With log-probabilities: arrays of the settled tokens' entries, and of where each starts. The
     * route takes them, and leaves NULL. */
    json_t *scores, *offsets;
    const char *bytes_prefix; /* for spell_bytes() */
    size_t n_characters;      /* before the next token */

    /* How much of the parser's parts a stream has sent. */
    size_t n_reasoning_sent, n_content_sent, n_calls_sent, n_arguments_sent;

    struct held *held;
    size_t first_held, n_held, capacity;
    size_t n_made, n_settled; /* bytes of its tokens, and of its text */
};

void choice_release(struct choice *choice);

/* Takes a TASK_TOKEN or a TASK_FINISH. */
bool choice_advance(struct choice *choice, const struct task_event *event);

/* A token's entry in "logprobs", as a chat has it. */
json_t *describe_token(const bough_model *model, const struct task_token *token,
                       const char *bytes_prefix);

/* Takes the caller's hold on the entry. */
bool choice_add_score(struct choice *choice, json_t *entry, size_t offset);

/* "stop" or "length"; NULL while it goes on. */
const char *choice_finish_reason(const struct choice *choice);
const char *finish_name(bough_finish finish);

/* What a search says of it, or NULL. */
json_t *choice_describe_search(const struct choice *choice);
json_t *describe_candidate(const bough_candidate *candidate, const struct settings *settings);

/* Null for NaN. */
json_t *describe_logprob(double logprob);

#endif
