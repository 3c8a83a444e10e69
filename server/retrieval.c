/* /v1/embeddings and /v1/rerank. */
#include "compute.h"
#include "fields.h"
#include "routes.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_INPUTS = 2048, /* as at OpenAI */
    /* Replies pause during a turn, so one takes about this many tokens, at four bytes each. */
    TURN_TOKENS = 1024
};

struct job {
    const char *list_key; /* of the inputs */
    bough_input *inputs;
    size_t n_inputs;
    bough_input query;
    bool truncate;
    int32_t width; /* results for each input */
    float *results;
    size_t n_tokens;
    bough_status (*run)(struct server *server, struct job *job, size_t first, size_t end,
                        bough_usage *usage);
    size_t first, end; /* of this turn's inputs */

    int32_t dimensions, top_n;
    bool as_base64, with_documents;
};

static void job_release(struct job *job)
{
    for (size_t i = 0; i < job->n_inputs; i++) free((void *)job->inputs[i].tokens);
    free(job->inputs);
    free(job->results);
}

static unsigned job_flags(const struct job *job)
{
    return job->truncate ? BOUGH_ENCODE_TRUNCATE : 0;
}

static bool make_inputs(struct field list, size_t n_inputs, struct job *job)
{
    if (n_inputs > MAX_INPUTS)
        return field_refuse(list, "has %zu items, and the limit is %d", n_inputs, MAX_INPUTS);
    job->inputs = calloc(n_inputs + 1, sizeof *job->inputs);
    job->results = calloc(n_inputs * (size_t)job->width + 1, sizeof *job->results);
    if (!job->inputs || !job->results) return call_out_of_memory(list.call);
    job->list_key = list.key;
    job->n_inputs = n_inputs;
    return true;
}

static void read_truncation(const struct field *body, struct job *job)
{
    field_bool(field_get(body, "truncate"), &job->truncate);
    /* vLLM's way to say "to the context". A count of its own is not supported. */
    job->truncate |= field_int(field_get(body, "truncate_prompt_tokens"), -1, -1, &(int32_t){0});
}

static void take_turn(struct call *call, void *user)
{
    struct job *job = user;
    bough_usage usage = {0};
    bough_status status = job->run(call->server, job, job->first, job->end, &usage);
    /* The message counts from the first input that it was given. All are checked before any is
     * read, so this fails at once, with the index that the client knows. */
    if (job->first > 0 && (status == BOUGH_ECONTEXT || status == BOUGH_EINVAL))
        status = job->run(call->server, job, 0, job->end, &usage);
    char message[768];
    snprintf(message, sizeof message, "%s%s", status == BOUGH_OK ? "" : bough_last_error(),
             status == BOUGH_ECONTEXT && !job->truncate ? "; \"truncate\": true cuts it" : "");
    if (call_check(call, job->list_key, status, message)) job->n_tokens += usage.n_tokens;
}

static bool run_in_turns(struct call *call, struct job *job)
{
    while (job->end < job->n_inputs) {
        job->first = job->end;
        for (size_t n_tokens = 0; job->end < job->n_inputs && n_tokens < TURN_TOKENS; job->end++) {
            const bough_input *input = &job->inputs[job->end];
            n_tokens += 2 + (input->text ? (input->n + job->query.n) / 4 : input->n);
        }
        if (!compute(call, take_turn, job)) return false;
    }
    for (size_t i = 0; i < job->n_inputs * (size_t)job->width; i++)
        if (!isfinite(job->results[i])) return call_fail(call, 500, NULL, "the model gave NaN");
    snprintf(call->note, sizeof call->note, "%zu inputs, %zu tokens", job->n_inputs, job->n_tokens);
    return true;
}

static void send_list(struct call *call, const struct job *job, const char *model, const char *key,
                      json_t *items)
{
    json_int_t n_tokens = (json_int_t)job->n_tokens;
    call_send_json(call, json_pack("{s:s, s:o, s:o, s:{s:I, s:I}}", "object", "list", key, items,
                                   "model", spell_bytes(model, strlen(model), ""), "usage",
                                   "prompt_tokens", n_tokens, "total_tokens", n_tokens));
}

/* ---- Embeddings ---- */

static bough_status embed(struct server *server, struct job *job, size_t first, size_t end,
                          bough_usage *usage)
{
    return bough_encoder_embed(server->models.embedder, job->inputs + first, end - first,
                               job_flags(job), job->results + first * (size_t)job->width, usage,
                               sizeof *usage);
}

static void read_input(struct field field, bough_input *input)
{
    bough_token *tokens;
    if (json_is_string(field.value))
        field_bytes(field, &input->text, &input->n);
    else if (!json_is_array(field.value))
        field_expect(field, "a string or an array of tokens");
    else if (field_tokens(field, INT32_MAX, &tokens, &input->n)) /* the encoder checks the ids */
        input->tokens = tokens;
    if (input->tokens && input->n == 0) field_refuse(field, "is empty");
}

static void read_embedding(const struct field *body, void *user)
{
    struct job *job = user;
    struct field input = field_need(field_get(body, "input"));
    bool is_batch = field_is_batch(input);
    if (make_inputs(input, is_batch ? json_array_size(input.value) : 1, job))
        for (size_t i = 0; i < job->n_inputs; i++)
            read_input(is_batch ? field_item(&input, i) : input, &job->inputs[i]);
    int format = 0;
    field_choice(field_get(body, "encoding_format"), "float|base64", &format);
    job->as_base64 = format == 1;
    field_int(field_get(body, "dimensions"), 1, job->width, &job->dimensions);
    read_truncation(body, job);
}

