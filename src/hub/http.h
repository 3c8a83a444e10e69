/* GET requests to a hub, through libcurl. */
#ifndef BOUGH_HUB_HTTP_H
#define BOUGH_HUB_HTTP_H

#include "hub/files.h"

enum { COMMIT_DIGITS = 40 };

struct http {
    void *curl;
    struct curl_slist *authorization; /* NULL without a token */
    struct path endpoint;             /* ends in a slash */
    struct path origin;               /* its scheme, host and port, where the token may go */
};

struct http_request {
    const char *url;
    uint64_t offset; /* ask for the bytes from here on */
    /* Gets the body of a successful answer in order. `at` is the place in the file, and starts at 0
     * when the server ignores `offset`. */
    bough_status (*receive)(void *user, uint64_t at, const char *bytes, size_t n_bytes);
    bough_status (*poll)(void *user); /* called about once a second or more; a failure stops it */
    void *user;
};

struct http_answer {
    long code;                      /* 0 if none came */
    bool went_elsewhere;            /* than the endpoint's origin, and so had no token */
    bool worth_retrying;            /* the connection broke or stalled, or the server was busy */
    long wait_seconds;              /* that a busy server asks for, or 0 */
    char commit[COMMIT_DIGITS + 1]; /* from X-Repo-Commit, or empty */
    struct path next_page;          /* from Link, or empty */
};

/* `token` is NULL, or has no spaces or control characters. Close it even after a failure. */
bough_status http_open(struct http *http, const char *endpoint, const char *token);
void http_close(struct http *http);

/* Follows redirects. The token goes along until one leaves the endpoint's scheme, host and port.
 * An answer that is no success is BOUGH_ENETWORK, with the cause alone as the message. */
bough_status http_get(struct http *http, const struct http_request *request,
                      struct http_answer *answer);

/* Percent-encodes the parts of a path. */
bough_status http_escape_path(const char *path, struct path *escaped);

#endif
