/* How a branch picks its tokens. */
#ifndef SERVER_TREES_PROFILE_H
#define SERVER_TREES_PROFILE_H

#include "settings.h"

/* The sampling fields of one request. Branches hold on to it for as long as they use its bias, stop
 * strings or format, which never change. */
struct given {
    atomic_int n_holders;
    struct settings settings;
    unsigned numbers; /* a bit for each number that it names */
    bool has_bias, has_stop, has_format;
    json_t *stop;           /* an array, or NULL */
    bough_reply_form *form; /* NULL, or who owns the grammar */
    bool is_opaque;         /* it stands for a snapshot's grammar, of which it has only the kind */
};

/* NULL, with a fault, without memory. */
struct given *given_create(struct call *call);
void given_free(struct given *given);

/* After the settings have taken the body: notes which fields it has. */
void given_note(struct given *given, const struct field *body);

/* Takes the sampling fields, and notes them. */
void given_read(struct given *given, const struct field *body);

/* Each pointer is NULL for none. */
struct profile {
    bough_sampling sampling; /* without its seed */
    struct given *bias, *stop, *format;
};

/* The profile with the request's fields in place of its own. It holds nothing. */
struct profile profile_with(struct profile profile, struct given *given);

/* Holds what `from` points to, and lets go of what `profile` did. */
void profile_assign(struct profile *profile, struct profile from);

bool profile_equals(const struct profile *a, const struct profile *b);

/* Gives a branch all but the format. Its stop strings are looked for from here on. */
bough_status profile_apply(const struct profile *profile, bough_tree *tree, bough_branch branch);

/* Its format starts here. */
bough_status profile_apply_format(const struct profile *profile, bough_tree *tree,
                                  bough_branch branch);

/* The field of a request that gives this format. */
const char *format_key(const struct given *format);

json_t *profile_describe(const struct profile *profile, const bough_model *model);

#endif
