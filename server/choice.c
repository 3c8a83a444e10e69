#include "choice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_LOGPROB (-9999.0) /* as OpenAI writes minus infinity */

struct held {
    bough_token id;
    size_t start, n_bytes; /* in the text */
    size_t offset;         /* the same in characters */
    json_t *entry;         /* or NULL */
};

void choice_release(struct choice *choice)
{
    for (size_t i = choice->first_held; i < choice->n_held; i++) json_decref(choice->held[i].entry);
    free(choice->held);
    json_decref(choice->scores);
    json_decref(choice->offsets);
    text_release(&choice->text);
    bough_reply_free(choice->parser);
}

json_t *describe_logprob(double logprob)
{
    return isnan(logprob) ? json_null() : json_real(fmax(fmin(logprob, 0), LEAST_LOGPROB));
}

static json_t *describe_one(const bough_model *model, bough_token id, float logprob,
                            const char *bytes_prefix)
{
    const char *bytes = "";
    size_t n_bytes = 0;
    bough_token_get_bytes(model, id, &bytes, &n_bytes);
    json_t *numbers = json_array();
    for (size_t i = 0; i < n_bytes; i++)
        json_array_append_new(numbers, json_integer((unsigned char)bytes[i]));
    return json_pack("{s:i, s:o, s:o, s:o}", "id", id, "token",
                     spell_bytes(bytes, n_bytes, bytes_prefix), "logprob",
                     describe_logprob(logprob), "bytes", numbers);
}

json_t *describe_token(const bough_model *model, const struct task_token *token,
                       const char *bytes_prefix)
{
    json_t *top = json_array();
    for (size_t i = 0; i < token->n_top; i++)
        json_array_append_new(
            top, describe_one(model, token->top[i].token, token->top[i].logprob, bytes_prefix));
    json_t *entry = describe_one(model, token->id, token->logprob, bytes_prefix);
    if (json_object_set_new(entry, "top_logprobs", top) == 0) return entry;
    json_decref(entry);
    return NULL;
}

bool choice_add_score(struct choice *choice, json_t *entry, size_t offset)
{
    if (!choice->scores) choice->scores = json_array();
    if (!choice->offsets) choice->offsets = json_array();
    return (json_array_append_new(choice->scores, entry) == 0 &&
            json_array_append_new(choice->offsets, json_integer((json_int_t)offset)) == 0) ||
           call_out_of_memory(choice->call);
}

/* `token` is NULL where there are no log-probabilities to give. */
static bool hold(struct choice *choice, bough_token id, const struct task_token *token)
{
    if (choice->first_held == choice->n_held) choice->first_held = choice->n_held = 0;
    if (choice->n_held == choice->capacity) {
        size_t capacity = 2 * choice->capacity + 8;
        struct held *held = realloc(choice->held, capacity * sizeof *held);
        if (!held) return call_out_of_memory(choice->call);
        choice->held = held;
        choice->capacity = capacity;
    }
    const bough_model *model = choice->call->server->models.model;
    const char *bytes = "";
    size_t n_bytes = 0;
    if (choice->settings->request.spell_control || !bough_token_is_control(model, id))
        bough_token_get_bytes(model, id, &bytes, &n_bytes);
    json_t *entry = token ? describe_token(model, token, choice->bytes_prefix) : NULL;
    choice->held[choice->n_held++] =
        (struct held){id, choice->n_made, n_bytes, choice->n_characters, entry};
    choice->n_made += n_bytes;
    choice->n_characters += count_characters(bytes, n_bytes);
    return !token || entry || call_out_of_memory(choice->call);
}

static bool pass_text(struct choice *choice, const char *text, size_t n_bytes)
{
    choice->n_settled += n_bytes;
    if (choice->parser)
        return call_check(choice->call, NULL,
                          bough_reply_feed(choice->parser, text, n_bytes, NULL, NULL), NULL);
    text_add(&choice->text, text, n_bytes);
    return !choice->text.failed || call_out_of_memory(choice->call);
}

static bool pass_first_held(struct choice *choice)
{
    struct held held = choice->held[choice->first_held++];
    if (held.entry && !choice_add_score(choice, held.entry, held.offset)) return false;
    if (held.n_bytes > 0 || !choice->parser) return true;
    return call_check(choice->call, NULL,
                      bough_reply_feed_token(choice->parser, held.id, NULL, NULL), NULL);
}

/* Passes on the text, with each control token in its place. */
static bool settle(struct choice *choice, const char *text, size_t n_bytes)
{
    size_t end = choice->n_settled + n_bytes;
    while (choice->first_held < choice->n_held) {
        const struct held *held = &choice->held[choice->first_held];
        if (held->start > end || (held->start == end && held->n_bytes > 0)) break;
        if (held->n_bytes == 0 && held->start > choice->n_settled) {
            size_t n_before = held->start - choice->n_settled;
            if (!pass_text(choice, text, n_before)) return false;
            text += n_before;
        }
        if (!pass_first_held(choice)) return false;
    }
    if (choice->n_made < end) choice->n_made = end; /* U+FFFD is longer than a stray byte */
    return pass_text(choice, text, end - choice->n_settled);
}

bool choice_advance(struct choice *choice, const struct task_event *event)
{
    const struct task_token *token = choice->settings->with_logprobs ? &event->token : NULL;
    if (event->kind == TASK_TOKEN)
        return hold(choice, event->token.id, token) &&
               settle(choice, event->text, event->n_text_bytes);

    choice->finish = event->finish;
    choice->candidate = event->candidate;
    for (size_t i = 0; event->candidate && i < event->candidate->n_tokens; i++)
        if (!hold(choice, event->candidate->tokens[i], NULL)) return false;
    return settle(choice, event->text, event->n_text_bytes) &&
           (!choice->parser ||
            call_check(choice->call, NULL, bough_reply_finish(choice->parser, NULL, NULL), NULL));
}

const char *finish_name(bough_finish finish)
{
    return finish == BOUGH_FINISH_STOP ? "stop" : finish == BOUGH_FINISH_LENGTH ? "length" : NULL;
}

const char *choice_finish_reason(const struct choice *choice)
{
    return finish_name(choice->finish);
}

json_t *describe_candidate(const bough_candidate *candidate, const struct settings *settings)
{
    json_t *answer = candidate->answer && settings->answer
                         ? spell_bytes(candidate->answer, candidate->n_answer_bytes, "")
                         : NULL;
    /* json_real() gives NULL for what is not finite. */
    return json_pack("{s:o?, s:o?, s:I, s:o?, s:o?}", "score", json_real(candidate->score),
                     "logprob", json_real(candidate->logprob), "samples",
                     (json_int_t)candidate->n_samples, "weight", json_real(candidate->weight),
                     "answer", answer);
}

json_t *choice_describe_search(const struct choice *choice)
{
    return choice->candidate ? describe_candidate(choice->candidate, choice->settings) : NULL;
}
