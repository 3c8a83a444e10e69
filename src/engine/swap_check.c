/* The swap leans on things that llama.cpp does not promise: that a node may be changed while it is
 * being shown, that a custom op's parameters can be lent, and that a changed graph can run again.
 * So it is tried at start-up, the way that a context will use it. */
#include "engine/swap_ops.h"

#include <ggml-backend.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

enum { LENGTH = 32, N_ROWS = 3, N_VALUES = LENGTH * N_ROWS, N_RESULTS = N_ROWS * N_ROWS };
enum { GRAPH_NODES = 16 };

static bool compute(ggml_backend_sched_t scheduler, struct ggml_cgraph *graph,
                    struct ggml_tensor *input, float results[N_RESULTS])
{
    float values[N_VALUES];
    for (int i = 0; i < N_VALUES; i++) values[i] = (float)(i * 7 % 11) - 4.5F;
    ggml_backend_tensor_set(input, values, 0, sizeof values);
    if (ggml_backend_sched_graph_compute(scheduler, graph) != GGML_STATUS_SUCCESS) return false;
    ggml_backend_tensor_get(ggml_graph_node(graph, -1), results, 0, N_RESULTS * sizeof *results);
    return true;
}

static bool swapped_graph_agrees(struct swap *swap, struct ggml_context *context,
                                 ggml_backend_sched_t scheduler)
{
    struct ggml_tensor *input = ggml_new_tensor_2d(context, GGML_TYPE_F32, LENGTH, N_ROWS);
    ggml_set_input(input);
    /* The large epsilon shows whether a node's own parameters come through. */
    struct ggml_tensor *scaled = ggml_mul(context, ggml_rms_norm(context, input, 4), input);
    struct ggml_tensor *product = ggml_mul_mat(context, input, scaled);
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, GRAPH_NODES, false);
    ggml_build_forward_expand(graph, product);

    float expected[N_RESULTS], got[N_RESULTS];
    if (!ggml_backend_sched_alloc_graph(scheduler, graph)) return false;
    if (!compute(scheduler, graph, input, expected)) return false;

    enum ggml_op theirs = product->op;
    ggml_backend_sched_set_eval_callback(scheduler, swap_node, swap);
    for (int run = 0; run < 2; run++) {
        ggml_backend_tensor_memset(product, 0, 0, sizeof got);
        if (!compute(scheduler, graph, input, got) || product->op == theirs) return false;
        for (int i = 0; i < N_RESULTS; i++)
            if (!(fabsf(got[i] - expected[i]) < 1e-2F)) return false;
    }
    return true;
}

/* Back ends that are loaded at run time export no symbols, so their extras are found by name. */
union extra {
    void *address;
    ggml_backend_set_n_threads_t set_n_threads;
    ggml_backend_get_features_t get_features;
};

static union extra find_extra(const char *name)
{
    ggml_backend_reg_t cpu = ggml_backend_reg_by_name("CPU");
    return (union extra){cpu ? ggml_backend_reg_get_proc_address(cpu, name) : NULL};
}

static bool set_one_thread(ggml_backend_t cpu)
{
    union extra extra = find_extra("ggml_backend_set_n_threads");
    if (extra.address) extra.set_n_threads(cpu, 1);
    return extra.address;
}

static bool has_simd;

static void look_for_simd(void)
{
    union extra extra = find_extra("ggml_backend_get_features");
    if (!extra.address) return;
    const struct ggml_backend_feature *feature =
        extra.get_features(ggml_backend_reg_by_name("CPU"));
    for (; feature->name; feature++)
        has_simd |= !strcmp(feature->name, "AVX2") || !strcmp(feature->name, "NEON");
}

/* Once, since ggml fills its list under a guard that ThreadSanitizer cannot see. */
bool engine_has_simd(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_simd);
    return has_simd;
}

bool swap_check(struct swap *swap)
{
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    if (!cpu) return false;
    _Alignas(64) char memory[8192];
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){sizeof memory, memory, true});
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new(&cpu, NULL, 1, GRAPH_NODES, false, false);
    bool agrees = context && scheduler && set_one_thread(cpu) &&
                  swapped_graph_agrees(swap, context, scheduler);
    ggml_backend_sched_free(scheduler);
    ggml_free(context);
    ggml_backend_free(cpu);
    return agrees;
}
