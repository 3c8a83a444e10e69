#include "prompt.h"

#include "program.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const char picture_mark[] = "<image>"; /* in a raw prompt */

static int settle_text(const struct job *job, struct prompt *prompt)
{
    struct input *input = &prompt->input;
    /* Editors and `echo` end a text with white space, which is no part of a message. */
    if (!job->raw) input->n_bytes = trimmed_length(input->text, input->n_bytes);
    if (input->n_bytes == 0) return fail("the prompt, from %s, is empty", input->name);
    prompt->is_raw = job->raw;
    return EXIT_OK;
}

int prompt_read(const struct job *job, struct prompt *prompt)
{
    struct input *input = &prompt->input;
    int code =
        job->prompt ? input_copy("the argument", job->prompt, input) : input_read(job->file, input);
    return code == EXIT_OK ? settle_text(job, prompt) : code;
}

int prompt_set(const struct job *job, const char *name, const char *text, size_t n_bytes,
               struct prompt *prompt)
{
    free(prompt->input.text);
    TRY(input_copy_bytes(name, text, n_bytes, &prompt->input));
    return settle_text(job, prompt);
}

/* ---- A chat ------------------------------------------------------------------------------ */

static bool has_role(const json_t *message, const char *role)
{
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && strcmp(own, role) == 0;
}

/* Puts a message before the others. */
static int add_message(const bough_model *model, const char *role, const struct input *input,
                       json_t *messages)
{
    json_t *message = json_pack("{ss ss%}", "role", role, "content", input->text, input->n_bytes);
    if (json_array_insert_new(messages, 0, message) == 0) return EXIT_OK;
    /* Jansson does not say where a text is not UTF-8, and the tokeniser does. */
    bough_token *tokens = NULL;
    bough_status status =
        bough_tokenize(model, input->text, input->n_bytes, 0, &tokens, &(size_t){0});
    bough_free(tokens);
    return fail("the prompt, from %s: %s", input->name,
                status == BOUGH_OK ? "out of memory" : bough_last_error());
}

static int add_system(const struct job *job, const bough_model *model, json_t *messages)
{
    const json_t *first = json_array_get(messages, 0);
    if (!job->system || !first || has_role(first, "system") || has_role(first, "developer"))
        return EXIT_OK;
    struct input system = {0};
    int code = input_copy("--system", job->system, &system);
    if (code == EXIT_OK) code = add_message(model, "system", &system, messages);
    free(system.text);
    return code;
}

/* They start the first of the user's messages. */
static int add_pictures(size_t n_pictures, json_t *messages)
{
    size_t first = 0;
    while (first + 1 < json_array_size(messages) &&
           !has_role(json_array_get(messages, first), "user"))
        first++;
    json_t *message = json_array_get(messages, first),
           *content = json_object_get(message, "content");
    if (n_pictures == 0 || !content) return EXIT_OK;
    json_t *parts = json_is_array(content)
                        ? json_incref(content)
                        : json_pack("[{ss sO}]", "type", "text", "text", content);
    int failed = 0;
    for (size_t i = 0; i < n_pictures; i++)
        failed |= json_array_insert_new(parts, 0, json_pack("{ss}", "type", "image"));
    failed |= json_object_set_new(message, "content", parts);
    return failed ? fail("out of memory") : EXIT_OK;
}

/* The caller frees `*text`. */
static int write_messages(const struct job *job, const bough_model *model, size_t n_pictures,
                          const struct prompt *prompt, char **text)
{
    json_error_t error;
    json_t *messages =
        json_loads(prompt->messages ? prompt->messages : "[]", JSON_ALLOW_NUL, &error);
    if (!messages) return fail("the prompt, from %s: %s", prompt->input.name, error.text);
    int code = prompt->messages ? EXIT_OK : add_message(model, "user", &prompt->input, messages);
    if (code == EXIT_OK) code = add_system(job, model, messages);
    if (code == EXIT_OK) code = add_pictures(n_pictures, messages);
    *text = code == EXIT_OK ? json_dumps(messages, JSON_COMPACT) : NULL;
    json_decref(messages);
    return code == EXIT_OK && !*text ? fail("out of memory") : code;
}

static int lay_out_chat(const struct job *job, bough_model *model, const struct pictures *pictures,
                        struct prompt *prompt)
{
    const struct input *source = &job->chat_source;
    if (!prompt->chat_template && bough_template_create(model, source->text, source->n_bytes,
                                                        &prompt->chat_template) != BOUGH_OK)
        return fail(
            "%s: %s; --raw sends the prompt without a template, and --chat-template names one",
            job->model.name, bough_last_error());

    bough_attachment attachments[MAX_PICTURES];
    for (size_t i = 0; i < pictures->n_items; i++) {
        const bough_image_info *info = &pictures->items[i].info;
        attachments[i] = (bough_attachment){.segments = info->segments, info->n_segments};
    }
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.variables = chat_variables(&job->chat);
    options.attachments = attachments;
    options.n_attachments = pictures->n_items;
    options.continues = job->load != NULL;

    char *messages = NULL;
    int code = write_messages(job, model, pictures->n_items, prompt, &messages);
    if (code == EXIT_OK &&
        bough_template_lay_out(prompt->chat_template, messages, &options, &prompt->segments,
                               &prompt->n_segments) != BOUGH_OK)
        code = fail("the prompt, from %s%s: %s", job->system ? "--system and " : "",
                    prompt->input.name, bough_last_error());
    free(messages);
    return code;
}

