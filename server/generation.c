#include "generation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ID_LETTERS = 24, EVENTS_AT_ONCE = 64 };

static void release(void *state)
{
    struct generation *generation = state;
    for (size_t i = 0; i < generation->n_prompts; i++) task_cancel(generation->tasks[i]);
    for (size_t i = 0; i < generation->n_prompts; i++) task_free(generation->tasks[i]);
    size_t n_choices = generation->n_prompts * generation->settings.request.n_choices;
    for (size_t i = 0; generation->choices && i < n_choices; i++)
        choice_release(&generation->choices[i]);
    free(generation->choices);
    generation->voice->release(generation);
    settings_release(&generation->settings);
    free(generation);
}

bool generation_is_possible(struct call *call)
{
    const struct server_models *models = &call->server->models;
    return models->scheduler ||
           call_refuse(call, "model", "%s does not generate text; it serves %s", models->name,
                       models->embedder ? "/v1/embeddings" : "/v1/rerank");
}

void *generation_create(struct call *call, const struct voice *voice, size_t size)
{
    if (!generation_is_possible(call)) return NULL;
    struct generation *generation = calloc(1, size);
    if (!generation) {
        call_out_of_memory(call);
        return NULL;
    }
    generation->call = call;
    generation->voice = voice;
    generation->created = time(NULL);
    char letters[ID_LETTERS + 1];
    random_letters(letters, ID_LETTERS);
    snprintf(generation->id, sizeof generation->id, "%s%s", voice->id_prefix, letters);
    settings_init(&generation->settings);
    call->state = generation;
    call->release = release;
    return generation;
}

/* The field that a failure of the scheduler's most likely comes from. */
static const char *blame(const struct generation *generation, bough_status status)
{
    const struct settings *settings = &generation->settings;
    bool is_pick = status == BOUGH_ENOTOKEN || status == BOUGH_ELIMIT;
    if (status == BOUGH_ENOTOKEN && settings->request.n_bias > 0) return "logit_bias";
    if (status == BOUGH_ENOTOKEN && settings->request.sampling.ignore_end) return "ignore_eos";
    if (is_pick && settings->format.source.bytes) return settings->format.name.text;
    if (status != BOUGH_ECONTEXT && status != BOUGH_EFULL && settings->request.search)
        return "search";
    return is_pick && settings->request.grammar ? "tools" : generation->voice->prompt_key;
}

bool generation_submit(struct generation *generation, const bough_segment *segments,
                       size_t n_segments)
{
    struct task_request request = generation->settings.request;
    request.segments = segments;
    request.n_segments = n_segments;
    request.is_patient = !generation->settings.stream;
    request.should_abort = call_has_left;
    request.abort_user = generation->call;
    struct scheduler_error error = {0};
    enum scheduler_answer answer =
        scheduler_submit(generation->call->server->models.scheduler, &request,
                         &generation->tasks[generation->n_prompts], &error);
    generation->n_prompts += answer == SCHEDULER_OK;
    return call_check_queue(generation->call, blame(generation, error.status), answer, &error);
}

static json_t *describe_usage(struct task_usage usage)
{
    return json_pack("{s:I, s:I, s:I, s:{s:I}}", "prompt_tokens", (json_int_t)usage.n_prompt,
                     "completion_tokens", (json_int_t)usage.n_generated, "total_tokens",
                     (json_int_t)usage.n_prompt + (json_int_t)usage.n_generated,
                     "prompt_tokens_details", "cached_tokens", (json_int_t)usage.n_cached);
}

/* A NULL `usage` is left out. */
static json_t *wrap(const struct generation *generation, json_t *choices, json_t *usage)
{
    const struct voice *voice = generation->voice;
    const char *model = generation->call->server->models.name;
    return json_pack("{s:s, s:s, s:I, s:o, s:s, s:o, s:o*}", "id", generation->id, "object",
                     generation->settings.stream ? voice->chunk_object : voice->object, "created",
                     (json_int_t)generation->created, "model",
                     spell_bytes(model, strlen(model), ""), "system_fingerprint",
                     "bough-" BOUGH_VERSION, "choices", choices, "usage", usage);
}

