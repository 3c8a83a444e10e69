/* A small tree with some of everything that a snapshot holds, and snapshots as bytes. All of it
 * works on the rig's tree. */
#ifndef BOUGH_TESTS_GROVE_H
#define BOUGH_TESTS_GROVE_H

#include "tree/rig.h"

#define LETTERS "root ::= ([a-f] [0-9] \" \")+"

/* In the order in which a snapshot has them. */
enum {
    TRUNK,      /* 12 tokens */
    LETTERED,   /* under LETTERS, with a bias and penalties; it has moved on since its forks */
    UNMASKED,   /* its child, which samples first and has logits */
    SWITCHED,   /* its child, which went to a regular expression and then to no grammar */
    EDITED,     /* logits of its own, */
    EDITED_TOO, /* which its child shares */
    PICTURE,    /* three rows and two tokens */
    GLIMPSE,    /* its child, which ends in two rows */
    FORGETFUL,  /* its logits are dropped */
    LAZY,       /* waits for a trigger */
    RELETTERED, /* LETTERS, compiled a second time */
    SAPLING,    /* a second root, at position 5, with one pending token */
    N_GROVE
};

enum { TRUNK_TOKENS = 12 };

/* The model needs text. */
void grow_grove(bough_branch *branches);

/* Then gives SWITCHED, EDITED and SAPLING trackers, which version 1's file does not have. */
void track_grove(const bough_branch *branches);

struct bytes {
    uint8_t *at; /* for bough_free() */
    size_t n;
};

struct bytes save_bytes(bough_branch top);
bough_snapshot *open_bytes(struct bytes bytes);
bough_snapshot_info summary_of(const bough_snapshot *snapshot);

/* Opens, loads and frees. */
bough_status try_load(struct bytes bytes, bough_branch *branches);

/* A copy with room for `n_more` bytes. */
struct bytes copy_bytes(struct bytes bytes, size_t n_more);

/* Makes the length and both checksums right for bytes that were changed. */
void reseal(struct bytes bytes);

/* Where a section's contents start; its length is in the eight bytes before. */
uint8_t *section_of(struct bytes bytes, const char *tag);

/* Reads all of a snapshot that may hold anything. If it loads, decodes and rewinds the branch
 * that `choice` picks, whatever the statuses, and saves and prunes all. Returns whether it loaded.
 */
bool exercise(bough_snapshot *snapshot, size_t choice);

#endif
