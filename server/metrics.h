/* Counts of requests, for /metrics. */
#ifndef SERVER_METRICS_H
#define SERVER_METRICS_H

#include "routes.h"

struct tally;

struct tally *tally_create(void);
void tally_free(struct tally *tally);

/* From any thread. `route` may be NULL. */
void tally_add(struct tally *tally, const struct route *route, unsigned status);

#endif