void generation_add_chunk(struct generation *generation, json_t *choice)
{
    json_t *usage = generation->settings.with_usage ? json_null() : NULL;
    call_add_event(generation->call, wrap(generation, json_pack("[o]", choice), usage));
}

static void advance(struct generation *generation, size_t prompt, const struct task_event *event)
{
    size_t index = prompt * generation->settings.request.n_choices + event->choice;
    struct choice *choice = &generation->choices[index];
    if (!choice->started) {
        *choice = (struct choice){generation->call, &generation->settings, index, .started = true,
                                  .bytes_prefix = ""};
        generation->voice->start(generation, choice);
    }
    if (call_is_well(generation->call) && choice_advance(choice, event) &&
        generation->settings.stream)
        generation->voice->send(generation, choice);
}

static void conclude(struct generation *generation, size_t prompt, struct task_usage usage)
{
    generation->is_done[prompt] = true;
    generation->n_done++;
    struct task_usage *total = &generation->usage;
    total->n_prompt += usage.n_prompt;
    total->n_cached += usage.n_cached;
    total->n_generated += usage.n_generated;
    struct call *call = generation->call;
    snprintf(call->note, sizeof call->note, "%zu prompt tokens (%zu cached), %zu generated",
             total->n_prompt, total->n_cached, total->n_generated);
    const struct settings *settings = &generation->settings;
    if (generation->n_done == generation->n_prompts && settings->stream && settings->with_usage)
        call_add_event(call, wrap(generation, json_array(), describe_usage(*total)));
}

/* Says whether there was one. */
static bool take_event(struct generation *generation, size_t prompt, int timeout_ms)
{
    struct task_event event;
    if (generation->is_done[prompt] || !call_is_well(generation->call) ||
        !task_next(generation->tasks[prompt], timeout_ms, &event))
        return false;
    switch (event.kind) {
    case TASK_PROMPT: generation->voice->score_prompt(generation, prompt, &event.token); break;
    case TASK_TOKEN:
    case TASK_FINISH: advance(generation, prompt, &event); break;
    case TASK_NOTE: break;
    case TASK_DONE: conclude(generation, prompt, event.usage); break;
    case TASK_FAILED:
        if (!call_is_wanted(generation->call)) break;
        call_check(generation->call, blame(generation, event.error->status), event.error->status,
                   event.error->message);
        break;
    }
    return true;
}

static size_t take_events(struct generation *generation, size_t prompt, int timeout_ms)
{
    size_t n = 0;
    while (n < EVENTS_AT_ONCE && take_event(generation, prompt, n == 0 ? timeout_ms : 0)) n++;
    return n;
}

/* Takes the events that have come, or waits a little for one. False once no more will. */
static bool pump(struct call *call)
{
    struct generation *generation = call->state;
    if (generation->n_done == generation->n_prompts || !call_is_wanted(call)) return false;
    size_t n_taken = 0, oldest = 0;
    for (size_t prompt = 0; prompt < generation->n_prompts; prompt++)
        n_taken += take_events(generation, prompt, 0);
    while (n_taken == 0 && generation->is_done[oldest]) oldest++;
    bool is_lone = !generation->settings.stream || generation->n_done + 1 == generation->n_prompts;
    if (n_taken == 0) take_events(generation, oldest, is_lone ? LONE_WAIT_MS : WATCH_MS);
    return call_is_well(call);
}

/* A search may find fewer than were asked for. */
static json_t *describe_choices(struct generation *generation, size_t n_choices)
{
    json_t *items = json_array();
    for (struct choice *choice = generation->choices; choice < generation->choices + n_choices;
         choice++)
        if (choice->started &&
            json_array_append_new(items, generation->voice->describe(generation, choice)) != 0)
            call_out_of_memory(generation->call);
    return items;
}

void generation_answer(struct generation *generation)
{
    struct call *call = generation->call;
    size_t n_choices = generation->n_prompts * generation->settings.request.n_choices;
    generation->choices = calloc(n_choices, sizeof *generation->choices);
    if (!generation->choices) call_out_of_memory(call);
    while (call->unsent.n_bytes == 0 && pump(call)) continue;
    if (!call_is_well(call)) return;
    if (generation->settings.stream)
        call_send_stream(call, pump);
    else
        call_send_json(call, wrap(generation, describe_choices(generation, n_choices),
                                  describe_usage(generation->usage)));
}
