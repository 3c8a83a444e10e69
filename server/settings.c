#include "settings.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BIAS = 100, MAX_BIAS_ENTRIES = 1024 };

void settings_init(struct settings *settings)
{
    *settings = (struct settings){0};
    task_request_init(&settings->request);
    bough_sampling *sampling = &settings->request.sampling;
    sampling->temperature = sampling->top_p = 1;
    sampling->top_k = 0;
    sampling->min_p = 0;
    sampling->penalty_window = INT32_MAX;
}

void settings_release(struct settings *settings)
{
    bough_tracker_free(settings->request.tracker);
    bough_answer_pattern_free(settings->answer);
    text_release(&settings->format.source);
    free(settings->bias);
}

/* To llama.cpp and vLLM, -1 is "off" for top_k, "all" for the window, and "any" for the seed. */
static void read_sampling(const struct field *body, bough_sampling *sampling)
{
    field_float(field_get(body, "temperature"), 0, 2, &sampling->temperature);
    field_float(field_get(body, "top_p"), 0, 1, &sampling->top_p);
    field_float(field_get(body, "min_p"), 0, 1, &sampling->min_p);
    field_float(field_any(body, "typical_p", "typ_p", NULL), 0, 1, &sampling->typical_p);
    field_int(field_get(body, "top_k"), -1, INT32_MAX, &sampling->top_k);
    if (sampling->top_k < 0) sampling->top_k = 0;

    field_float(field_get(body, "frequency_penalty"), -2, 2, &sampling->frequency_penalty);
    field_float(field_get(body, "presence_penalty"), -2, 2, &sampling->presence_penalty);
    field_float(field_any(body, "repetition_penalty", "repeat_penalty", NULL), 0.01, 100,
                &sampling->repeat_penalty);
    field_int(field_get(body, "repeat_last_n"), -1, INT32_MAX, &sampling->penalty_window);
    if (sampling->penalty_window < 0) sampling->penalty_window = INT32_MAX;
    field_bool(field_get(body, "ignore_eos"), &sampling->ignore_end);

    int64_t seed = -1;
    field_int64(field_get(body, "seed"), INT64_MIN, INT64_MAX, &seed);
    sampling->has_seed = seed != -1;
    sampling->seed = (uint64_t)seed;
}

static void read_lengths(const struct field *body, int64_t least, struct task_request *request)
{
    int32_t n_choices = 1;
    field_int(field_any(body, "n", "n_cmpl", NULL), 1, body->call->server->options.max_choices,
              &n_choices);
    request->n_choices = (size_t)n_choices;
    if (json_integer_value(json_object_get(body->value, "best_of")) == n_choices)
        field_get(body, "best_of");

    int64_t count; /* of those that are given, the last counts */
    if (field_int64(field_get(body, "n_predict"), -1, INT64_MAX, &count))
        request->max_tokens = count < 0 ? TASK_NO_LIMIT : (size_t)count;
    if (field_int64(field_get(body, "max_tokens"), least, INT64_MAX, &count))
        request->max_tokens = (size_t)count;
    if (field_int64(field_get(body, "max_completion_tokens"), least, INT64_MAX, &count))
        request->max_tokens = (size_t)count;
}

static void read_stream(const struct field *body, struct settings *settings)
{
    field_bool(field_get(body, "stream"), &settings->stream);
    struct field options = field_get(body, "stream_options");
    if (field_is_object(options))
        field_bool(field_get(&options, "include_usage"), &settings->with_usage);
}

/* -1 for a key that is no number. */
static long long parse_token(const char *key)
{
    char *end;
    errno = 0;
    long long token = strtoll(key, &end, 10);
    return key[0] >= '0' && key[0] <= '9' && !*end && !errno ? token : -1;
}

static void add_bias(struct field map, long long token, const char *spelling, json_t *value,
                     struct settings *settings)
{
    bough_model_info info;
    bough_model_get_info(map.call->server->models.model, &info, sizeof info);
    double number = json_is_false(value) ? -INFINITY : json_number_value(value);
    if (token < 0 || token >= info.n_vocab)
        field_refuse(map, "%.40s is no token id from 0 to %d", spelling, info.n_vocab - 1);
    else if (!json_is_false(value) && !(json_is_number(value) && fabs(number) <= MAX_BIAS))
        field_refuse(map, "token %lld needs a number from %d to %d, or false to ban it", token,
                     -MAX_BIAS, MAX_BIAS);
    else
        settings->bias[settings->request.n_bias++] =
            (bough_bias_entry){(bough_token)token, (float)number};
}

