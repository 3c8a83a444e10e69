#include "engine/template.h"

#include "base/alloc.h"
#include "engine/model.h"

#include <llama.h>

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

    llama_chat_message *chat = mem_alloc(n_messages, sizeof *chat);
    if (!chat) return FAIL_NO_MEMORY();
    for (size_t i = 0; i < n_messages; i++)
        chat[i] = (llama_chat_message){messages[i].role, messages[i].content};
    bough_status status = render(format, chat, n_messages, text);
    bough_free(chat);
    return status;
}
