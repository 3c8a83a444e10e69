#include "sched/inner.h"

#include <stdlib.h>
#include <string.h>

bough_status task_send(struct task *task, struct task_event event)
{
    struct task_token *token = &event.token;
    if (event.kind == TASK_PROMPT || event.kind == TASK_TOKEN)
        TRY(bough_token_get_bytes(task->scheduler->model, token->id, &token->bytes,
                                  &token->n_bytes));

    size_t n_top_bytes = token->n_top * sizeof *token->top;
    struct event *copy = malloc(sizeof *copy + n_top_bytes + event.n_text_bytes + 1);
    if (!copy) return BOUGH_ENOMEM;
    char *text = (char *)copy->top + n_top_bytes;
    if (n_top_bytes > 0) memcpy(copy->top, token->top, n_top_bytes);
    if (event.n_text_bytes > 0) memcpy(text, event.text, event.n_text_bytes);
    text[event.n_text_bytes] = '\0';
    token->top = copy->top;
    event.text = text;
    copy->shown = event;
    STAILQ_INSERT_TAIL(&task->outbox, copy, link);
    task->n_outbox++;
    return BOUGH_OK;
}

void events_free(struct events *events)
{
    for (struct event *event = STAILQ_FIRST(events), *next; event; event = next) {
        next = STAILQ_NEXT(event, link);
        free(event);
    }
}
