/* The table of routes. */
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

#include "call.h"

enum {
    ROUTE_OPEN = 1,  /* needs no key */
    ROUTE_PROBE = 2, /* is polled, so it is logged only if it fails and is let in past the limits */
    ROUTE_BRANCH = 4, /* its "*" has no slash, and no body is as good as {} */
    ROUTE_PAGE = 8,   /* is for a browser, which is sent a content policy */
    ROUTE_UPLOAD = 16 /* its body stays bytes, in `received`, and has a limit of its own */
};

struct route {
    const char *method;
    const char *path; /* may have one "*", which stands for any text that is not empty */
    void (*run)(struct call *call);
    unsigned flags;
};

/* The first that matches is taken. */
extern const struct route routes[];
extern const size_t n_routes;

/* Sets the call's `route` and `capture`, or else `allow` if other methods have that path. */
void routes_find(struct call *call, const char *method, const char *path);

void route_chat(struct call *call);
void route_completions(struct call *call);
void route_embeddings(struct call *call);
void route_rerank(struct call *call);
void route_metrics(struct call *call);

#endif
