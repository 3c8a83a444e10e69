/* The fields of OpenAI, llama.cpp and vLLM that the routes do not act on. */
#ifndef SERVER_FOREIGN_H
#define SERVER_FOREIGN_H

#include "fields.h"

/* Of a watched body's unread fields, takes the harmless ones and refuses the unsupported. */
void foreign_vet(const struct field *body);

#endif
