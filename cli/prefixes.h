/* Recent prompts, kept in the tree so that what a new one has in common with any is not read again.
 */
#ifndef BOUGH_CLI_PREFIXES_H
#define BOUGH_CLI_PREFIXES_H

#include "prompt.h"

/* A prompt's tokens, with BOUGH_NO_TOKEN for each row of a picture. All lines have the same
 * pictures, so equal spellings are equal prompts. */
struct spelling {
    bough_token *tokens; /* for free(); NULL if memory ran out */
    size_t n_tokens;
};

struct spelling spelling_of(const struct prompt *prompt);

enum { MAX_PREFIXES = 16 };

/* The cells that these take together: exactly for up to MAX_PREFIXES, and else no fewer. */
size_t spellings_count_cells(const struct spelling *spellings, size_t n);

/* Start it with the first three fields. */
struct prefixes {
    bough_tree *tree;
    bough_branch origin; /* what every prompt follows; it has no pending token */
    size_t max_cells;    /* for all but the last prompt */

    size_t n_kept, n_reads;
    struct spelling spellings[MAX_PREFIXES + 1];
    struct kept_prompt {
        bough_branch branch;
        size_t last_read; /* `n_reads` when it was last of use */
        bool lacks_checkpoint;
    } kept[MAX_PREFIXES + 1];
};

/* Gives a new root that holds the origin and then the prompt, and how many of the prompt's tokens
 * did not have to be read. */
bough_status prefixes_read(struct prefixes *prefixes, const struct prompt *prompt,
                           bough_branch *root, size_t *n_shared);

/* The branches end with their tree. */
void prefixes_release(struct prefixes *prefixes);

#endif
