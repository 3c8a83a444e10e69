#include "outcome.h"

#include <stdio.h>
#include <stdlib.h>

bough_status outcome_note(struct outcome *outcome, bough_status status)
{
    if (status != BOUGH_OK && !outcome->error[0])
        snprintf(outcome->error, sizeof outcome->error, "%s", bough_last_error());
    return status;
}

bough_status outcome_no_memory(struct outcome *outcome)
{
    snprintf(outcome->error, sizeof outcome->error, "out of memory");
    return BOUGH_ENOMEM;
}

bough_status outcome_blame(struct outcome *outcome, const char *flag, const char *value,
                           bough_status status)
{
    if (status != BOUGH_OK)
        snprintf(outcome->error, sizeof outcome->error, "%s%.200s: %s", flag, value,
                 bough_last_error());
    return status;
}

void outcome_release(struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_replies; i++) {
        free(outcome->replies[i].text);
        free(outcome->replies[i].tokens);
    }
    free(outcome->replies);
}
