/* A plain model of the tree, in which each branch has arrays of its own, and the checks of the real
 * tree against it. Logits are compared with a fresh run on stock llama.cpp, pressure (T8) with the
 * engine's own count, masks with a place in a repeating form, picks with a dense bias, and
 * trackers with a search of the whole text. */
#ifndef BOUGH_TESTS_TWINS_H
#define BOUGH_TESTS_TWINS_H

#include "tree/rig.h"

enum { N_TWINS = 12, MAX_RUN = 30, MAX_LENGTH = 150, MAX_TOKENS = MAX_LENGTH + MAX_RUN };

/* What a rewind restores. */
struct place {
    const char *form; /* NULL, or the text that its grammar repeats, where ? is any letter */
    size_t n_bytes;   /* accepted under that grammar */
    bough_metrics metrics;
    const char *stop;  /* NULL, or the stop string of a tracker of lines, */
    int first_tracked; /* which was set before this token */
};

struct twin {
    bough_branch handle; /* 0 if unused */
    bough_branch parent;
    int start, n_tokens, n_decoded, fork_head;
    int last_move, forked_at;               /* times, on the clock below */
    struct place place, before[MAX_TOKENS]; /* now, and just before each token */
    float bias[TINY_VOCAB];

    bough_token tokens[MAX_TOKENS]; /* with ROW() for rows */
    int cells[MAX_TOKENS];          /* a number that is never reused, for each decoded token */
    bool accepted[MAX_TOKENS];
    bool in_block[MAX_TOKENS]; /* a row that more of its block follow */
    bool poisoned;
};

extern struct twin twins[N_TWINS];
extern int now;
extern enum tiny_kind kind;
extern struct seen {
    int compared, tipped, full, aborted, poisoned, forwarded, refused, jumped, swayed;
    int rewound, recomputed, parked, waves, placed, loaded, stopped, lines;
} seen;

/* The first live twin from `twin` on, or NULL. */
struct twin *live_from(struct twin *twin);

#define EACH_LIVE(name)                                                                            \
    struct twin *name = live_from(twins);                                                          \
    name;                                                                                          \
    (name) = live_from((name) + 1)

/* 0 finds an unused one. NULL if there is none. */
struct twin *find(bough_branch handle);
bool has_children(const struct twin *parent);

bool may_accept(const struct twin *twin, bough_token token);

/* From the twin's tokens alone. */
bough_boundary twin_boundary(const struct twin *twin);

/* Record what the real branch has done. The metrics after an accept are read from it. */
void note_accept(struct twin *twin, bough_token token);
void note_decode(struct twin *twin, int n_tokens);

/* Every twin, and the pressure. Decodes nothing. */
void check_all(void);

/* Its logits, if it has any. Dropped ones are computed again. */
void compare(const struct twin *twin);

#endif
