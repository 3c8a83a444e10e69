#include "sampling_flags.h"

#define SAMPLING(field) .offset = offsetof(bough_sampling, field)

const struct flag sampling_flags[] = {
    {0, "temp", "X", "temperature; 0 is greedy (0.8)", FLAG_FLOAT, SAMPLING(temperature), 0, 1e6},
    {0, "top-k", "N", "keep the N likeliest tokens; 0 is off (40)", FLAG_INT, SAMPLING(top_k), 0,
     INT32_MAX},
    {0, "typical-p", "X", "keep this much of the most typical; 1 is off (1)", FLAG_FLOAT,
     SAMPLING(typical_p), 0, 1},
    {0, "top-p", "X", "keep this much of the likeliest; 1 is off (0.95)", FLAG_FLOAT,
     SAMPLING(top_p), 0, 1},
    {0, "min-p", "X", "drop those under X times the best; 0 is off (0.05)", FLAG_FLOAT,
     SAMPLING(min_p), 0, 1},
    {0, "repeat-penalty", "X", "scales the logits of recent tokens; 1 is off (1)", FLAG_FLOAT,
     SAMPLING(repeat_penalty), 0.001, 1000},
    {0, "frequency-penalty", "X", "subtracted for each recent use of a token (0)", FLAG_FLOAT,
     SAMPLING(frequency_penalty), -1000, 1000},
    {0, "presence-penalty", "X", "subtracted once for a recently used token (0)", FLAG_FLOAT,
     SAMPLING(presence_penalty), -1000, 1000},
    {0, "penalty-window", "N", "how many generated tokens are recent (64)", FLAG_INT,
     SAMPLING(penalty_window), 0, INT32_MAX},
    {0, "ignore-eos", NULL, "ban the tokens that end generation", FLAG_SWITCH,
     SAMPLING(ignore_end)},
    {0},
};

void sampling_unfilter(bough_sampling *sampling)
{
    sampling->temperature = sampling->typical_p = sampling->top_p = 1;
    sampling->top_k = 0;
    sampling->min_p = 0;
}
