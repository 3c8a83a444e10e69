/* The work of `bough embed`, on stock llama.cpp: embed_peer MODEL THREADS BATCH FLASH < LINES
 *
 * It packs lines into batches as llama.cpp's own example does, and is timed from the first line's
 * tokenising to the last unit vector. Printing them is left out of the time. */
#include "peer.h"

#include <math.h>
#include <string.h>

enum { MAX_LINES = 1 << 14, MAX_LINE_BYTES = 1 << 10, MAX_SEQUENCES = 256 };

struct job {
    struct llama_context *context;
    const struct llama_vocab *vocab;
    struct llama_batch batch;
    int n_batch, n_packed;
    size_t width, n_done;
    float *vectors;
};

static void run_batch(struct job *job)
{
    check(llama_encode(job->context, job->batch) == 0, "a pass failed");
    for (int sequence = 0; sequence < job->n_packed; sequence++) {
        const float *pooled = llama_get_embeddings_seq(job->context, sequence);
        check(pooled, "the model is not pooled");
        float *vector = job->vectors + job->n_done++ * job->width, sum = 0;
        for (size_t i = 0; i < job->width; i++) sum += pooled[i] * pooled[i];
        for (size_t i = 0; i < job->width; i++) vector[i] = pooled[i] / sqrtf(sum);
    }
    job->batch.n_tokens = job->n_packed = 0;
}

static void embed(struct job *job, char (*lines)[MAX_LINE_BYTES], size_t n_lines)
{
    job->n_done = 0;
    for (size_t i = 0; i < n_lines; i++) {
        llama_token tokens[MAX_LINE_BYTES];
        int n = llama_tokenize(job->vocab, lines[i], (int32_t)strlen(lines[i]), tokens,
                               MAX_LINE_BYTES, true, false);
        check(n > 0 && n <= job->n_batch, "a line does not fit the batch");
        if (job->batch.n_tokens + n > job->n_batch || job->n_packed == MAX_SEQUENCES)
            run_batch(job);
        for (int j = 0; j < n; j++) add(&job->batch, tokens[j], j, job->n_packed, true);
        job->n_packed++;
    }
    run_batch(job);
}

int main(int argc, char **argv)
{
    check(argc == 5, "usage: embed_peer MODEL THREADS BATCH FLASH(0|1) < LINES");
    static char lines[MAX_LINES][MAX_LINE_BYTES];
    size_t n_lines = 0;
    while (n_lines < MAX_LINES && fgets(lines[n_lines], MAX_LINE_BYTES, stdin)) n_lines++;
    struct job job = {.n_batch = number(argv[3])};
    check(n_lines > 0 && job.n_batch > 0, "there is nothing to do");
    struct llama_model *model = load(argv[1]);

    struct llama_context_params params = context_params(number(argv[2]), number(argv[4]));
    params.embeddings = true;
    params.n_ctx = params.n_batch = params.n_ubatch = (uint32_t)job.n_batch;
    params.n_seq_max = job.n_batch < MAX_SEQUENCES ? (uint32_t)job.n_batch : MAX_SEQUENCES;
    job.context = llama_init_from_model(model, params);
    job.vocab = llama_model_get_vocab(model);
    job.batch = llama_batch_init(job.n_batch, 0, 1);
    job.width = (size_t)llama_model_n_embd_out(model);
    job.vectors = calloc(n_lines, job.width * sizeof(float));
    check(job.context && job.vectors, "out of memory");

    embed(&job, lines, n_lines / 10 + 1); /* warms up */
    double start = now_ms();
    embed(&job, lines, n_lines);
    fprintf(stderr, "%zu lines in %.0f ms\n", n_lines, now_ms() - start);
    for (size_t i = 0; i < n_lines * job.width; i++)
        printf("%s%g%s", i % job.width ? ", " : "[", (double)job.vectors[i],
               (i + 1) % job.width ? "" : "]\n");
    free(job.vectors);
    llama_batch_free(job.batch);
    llama_free(job.context);
    llama_model_free(model);
    return 0;
}
