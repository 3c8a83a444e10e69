/* Sharing and cutting a context's sequences.
 *
 * A copy between two of llama.cpp's sequences takes a range of cells, but always the whole
 * recurrent state. So an empty range moves the state alone, and a copy from an empty sequence drops
 * it. */
#include "engine/context_parts.h"

void context_share_id(struct context *context, llama_seq_id from, int32_t sequence, int32_t start,
                      int32_t end)
{
    for (int32_t i = 0; i < context->ids_each; i++)
        llama_memory_seq_cp(context->memory, from, sequence * context->ids_each + i, start, end);
}

void context_share(struct context *context, int32_t from, int32_t to, int32_t start, int32_t end)
{
    context_share_id(context, from * context->ids_each, to, start, end);
}

bool context_cut(struct context *context, int32_t sequence, int32_t end)
{
    bool kept_state = end > 0;
    for (int32_t i = 0; i < context->ids_each; i++) {
        llama_seq_id id = sequence * context->ids_each + i;
        /* Only a recurrent state refuses, when it has gone past `end`. */
        if (llama_memory_seq_rm(context->memory, id, end, -1)) continue;
        llama_memory_seq_cp(context->memory, context->empty, id, 0, 0);
        llama_memory_seq_rm(context->memory, id, end, -1);
        kept_state = false;
    }
    return kept_state;
}

void context_trade_cells(struct context *context, int32_t from, int32_t to, int32_t start,
                         int32_t end)
{
    if (context->recurrent)
        llama_memory_seq_cp(context->memory, to * context->ids_each, context->scratch, 0, 0);
    context_cut(context, to, start);
    context_share(context, from, to, start, end);
    if (!context->recurrent) return;
    context_share_id(context, context->scratch, to, 0, 0);
    llama_memory_seq_rm(context->memory, context->scratch, -1, -1);
}
