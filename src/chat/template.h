/* A chat template: compiled, and with what probing it has shown. */
#ifndef BOUGH_CHAT_TEMPLATE_H
#define BOUGH_CHAT_TEMPLATE_H

#include "chat/dialect.h"
#include "chat/messages.h"
#include "jinja/jinja.h"

struct variant {
    struct jinja *jinja; /* NULL if the model has no such variant */
    struct shape shape;
    bool needs_tools; /* it fails if `tools` is none, so without any it gets an empty list */
};

struct bough_template {
    bough_model *model; /* may be NULL */
    struct variant plain, tool_use;
    struct dialect dialect;
};

struct exchange {
    const json_t *messages; /* settled */
    json_t *tools;          /* may be NULL, and so may the next */
    json_t *variables;
    bough_chat_end end;
    bool is_probe;
};

/* The variant for a conversation that has tools, calls or their results, or for one without. */
const struct variant *template_variant(const bough_template *chat_template, bool with_tools);

/* The template's output as it is, with the marks that the messages have or are given. */
bough_status template_run(const bough_template *chat_template, const struct variant *variant,
                          const struct exchange *exchange, struct jinja_output *output);

#endif
