/* --image FILE: reading pictures, and running the model's projector on them. */
#ifndef BOUGH_CLI_PICTURES_H
#define BOUGH_CLI_PICTURES_H

#include "input.h"
#include "projector_flags.h"

enum { MAX_PICTURES = 64 };

struct picture_choice {
    struct list_flag paths;
    struct projector_choice projector;
};

extern const struct flag picture_flags[]; /* --image, into a struct picture_choice */

/* Starts zeroed. Release it after a failure too. */
struct pictures {
    struct picture {
        struct input file;
        bough_image *image;
        bough_image_info info; /* zero until it is encoded */
    } items[MAX_PICTURES];
    size_t n_items;
    size_t n_microbatch; /* the least that a tree needs for them */
    double encode_ms;
};

void pictures_release(struct pictures *pictures);

/* The functions below return exit codes. */

/* Refuses flags that need a picture, if there is none. */
int pictures_vet(const struct picture_choice *choice);

/* Reads the files, and refuses one that does not decode. */
int pictures_read(const struct picture_choice *choice, struct pictures *pictures);

/* Finds and loads the projector, and runs it with the threads and kernels of `engine`. */
int pictures_encode(const struct picture_choice *choice, const struct model_choice *model_choice,
                    bough_model *model, const bough_tree_options *engine,
                    struct pictures *pictures);

#endif