/* OpenAI's {"id": bias}, or llama.cpp's [[id, bias]]. */
static void read_bias(struct field map, struct settings *settings)
{
    if (!map.value || (!json_is_array(map.value) && !field_is_object(map))) return;
    size_t n_entries = json_array_size(map.value) + json_object_size(map.value);
    if (n_entries > MAX_BIAS_ENTRIES) {
        field_refuse(map, "has %zu entries, and the limit is %d", n_entries, MAX_BIAS_ENTRIES);
        return;
    }
    settings->request.bias = settings->bias = calloc(n_entries + 1, sizeof *settings->bias);
    if (!settings->bias) {
        call_out_of_memory(map.call);
        return;
    }
    for (void *at = json_object_iter(map.value); at; at = json_object_iter_next(map.value, at)) {
        const char *key = json_object_iter_key(at);
        add_bias(map, parse_token(key), key, json_object_iter_value(at), settings);
    }
    for (size_t i = 0; i < json_array_size(map.value); i++) {
        json_t *pair = json_array_get(map.value, i), *id = json_array_get(pair, 0);
        char spelling[24];
        snprintf(spelling, sizeof spelling, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
        if (json_array_size(pair) != 2 || !json_is_integer(id))
            field_refuse(map, "item %zu has to be [token id, bias]", i);
        else
            add_bias(map, json_integer_value(id), spelling, json_array_get(pair, 1), settings);
    }
}

/* An empty string stops nothing; some clients send one for "none". */
static void read_stops(struct field stop, bough_unit unit, bough_tracker **tracker)
{
    const char *stops[BOUGH_MAX_STOPS];
    bough_tracker_options options;
    bough_tracker_options_init(&options, sizeof options);
    options.stops = stops;
    options.unit = unit;
    bool is_list = json_is_array(stop.value);
    size_t n_items = is_list ? json_array_size(stop.value) : stop.value != NULL;
    if (n_items > BOUGH_MAX_STOPS)
        field_refuse(stop, "has %zu strings, and the limit is %d", n_items, BOUGH_MAX_STOPS);
    for (size_t i = 0; i < n_items && call_is_well(stop.call); i++) {
        const char *text;
        if (field_string(field_need(is_list ? field_item(&stop, i) : stop), &text) && *text)
            stops[options.n_stops++] = text;
    }
    if (call_is_well(stop.call) && (options.n_stops > 0 || unit != BOUGH_UNIT_NONE))
        field_check(stop, bough_tracker_create(&options, tracker));
}

void settings_take_logprobs(const struct field *body, bool takes_count, struct settings *settings)
{
    struct field logprobs = field_get(body, "logprobs"), top = field_get(body, "top_logprobs");
    int32_t n_top = 0;
    if (!takes_count || json_is_boolean(logprobs.value))
        field_bool(logprobs, &settings->with_logprobs);
    else
        settings->with_logprobs = field_int(logprobs, 0, TASK_MAX_TOP, &n_top);
    field_int(top, 0, TASK_MAX_TOP, &n_top);
    if (n_top > 0 && !settings->with_logprobs) field_refuse(top, "needs logprobs");
    settings->request.n_top = (size_t)n_top;
}

void settings_take_sampling(const struct field *body, struct settings *settings)
{
    read_sampling(body, &settings->request.sampling);
    read_bias(field_get(body, "logit_bias"), settings);
    format_read(body, &settings->format);
    read_stops(field_get(body, "stop"), settings->unit, &settings->request.tracker);
}

void settings_take(const struct field *body, int64_t least_max_tokens, struct settings *settings)
{
    read_lengths(body, least_max_tokens, &settings->request);
    read_stream(body, settings);
    settings->unit = search_read(field_get(body, "search"), settings);
    settings_take_sampling(body, settings);
}
