#include "embed_flags.h"

#include "program.h"

#include <stdio.h>

#define FIELD(name) .offset = offsetof(struct encoding, name)

const struct flag encoding_flags[] = {
    {0, "truncate", NULL, "cut what is longer than the context", FLAG_SWITCH, FIELD(truncate)},
    {'c', "context", "N", "the most tokens in one input (the model's)", FLAG_INT,
     FIELD(options.n_context), 8, BOUGH_MAX_CELLS},
    {'t', "threads", "N", "CPU threads (one for each physical core)", FLAG_INT,
     FIELD(options.n_threads), 1, BOUGH_MAX_THREADS},
    {0, "microbatch", "N", "tokens packed into one pass (512)", FLAG_INT,
     FIELD(options.n_microbatch), 1, 1 << 16},
    {0, "kernels", "NAME", "auto, scalar, avx2, avx512, neon, off (llama.cpp's)", FLAG_TEXT,
     FIELD(options.kernels)},
    {0},
};

struct encoding encoding_default(void)
{
    struct encoding encoding = {0};
    bough_encoder_options_init(&encoding.options, sizeof encoding.options);
    return encoding;
}

void encoding_report(size_t n_lines, bough_usage usage, double start_ms)
{
    fprintf(stderr, "%zu line%s, %zu tokens in %.0f ms", n_lines, n_lines == 1 ? "" : "s",
            usage.n_tokens, elapsed_ms() - start_ms);
    if (usage.n_truncated) fprintf(stderr, "; %zu truncated", usage.n_truncated);
    fputc('\n', stderr);
}
