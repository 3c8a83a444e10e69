#include "prompt.h"

#include "program.h"
#include "turn.h"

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

static int lay_out_chat(const struct job *job, bough_model *model, const struct pictures *pictures,
                        struct prompt *prompt)
{
    TRY(turn_prepare(&job->chat, model, "--raw sends the prompt without a template",
                     &prompt->chat_template));
    bough_attachment attachments[MAX_PICTURES];
    for (size_t i = 0; i < pictures->n_items; i++) {
        const bough_image_info *info = &pictures->items[i].info;
        attachments[i] = (bough_attachment){.segments = info->segments, info->n_segments};
    }
    const struct turn turn = {&prompt->input, prompt->messages,  job->system,
                              attachments,    pictures->n_items, .continues = job->load != NULL};
    return turn_lay_out(&job->chat, prompt->chat_template, &turn, &prompt->segments,
                        &prompt->n_segments);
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
