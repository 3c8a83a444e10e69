#include "engine/placement.h"

#include "base/error.h"
#include "base/util.h"

struct placement placement_choose(struct traits traits, struct stream_shape stream,
                                  size_t n_microbatch)
{
    bool causal = traits.keeps_memory && traits.causal;
    struct placement placement = {READ_WHOLE, stream.n_cells};
    if (causal && !traits.pooled)
        placement = (struct placement){READ_BY_SEGMENT, stream.max_bidirectional};
    else if (causal && stream.max_bidirectional > 0 && stream.max_bidirectional < stream.n_cells)
        return (struct placement){REFUSE_MIXED, stream.n_cells}; /* a pass has one kind of mask */

    if (placement.n_needed > n_microbatch) placement.reading = REFUSE_SIZE;
    return placement;
}

bough_status placement_check(struct traits traits, struct stream_shape stream, size_t n_microbatch)
{
    struct placement placement = placement_choose(traits, stream, n_microbatch);
    if (placement.reading == REFUSE_MIXED)
        return FAIL(BOUGH_EUNSUPPORTED,
                    "a non-causal block of %zu rows cannot share the one causal pass in which this "
                    "context reads all %zu cells",
                    stream.max_bidirectional, stream.n_cells);
    if (placement.reading != REFUSE_SIZE) return BOUGH_OK;
    bool is_block = placement.n_needed == stream.max_bidirectional;
    return FAIL(BOUGH_ELIMIT, "a %s of %zu %s has to fit one pass, and the micro-batch is %zu",
                is_block ? "non-causal block" : "stream", placement.n_needed,
                is_block ? "rows" : "cells", n_microbatch);
}

struct stream_shape stream_measure(const bough_segment *segments, size_t n_segments)
{
    struct stream_shape stream = {0};
    for (const bough_segment *segment = segments; n_segments-- > 0; segment++) {
        stream.n_cells += MIN(segment->n, SIZE_MAX - stream.n_cells); /* a sum that cannot wrap */
        if (segment->rows && segment->non_causal)
            stream.max_bidirectional = MAX(stream.max_bidirectional, segment->n);
    }
    return stream;
}
