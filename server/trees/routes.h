/* The routes of trees that outlive a request. docs/tree-api.md describes them. */
#ifndef SERVER_TREES_ROUTES_H
#define SERVER_TREES_ROUTES_H

#include "call.h"

void route_plant(struct call *call);
void route_branch(struct call *call);
void route_prune(struct call *call);
void route_fork(struct call *call);
void route_generate(struct call *call);
void route_grow(struct call *call);
void route_stop(struct call *call);
void route_append(struct call *call);
void route_rewind(struct call *call);
void route_keep(struct call *call);
void route_settings(struct call *call);
void route_next(struct call *call);
void route_tree(struct call *call);
void route_download(struct call *call);
void route_upload(struct call *call);
void route_tokenize(struct call *call);
void route_openapi(struct call *call);

/* Gives the server's scheduler a forest to keep, and to free. */
bool forest_start(struct server *server);

#endif
