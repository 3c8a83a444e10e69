/* A whole answer of "generate", from the events that its stream would have had. */
#ifndef SERVER_TREES_GATHER_H
#define SERVER_TREES_GATHER_H

#include <jansson.h>
#include <stdbool.h>

/* Takes the caller's hold on the event. `choices` starts as an empty object, and the last event
 * sets `*answer`. False if memory ran out. */
bool gather_event(json_t *choices, json_t *event, json_t **answer);

#endif
