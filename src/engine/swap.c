#include "engine/swap_ops.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/kept.h"
#include "engine/profile.h"
#include "engine/runtime.h"

#include <ggml-backend.h>
#include <stdio.h>
#include <string.h>

/* A custom op's own parameters are a function, a number of tasks and a pointer. */
enum { NOTE_OFFSET = 3 * sizeof(void *) };
_Static_assert(NOTE_OFFSET + sizeof(struct note) <= GGML_MAX_OP_PARAMS, "a note must fit a node");

static const struct swap_op *const ops[] = {
    &swap_matmul,   &swap_experts, &swap_attention, &swap_rope, &swap_add,      &swap_mul,
    &swap_rms_norm, &swap_norm,    &swap_unary,     &swap_glu,  &swap_set_rows, &swap_cast,
};

enum { N_OPS = sizeof ops / sizeof(void *), NO_OP = UINT8_MAX };

struct swap {
    struct team team;
    const struct kernels *kernels;
    size_t n_threads;
    bool engine_has_simd;
    bool has_run; /* since the last node was shown to us, so the next starts a graph or a split */
    uint8_t op_of[GGML_OP_COUNT]; /* index into `ops`, or NO_OP */
    struct ggml_tensor custom;    /* lends its op and parameters to the nodes that we take */

    struct {
        void *memory;
        size_t n_bytes;
        struct memo_key key;
        size_t filled_at; /* by n_memos; 0 if it holds nothing */
    } slots[N_SLOTS];
    size_t n_memos;
    size_t scratch_stride;
    struct output_layer output;
    struct profile *profile;      /* may be NULL */
    struct ggml_tensor *previous; /* the last node shown, if we took it and it has not run, */
    struct ggml_tensor *doer;     /* and the node that does its work: itself or an earlier one */
};

/* ---- Memory ---- */

static void forget_memos(struct swap *swap)
{
    for (size_t i = 0; i < N_SLOTS; i++) swap->slots[i].filled_at = 0;
}

size_t swap_n_threads(const struct swap *swap)
{
    return swap->n_threads;
}

bool swap_engine_has_simd(const struct swap *swap)
{
    return swap->engine_has_simd;
}

void *swap_memory(const struct swap *swap, size_t slot)
{
    return swap->slots[slot].memory;
}

const struct kept *swap_kept(const struct swap *swap)
{
    return swap->output.kept;
}

bool swap_reserve(struct swap *swap, enum slot slot, size_t n_bytes)
{
    if (n_bytes <= swap->slots[slot].n_bytes) return true;
    void *memory = mem_alloc_aligned(n_bytes, 1);
    if (!memory) {
        /* The node is shown again when the graph is reused, and may then come between others. */
        forget_memos(swap);
        return false;
    }
    bough_free(swap->slots[slot].memory);
    swap->slots[slot].memory = memory;
    swap->slots[slot].n_bytes = n_bytes;
    return true;
}

bool swap_reserve_scratch(struct swap *swap, size_t n_bytes_a_thread)
{
    size_t stride = MAX(swap->scratch_stride, ROUND_UP(n_bytes_a_thread, 4096));
    if (!swap_reserve(swap, SLOT_SCRATCH, stride * swap->n_threads)) return false;
    swap->scratch_stride = stride;
    return true;
}

bool swap_reserve_memo(struct swap *swap, enum slot first, size_t n_slots,
                       const struct memo_key *key, size_t n_bytes, struct note *note)
{
    size_t oldest = first;
    for (size_t i = first; i < first + n_slots; i++) {
        if (key && swap->slots[i].filled_at && !memcmp(&swap->slots[i].key, key, sizeof *key)) {
            note->slot = (uint8_t)i;
            note->ready = true;
            return true;
        }
        if (swap->slots[i].filled_at < swap->slots[oldest].filled_at) oldest = i;
    }
    if (!swap_reserve(swap, (enum slot)oldest, n_bytes)) return false;
    if (key) swap->slots[oldest].key = *key;
    swap->slots[oldest].filled_at = key ? ++swap->n_memos : 0;
    note->slot = (uint8_t)oldest;
    return true;
}

/* ---- Nodes ---- */

static struct note read_note(const struct ggml_tensor *node)
{
    struct note note;
    memcpy(&note, (const char *)node->op_params + NOTE_OFFSET, sizeof note);
    return note;
}

