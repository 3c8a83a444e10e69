/* with_ggml COMMAND...: runs it, answers its calls of ggml, and fails if it does. */
#include "kernels/tiers/ggml_link.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static bool answer(int link, const struct request *request)
{
    const struct ggml_type_traits *own = ggml_get_type_traits(request->type);
    if (request->what == ASK_TRAITS) {
        struct traits traits = {"", own->blck_size, (int64_t)own->type_size};
        snprintf(traits.name, sizeof traits.name, "%s", own->type_name);
        return link_send(link, &traits, sizeof traits);
    }
    int64_t n_values = request->n_rows * request->length;
    size_t float_bytes = n_values * sizeof(float), n_bytes = ggml_row_size(request->type, n_values);
    float *values = malloc(float_bytes);
    void *stored = malloc(n_bytes);
    bool answered = false;
    if (!values || !stored) errx(1, "out of memory");
    if (request->what == ASK_QUANTISE && link_receive(link, values, float_bytes)) {
        ggml_quantize_chunk(request->type, values, stored, 0, request->n_rows, request->length,
                            NULL);
        answered = link_send(link, stored, n_bytes);
    } else if (request->what == ASK_TO_FLOAT && link_receive(link, stored, n_bytes)) {
        own->to_float(stored, values, n_values);
        answered = link_send(link, values, float_bytes);
    }
    free(values);
    free(stored);
    return answered;
}

int main(int argc, char **argv)
{
    if (argc < 2) errx(2, "usage: with_ggml COMMAND...");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) err(1, "socketpair");
    pid_t child = fork();
    if (child < 0) err(1, "fork");
    if (child == 0) {
        if (dup2(ends[1], LINK_DESCRIPTOR) >= 0) execvp(argv[1], argv + 1);
        err(1, "%s", argv[1]);
    }
    close(ends[1]);

    struct request request;
    while (link_receive(ends[0], &request, sizeof request) && answer(ends[0], &request)) continue;
    close(ends[0]);

    int status;
    if (waitpid(child, &status, 0) < 0) err(1, "waitpid");
    if (WIFSIGNALED(status)) errx(1, "%s died of signal %d", argv[1], WTERMSIG(status));
    return WEXITSTATUS(status);
}