static void normalise(float *vector, size_t n)
{
    double squares = 0;
    for (size_t i = 0; i < n; i++) squares += (double)vector[i] * vector[i];
    for (size_t i = 0; i < n && squares > 0; i++) vector[i] = (float)(vector[i] / sqrt(squares));
}

static json_t *as_numbers(const float *vector, size_t n)
{
    json_t *numbers = json_array();
    for (size_t i = 0; i < n; i++) json_array_append_new(numbers, json_real(vector[i]));
    if (json_array_size(numbers) == n) return numbers;
    json_decref(numbers);
    return NULL;
}

/* Clients read little-endian floats, as GGUF files hold them and so as this machine has. */
static json_t *as_base64(const float *vector, size_t n)
{
    size_t n_bytes = n * sizeof *vector;
    unsigned char *letters = malloc((n_bytes + 2) / 3 * 4 + 1);
    if (!letters) return NULL;
    EVP_EncodeBlock(letters, (const unsigned char *)vector, (int)n_bytes);
    json_t *string = json_string((const char *)letters);
    free(letters);
    return string;
}

static json_t *list_vectors(struct call *call, struct job *job)
{
    json_t *data = json_array();
    size_t n = (size_t)job->dimensions;
    for (size_t i = 0; i < job->n_inputs; i++) {
        float *vector = job->results + i * (size_t)job->width;
        if (job->dimensions < job->width) normalise(vector, n);
        json_t *item = json_pack("{s:s, s:I, s:o}", "object", "embedding", "index", (json_int_t)i,
                                 "embedding", (job->as_base64 ? as_base64 : as_numbers)(vector, n));
        if (json_array_append_new(data, item) != 0) call_out_of_memory(call);
    }
    return data;
}

void route_embeddings(struct call *call)
{
    const struct server_models *models = &call->server->models;
    bough_encoder_info info;
    if (!models->embedder || bough_encoder_get_info(models->embedder, &info, sizeof info)) {
        call_refuse(call, "model", "%s does not embed; start the server with --embed-model",
                    models->name);
        return;
    }
    struct job job = {.run = embed, .width = info.width, .dimensions = info.width};
    if (fields_read(call, read_embedding, &job) && run_in_turns(call, &job))
        send_list(call, &job, models->embedder_name, "data", list_vectors(call, &job));
    job_release(&job);
}

/* ---- Reranking ---- */

static bough_status rerank(struct server *server, struct job *job, size_t first, size_t end,
                           bough_usage *usage)
{
    return bough_encoder_rerank(server->models.reranker, &job->query, job->inputs + first,
                                end - first, job_flags(job), job->results + first, usage,
                                sizeof *usage);
}

/* A judge has a cache of its own, which most servers never need. */
static bough_status judge(struct server *server, struct job *job, size_t first, size_t end,
                          bough_usage *usage)
{
    if (!server->judge) {
        bough_judge_options options;
        bough_judge_options_init(&options, sizeof options);
        options.tree_options = server->models.judge_options;
        bough_status status = bough_judge_create(server->models.model, &options, &server->judge);
        if (status != BOUGH_OK) return status;
    }
    return bough_judge_rerank(server->judge, &job->query, job->inputs + first, end - first,
                              job_flags(job), job->results + first, usage, sizeof *usage);
}

static void read_rerank(const struct field *body, void *user)
{
    struct job *job = user;
    field_bytes(field_need(field_get(body, "query")), &job->query.text, &job->query.n);
    struct field list = field_need(field_any(body, "documents", "texts", NULL));
    if (field_is_array(list) && make_inputs(list, json_array_size(list.value), job)) {
        for (size_t i = 0; i < job->n_inputs; i++) {
            struct field item = field_item(&list, i);
            struct field text = json_is_object(item.value) ? field_get(&item, "text") : item;
            field_bytes(field_need(text), &job->inputs[i].text, &job->inputs[i].n);
        }
    }
    field_int(field_get(body, "top_n"), 1, INT32_MAX, &job->top_n);
    field_bool(field_get(body, "return_documents"), &job->with_documents);
    read_truncation(body, job);
}

static int best_first(const void *left, const void *right)
{
    const float *a = *(const float *const *)left, *b = *(const float *const *)right;
    return *a != *b ? (*a < *b) - (*a > *b) : (a > b) - (a < b);
}

static json_t *list_ranks(struct call *call, const struct job *job)
{
    const float *ranking[MAX_INPUTS];
    for (size_t i = 0; i < job->n_inputs; i++) ranking[i] = &job->results[i];
    qsort(ranking, job->n_inputs, sizeof *ranking, best_first);
    json_t *results = json_array();
    for (size_t i = 0; i < job->n_inputs && i < (size_t)job->top_n; i++) {
        json_int_t index = ranking[i] - job->results;
        const bough_input *input = &job->inputs[index];
        json_t *document =
            job->with_documents ? json_pack("{s:s%}", "text", input->text, input->n) : NULL;
        json_t *item = json_pack("{s:I, s:f, s:o*}", "index", index, "relevance_score",
                                 (double)*ranking[i], "document", document);
        if (json_array_append_new(results, item) != 0) call_out_of_memory(call);
    }
    return results;
}

void route_rerank(struct call *call)
{
    const struct server_models *models = &call->server->models;
    if (!models->reranker && !models->judge_options) {
        call_refuse(call, "model", "%s does not rerank; start the server with --rerank-model",
                    models->name);
        return;
    }
    struct job job = {.run = models->reranker ? rerank : judge, .width = 1, .top_n = INT32_MAX};
    if (fields_read(call, read_rerank, &job) && run_in_turns(call, &job))
        send_list(call, &job, models->reranker ? models->reranker_name : models->name, "results",
                  list_ranks(call, &job));
    job_release(&job);
}
