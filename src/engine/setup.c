#include "engine/setup.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/cores.h"
#include "engine/runtime.h"

#include <llama.h>

bough_status setup_count(const char *name, int32_t given, int32_t fallback, int32_t limit,
                         int32_t *count)
{
    if (given < 0) return FAIL(BOUGH_EINVAL, "%s is %d, and cannot be negative", name, given);
    if (given > limit)
        return FAIL(BOUGH_ELIMIT, "%s is %d, and can be at most %d", name, given, limit);
    *count = given > 0 ? given : MIN(fallback, limit);
    return BOUGH_OK;
}

bough_status setup_threads(int32_t given, int32_t *n_threads)
{
    int32_t n_cores = given == 0 ? cores_available() : 1;
    return setup_count("n_threads", given, n_cores, BOUGH_MAX_THREADS, n_threads);
}

bough_status batch_init(struct llama_batch *batch, size_t n_tokens, size_t n_sections)
{
    batch->token = mem_alloc(n_tokens, sizeof *batch->token);
    batch->pos = mem_alloc(n_tokens * n_sections, sizeof *batch->pos);
    batch->n_seq_id = mem_alloc(n_tokens, sizeof *batch->n_seq_id);
    batch->seq_id = mem_alloc(n_tokens, sizeof *batch->seq_id);
    batch->logits = mem_alloc(n_tokens, sizeof *batch->logits);
    if (!batch->token || !batch->pos || !batch->n_seq_id || !batch->seq_id || !batch->logits)
        return FAIL_NO_MEMORY();
    return BOUGH_OK;
}

void batch_release(struct llama_batch *batch)
{
    bough_free(batch->token);
    bough_free(batch->pos);
    bough_free(batch->n_seq_id);
    bough_free(batch->seq_id);
    bough_free(batch->logits);
}

bough_status pass_status(int result, int32_t n_tokens)
{
    switch (result) {
    case PASS_OK: return BOUGH_OK;
    case PASS_ABORTED: return FAIL(BOUGH_EABORTED, "the decode was stopped by should_abort");
    case PASS_NO_ROOM: return FAIL(BOUGH_EFULL, "llama.cpp found no room for %d tokens", n_tokens);
    default:
        return FAIL(BOUGH_EENGINE, "llama.cpp failed to decode %d tokens (code %d): %s", n_tokens,
                    result, engine_error());
    }
}
