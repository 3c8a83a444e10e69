/* libmicrohttpd's side: a request is let in or refused, read, routed and logged. */
#ifndef SERVER_HTTP_H
#define SERVER_HTTP_H

#include "state.h"

/* Starts a daemon on the server's listener, with a thread for each connection. NULL on failure. */
struct MHD_Daemon *http_start(struct server *server);
void http_stop(struct MHD_Daemon *daemon);

#endif