static void write_note(struct ggml_tensor *node, const struct note *note)
{
    memcpy((char *)node->op_params + NOTE_OFFSET, note, sizeof *note);
}

const struct swap_op *swap_op_of(const struct swap *swap, const struct ggml_tensor *node)
{
    bool is_ours = node->op == swap->custom.op &&
                   !memcmp(node->op_params, swap->custom.op_params, NOTE_OFFSET);
    return is_ours ? ops[read_note(node).op] : NULL;
}

static void run_node(struct ggml_tensor *node, int index, int count, void *user)
{
    struct swap *swap = user;
    if (index == 0 && !swap->has_run) swap->has_run = true;
    struct note note = read_note(node);
    struct worker worker = {
        .team = &swap->team,
        .index = (size_t)index,
        .count = (size_t)count,
        .scratch = (char *)swap->slots[SLOT_SCRATCH].memory + index * swap->scratch_stride,
    };
    const struct swap_op *op = ops[note.op];
    struct profile *profile =
        index == 0 && swap->profile && swap->profile->on ? swap->profile : NULL;
    if (profile)
        profile_charge(profile, profile->in_graph ? BOUGH_PART_BETWEEN : BOUGH_PART_ENGINE);
    op->run(swap, node, &note, &worker);
    if (!profile) return;
    profile->in_graph = true;
    profile_charge(profile,
                   op->count ? op->count(swap, node, &note, profile->costs) : BOUGH_PART_SMALL_OPS);
}

/* An integrated GPU computes in host memory too, and knows no custom op. */
static bool runs_on_cpu(const struct ggml_tensor *node)
{
    for (int i = -1; i < GGML_MAX_SRC; i++) {
        const struct ggml_tensor *tensor = i < 0 ? node : node->src[i];
        if (tensor && !(tensor->buffer && ggml_backend_buffer_is_host(tensor->buffer)))
            return false;
    }
    ggml_backend_buffer_type_t type = ggml_backend_buffer_get_type(node->buffer);
    ggml_backend_dev_t device = ggml_backend_buft_get_device(type);
    return !device || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU ||
           !ggml_backend_dev_supports_buft(device, type);
}

void swap_begin_decode(struct swap *swap)
{
    if (!swap) return;
    forget_memos(swap);
    swap->previous = NULL;
    swap->has_run = false;
}

/* That `node` works in place shows that nothing else reads the result of `previous`. */
static bool absorb(const struct swap *swap, const struct ggml_tensor *previous,
                   const struct ggml_tensor *node, const struct swap_op *op)
{
    if (!previous || (op != &swap_add && op != &swap_mul) || node->src[0] != previous ||
        node->data != previous->data || node->src[1]->data == previous->data)
        return false;
    const struct swap_op *doing = swap_op_of(swap, swap->doer);
    return doing->absorb && doing->absorb(swap->doer, op, node->src[1]);
}

static void take_node(struct swap *swap, struct ggml_tensor *node, struct ggml_tensor *previous)
{
    if (node->op >= GGML_OP_COUNT || swap->op_of[node->op] == NO_OP) return;

    /* A node that ggml will skip must not be counted on to fill a memo. */
    if (ggml_is_empty(node) || !(node->flags & GGML_TENSOR_FLAG_COMPUTE)) return;
    struct note note = {.op = swap->op_of[node->op]};
    if (!runs_on_cpu(node) || !ops[note.op]->accept(swap, node, &note)) return;
    swap->previous = node;
    if (absorb(swap, previous, node, ops[note.op])) {
        node->op = GGML_OP_NONE; /* skipped, with no barrier */
        return;
    }
    swap->doer = node;
    node->op = swap->custom.op;
    memcpy(node->op_params, swap->custom.op_params, NOTE_OFFSET);
    write_note(node, &note);
}

/* The logits are shown last, so their matmul is marked after it was taken. */
static void narrow_output(struct swap *swap, struct ggml_tensor *node)
{
    struct ggml_tensor *matmul = output_find_matmul(swap, &swap->output, node);
    if (!matmul) return;
    struct note note = read_note(matmul);
    note.kept_rows_only = true;
    write_note(matmul, &note);
}