/* ---- A raw prompt ------------------------------------------------------------------------ */

/* Where the next mark is from byte `at` on, or else the end. */
static size_t find_mark(const struct input *input, size_t at)
{
    const char *found =
        memmem(input->text + at, input->n_bytes - at, picture_mark, strlen(picture_mark));
    return found ? (size_t)(found - input->text) : input->n_bytes;
}

static size_t count_marks(const struct input *input)
{
    size_t n_marks = 0;
    for (size_t at = find_mark(input, 0); at < input->n_bytes; at = find_mark(input, at + 1))
        n_marks++;
    return n_marks;
}

/* Each picture takes the place of a mark. Without any, they come first. */
static int lay_out_raw(const struct job *job, const bough_model *model,
                       const struct pictures *pictures, struct prompt *prompt)
{
    const struct input *input = &prompt->input;
    size_t n_pictures = pictures->n_items, n_marks = n_pictures ? count_marks(input) : 0;
    if (n_marks && n_marks != n_pictures)
        return fail("the prompt has %zu %s for %zu --image", n_marks, picture_mark, n_pictures);
    size_t n_segments = n_pictures + 1;
    for (size_t i = 0; i < n_pictures; i++) n_segments += pictures->items[i].info.n_segments;
    prompt->segments = calloc(n_segments, sizeof *prompt->segments);
    if (!prompt->segments) return fail("out of memory");

    for (size_t i = 0, at = 0;; i++) {
        size_t end = i == n_pictures ? input->n_bytes : n_marks ? find_mark(input, at) : 0;
        unsigned start = i == 0 && !job->load ? BOUGH_TOKENIZE_BOS : BOUGH_TOKENIZE_CONTINUE;
        bough_segment *run = &prompt->segments[prompt->n_segments++];
        if (bough_tokenize(model, input->text + at, end - at, BOUGH_TOKENIZE_CONTROL | start,
                           &prompt->runs[i], &run->n) != BOUGH_OK)
            return fail("the prompt, from %s: %s", input->name, bough_last_error());
        run->tokens = prompt->runs[i];
        if (i == n_pictures) return EXIT_OK;

        const bough_image_info *info = &pictures->items[i].info;
        for (size_t s = 0; s < info->n_segments; s++)
            prompt->segments[prompt->n_segments++] = info->segments[s];
        if (n_marks) at = end + strlen(picture_mark);
    }
}

/* ---- Either ------------------------------------------------------------------------------ */

static void release_stream(struct prompt *prompt)
{
    if (prompt->is_raw)
        free(prompt->segments);
    else
        bough_free(prompt->segments);
    for (size_t i = 0; i < LENGTH_OF(prompt->runs); i++) bough_free(prompt->runs[i]);
    *prompt = (struct prompt){prompt->input, prompt->messages,
                              .chat_template = prompt->chat_template, .is_raw = prompt->is_raw};
}

static int check_size(const struct job *job, const bough_model *model, const struct saved *saved,
                      const struct prompt *prompt)
{
    bough_model_info info;
    TRY_EXIT(bough_model_get_info(model, &info, sizeof info));
    const char *subject = job->load ? "with the longest saved leaf, the prompt" : "the prompt";
    size_t n_positions = saved->max_position + prompt->n_positions;
    size_t n_cells = saved->info.max_branch_tokens + prompt->n_cells;
    if (n_positions > (size_t)info.n_context)
        return fail("%s has %zu tokens, but the model's context is %d", subject, n_positions,
                    info.n_context);
    if (job->tree.n_cells && n_cells > (size_t)job->tree.n_cells)
        return fail("%s has %zu tokens, but -c gives the cache %d cells", subject, n_cells,
                    job->tree.n_cells);
    return EXIT_OK;
}

int prompt_lay_out(const struct job *job, bough_model *model, const struct pictures *pictures,
                   const struct saved *saved, struct prompt *prompt)
{
    release_stream(prompt);
    int code = job->raw ? lay_out_raw(job, model, pictures, prompt)
                        : lay_out_chat(job, model, pictures, prompt);
    if (code != EXIT_OK) return code;

    for (size_t i = 0; i < prompt->n_segments; i++) prompt->n_cells += prompt->segments[i].n;
    prompt->n_positions = prompt->n_cells;
    for (size_t i = 0; i < pictures->n_items; i++) {
        const bough_image_info *info = &pictures->items[i].info;
        prompt->n_positions = prompt->n_positions - info->n_cells + (size_t)info->n_positions;
    }
    if (prompt->n_cells == 0 && pictures->n_items == 0)
        return fail("the prompt, from %s, gives no tokens", prompt->input.name);
    return check_size(job, model, saved, prompt);
}

bough_status prompt_place(const struct prompt *prompt, bough_tree *tree, bough_branch branch)
{
    return bough_branch_place(tree, branch, prompt->segments, prompt->n_segments, 0, NULL, 0);
}

void prompt_release(struct prompt *prompt)
{
    release_stream(prompt);
    bough_template_free(prompt->chat_template);
    free(prompt->input.text);
}
