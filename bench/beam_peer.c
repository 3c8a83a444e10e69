/* Beam search on stock llama.cpp, with the end tokens banned:
 * beam_peer MODEL WIDTH TOKENS THREADS FLASH < the prompt's ids
 *
 * The beams share the prompt's cells, and one that has a single child keeps its sequence. The time
 * of the engine's calls is given apart, since the plain loops here could be made faster. */
#include "peer.h"

#include <math.h>
#include <string.h>

enum { BATCH = 512, MAX_WIDTH = 64, MAX_TOKENS = 256, MAX_PROMPT = 8192 };

struct beam {
    double logprob;
    int parent, sequence, row;
    llama_token tokens[MAX_TOKENS];
};

struct search {
    struct llama_context *context;
    const struct llama_vocab *vocab;
    struct llama_batch batch;
    int width, n_prompt, n_beams, n_next;
    struct beam beams[MAX_WIDTH], next[MAX_WIDTH];
    double engine_ms;
};

static void decode(struct search *search)
{
    check(llama_decode(search->context, search->batch) == 0, "a decode failed");
    llama_synchronize(search->context);
    search->batch.n_tokens = 0;
}

/* Keeps `next` sorted, with the best `width` of what it has been offered. */
static void offer(struct search *search, int parent, int depth, llama_token token, double logprob)
{
    int at = search->n_next < search->width ? search->n_next++ : search->width - 1;
    for (; at > 0 && search->next[at - 1].logprob < logprob; at--)
        search->next[at] = search->next[at - 1];
    search->next[at] = search->beams[parent];
    search->next[at].logprob = logprob;
    search->next[at].parent = parent;
    search->next[at].tokens[depth] = token;
}

static void propose(struct search *search, int parent, int depth)
{
    const float *logits = llama_get_logits_ith(search->context, search->beams[parent].row);
    int n_vocab = llama_vocab_n_tokens(search->vocab);
    float top = -INFINITY;
    double sum = 0;
    for (int i = 0; i < n_vocab; i++) top = logits[i] > top ? logits[i] : top;
    for (int i = 0; i < n_vocab; i++) sum += expf(logits[i] - top);
    double base = search->beams[parent].logprob - top - log(sum);
    for (llama_token token = 0; token < n_vocab; token++) {
        bool has_room = search->n_next < search->width;
        if ((has_room || base + logits[token] > search->next[search->width - 1].logprob) &&
            !llama_vocab_is_eog(search->vocab, token))
            offer(search, parent, depth, token, base + logits[token]);
    }
}

/* A beam's first child has its sequence already. The others get those of beams with no child. */
static void give_sequences(struct search *search)
{
    bool taken[MAX_WIDTH] = {0}, needs_one[MAX_WIDTH];
    for (int b = 0; b < search->n_beams; b++) {
        needs_one[b] = taken[search->beams[b].sequence];
        taken[search->beams[b].sequence] = true;
    }
    llama_memory_t memory = llama_get_memory(search->context);
    for (int b = 0, spare = 0; b < search->n_beams; b++) {
        if (!needs_one[b]) continue;
        while (taken[spare]) spare++;
        llama_memory_seq_rm(memory, spare, -1, -1);
        llama_memory_seq_cp(memory, search->beams[b].sequence, spare, -1, -1);
        search->beams[b].sequence = spare++;
    }
}

static void run(struct search *search, int n_tokens)
{
    for (int depth = 0;; depth++) {
        search->n_next = 0;
        for (int b = 0; b < search->n_beams; b++) propose(search, b, depth);
        search->n_beams = search->n_next;
        memcpy(search->beams, search->next, (size_t)search->n_beams * sizeof *search->beams);
        if (depth + 1 == n_tokens) return;

        double start = now_ms();
        give_sequences(search);
        for (int b = 0; b < search->n_beams; b++) {
            struct beam *beam = &search->beams[b];
            add(&search->batch, beam->tokens[depth], search->n_prompt + depth, beam->sequence,
                true);
            beam->row = b;
        }
        decode(search);
        search->engine_ms += now_ms() - start;
    }
}

int main(int argc, char **argv)
{
    check(argc == 6, "usage: beam_peer MODEL WIDTH TOKENS THREADS FLASH(0|1) < IDS");
    static struct search search = {.n_beams = 1, .beams = {{.row = -1}}};
    static llama_token prompt[MAX_PROMPT];
    search.n_prompt = read_tokens(prompt, MAX_PROMPT);
    search.width = number(argv[2]);
    int n_tokens = number(argv[3]);
    check(search.n_prompt > 0 && search.width > 0 && search.width <= MAX_WIDTH && n_tokens > 0 &&
              n_tokens <= MAX_TOKENS,
          "a count is out of range");

    struct llama_model *model = load(argv[1]);
    struct llama_context_params params = context_params(number(argv[4]), number(argv[5]));
    params.n_ctx = (uint32_t)(search.n_prompt + search.width * n_tokens);
    params.n_seq_max = (uint32_t)search.width;
    params.n_batch = params.n_ubatch = BATCH;
    search.context = llama_init_from_model(model, params);
    check(search.context, "out of memory");
    search.vocab = llama_model_get_vocab(model);
    search.batch = llama_batch_init(BATCH, 0, 1);
    for (int i = 0; i < search.n_prompt; i++) {
        bool last = i == search.n_prompt - 1;
        add(&search.batch, prompt[i], i, 0, last);
        if (last || search.batch.n_tokens == BATCH) decode(&search);
    }

    double start = now_ms();
    run(&search, n_tokens);
    printf("{\"search_ms\": %.3f, \"engine_ms\": %.3f, \"logprob\": %.4f, \"tokens\": [",
           now_ms() - start, search.engine_ms, search.beams[0].logprob);
    for (int i = 0; i < n_tokens; i++) printf(i ? ", %d" : "%d", search.beams[0].tokens[i]);
    puts("]}");
    llama_batch_free(search.batch);
    llama_free(search.context);
    llama_model_free(model);
    return 0;
}
