/* The fields of OpenAI, llama.cpp and vLLM that the routes do not act on. */
#ifndef SERVER_FOREIGN_H
#define SERVER_FOREIGN_H

#include "fields.h"

/* Of a watched body's unread fields, takes those that change nothing and refuses those that would.
 */
void foreign_vet(const struct field *body);

#endif
