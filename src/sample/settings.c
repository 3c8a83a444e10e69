#include "sample/settings.h"

#include "base/error.h"
#include "base/sized.h"

#include <float.h>

static const bough_sampling defaults = {
    .penalty_window = 64,
    .repeat_penalty = 1,
    .top_k = 40,
    .typical_p = 1,
    .top_p = 0.95F,
    .min_p = 0.05F,
    .temperature = 0.8F,
};

void bough_sampling_init(bough_sampling *sampling, size_t size)
{
    sized_init(sampling, size, &defaults, sizeof defaults);
}

struct range {
    double low, high;
    const char *words;
};

static bough_status check(const char *name, double value, struct range range)
{
    if (value >= range.low && value <= range.high) return BOUGH_OK; /* false for NaN */
    return FAIL(BOUGH_EINVAL, "%s is %g, and must be %s", name, value, range.words);
}

bough_status settings_read(bough_sampling *ours, const bough_sampling *theirs)
{
    const struct range finite = {-FLT_MAX, FLT_MAX, "a finite number"};
    const struct range positive = {FLT_TRUE_MIN, FLT_MAX, "a finite number above 0"};
    const struct range unsigned_number = {0, FLT_MAX, "a finite number, 0 or more"};
    const struct range share = {0, 1, "from 0 to 1"};

    *ours = defaults;
    TRY(sized_read(ours, sizeof *ours, theirs, "bough_sampling"));
    TRY(check("penalty_window", ours->penalty_window, unsigned_number));
    TRY(check("repeat_penalty", ours->repeat_penalty, positive));
    TRY(check("frequency_penalty", ours->frequency_penalty, finite));
    TRY(check("presence_penalty", ours->presence_penalty, finite));
    TRY(check("top_k", ours->top_k, unsigned_number));
    TRY(check("typical_p", ours->typical_p, share));
    TRY(check("top_p", ours->top_p, share));
    TRY(check("min_p", ours->min_p, share));
    return check("temperature", ours->temperature, unsigned_number);
}

bool settings_penalise(const bough_sampling *settings)
{
    return settings->repeat_penalty != 1 || settings->frequency_penalty != 0 ||
           settings->presence_penalty != 0;
}