/* Always false: we never ask to see a result, so the graph still runs in one piece. */
bool swap_node(struct ggml_tensor *node, bool ask, void *user)
{
    struct swap *swap = user;
    if (swap->has_run || node->op == swap->custom.op) swap_begin_decode(swap);
    struct ggml_tensor *previous = swap->previous;
    swap->previous = NULL;
    if (!ask) return false;
    take_node(swap, node, previous);
    if (swap->output.kept) narrow_output(swap, node);
    return false;
}

/* ---- Setting up ---- */

/* The public constructor makes a custom op's parameters; we only assume where they end. */
static bool make_template(struct swap *swap)
{
    _Alignas(CACHE_LINE) char memory[2048];
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){sizeof memory, memory, true});
    if (!context) return false;
    swap->custom = *ggml_custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, run_node,
                                   GGML_N_TASKS_MAX, swap);
    ggml_free(context);

    static const char zeros[GGML_MAX_OP_PARAMS - NOTE_OFFSET];
    return !memcmp((const char *)swap->custom.op_params + NOTE_OFFSET, zeros, sizeof zeros);
}

static void match_ops(struct swap *swap)
{
    memset(swap->op_of, NO_OP, sizeof swap->op_of);
    for (int op = 0; op < GGML_OP_COUNT; op++)
        for (size_t i = 0; i < N_OPS; i++)
            if (!strcmp(ggml_op_name((enum ggml_op)op), ops[i]->name)) swap->op_of[op] = (uint8_t)i;
}

static bough_status choose_kernels(const char *name, const struct kernels **kernels)
{
    *kernels = NULL;
    if (!name || !strcmp(name, "auto")) {
        /* Our scalar tier is a reference. llama.cpp's own SIMD is faster than that. */
        if (kernels_best() != kernels_tier(0)) *kernels = kernels_best();
        return BOUGH_OK;
    }
    if (!strcmp(name, "off")) return BOUGH_OK;

    char choices[128] = "auto, off";
    for (size_t i = 0; (*kernels = kernels_tier(i)); i++) {
        if (!strcmp(name, (*kernels)->name)) return BOUGH_OK;
        size_t length = strlen(choices);
        snprintf(choices + length, sizeof choices - length, ", %s", (*kernels)->name);
    }
    return FAIL(BOUGH_EINVAL, "there are no kernels \"%s\" for this CPU; it has %s", name, choices);
}

bough_status swap_create(const char *name, int n_threads, struct swap **out)
{
    *out = NULL;
    const struct kernels *kernels;
    TRY(choose_kernels(name, &kernels));
    if (!kernels) return BOUGH_OK;

    struct swap *swap = mem_alloc_aligned(1, sizeof *swap);
    if (!swap) return FAIL_NO_MEMORY();
    *swap = (struct swap){.kernels = kernels, .n_threads = (size_t)n_threads};
    swap->team.shares = mem_alloc_aligned(swap->n_threads, sizeof *swap->team.shares);
    /* With room for the check set aside, it can't fail for want of memory. */
    bool has_memory = swap->team.shares && swap_reserve_scratch(swap, SWAP_CHECK_BYTES) &&
                      swap_reserve(swap, SLOT_PANELS, SWAP_CHECK_BYTES);
    if (!has_memory) {
        swap_free(swap);
        return FAIL_NO_MEMORY();
    }

    engine_begin();
    match_ops(swap);
    swap->engine_has_simd = engine_has_simd();
    if (make_template(swap) && swap_check(swap)) {
        *out = swap;
        return BOUGH_OK;
    }
    log_line(BOUGH_LOG_WARNING, "bough's kernels don't fit this build of llama.cpp: using its own");
    swap_free(swap);
    return BOUGH_OK;
}

void swap_keep_rows(struct swap *swap, const struct kept *kept)
{
    if (swap && kept->n_tokens < kept->n_vocab) swap->output.kept = kept;
}

void swap_set_profile(struct swap *swap, struct profile *profile)
{
    if (swap) swap->profile = profile;
}

void swap_free(struct swap *swap)
{
    if (!swap) return;
    for (size_t i = 0; i < N_SLOTS; i++) bough_free(swap->slots[i].memory);
    bough_free(swap->team.shares);
    bough_free(swap);
}

const struct kernels *swap_kernels(const struct swap *swap)
{
    return swap ? swap->kernels : kernels_best();
}
