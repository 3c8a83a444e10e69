#include "embed/inputs.h"

#include "base/alloc.h"
#include "base/util.h"

#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 48 };

static bough_status append(struct token_list *list, const bough_token *tokens, size_t n_tokens)
{
    if (n_tokens == 0) return BOUGH_OK;
    TRY(RESERVE(list->items, list->capacity, list->count + n_tokens));
    memcpy(list->items + list->count, tokens, n_tokens * sizeof *tokens);
    list->count += n_tokens;
    return BOUGH_OK;
}

static int32_t count_of(bough_token special)
{
    return special != BOUGH_NO_TOKEN;
}

static bough_status append_special(struct token_list *list, bough_token special)
{
    return append(list, &special, (size_t)count_of(special));
}

/* The input's own tokens, with no frame. */
static bough_status append_input(const bough_model *model, const bough_input *input,
                                 const char *name, struct token_list *list)
{
    if (!input->text == !input->tokens)
        return FAIL(BOUGH_EINVAL, "%s needs either a text or tokens", name);
    if (input->tokens) {
        for (size_t i = 0; i < input->n; i++)
            if (input->tokens[i] < 0 || input->tokens[i] >= model->tokens.n_tokens)
                return FAIL(BOUGH_EINVAL, "%s has token %d at %zu, outside the vocabulary of %d",
                            name, input->tokens[i], i, model->tokens.n_tokens);
        return append(list, input->tokens, input->n);
    }

    bough_token *tokens;
    size_t n_tokens;
    TRY(text_check(model, input->text, input->n, name));
    TRY(bough_tokenize(model, input->text, input->n, 0, &tokens, &n_tokens));
    bough_status status = append(list, tokens, n_tokens);
    bough_free(tokens);
    return status;
}

bough_status inputs_frame_text(struct inputs *inputs, const bough_input *input, const char *name)
{
    TRY(append_special(&inputs->list, inputs->shape->frame.open));
    TRY(append_input(inputs->model, input, name, &inputs->list));
    return append_special(&inputs->list, inputs->shape->frame.close);
}

/* Refuses an input that is too long, or counts it as cut. */
static bough_status allow_cut(struct inputs *inputs, const char *name, size_t n_tokens)
{
    inputs->usage.n_truncated++;
    if (inputs->truncate) return BOUGH_OK;
    return FAIL(BOUGH_ECONTEXT, "%s has %zu tokens%s, and the encoder's context is %d", name,
                n_tokens, inputs->are_pairs ? " with the query" : "",
                inputs->shape->info.n_context);
}

static bough_status read_single(struct inputs *inputs, const bough_input *input, const char *name,
                                struct item *item)
{
    struct token_list *list = &inputs->list;
    TRY(input->text ? inputs_frame_text(inputs, input, name)
                    : append_input(inputs->model, input, name, list));
    size_t n_tokens = list->count - item->first, n_context = (size_t)inputs->shape->info.n_context;
    if (n_tokens <= n_context) return BOUGH_OK;

    TRY(allow_cut(inputs, name, n_tokens));
    bough_token last = list->items[list->count - 1];
    list->count = item->first + n_context;
    if (last == inputs->shape->frame.close) list->items[list->count - 1] = last;
    return BOUGH_OK;
}

/* The special tokens of a pair that come before its document. */
static int32_t count_opening(struct frame frame)
{
    return count_of(frame.open) + count_of(frame.close) + count_of(frame.between);
}

static bough_status read_pair(struct inputs *inputs, const bough_input *document, const char *name,
                              struct item *item)
{
    struct frame frame = inputs->shape->frame;
    TRY(append_input(inputs->model, document, name, &inputs->list));
    size_t n_query = inputs->query.count, n_document = inputs->list.count - item->first;
    size_t n_special = (size_t)count_opening(frame) + (size_t)count_of(frame.close);
    size_t room = (size_t)inputs->shape->info.n_context - n_special;

    if (n_query + n_document > room) {
        TRY(allow_cut(inputs, name, n_query + n_document + n_special));
        /* As transformers' "longest_first": the shorter side keeps up to half of the room. */
        size_t n_shorter = MIN(MIN(n_query, n_document), room / 2);
        n_query = n_query <= n_document ? n_shorter : room - n_shorter;
        inputs->list.count = item->first + room - n_query;
    }
    item->n_query = (int32_t)n_query;
    return append_special(&inputs->list, frame.close);
}

bough_status inputs_read(struct inputs *inputs, const bough_input *given, size_t n_given)
{
    if (n_given == 0) return BOUGH_OK;
    inputs->items = mem_alloc(n_given, sizeof *inputs->items);
    if (!inputs->items) return FAIL_NO_MEMORY();
    inputs->n_items = n_given;
    for (size_t i = 0; i < n_given; i++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s %zu", inputs->are_pairs ? "document" : "input", i);
        struct item *item = &inputs->items[i];
        item->first = inputs->list.count;
        TRY((inputs->are_pairs ? read_pair : read_single)(inputs, &given[i], name, item));
        item->n_own = (int32_t)(inputs->list.count - item->first);
        inputs->usage.n_tokens += (size_t)inputs_length(inputs, i);
    }
    return BOUGH_OK;
}

bough_status inputs_read_pairs(struct inputs *inputs, const bough_input *query,
                               const bough_input *documents, size_t n_documents)
{
    inputs->are_pairs = true;
    TRY(append_input(inputs->model, query, "the query", &inputs->query));
    return inputs_read(inputs, documents, n_documents);
}

void inputs_release(struct inputs *inputs)
{
    bough_free(inputs->query.items);
    bough_free(inputs->list.items);
    bough_free(inputs->items);
}

int32_t inputs_length(const struct inputs *inputs, size_t index)
{
    const struct item *item = &inputs->items[index];
    int32_t n_opening = inputs->are_pairs ? count_opening(inputs->shape->frame) : 0;
    return n_opening + item->n_query + item->n_own;
}

bough_token inputs_token(const struct inputs *inputs, size_t index, int32_t position,
                         bool *in_document)
{
    const struct item *item = &inputs->items[index];
    int32_t in_own = position - (inputs_length(inputs, index) - item->n_own);
    *in_document = inputs->are_pairs && in_own >= 0;
    if (in_own >= 0) return inputs->list.items[item->first + (size_t)in_own];

    struct frame frame = inputs->shape->frame;
    int32_t in_query = position - count_of(frame.open);
    if (in_query < 0) return frame.open;
    if (in_query < item->n_query) return inputs->query.items[in_query];
    return in_query == item->n_query && count_of(frame.close) ? frame.close : frame.between;
}
