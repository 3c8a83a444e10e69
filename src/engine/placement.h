/* How a context reads a stream of tokens and rows. Trees and encoders both ask here. */
#ifndef BOUGH_ENGINE_PLACEMENT_H
#define BOUGH_ENGINE_PLACEMENT_H

#include "bough.h"

struct traits {
    bool keeps_memory; /* a later pass sees what an earlier one read */
    bool causal;       /* counts only with memory: llama.cpp masks nothing without it */
    bool pooled;       /* the engine sums a stream up into one result, at the end of its pass */
};

struct stream_shape {
    size_t n_cells;           /* tokens and rows */
    size_t max_bidirectional; /* the rows of its largest non-causal block; 0 with none */
};

enum reading {
    READ_BY_SEGMENT, /* in any number of passes, with each non-causal block whole in its own */
    READ_WHOLE,      /* in one pass */
    REFUSE_SIZE,     /* what cannot be split is larger than the micro-batch */
    REFUSE_MIXED     /* a non-causal block would have to share a causal pass */
};

struct placement {
    enum reading reading;
    size_t n_needed; /* the cells that have to share a pass; 0 if it can be split anywhere */
};

/* Pure. REFUSE_MIXED comes before REFUSE_SIZE, since no micro-batch would mend it. */
struct placement placement_choose(struct traits traits, struct stream_shape stream,
                                  size_t n_microbatch);

/* The same, with a refusal as BOUGH_ELIMIT or BOUGH_EUNSUPPORTED, which gives the sizes. */
bough_status placement_check(struct traits traits, struct stream_shape stream, size_t n_microbatch);

struct stream_shape stream_measure(const bough_segment *segments, size_t n_segments);

#endif
