/* A chat request's messages and tools, as a prompt and as the form of its replies. */
#ifndef SERVER_CONVERSATION_H
#define SERVER_CONVERSATION_H

#include "pictures.h"
#include "settings.h"

/* Starts zeroed. Release it after a failure too. */
struct conversation {
    /* JSON, as the library takes it; NULL for none. */
    char *messages, *tools, *callable_tools, *variables;
    bough_chat_end end;
    bough_tool_choice tool_choice;
    const char *tool_name;
    bool one_call;
    struct picture pictures[MAX_PICTURES];
    size_t n_pictures;

    bough_segment *segments;
    size_t n_segments;
    bough_reply_form *form;
};

void conversation_release(struct conversation *conversation);

void conversation_read(const struct field *body, struct conversation *conversation);

/* Sets the segments and the form. */
bool conversation_lay_out(struct call *call, const struct format *format,
                          struct conversation *conversation);

#endif
