#include "trees/job.h"

#include "generation.h"

#include <stdlib.h>
#include <string.h>

enum { EVENTS_AT_ONCE = 64 };

static void release_job(void *state)
{
    struct job *job = state;
    task_free(job->task);
    job->release(job);
    given_free(job->given);
    json_decref(job->answer);
    free(job);
}

static void hear_answer(struct job *job, json_t *news)
{
    job->answer = news;
}

void *job_create(struct call *call, size_t size, void (*release)(struct job *job))
{
    if (!generation_is_possible(call)) return NULL;
    struct job *job = calloc(1, size);
    if (!job) {
        call_out_of_memory(call);
        return NULL;
    }
    *job = (struct job){call, given_create(call), .hear = hear_answer, .release = release,
                        .inner.server = call->server};
    memcpy(job->inner.capture, call->capture, sizeof call->capture);
    call->state = job;
    call->release = release_job;
    return job->given ? job : NULL;
}

bool job_tell(struct job *job, json_t *news)
{
    struct text text = {0};
    text_add_json(&text, news);
    if (text.failed || task_tell(job->running, text.bytes, text.n_bytes) != BOUGH_OK)
        call_out_of_memory(&job->inner);
    text_release(&text);
    return call_is_well(&job->inner);
}

static void conclude(struct job *job, const struct task_event *event)
{
    struct call *call = job->call;
    job->is_done = true;
    if (!call_is_well(&job->inner))
        call->fault = job->inner.fault;
    else if (event->kind == TASK_FAILED)
        call_check(call, NULL, event->error->status, event->error->message);
    else
        snprintf(call->note, sizeof call->note, "%zu tokens read (%zu cached), %zu generated",
                 event->usage.n_prompt, event->usage.n_cached, event->usage.n_generated);
}

/* Takes the events that have come, or waits a little for one. False once no more will. */
static bool pump(struct call *call)
{
    struct job *job = call->state;
    if (job->is_done || !call_is_wanted(call)) return false;
    struct task_event event;
    for (int i = 0; i < EVENTS_AT_ONCE && !job->is_done && call_is_well(call) &&
                    task_next(job->task, i == 0 ? LONE_WAIT_MS : 0, &event);
         i++) {
        if (event.kind != TASK_NOTE) {
            conclude(job, &event);
            continue;
        }
        json_t *news = json_loadb(event.text, event.n_text_bytes, JSON_ALLOW_NUL, NULL);
        const char *type = json_string_value(json_object_get(news, "type"));
        job->is_under_way |= type && strcmp(type, "start") != 0;
        if (!news)
            call_out_of_memory(call);
        else if (job->given->settings.stream)
            call_add_event(call, news);
        else
            job->hear(job, news);
    }
    return call_is_well(call);
}

void job_run(struct job *job, const struct task_hooks *hooks, const bough_segment *segments,
             size_t n_segments, const char *param)
{
    struct call *call = job->call;
    struct task_request request = job->given->settings.request;
    request.segments = segments;
    request.n_segments = n_segments;
    if (n_segments > 0) request.max_tokens = 0;
    request.should_abort = call_has_left;
    request.abort_user = call;
    request.hooks = hooks;
    request.user = job;
    struct scheduler_error error = {0};
    enum scheduler_answer answer =
        scheduler_submit(call->server->models.scheduler, &request, &job->task, &error);
    if (!call_check_queue(call, param, answer, &error)) return;
    while (!(job->given->settings.stream && job->is_under_way) && pump(call)) continue;
    if (!call_is_well(call)) return;
    if (job->given->settings.stream)
        call_send_stream(call, pump);
    else
        call_send_json(call, json_incref(job->answer));
}
