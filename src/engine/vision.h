/* A projector: mtmd's context, with our kernels in its graphs. */
#ifndef BOUGH_ENGINE_VISION_H
#define BOUGH_ENGINE_VISION_H

#include "bough.h"

#include <mtmd.h>
#include <stdio.h>

struct bough_projector {
    mtmd_context *mtmd;
    bough_model *model;
    struct swap *swap; /* NULL for llama.cpp's kernels */
    bough_projector_options options;
    bool aborted; /* in the encoding that is running */
};

/* Runs the encoder on one block. `rows` gets its [n, input_width] floats. */
bough_status projector_encode(bough_projector *projector, const mtmd_input_chunk *block,
                              float *rows);

/* A projector's file, checked and ready for mtmd to load from `path`. */
struct projector_file {
    const char *path;
    uint32_t width; /* of its rows; 0 where the header does not tell */
    FILE *copy;     /* NULL, or the file with another edge in its header */
    char copy_path[32];
};

/* Call engine_begin() first, and close it after a failure too. */
bough_status projector_file_open(struct projector_file *file, const char *path, int32_t max_edge);
void projector_file_close(struct projector_file *file);

#endif
