/* Who may call the server: the key, and the origins and host names of browsers' requests. */
#ifndef SERVER_GUARD_H
#define SERVER_GUARD_H

#include "server.h"

#include <sys/socket.h>

struct guard {
    const struct server_options *options;
    bool is_loopback;
    unsigned char key_digest[32];
};

bool guard_init(struct guard *guard, const struct server_options *options,
                const struct sockaddr *address);

/* Each takes the values of headers, which are NULL where the request lacks them. */

/* A page can point a name of its own at 127.0.0.1, and is then of the server's origin. The name in
 * the Host header is all that tells. */
bool guard_allows_host(const struct guard *guard, const char *host);
bool guard_allows_origin(const struct guard *guard, const char *origin, const char *host);
bool guard_allows_key(const struct guard *guard, const char *authorization);

#endif
