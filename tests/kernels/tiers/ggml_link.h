/* The kernels' tests take their reference from ggml, and there is no build of it for the emulated
 * CPU at hand. So they call the host's, over a socket. Both ends lay out their types alike. */
#ifndef BOUGH_TESTS_KERNELS_GGML_LINK_H
#define BOUGH_TESTS_KERNELS_GGML_LINK_H

#include <ggml.h>
#include <sys/socket.h>

enum { LINK_DESCRIPTOR = 100 };

struct request {
    enum {
        ASK_TRAITS,   /* answered by a `struct traits` */
        ASK_QUANTISE, /* followed by floats, and answered by stored rows */
        ASK_TO_FLOAT, /* the other way round */
    } what;
    enum ggml_type type;
    int64_t n_rows, length;
};

struct traits {
    char name[32];
    int64_t block_length, block_bytes;
};

static inline bool link_send(int link, const void *data, size_t n_bytes)
{
    return send(link, data, n_bytes, 0) == (ssize_t)n_bytes;
}

static inline bool link_receive(int link, void *data, size_t n_bytes)
{
    return recv(link, data, n_bytes, MSG_WAITALL) == (ssize_t)n_bytes;
}

#endif
