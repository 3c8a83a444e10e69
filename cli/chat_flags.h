/* The flags that choose a chat template and its switch for thinking. */
#ifndef BOUGH_CLI_CHAT_FLAGS_H
#define BOUGH_CLI_CHAT_FLAGS_H

#include "bough.h"
#include "flags.h"
#include "input.h"

/* Starts zeroed. */
struct chat_choice {
    const char *template_path;
    enum { THINKING_AUTO, THINKING_ON, THINKING_OFF } thinking;
    struct input source; /* set by chat_read(); fits bough_template_create() also when empty */
};

extern const struct flag chat_flags[]; /* into a struct chat_choice */

/* Reads the template's file, if one is named, and checks its syntax. Returns an exit code. */
int chat_read(struct chat_choice *choice);
void chat_release(struct chat_choice *choice);

/* Refuses these flags and `system` along with --raw. Returns an exit code. */
int chat_check_raw(const struct chat_choice *choice, const char *system);

/* For bough_chat_options.variables: a static string, or NULL. */
const char *chat_variables(const struct chat_choice *choice);

#endif
