#include "prompt.h"

#include "program.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const char picture_mark[] = "<image>"; /* in a raw prompt */

static int settle_text(const struct job *job, struct prompt *prompt)
{
    struct input *input = &prompt->input;
    /* Editors and `echo` end a text with white space, which is no part of a message. */
    while (!job->raw && input->n_bytes > 0 &&
           isspace((unsigned char)input->text[input->n_bytes - 1]))
        input->n_bytes--;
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
    prompt->input = (struct input){name, malloc(n_bytes + 1), n_bytes};
    if (!prompt->input.text) return fail("out of memory");
    memcpy(prompt->input.text, text, n_bytes);
    return settle_text(job, prompt);
}

/* The pictures start the first of the user's messages. */
static int lay_out_messages(const struct job *job, const bough_model *model,
                            const struct pictures *pictures, const bough_message *messages,
                            size_t n_messages, struct prompt *prompt)
{
    size_t first = 0;
    while (first + 1 < n_messages && strcmp(messages[first].role, "user") != 0) first++;
    bough_attachment attachments[MAX_PICTURES];
    for (size_t i = 0; i < pictures->n_items; i++) {
        const bough_image_info *info = &pictures->items[i].info;
        attachments[i] = (bough_attachment){first, info->segments, info->n_segments};
    }
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.attachments = attachments;
    options.n_attachments = pictures->n_items;
    options.continues = job->load != NULL;
    if (bough_chat_lay_out(model, messages, n_messages, &options, &prompt->segments,
                           &prompt->n_segments) == BOUGH_OK)
        return EXIT_OK;
    return fail("the prompt, from %s%s: %s", job->system ? "--system and " : "", prompt->input.name,
                bough_last_error());
}

static int lay_out_array(const struct job *job, const bough_model *model,
                         const struct pictures *pictures, bough_message system,
                         struct prompt *prompt)
{
    json_t *array = json_loads(prompt->messages, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    size_t n_own = json_array_size(array);
    bough_message *messages = array ? calloc(n_own + 1, sizeof *messages) : NULL;
    int code = !messages ? fail("out of memory") : n_own ? EXIT_OK : fail("\"messages\" is empty");
    for (size_t i = 1; i <= n_own && code == EXIT_OK; i++)
        if (json_unpack(json_array_get(array, i - 1), "{s:s, s:s%}", "role", &messages[i].role,
                        "content", &messages[i].content, &messages[i].n_bytes) != 0)
            code = fail("messages[%zu] needs strings for \"role\" and \"content\"", i - 1);
    if (code == EXIT_OK) {
        bool adds = job->system && strcmp(messages[1].role, "system") != 0;
        messages[0] = system;
        code = lay_out_messages(job, model, pictures, messages + !adds, n_own + adds, prompt);
    }
    free(messages);
    json_decref(array);
    return code;
}

static int lay_out_chat(const struct job *job, const bough_model *model,
                        const struct pictures *pictures, struct prompt *prompt)
{
    /* An empty message can fail only for the template's sake, and only then does --raw help. */
    bough_token *trial = NULL;
    if (bough_tokenize_chat(model, &(bough_message){"user", "", 0}, 1, &trial, &(size_t){0}) !=
        BOUGH_OK)
        return fail("%s: %s; --raw sends the prompt without a template", job->model.name,
                    bough_last_error());
    bough_free(trial);

    struct input system = {0};
    int code = job->system ? input_copy("--system", job->system, &system) : EXIT_OK;
    const bough_message messages[] = {{"system", system.text, system.n_bytes},
                                      {"user", prompt->input.text, prompt->input.n_bytes}};
    if (code == EXIT_OK && prompt->messages)
        code = lay_out_array(job, model, pictures, messages[0], prompt);
    else if (code == EXIT_OK)
        code = lay_out_messages(job, model, pictures, messages + !job->system, job->system ? 2 : 1,
                                prompt);
    free(system.text);
    return code;
}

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

static void release_stream(struct prompt *prompt)
{
    if (prompt->is_raw)
        free(prompt->segments);
    else
        bough_free(prompt->segments);
    for (size_t i = 0; i < LENGTH_OF(prompt->runs); i++) bough_free(prompt->runs[i]);
    *prompt = (struct prompt){prompt->input, prompt->messages, .is_raw = prompt->is_raw};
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

int prompt_lay_out(const struct job *job, const bough_model *model, const struct pictures *pictures,
                   const struct saved *saved, struct prompt *prompt)
{
    release_stream(prompt);
    int code = (job->raw ? lay_out_raw : lay_out_chat)(job, model, pictures, prompt);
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
    free(prompt->input.text);
}
