/* The files of a repository or a folder, and the choice of a GGUF among them. */
#ifndef BOUGH_HUB_LISTING_H
#define BOUGH_HUB_LISTING_H

#include "engine/quant.h"

#define SIZE_UNKNOWN UINT64_MAX

enum { SHA256_DIGITS = 64, FINGERPRINT_BYTES = 17 };

struct listed_file {
    char *path;
    uint64_t size;                   /* or SIZE_UNKNOWN */
    char version[SHA256_DIGITS + 1]; /* changes when the content does; may be empty */
    bool version_is_sha256;
};

struct listing {
    struct listed_file *files;
    size_t n_files, capacity;
};

/* Copies `file`, with `path` as its path. One that could lead out of a folder is left out. */
bough_status listing_add(struct listing *listing, const char *path, const struct listed_file *file);

/* Lists the files directly in a folder and those below it that an import reads, with their
 * modification times as versions. */
bough_status listing_add_folder(struct listing *listing, const char *folder);

void listing_clear(struct listing *listing);

const struct listed_file *listing_find(const struct listing *listing, const char *path);

/* Hex digits that change with any of the files, whatever their order, that a model is made from:
 * those that start with `prefix`, or with NULL those that an import may read. */
void listing_fingerprint(const struct listing *listing, const char *prefix,
                         char digits[FINGERPRINT_BYTES]);

/* The suffix of part `part` of a split GGUF, which llama.cpp finds the other parts by. */
#define GGUF_PART_FORMAT "-%05u-of-%05u.gguf"

struct model_source {
    const struct listed_file *gguf; /* the file or its first part; NULL to import safetensors */
    size_t stem_length;             /* of its path, less ".gguf" and any part numbers */
    unsigned n_parts;               /* 0 if it has no part numbers */
    const struct quant *quant;      /* NULL for a GGUF whose name doesn't tell */
};

const struct quant *default_quant(void);

/* What a path in a listing says of its file. The quantisation is the last one named, or NULL. */
bool is_gguf_name(const char *path);
bool is_projector_name(const char *path);
const struct quant *quant_in_path(const char *path);

/* Decides how to get `quant`, or with NULL the default or else the only GGUF. On failure the
 * message tells what `name`, the repository or folder, does have. */
bough_status listing_choose(const struct listing *listing, const char *name,
                            const struct quant *quant, struct model_source *source);

#endif
