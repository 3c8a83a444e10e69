#include "projector_flags.h"

#define CHOICE(field) .offset = offsetof(struct projector_choice, field)

const struct flag projector_flags[] = {
    {0, "mmproj", "FILE", "the projector (the one that comes with the model)", FLAG_TEXT,
     CHOICE(path)},
    {0, "image-edge", "N", "pixels a side, before tiling; less is quicker", FLAG_INT,
     CHOICE(max_edge), 1, BOUGH_MAX_IMAGE_EDGE},
    {0, "image-rows", "N", "the most rows for one picture", FLAG_INT, CHOICE(max_rows), 1,
     BOUGH_MAX_IMAGE_ROWS},
    {0},
};

const char *projector_flag_given(const struct projector_choice *choice)
{
    if (choice->path) return "--mmproj";
    if (choice->max_edge) return "--image-edge";
    return choice->max_rows ? "--image-rows" : NULL;
}

bough_projector_options projector_options(const struct projector_choice *choice,
                                          const struct model_choice *model,
                                          const bough_tree_options *engine)
{
    bough_projector_options options;
    bough_projector_options_init(&options, sizeof options);
    options.n_threads = engine->n_threads;
    options.kernels = engine->kernels;
    options.max_edge = choice->max_edge;
    options.max_rows = choice->max_rows;
    options.cpu_only = model->options.gpu_layers == 0;
    return options;
}
