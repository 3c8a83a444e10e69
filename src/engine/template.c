#include "engine/template.h"

#include "engine/model.h"

#include <llama.h>

const char *model_chat_template(const bough_model *model, const char *name)
{
    return llama_model_chat_template(model->llama, name);
}

void model_named_tokens(const bough_model *model, struct named_token tokens[N_NAMED_TOKENS])
{
    const struct llama_vocab *vocab = llama_model_get_vocab(model->llama);
    tokens[0] = (struct named_token){"bos_token", llama_vocab_bos(vocab)};
    tokens[1] = (struct named_token){"eos_token", llama_vocab_eos(vocab)};
    tokens[2] = (struct named_token){"pad_token", llama_vocab_pad(vocab)};
    tokens[3] = (struct named_token){"sep_token", llama_vocab_sep(vocab)};
    for (size_t i = 0; i < N_NAMED_TOKENS; i++)
        if (tokens[i].token < 0 || tokens[i].token >= model->tokens.n_tokens)
            tokens[i].token = BOUGH_NO_TOKEN;
}
