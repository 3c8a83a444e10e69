/* The records of a snapshot, exactly as they lie in it. docs/snapshots.md is their definition.
 * Files outlive releases, so nothing here may change: what is new gets a section of its own.
 *
 * Nodes, branches, grammars, biases, logits and trackers are numbered from 1, and 0 is none. */
#ifndef BOUGH_SNAPSHOT_FORMAT_H
#define BOUGH_SNAPSHOT_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records and cells are copied as bytes");

#define SNAPSHOT_MAGIC "\211BOUGH\r\n"

enum { SNAPSHOT_VERSION = 1, MAX_NAME_BYTES = 255, CHECKSUM_BYTES = sizeof(uint64_t) };

struct file_head {
    char magic[8];
    uint32_t version, zero;
    uint64_t n_bytes;  /* of the whole file, which ends in a checksum of all before it */
    uint64_t checksum; /* of the fields above, so that damage is not taken for a cut or a version */
};

/* In the order in which they are written and read, each after those that it refers to. */
#define SECTION_LIST(X)                                                                            \
    X(MODL)                                                                                        \
    X(FORM) X(NOTE) X(VMAP) X(TEXT) X(GRAM) X(BIAS) X(LOGI) X(NODE) X(BRCH) X(CELL) X(CKPT) X(TRAK)

enum section_id {
#define SECTION_ENUM(tag) SECTION_##tag,
    SECTION_LIST(SECTION_ENUM)
#undef SECTION_ENUM
        N_SECTIONS
};

static inline const char *section_tag(enum section_id section)
{
#define SECTION_TAG(tag) #tag,
    static const char *const tags[] = {SECTION_LIST(SECTION_TAG)};
#undef SECTION_TAG
    return tags[section];
}

/* A section that was added to the first twelve is left out where it has nothing to say. */
static inline bool section_may_be_absent(enum section_id section)
{
    return section > SECTION_CKPT;
}

enum { SECTION_REQUIRED = 1 };

struct section_head {
    char tag[4];
    uint32_t flags;
    uint64_t n_bytes;
};

/* The architecture's name and the model's follow. */
struct model_record {
    uint64_t fingerprint;
    int32_t n_vocab, n_context, n_sections;
    uint32_t cache_type;
};

struct form_record {
    uint64_t cell_bytes, state_bytes, hash;
};

enum { PIECE_CONTROL = 1 };

/* The token's bytes follow. */
struct piece_record {
    int32_t token;
    uint32_t flags, n_bytes;
};

enum { GRAMMAR_LENIENT = 1, GRAMMAR_AFTER_TRIGGER = 2 };

/* The trigger tokens, the trigger patterns and the text follow. */
struct grammar_record {
    uint32_t kind, flags;
    uint64_t max_work, max_memory;
    int32_t max_blanks;
    uint32_t n_tokens, n_patterns, n_bytes;
};

enum { LOGITS_EDITED = 1, LOGITS_DROPPED = 2 };

/* Where a grammar stands after a node. */
enum {
    PLACE_GOES_ON = 1, /* from that node's own place; otherwise it is at its start */
    PLACE_SAMPLE_FIRST = 2
};

struct place_record {
    uint32_t grammar, flags;
};

enum { NODE_ACCEPTED = 1, NODE_SCORED = 2, NODE_IN_BLOCK = 4, NODE_HAS_CELL = 8 };

struct node_record {
    uint32_t parent, flags;
    int32_t token, position, end;
    float logprob, filtered_logprob;
    struct place_record before;
};

enum { BRANCH_IGNORE_END = 1, BRANCH_MOVED = 2, BRANCH_PARENT_MOVED = 4 };

struct branch_record {
    uint32_t parent, flags;
    uint32_t tip, n_pending;
    int32_t start_position, fork_head;
    uint32_t logits, bias;
    struct place_record place;
    uint64_t seed, n_draws;
    int32_t penalty_window, top_k;
    float repeat_penalty, frequency_penalty, presence_penalty, typical_p, top_p, min_p, temperature;
    uint32_t zero;
};

enum { CHECKPOINT_LASTING = 1 };

/* The state follows. */
struct checkpoint_record {
    uint32_t node, flags, logits;
};

/* The stop strings follow. */
struct tracker_record {
    uint32_t unit, n_stops;
};

/* What a node was made under, or what a branch has. */
struct track_record {
    uint32_t tracker;
    uint32_t first; /* how many tokens the branch had when it was set; 0 without a tracker */
};

/* None has padding. */
_Static_assert(sizeof(struct file_head) == 32 && sizeof(struct section_head) == 16 &&
                   sizeof(struct model_record) == 24 && sizeof(struct form_record) == 24 &&
                   sizeof(struct piece_record) == 12 && sizeof(struct grammar_record) == 40 &&
                   sizeof(struct node_record) == 36 && sizeof(struct branch_record) == 96 &&
                   sizeof(struct checkpoint_record) == 12 && sizeof(struct tracker_record) == 8 &&
                   sizeof(struct track_record) == 8,
               "the sizes are the format's");

/* How much of a name can be stored: UTF-8 with no control character, so that messages may show it.
 */
size_t snapshot_name_length(const char *name, size_t n_bytes);

uint64_t snapshot_head_checksum(const struct file_head *head);

#endif
