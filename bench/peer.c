/* The work of `bough bench`, on stock llama.cpp:
 *
 *     peer MODEL PREFIX BRANCHES STEPS THREADS FLASH UNEVEN
 *
 * Steps are timed around llama_decode() alone, with a unified cache. It is C rather than the peer's
 * Python binding so that the interpreter adds to neither its time nor its memory. */
#include "peer.h"

enum { BATCH = 512, WARM_UP_STEPS = 2, MAX_BRANCHES = 256, MAX_LIMB = 64 };

struct peer {
    int n_prefix, n_branches, n_steps;
    bool uneven;
    int lengths[MAX_BRANCHES];
    struct llama_context *context;
    struct llama_batch batch;
};

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, size_t n)
{
    qsort(values, n, sizeof *values, by_value);
    return (values[(n - 1) / 2] + values[n / 2]) / 2;
}

static double decode_ms(struct peer *peer)
{
    double start = now_ms();
    check(llama_decode(peer->context, peer->batch) == 0, "a decode failed");
    llama_synchronize(peer->context);
    peer->batch.n_tokens = 0;
    return now_ms() - start;
}

static llama_token token_at(int64_t index, int n_vocab)
{
    return (llama_token)((100 + index * 7919) % n_vocab);
}

static double prefill_ms(struct peer *peer, int n_vocab)
{
    double total = 0;
    for (int64_t i = 0; i < peer->n_prefix; i++) {
        bool last = i == peer->n_prefix - 1;
        add(&peer->batch, token_at(i, n_vocab), (int)i, 0, last);
        if (last || peer->batch.n_tokens == BATCH) total += decode_ms(peer);
    }
    return total;
}

/* bough's default settings, with the stages that they turn off left out. */
static struct llama_sampler *make_sampler(void)
{
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(40));
    llama_sampler_chain_add(chain, llama_sampler_init_top_p(0.95F, 1));
    llama_sampler_chain_add(chain, llama_sampler_init_min_p(0.05F, 1));
    llama_sampler_chain_add(chain, llama_sampler_init_temp(0.8F));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(1));
    return chain;
}

/* Into the tree of `bough bench`, with or without --uneven. */
static void fork_all(struct peer *peer, int n_vocab)
{
    for (int b = 0; b < peer->n_branches; b++) {
        peer->lengths[b] = peer->n_prefix;
        if (peer->uneven) peer->lengths[b] -= peer->n_prefix * b / peer->n_branches;
        if (b) llama_memory_seq_cp(llama_get_memory(peer->context), 0, b, 0, peer->lengths[b]);
    }
    for (int b = 0; peer->uneven && b < peer->n_branches; b++) {
        for (int i = 0, length = 1 + b * 37 % MAX_LIMB; i < length; i++)
            add(&peer->batch, token_at(b + i, n_vocab), peer->lengths[b]++, b, i == length - 1);
        decode_ms(peer);
    }
}

static void generate(struct peer *peer, double *step_ms, double *sample_us)
{
    struct llama_sampler *sampler = make_sampler();
    llama_token tokens[MAX_BRANCHES];
    int n_branches = peer->n_branches;
    for (int b = 0; b < n_branches; b++)
        tokens[b] = llama_sampler_sample(sampler, peer->context, -1);
    for (int s = -1; s < peer->n_steps; s++) { /* step -1 warms up */
        for (int b = 0; b < n_branches; b++)
            add(&peer->batch, tokens[b], peer->lengths[b]++, b, true);
        double took = decode_ms(peer);
        if (s >= 0) step_ms[s] = took;
        for (int b = 0; b < n_branches; b++) {
            double start = now_ms();
            tokens[b] = llama_sampler_sample(sampler, peer->context, b);
            if (s >= 0) *sample_us++ = (now_ms() - start) * 1e3;
        }
    }
    llama_sampler_free(sampler);
}

int main(int argc, char **argv)
{
    check(argc == 8, "usage: peer MODEL PREFIX BRANCHES STEPS THREADS FLASH(0|1) UNEVEN(0|1)");
    struct peer peer = {number(argv[2]), number(argv[3]), number(argv[4]),
                        .uneven = number(argv[7])};
    check(peer.n_prefix > 0 && peer.n_steps > 0 && peer.n_branches > 0 &&
              peer.n_branches <= MAX_BRANCHES,
          "a count is out of range");
    struct llama_model *model = load(argv[1]);

    struct llama_context_params params = context_params(number(argv[5]), number(argv[6]));
    int n_own = peer.n_steps + WARM_UP_STEPS + (peer.uneven ? MAX_LIMB : 0);
    params.n_ctx = (uint32_t)(peer.n_prefix + peer.n_branches * n_own);
    params.n_seq_max = (uint32_t)peer.n_branches;
    params.n_batch = params.n_ubatch = BATCH;
    peer.context = llama_init_from_model(model, params);
    peer.batch = llama_batch_init(BATCH, 0, 1);
    size_t n_steps = (size_t)peer.n_steps, n_samples = n_steps * (size_t)peer.n_branches;
    double *times = calloc(n_steps + n_samples, sizeof *times);
    check(peer.context && times, "out of memory");

    int n_vocab = llama_vocab_n_tokens(llama_model_get_vocab(model));
    double prefill = prefill_ms(&peer, n_vocab);
    fork_all(&peer, n_vocab);
    generate(&peer, times, times + n_steps);
    printf("{\"prefill_ms\": %.3f, \"step_ms\": %.3f, \"sample_us\": %.3f}\n", prefill,
           median(times, n_steps), median(times + n_steps, n_samples));
    free(times);
    llama_batch_free(peer.batch);
    llama_free(peer.context);
    llama_model_free(model);
    return 0;
}
