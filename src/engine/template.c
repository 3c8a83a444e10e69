#include "engine/template.h"

#include "base/alloc.h"
#include "engine/model.h"

#include <ctype.h>
#include <llama.h>
#include <stdio.h>
#include <string.h>

/* llama.cpp's version of SmolVLM's format differs from the model's own template: it gives a system
 * message neither its name nor its end, and puts a space before a leading picture. */
static bool is_smolvlm(const char *format)
{
    return strstr(format, "<|im_start|>") && strstr(format, "<end_of_utterance>");
}

static bough_status render_smolvlm(const bough_message *messages, size_t n_messages, char **text)
{
    enum { MAX_FRAME_BYTES = 32 }; /* around each content, and around the whole */
    size_t capacity = MAX_FRAME_BYTES;
    for (size_t i = 0; i < n_messages; i++)
        capacity += strlen(messages[i].content) + MAX_FRAME_BYTES;
    *text = mem_alloc(capacity, 1);
    if (!*text) return FAIL_NO_MEMORY();

    size_t at = (size_t)snprintf(*text, capacity, "<|im_start|>");
    for (size_t i = 0; i < n_messages; i++) {
        const char *role = messages[i].role, *content = messages[i].content;
        at += (size_t)snprintf(*text + at, capacity - at, "%c%s:%s%s<end_of_utterance>\n",
                               toupper(role[0]), role + 1, *content == *TEMPLATE_PICTURE ? "" : " ",
                               content);
    }
    snprintf(*text + at, capacity - at, "Assistant:");
    return BOUGH_OK;
}

static bough_status render(const char *format, const llama_chat_message *chat, size_t n_messages,
                           char **text)
{
    int32_t n_bytes = llama_chat_apply_template(format, chat, n_messages, true, NULL, 0);
    if (n_bytes < 0)
        return FAIL(BOUGH_EUNSUPPORTED,
                    "the model's chat template is not one that llama.cpp knows");
    *text = mem_alloc((size_t)n_bytes + 1, 1);
    if (!*text) return FAIL_NO_MEMORY();
    llama_chat_apply_template(format, chat, n_messages, true, *text, n_bytes);
    return BOUGH_OK;
}

bough_status template_render(const bough_model *model, const bough_message *messages,
                             size_t n_messages, char **text)
{
    /* Given NULL, llama.cpp would use ChatML, which a base model has never seen. */
    const char *format = llama_model_chat_template(model->llama, NULL);
    if (!format) return FAIL(BOUGH_EUNSUPPORTED, "the model has no chat template");
    if (is_smolvlm(format)) return render_smolvlm(messages, n_messages, text);

    llama_chat_message *chat = mem_alloc(n_messages, sizeof *chat);
    if (!chat) return FAIL_NO_MEMORY();
    for (size_t i = 0; i < n_messages; i++)
        chat[i] = (llama_chat_message){messages[i].role, messages[i].content};
    bough_status status = render(format, chat, n_messages, text);
    bough_free(chat);
    return status;
}
