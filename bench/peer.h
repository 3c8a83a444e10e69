/* What the programs that time stock llama.cpp share. bench/build-peer builds them. */
#ifndef BOUGH_BENCH_PEER_H
#define BOUGH_BENCH_PEER_H

#include "input.h"

#include <llama.h>
#include <time.h>

static inline void log_errors(enum ggml_log_level level, const char *text, void *user)
{
    (void)user;
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static inline double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static inline void add(struct llama_batch *batch, llama_token token, int position, int sequence,
                       bool logits)
{
    int i = batch->n_tokens++;
    batch->token[i] = token;
    batch->pos[i] = position;
    batch->n_seq_id[i] = 1;
    batch->seq_id[i][0] = sequence;
    batch->logits[i] = (int8_t)logits;
}

static inline struct llama_model *load(const char *path)
{
    llama_log_set(log_errors, NULL);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(path, llama_model_default_params());
    check(model, "the model did not load");
    return model;
}

static inline struct llama_context_params context_params(int n_threads, bool flash)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = n_threads;
    params.kv_unified = true;
    params.flash_attn_type = flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    return params;
}

#endif
