/* Jinja as transformers sets it up for chat templates: sandboxed and immutable, with trim_blocks,
 * lstrip_blocks, loop controls, the generation tag and its own tojson. It knows no model.
 *
 * Each byte of the output is known to be either the template's own or foreign, which is to say made
 * from the input. */
#ifndef BOUGH_JINJA_JINJA_H
#define BOUGH_JINJA_JINJA_H

#include "bough.h"

#include <jansson.h>

struct jinja;

/* Broken syntax is BOUGH_EFORMAT. The result never changes, so threads may share it. */
bough_status jinja_compile(const char *text, size_t n_bytes, struct jinja **jinja);
void jinja_free(struct jinja *jinja);

/* Its text, with LF for line ends. */
const char *jinja_source(const struct jinja *jinja);

/* Whether the template has this word anywhere in its code, as a name or as a whole string. */
bool jinja_mentions(const struct jinja *jinja, const char *word);

/* In a string of the input, what lies between two of these is not foreign. UTF-8 never has the
 * byte, and the template never sees it. */
#define JINJA_TRUSTED "\xF8"

/* The strings are UTF-8, but for bytes above that one: each passes through as a character that no
 * template can write, and so can mark a place. */
struct jinja_input {
    json_t *variables; /* an object */
    bool is_probe;     /* the input is tiny, so give up much sooner */
};

struct jinja_output {
    char *bytes;   /* ends in a NUL; for bough_free() */
    bool *foreign; /* [n_bytes], freed along with `bytes` */
    size_t n_bytes;
};

/* A template that fails or raises is BOUGH_EINVAL. One that takes more steps or memory than a fixed
 * allowance and a share for each byte and value of the input is BOUGH_ELIMIT. */
bough_status jinja_render(const struct jinja *jinja, const struct jinja_input *input,
                          struct jinja_output *output);

#endif
