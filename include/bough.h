/* bough: branching LLM inference.
 *
 * Load a model, make a tree, read a prompt into a root, fork it, and advance the forks together.
 * They share the prompt's cache cells and take one forward pass a step.
 *
 * Conventions
 * - A call that can fail returns a bough_status, and bough_last_error() then names the cause.
 *   A failed call changes nothing unless its comment says otherwise. A NULL pointer is
 *   BOUGH_EINVAL unless the comment gives it a meaning. The library never prints or exits.
 * - Option structs start with their size, so that they can grow. Fill one with its init function
 *   and then set what you need. Result structs are passed with their size for the same reason.
 * - A function is bough_<object>_<verb>, and an object's options are bough_<object>_options.
 * - Every free function accepts NULL. Objects may be freed in any order.
 * - A model may be used from many threads at once; a tree from one thread at a time.
 * - Text is UTF-8. Log-probabilities and entropies are in nats. */
#ifndef BOUGH_H
#define BOUGH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BOUGH_VERSION "0.1.0"

/* ---- Statuses and the log ---------------------------------------------------------------- */

/* New statuses are added at the end. */
#define BOUGH_STATUS_LIST(X)                                                                       \
    X(OK, "success")                                                                               \
    X(EINVAL, "invalid argument")                                                                  \
    X(ENOMEM, "out of memory")                                                                     \
    X(EIO, "a file could not be read or written")                                                  \
    X(ENOTFOUND, "no such file or model")                                                          \
    X(EFORMAT, "the input is damaged or of another format")                                        \
    X(EUNSUPPORTED, "not supported")                                                               \
    X(ENETWORK, "the download failed")                                                             \
    X(ELIMIT, "the input is past a limit")                                                         \
    X(EABORTED, "stopped by the caller")                                                           \
    X(EENGINE, "llama.cpp failed")                                                                 \
    X(ESTALE, "the branch does not exist")                                                         \
    X(ECHILDREN, "the branch has children")                                                        \
    X(EDIVERGED, "the parent has moved since the fork")                                            \
    X(EFULL, "the cache is full")                                                                  \
    X(ECONTEXT, "longer than the model's context")                                                 \
    X(ENOLOGITS, "the branch has no logits")                                                       \
    X(ENOTOKEN, "no token is allowed")                                                             \
    X(EPENDING, "an accepted token has to be decoded first")                                       \
    X(EPOISONED, "the branch's state was lost in a failed decode")                                 \
    X(EGRAMMAR, "the grammar is broken, or nothing satisfies it")                                  \
    X(ECUDA, "a CUDA call failed")

typedef enum bough_status {
#define BOUGH_STATUS_ENUM(name, message) BOUGH_##name,
    BOUGH_STATUS_LIST(BOUGH_STATUS_ENUM)
#undef BOUGH_STATUS_ENUM
} bough_status;

/* The library's version, which is BOUGH_VERSION of the header that it was built with. */
const char *bough_version(void);

/* A status's name ("BOUGH_EFULL") and its general meaning, as static strings. */
const char *bough_status_name(bough_status status);
const char *bough_status_message(bough_status status);

/* Why this thread's last failed call failed, with the file, index or sizes involved.
 * Valid until the thread's next call into the library. */
const char *bough_last_error(void);

/* Frees memory that the library handed over. */
void bough_free(void *memory);

typedef enum bough_log_level {
    BOUGH_LOG_DEBUG,
    BOUGH_LOG_INFO,
    BOUGH_LOG_WARNING,
    BOUGH_LOG_ERROR
} bough_log_level;

/* Gets one whole line, without its newline, possibly from several threads at once. */
typedef void (*bough_log_fn)(bough_log_level level, const char *line, void *user);

/* Sends bough's warnings and llama.cpp's log to `log`; NULL, the default, drops them. llama.cpp
 * has one log for the process, so this does too; its lines start with "llama.cpp: ". Set it while
 * no other call is running. */
void bough_set_log(bough_log_fn log, void *user);

/* ---- Getting a model --------------------------------------------------------------------- */

typedef enum bough_pull_stage {
    BOUGH_PULL_WAIT,     /* another process is pulling the same model */
    BOUGH_PULL_DOWNLOAD, /* `done` and `total` are bytes, here and below */
    BOUGH_PULL_IMPORT,
    BOUGH_PULL_QUANTIZE
} bough_pull_stage;

/* Called often during a pull. `item` is the file being worked on; `total` is 0 when unknown.
 * Return false to stop with BOUGH_EABORTED; what was downloaded is kept for the next pull. */
typedef bool (*bough_pull_progress_fn)(bough_pull_stage stage, const char *item, uint64_t done,
                                       uint64_t total, void *user);

typedef struct bough_pull_options {
    size_t size;
    const char *quant;     /* "q8_0", "f16", "q4_k_m", ...; NULL: the name's own, else "q8_0" */
    const char *cache_dir; /* NULL: $BOUGH_CACHE, $XDG_CACHE_HOME/bough or ~/.cache/bough */
    const char *endpoint;  /* NULL: $HF_ENDPOINT or https://huggingface.co */
    /* NULL: $HF_TOKEN, or else the one that `hf auth login` saved; "": none. It is sent to the
     * endpoint's scheme, host and port alone, and no more once a redirect has left them. */
    const char *token;
    bough_pull_progress_fn progress; /* may be NULL */
    void *progress_user;
} bough_pull_options;

void bough_pull_options_init(bough_pull_options *options, size_t size);

/* Turns `name` into the path of a GGUF file, which the caller frees with bough_free().
 * `name` is a GGUF file (returned as it is), a folder of safetensors (imported into the cache), or
 * "owner/repo[:quant]" on the hub (downloaded, and imported if it has no GGUF). A model that is in
 * the cache needs no network. The cache stays whole through failures, kills and concurrent pulls.
 * `options` may be NULL. */
bough_status bough_pull(const char *name, const bough_pull_options *options, char **path);

/* Gives the path of the projector, the second GGUF file that lets the model `name` read images, for
 * bough_free(). `*path` is NULL, with BOUGH_OK, for a model that has none. bough_pull() gets the
 * projector along with the model; this pulls whichever of them the cache lacks. For a local GGUF it
 * is the file beside it with "mmproj" in its name. Of several, one named after the model comes
 * first, then one of its quantisation; BOUGH_ENOTFOUND lists them if that leaves a doubt. */
bough_status bough_pull_projector(const char *name, const bough_pull_options *options, char **path);

/* ---- Models and tokens ------------------------------------------------------------------- */

typedef struct bough_model bough_model;
typedef int32_t bough_token;

#define BOUGH_NO_TOKEN (-1)

typedef struct bough_model_options {
    size_t size;
    int32_t gpu_layers; /* layers to put on a GPU if there is one; -1, the default, is all */
    bool vocab_only;    /* read no weights: the model can tokenise but not make a tree */
} bough_model_options;

void bough_model_options_init(bough_model_options *options, size_t size);

/* Loads a GGUF file. `options` may be NULL. */
bough_status bough_model_load(const char *path, const bough_model_options *options,
                              bough_model **model);

/* Takes one more hold, for bough_model_free(), and returns the model. */
bough_model *bough_model_retain(bough_model *model);

/* Gives up the caller's hold on the model. It lives on until its last tree is freed. */
void bough_model_free(bough_model *model);

/* How the tokens of an input become one result. */
typedef enum bough_pooling {
    BOUGH_POOL_NONE,
    BOUGH_POOL_MEAN,
    BOUGH_POOL_FIRST, /* the vector of [CLS] */
    BOUGH_POOL_LAST,
    BOUGH_POOL_RANK /* a cross-encoder's head makes a score */
} bough_pooling;

typedef struct bough_model_info {
    const char *architecture; /* "llama"; lives as long as the model */
    int32_t n_vocab;
    int32_t n_context; /* the most positions that one branch can hold */
    int32_t n_layers;
    uint64_t n_parameters;
    bool has_chat_template;
    int32_t input_width;   /* of an embedding row, which can differ from the hidden width */
    int32_t n_sections;    /* positions that a row has: 1, or 4 with M-RoPE */
    bool generates;        /* it is a causal decoder, as a tree needs */
    bough_pooling pooling; /* what its file names: a model for embedding or reranking has one */
    uint64_t fingerprint;  /* of its shape, tokens and weights, as a snapshot has it */
} bough_model_info;

bough_status bough_model_get_info(const bough_model *model, bough_model_info *info, size_t size);

enum {
    BOUGH_TOKENIZE_CONTROL = 1, /* read "<|im_end|>" and its like as control tokens, not as text */
    BOUGH_TOKENIZE_BOS = 2,     /* start with the BOS token if the model asks for one */
    /* The text goes on from earlier text, so no space is added or dropped: with a BPE or
     * SentencePiece vocabulary, the tokens' bytes joined are exactly the text. Not with BOS. */
    BOUGH_TOKENIZE_CONTINUE = 4
};

/* The most bytes of text that one call tokenises. */
#define BOUGH_MAX_TEXT_BYTES ((size_t)64 << 20)

/* Tokenises `n_bytes` of UTF-8; anything else is refused with the offset of the first bad byte, and
 * so is a character that the vocabulary cannot spell. Bracketed tokens that a model adds, such as
 * "<tool_call>", count as control tokens here. A text that starts with BOS gets no second one.
 * A stretch of over 256 KiB with no space in it is tokenised in parts, which loses no text.
 * The caller frees `*tokens` with bough_free(). */
bough_status bough_tokenize(const bough_model *model, const char *text, size_t n_bytes,
                            unsigned flags, bough_token **tokens, size_t *n_tokens);

typedef struct bough_message {
    const char *role; /* "system", "user", "assistant", or another that the template knows */
    const char *content;
    size_t n_bytes; /* of `content` */
} bough_message;

/* Lays out a conversation with the model's chat template, up to where the assistant's reply starts.
 * Control tokens come from the template alone: a message's content always stays text.
 * The caller frees `*tokens` with bough_free(). */
bough_status bough_tokenize_chat(const bough_model *model, const bough_message *messages,
                                 size_t n_messages, bough_token **tokens, size_t *n_tokens);

/* The bytes that a token stands for, which need not be whole characters. A control token gives its
 * spelling. They live as long as the model and do not end in a NUL. */
bough_status bough_token_get_bytes(const bough_model *model, bough_token token, const char **bytes,
                                   size_t *n_bytes);

/* Whether the token ends generation. False for an id out of range. */
bool bough_token_is_end(const bough_model *model, bough_token token);

/* Whether it gives no text without BOUGH_TEXT_CONTROL. False for an id out of range. */
bool bough_token_is_control(const bough_model *model, bough_token token);

/* ---- Grammars and matchers --------------------------------------------------------------- */

/* This part needs no model: any runtime can give it a table of token bytes. Vocabularies and
 * grammars may be used from many threads at once; a matcher from one thread at a time. */

/* What each token stands for, indexed for making masks. Make one and use it for all grammars. */
typedef struct bough_vocab bough_vocab;

enum {
    BOUGH_TOKEN_CONTROL = 1, /* it stands for no text, so a grammar allows it only by name or id */
    BOUGH_TOKEN_END = 2      /* it ends generation, and stands for no text either */
};

typedef struct bough_vocab_entry {
    const char *bytes; /* need not be whole characters; for a control token, its spelling */
    size_t n_bytes;
    unsigned flags; /* BOUGH_TOKEN_* */
} bough_vocab_entry;

#define BOUGH_MAX_VOCAB_TOKENS (1 << 22)
#define BOUGH_MAX_TOKEN_BYTES 1024

/* Token i is entries[i]. The bytes are copied. */
bough_status bough_vocab_create(const bough_vocab_entry *entries, size_t n_tokens,
                                bough_vocab **vocab);

/* Gives up the caller's hold. It lives on until its last grammar is freed. */
void bough_vocab_free(bough_vocab *vocab);

/* Lends the model's own, which is made at the first call and lives as long as the model. */
bough_status bough_model_get_vocab(bough_model *model, bough_vocab **vocab);

typedef struct bough_grammar bough_grammar;

typedef enum bough_grammar_kind {
    BOUGH_GRAMMAR_GBNF,  /* starts at the rule `root` */
    BOUGH_GRAMMAR_REGEX, /* ECMAScript's syntax; it has to match the whole text */
    BOUGH_GRAMMAR_SCHEMA /* JSON Schema, drafts 4 to 2020-12 */
} bough_grammar_kind;

#define BOUGH_MAX_GRAMMAR_BYTES ((size_t)16 << 20)
#define BOUGH_MAX_GRAMMAR_NESTING 200 /* of groups, and of schemas that apply to one value */

typedef struct bough_grammar_options {
    size_t size;

    /* Schemas. A keyword that cannot be enforced is refused, or if `lenient`, logged as a warning
     * and left out. `max_blanks` is how many may come in a row between JSON's tokens: 20. */
    bool lenient;
    int32_t max_blanks;

    /* With any trigger the grammar is lazy: text is free, and may end, until a trigger fires. The
     * first to be complete does. The grammar then holds from the start of the trigger's match, or
     * with `after_trigger` from its end. */
    const char *const *trigger_patterns; /* regular expressions */
    size_t n_trigger_patterns;
    const bough_token *trigger_tokens;
    size_t n_trigger_tokens;
    bool after_trigger;

    /* Past either, a call fails with BOUGH_ELIMIT. `max_work` is for compiling and for each mask or
     * token, in steps of a few nanoseconds: 2^27. `max_memory` is for the states that the grammar's
     * matchers have reached, in bytes: 1 GiB. */
    uint64_t max_work;
    size_t max_memory;
} bough_grammar_options;

void bough_grammar_options_init(bough_grammar_options *options, size_t size);

/* Fails with BOUGH_EGRAMMAR if the text is broken (the message has line, column and cause) or if
 * nothing matches it, and with BOUGH_EUNSUPPORTED for what cannot be enforced (in a schema, the
 * message has the keyword and its JSON pointer). `options` may be NULL. So may `vocab`, for a
 * grammar that names no token and is to match bytes only. */
bough_status bough_grammar_compile(bough_vocab *vocab, bough_grammar_kind kind, const char *text,
                                   size_t n_bytes, const bough_grammar_options *options,
                                   bough_grammar **grammar);

/* Gives up the caller's hold. Its matchers and branches go on. */
void bough_grammar_free(bough_grammar *grammar);

/* A place in a grammar. Whatever it has accepted can be completed. The matchers of one grammar
 * share what they work out, so a mask is slowest the first time that any of them needs it. */
typedef struct bough_matcher bough_matcher;

bough_status bough_matcher_create(bough_grammar *grammar, bough_matcher **matcher);

/* A second matcher at the same place. The cost does not depend on what was accepted. */
bough_status bough_matcher_fork(const bough_matcher *matcher, bough_matcher **copy);
void bough_matcher_free(bough_matcher *matcher);

#define BOUGH_MASK_WORDS(n_tokens) (((size_t)(n_tokens) + 31) / 32)

/* Sets bit t % 32 of mask[t / 32] if token t may come next, and clears the others. `n_words` is at
 * least BOUGH_MASK_WORDS of the vocabulary's size. The end tokens are allowed exactly where the
 * text is complete. After a failure the mask allows nothing. */
bough_status bough_matcher_get_mask(const bough_matcher *matcher, uint32_t *mask, size_t n_words);

/* One bit of the mask, for much less than the whole. */
bough_status bough_matcher_allows(const bough_matcher *matcher, bough_token token, bool *allowed);

/* Moves past a token, or past bytes, which may end inside a character. What the grammar does not
 * allow is refused with BOUGH_ENOTOKEN. `n_allowed` may be NULL; it gets how many of the bytes
 * could have been accepted. After an end token, only end tokens are allowed. */
bough_status bough_matcher_accept(bough_matcher *matcher, bough_token token);
bough_status bough_matcher_accept_bytes(bough_matcher *matcher, const char *bytes, size_t n_bytes,
                                        size_t *n_allowed);

/* Whether the text may end here; and whether a lazy grammar still waits for its trigger. */
bool bough_matcher_is_complete(const bough_matcher *matcher);
bool bough_matcher_is_waiting(const bough_matcher *matcher);

/* The bytes that every continuation starts with, or the first `capacity` of them. They may end
 * inside a character. */
bough_status bough_matcher_get_forced_bytes(const bough_matcher *matcher, char *bytes,
                                            size_t capacity, size_t *n_bytes);

/* ---- Logit bias -------------------------------------------------------------------------- */

/* This part needs no model either, and works on any runtime's logits. */

typedef struct bough_bias_entry {
    bough_token token;
    float value; /* added to the token's logit; minus infinity bans it */
} bough_bias_entry;

/* A sparse map from token to bias. It never changes, so any threads and branches may share one. */
typedef struct bough_bias bough_bias;

/* The values of a repeated token add up. NaN, plus infinity or a token outside `n_vocab` refuses
 * the whole map, and the message names the entry. */
bough_status bough_bias_create(const bough_bias_entry *entries, size_t n_entries, int32_t n_vocab,
                               bough_bias **bias);

/* Gives up the caller's hold. */
void bough_bias_free(bough_bias *bias);

/* The biases of a batch of slots, in CSR form. Its buffers are allocated once. Use it from one
 * thread at a time. */
typedef struct bough_bias_batch bough_bias_batch;

typedef struct bough_bias_batch_options {
    size_t size;
    int32_t n_vocab;     /* of the full vocabulary; has to be set */
    int32_t max_slots;   /* the largest batch; has to be set, to 1 or more */
    int32_t max_entries; /* tokens in one slot's bias: 1,024, and less is raised to that */
    /* NULL, or a reduced vocabulary: a row of logits has n_kept, and its logit i is that of token
     * vocab_map[i]. Biases stay in full ids. One on an absent token is dropped; if it is positive,
     * a warning is logged when its bias joins the batch. The map is copied; an empty one, a
     * duplicate or an id out of range is refused. */
    const bough_token *vocab_map;
    size_t n_kept;
} bough_bias_batch_options;

void bough_bias_batch_options_init(bough_bias_batch_options *options, size_t size);

bough_status bough_bias_batch_create(const bough_bias_batch_options *options,
                                     bough_bias_batch **batch);
void bough_bias_batch_free(bough_bias_batch *batch);

/* Says what each slot has now; NULL is no bias. Call it at every step: the buffers are rebuilt only
 * if the list differs from the last one. The biases may be freed afterwards. */
bough_status bough_bias_batch_set(bough_bias_batch *batch, const bough_bias *const *biases,
                                  size_t n_slots);

/* Adds the biases in place. `logits` is [n_rows, row length], and row r takes the bias of slot
 * first_slot + r / rows_per_slot. A banned logit becomes minus infinity, whatever it was. */
bough_status bough_bias_batch_apply(const bough_bias_batch *batch, float *logits, size_t n_rows,
                                    size_t rows_per_slot, size_t first_slot);

/* The arrays are valid until the next set. */
typedef struct bough_bias_csr {
    size_t n_slots;
    size_t row_length;      /* n_kept, or n_vocab */
    const int32_t *offsets; /* [n_slots + 1], into the next two */
    const int32_t *indices; /* in a row; ascending within a slot */
    const float *values;
    uint64_t n_rebuilds; /* how often the buffers have been rebuilt */
} bough_bias_csr;

bough_status bough_bias_batch_get_csr(const bough_bias_batch *batch, bough_bias_csr *csr,
                                      size_t size);

/* ---- Reduced vocabularies ---------------------------------------------------------------- */

/* A map lists the tokens that are kept, each once, for the `vocab_map` of a tree or a bias batch.
 * Its file is safetensors with an int32 vector named "vocab_map", as TensorRT Edge-LLM has it. */

/* `path` is the file, or a folder with vocab_map.safetensors in it. The order is kept. Whether the
 * ids fit a model is checked where the map is used. The caller frees `*map` with bough_free(). */
bough_status bough_vocab_map_load(const char *path, bough_token **map, size_t *n_kept);

/* Writes by rename, so the file is whole or as it was. `path` is as above. */
bough_status bough_vocab_map_save(const char *path, const bough_token *map, size_t n_kept);

/* Counts the tokens of texts of any length, in bounded memory. Use it from one thread at a time. */
typedef struct bough_corpus bough_corpus;

/* The model may be `vocab_only`. The corpus keeps it alive. */
bough_status bough_corpus_create(bough_model *model, bough_corpus **corpus);
void bough_corpus_free(bough_corpus *corpus);

enum { BOUGH_CORPUS_MORE = 1 /* the next call goes on with the same text */ };

/* Adds a text, or a part of one that may be cut at any byte. A leading byte order mark is dropped,
 * CRLF counts as LF, and nothing becomes a control token. What is not UTF-8 is refused with its
 * offset in the whole text. A failure ends the text, and some of it may have been counted. All of a
 * text is counted only once it has ended. */
bough_status bough_corpus_add(bough_corpus *corpus, const char *text, size_t n_bytes,
                              unsigned flags);

/* Puts a token in every map, such as a control token that the model has to generate. The end tokens
 * are there from the start, and so is what it takes to spell any text: a token for each byte, and
 * the characters whose bytes have none. */
bough_status bough_corpus_keep(bough_corpus *corpus, bough_token token);

/* Makes an ascending map of `n_kept` tokens: those above, then the most frequent, then the lowest
 * ids, with control tokens last. A size below the first group's or above the vocabulary's is
 * refused, also for an empty corpus. The caller frees `*map` with bough_free(). */
bough_status bough_corpus_make_map(const bough_corpus *corpus, size_t n_kept, bough_token **map);

typedef struct bough_coverage {
    uint64_t n_tokens;         /* in the corpus, */
    uint64_t n_covered;        /* and those of them that the map keeps */
    size_t n_distinct;         /* different tokens, */
    size_t n_distinct_covered; /* likewise */
    uint64_t n_unspelt;        /* characters left out because the vocabulary cannot spell them */
} bough_coverage;

/* How much of the corpus a map covers. The map may come from another corpus. */
bough_status bough_corpus_get_coverage(const bough_corpus *corpus, const bough_token *map,
                                       size_t n_kept, bough_coverage *coverage, size_t size);

/* ---- Boundary trackers ------------------------------------------------------------------- */

/* A tracker reads the text that a branch accepts, and reports where its units end and whether a
 * stop string has come. It never changes, so any threads and branches may share one. */
typedef struct bough_tracker bough_tracker;

typedef enum bough_unit {
    BOUGH_UNIT_NONE,
    BOUGH_UNIT_LINE,      /* ends with its line break; a blank line belongs to the next unit */
    BOUGH_UNIT_SENTENCE,  /* is seen to have ended only from what follows; see docs/trackers.md */
    BOUGH_UNIT_PARAGRAPH, /* ends with a blank line */
    BOUGH_UNIT_CUSTOM
} bough_unit;

/* Gets the bytes of one accepted token, which need not be whole characters. Returns how many of
 * them lie before the last end of a unit among them, or -1 if there is none. `state` is the
 * branch's own, is zeros at first, and is aligned as by malloc(). It is kept for each token as
 * plain bytes, so forks and rewinds restore it. A token without text makes no call. It must not
 * call the tree. */
typedef ptrdiff_t (*bough_unit_fn)(void *state, const char *bytes, size_t n_bytes, void *user);

#define BOUGH_MAX_STOPS 256
#define BOUGH_MAX_STOP_BYTES 1024
#define BOUGH_MAX_TRACKER_STATE 256

typedef struct bough_tracker_options {
    size_t size;
    const char *const *stops; /* UTF-8, none empty; copied. The first complete one counts */
    size_t n_stops;
    bough_unit unit;
    bough_unit_fn find_unit; /* this and the next two are for BOUGH_UNIT_CUSTOM */
    size_t n_state_bytes;
    void *user; /* has to last as long as any branch has the tracker */
} bough_tracker_options;

void bough_tracker_options_init(bough_tracker_options *options, size_t size);

bough_status bough_tracker_create(const bough_tracker_options *options, bough_tracker **tracker);

/* Gives up the caller's hold. Its branches go on. */
void bough_tracker_free(bough_tracker *tracker);

/* ---- Trees ------------------------------------------------------------------------------- */

/* A tree owns one model context, with its cache, and all of the branches in it. */
typedef struct bough_tree bough_tree;

typedef enum bough_cache_type {
    BOUGH_CACHE_F16,
    BOUGH_CACHE_Q8_0,
    BOUGH_CACHE_Q4_0
} bough_cache_type;

/* Asked all through a long call, on its thread. True fails that call with BOUGH_EABORTED. */
typedef bool (*bough_abort_fn)(void *user);

#define BOUGH_MAX_CELLS (1 << 22)
#define BOUGH_MAX_SEQUENCES 256
#define BOUGH_MAX_BRANCHES (1 << 24)
#define BOUGH_MAX_THREADS 512

/* In each count, 0 asks for the default. */
typedef struct bough_tree_options {
    size_t size;
    /* Cache cells, rounded up to a multiple of 256. A decoded token takes one, however many
     * branches share it. Default: the model's context, but at most 4,096. */
    int32_t n_cells;
    /* How many branches decode in one wave, and so how many different histories the cache holds at
     * once: 32. Each costs a row of logits, and on a recurrent model a state. Of the engine's
     * BOUGH_MAX_SEQUENCES the tree needs one or two itself, and a model with a sliding window takes
     * two for each, so it can come out lower. */
    int32_t n_sequences;
    /* Tokens sent to the engine at a time, at most n_cells: 512, or n_microbatch if that is more.
     */
    int32_t n_batch;
    int32_t n_microbatch;        /* tokens in one forward pass; default 512, at most n_batch */
    int32_t n_threads;           /* default: the physical cores that this process may use */
    bough_cache_type cache_type; /* default: F16 */
    /* "auto" (or NULL) for the best of bough's kernels that this CPU runs, "off" for llama.cpp's
     * own, or a tier by name: "scalar", "avx2", "avx512", "neon". */
    const char *kernels;
    /* NULL, or for decodes; a recurrent or hybrid model asks once a batch. It must not call the
     * tree. */
    bough_abort_fn should_abort;
    void *abort_user;
    int32_t max_bias_entries; /* tokens in one branch's bias: 1,024, and less is raised to that */
    /* NULL, or the only tokens that the tree can generate. The output layer then computes only
     * their rows, and every other logit is minus infinity. Any token can still be decoded. */
    const bough_token *vocab_map;
    size_t n_kept;
    /* Host memory for the cells and recurrent states of parked branches: 4 GiB. What has been idle
     * longest is dropped beyond it, and decoded again when it is needed. */
    size_t max_parked_bytes;
    /* Memory for logits beyond one row a sequence, likewise: 16 MiB, or 1 GiB on a recurrent or
     * hybrid model. The rows of the latest call and edited ones are never dropped. */
    size_t max_logits_bytes;
    /* A recurrent or hybrid model saves a branch's state at the end of a decode that leaves it this
     * many tokens past its last checkpoint, so that a rewind replays less: 128. */
    int32_t checkpoint_interval;
    /* Leaves the cells to the caller: no branch is parked to free some, so a decode fails once they
     * run short, and one that a failed decode has poisoned is not replayed unasked. */
    bool keep_cells;
} bough_tree_options;

void bough_tree_options_init(bough_tree_options *options, size_t size);

/* `options` may be NULL. The tree keeps the model alive. */
bough_status bough_tree_create(bough_model *model, const bough_tree_options *options,
                               bough_tree **tree);
void bough_tree_free(bough_tree *tree);

/* The tree's sizes as they came out, and the pressure on them. Exact after any call. */
typedef struct bough_tree_info {
    int32_t n_cells;
    int32_t n_cells_used; /* a shared cell counts once */
    int32_t n_cells_free;
    int32_t n_sequences;
    int32_t n_sequences_used;
    int32_t n_batch;
    int32_t n_microbatch;
    int32_t n_threads;
    int32_t n_vocab;
    size_t n_branches;
    size_t n_resident;   /* branches that are not parked */
    const char *kernels; /* the tier in use, or "off"; a static string */
    int32_t max_bias_entries;
    uint64_t n_bias_rebuilds; /* of the tree's bias batch; see bough_branch_set_bias() */
    size_t n_parked_bytes;    /* cells and recurrent states in host memory */
    size_t n_logits_bytes;    /* of the rows that branches hold */
    uint64_t n_replayed;      /* tokens that were decoded again, for their cells, state or logits */
} bough_tree_info;

bough_status bough_tree_get_info(const bough_tree *tree, bough_tree_info *info, size_t size);

/* Lends the tree's model; NULL for NULL. */
bough_model *bough_tree_get_model(const bough_tree *tree);

/* ---- Profiling --------------------------------------------------------------------------- */

/* The parts of a forward pass. With the kernels off, all of it is the last. */
typedef enum bough_part {
    BOUGH_PART_MATMUL,
    BOUGH_PART_ATTENTION,
    BOUGH_PART_SMALL_OPS, /* norms, RoPE, activations, sums and writes to the cache */
    BOUGH_PART_BETWEEN,   /* waits for other threads, and the ops that are left to llama.cpp */
    BOUGH_PART_ENGINE,    /* llama.cpp before and after those: its batch, mask and graph */
    BOUGH_N_PARTS
} bough_part;

/* The counts are the least that the work needs, and are kept for the first two parts alone. */
typedef struct bough_cost {
    double seconds;
    double n_bytes;         /* of weights, or of keys and values */
    double n_byte_products; /* by quantised weights */
    double n_float_products;
} bough_cost;

/* Turning it on starts the costs from zero. It slows a pass by two readings of the clock an op. */
bough_status bough_tree_set_profiling(bough_tree *tree, bool on);
bough_status bough_tree_get_cost(const bough_tree *tree, bough_part part, bough_cost *cost,
                                 size_t size);

typedef struct bough_peaks {
    double bytes_per_second; /* read from memory */
    double byte_products_per_second;
    double float_products_per_second;
} bough_peaks;

/* What `n_threads` (0 for a tree's default) can do at best, with the instructions of the "auto"
 * kernels. It takes about a second and 512 MiB. BOUGH_EUNSUPPORTED without a SIMD tier. */
bough_status bough_peaks_measure(int32_t n_threads, bough_peaks *peaks, size_t size);

/* ---- Branches ---------------------------------------------------------------------------- */

/* A handle of slot and generation. 0 is never valid, and the handle of a branch that has ended
 * gives BOUGH_ESTALE ever after. */
typedef uint64_t bough_branch;

/* How a branch picks tokens. After grammar, bias and steer, the stages run in the order of the
 * fields. */
typedef struct bough_sampling {
    size_t size;
    int32_t penalty_window;  /* how many of the last accepted tokens are penalised; 64 */
    float repeat_penalty;    /* divides a positive logit, multiplies a negative one; 1 is off */
    float frequency_penalty; /* subtracted for each occurrence; 0 */
    float presence_penalty;  /* subtracted once; 0 */
    int32_t top_k;           /* 40; 0 is off */
    float typical_p;         /* 1, which is off */
    float top_p;             /* 0.95; 1 is off */
    float min_p;             /* 0.05; 0 is off */
    float temperature;       /* 0.8; 0 is greedy */
    bool ignore_end;         /* ban the tokens that end generation, as a bias would */
    bool has_seed;           /* every value of `seed` is a seed, so this says whether it is one */
    uint64_t seed;
} bough_sampling;

void bough_sampling_init(bough_sampling *sampling, size_t size);

typedef struct bough_root_options {
    size_t size;
    const bough_sampling *sampling; /* NULL: the defaults. Without a seed it gets a fresh one */
    int32_t start_position;         /* of its first token, over an empty cache; 0 */
    bough_grammar *grammar;         /* NULL, or as for bough_branch_set_grammar() */
    bough_tracker *tracker;         /* NULL, or as for bough_branch_set_tracker() */
} bough_root_options;

void bough_root_options_init(bough_root_options *options, size_t size);

/* Starts an empty branch with no parent. A tree may have many. `options` may be NULL. */
bough_status bough_branch_create(bough_tree *tree, const bough_root_options *options,
                                 bough_branch *root);

enum {
    BOUGH_FORK_NO_LOGITS = 1,
    BOUGH_FORK_DETACHED = 2, /* the fork is a root, so the original can be pruned before it */
    BOUGH_FORK_STEER = 4     /* it gets the steer callback too */
};

/* Starts a child that goes on from the end of `parent`. It shares the parent's cells, tokens and
 * logits, and inherits its settings, bias, places in the random stream and the grammar, penalty
 * history, metrics and pending tokens, but not its steer callback. So, steer aside, it picks what
 * the parent would until it is reseeded. The cost is small and does not depend on the parent's
 * length, the grammar, the bias or the vocabulary. */
bough_status bough_branch_fork(bough_tree *tree, bough_branch parent, unsigned flags,
                               bough_branch *child);

/* Makes `n` forks that diverge: child i is reseeded with bough_seed_derive(the parent's seed, i).
 * Reseed the parent between two such calls that should not repeat each other. */
bough_status bough_branch_fork_many(bough_tree *tree, bough_branch parent, unsigned flags, size_t n,
                                    bough_branch *children);

/* Ends a leaf and frees the cells that it alone held; BOUGH_ECHILDREN if it is no leaf.
 * Handle 0 is ignored, here and in the next. */
bough_status bough_branch_prune(bough_tree *tree, bough_branch branch);

/* Ends a branch and everything below it. */
bough_status bough_branch_prune_subtree(bough_tree *tree, bough_branch branch);

/* Ends every other branch of the tree, and makes this one a root. */
bough_status bough_branch_keep_only(bough_tree *tree, bough_branch winner);

/* `parent` takes over the whole state of its direct, childless `child` with no decode, and the
 * child's handle ends. Only the steer callback stays the parent's own. BOUGH_EDIVERGED if the
 * parent decoded, accepted or rewound since the fork. */
bough_status bough_branch_fast_forward(bough_tree *tree, bough_branch parent, bough_branch child);

/* Takes a branch back to its first `n_tokens`, counted as in bough_branch_info. Its grammar (which
 * one, and the place in it), penalty history and metrics become what they last were there, and the
 * random stream goes back by the accepts that are undone. Settings, seed, bias and steer stay, so
 * it picks the same tokens again unless it is reseeded. Pending tokens that are left stay pending.
 * Its children are not affected, and its fork head moves down with it.
 *
 * Nothing is decoded here. The logits are computed when they are asked for, unedited, and a
 * recurrent or hybrid model then replays from the nearest checkpoint. */
bough_status bough_branch_rewind(bough_tree *tree, bough_branch branch, size_t n_tokens);

/* Makes the tokens that a branch has accepted as if they had been prefilled, so that its cells can
 * be the prompt of unrelated work: it is left with no penalty history, metrics, grammar or tracker,
 * and a rewind brings none back, unless it goes to before the first accepted token: a prompt keeps
 * the grammar and tracker that it was read under. It can have no pending token (BOUGH_EPENDING),
 * and no other branch may share an accepted one (BOUGH_EINVAL). */
bough_status bough_branch_forget_accepts(bough_tree *tree, bough_branch branch);

/* When a branch's grammar is asked; see bough_branch_set_grammar_order(). */
typedef enum bough_grammar_order { BOUGH_MASK_FIRST, BOUGH_SAMPLE_FIRST } bough_grammar_order;

typedef struct bough_branch_info {
    bough_branch parent; /* 0 for a root */
    size_t n_children;
    size_t n_tokens;   /* from the root's first, the pending ones included */
    size_t n_pending;  /* accepted and not yet decoded; they are the last of its tokens */
    int32_t position;  /* where the next decoded token goes */
    int32_t fork_head; /* the parent's position at the fork; 0 for a root */
    bool has_logits;
    bool resident; /* not parked: its cells, and any recurrent state, are in the cache */
    bool poisoned; /* see bough_branch_replay() */
    bool has_grammar;
    bool complete; /* the grammar lets the accepted text end here; true without a grammar */
    bool waiting;  /* a lazy grammar's trigger has not fired yet */
    bough_grammar_order grammar_order;
    bool has_steer;
    bool logits_edited;  /* they were overwritten or merged */
    bool logits_dropped; /* it has logits, but reading them takes a decode */
} bough_branch_info;

bough_status bough_branch_get_info(const bough_tree *tree, bough_branch branch,
                                   bough_branch_info *info, size_t size);

/* The next three lend an array that is valid until the next call on the tree has returned, so it
 * may be passed to that call. */

/* The children, oldest first. */
bough_status bough_branch_get_children(bough_tree *tree, bough_branch branch,
                                       const bough_branch **children, size_t *n_children);

/* The tokens from index `first` on, pending ones included. Takes time for those alone. */
bough_status bough_branch_get_tokens(bough_tree *tree, bough_branch branch, size_t first,
                                     const bough_token **tokens, size_t *n_tokens);

/* A place in a branch's text. {n, 0} is the start of token n. */
typedef struct bough_text_cursor {
    size_t token;
    size_t byte;
} bough_text_cursor;

enum {
    BOUGH_TEXT_FINAL = 1,   /* no more will come: an unfinished character becomes U+FFFD */
    BOUGH_TEXT_CONTROL = 2, /* spell out control tokens, which otherwise give no text */
    /* End before a stop string of the branch's tracker and, unless FINAL, leave for the next call
     * what may be the start of one. */
    BOUGH_TEXT_STOP = 4
};

/* The text from `cursor` on, as whole characters and ending in a NUL; moves the cursor past it.
 * A character that is not complete yet is left for the next call, so calling after each step
 * streams the branch. Bytes that can't become a character give U+FFFD. A NULL cursor reads it all.
 */
bough_status bough_branch_get_text(bough_tree *tree, bough_branch branch, bough_text_cursor *cursor,
                                   unsigned flags, const char **text, size_t *n_bytes);

/* ---- Decoding ---------------------------------------------------------------------------- */

/* Decoding puts tokens in the cache and gives the branch the logits for what follows. It never
 * accepts: prefilled tokens enter neither grammar, penalties nor metrics. If a branch has pending
 * tokens, what is decoded must start with them (or be the first few of them), else BOUGH_EPENDING.
 * A branch has no logits while any token is pending.
 *
 * Only the branches that are decoding need the cache. When sequences or cells run short, the others
 * are parked, those idle longest first: the cells that no resident branch shares move to host
 * memory. A parked branch comes back when it next decodes, and shares its ancestors' cells again. A
 * call with more branches than sequences runs in waves, each as large as sequences and cells allow.
 * Any other call's branches have to fit the cache together, or it fails with BOUGH_EFULL.
 *
 * A decode is atomic. After a failure (BOUGH_EFULL, BOUGH_ECONTEXT, BOUGH_EABORTED, BOUGH_EENGINE,
 * ...) every branch is as before the call, though some may have been parked or brought back. A
 * recurrent state that the failure has cost is replayed from a checkpoint when it is next needed.
 * With keep_cells its branch is marked poisoned instead; BOUGH_EENGINE can do that to branches
 * outside the call too.
 *
 * In the batched calls, handle 0 and empty runs are skipped. Any other branch may appear once. */

enum { BOUGH_DECODE_NO_LOGITS = 1 /* compute none, and clear the old ones */ };

/* Any number of tokens, in chunks of the batch size. */
bough_status bough_branch_prefill(bough_tree *tree, bough_branch branch, const bough_token *tokens,
                                  size_t n_tokens, unsigned flags);

/* One token. */
bough_status bough_branch_decode(bough_tree *tree, bough_branch branch, bough_token token);

/* tokens[i] for branches[i], all in one forward pass. */
bough_status bough_tree_decode_each(bough_tree *tree, const bough_branch *branches,
                                    const bough_token *tokens, size_t n);

typedef struct bough_run {
    bough_branch branch;
    const bough_token *tokens;
    size_t n_tokens;
    unsigned flags; /* BOUGH_DECODE_* */
    /* NULL, or room for n_tokens: the log-probability of each token, under the raw logits before
     * it. The first comes from the branch's logits, and is NaN if it had none and the token was not
     * scored when it was accepted. Undefined after a failure. */
    float *logprobs;
} bough_run;

/* A run of any length for each branch, packed into as few passes as fit. */
bough_status bough_tree_decode(bough_tree *tree, const bough_run *runs, size_t n_runs);

/* Decodes the pending tokens of these branches together. Those with none are skipped. */
bough_status bough_tree_flush(bough_tree *tree, const bough_branch *branches, size_t n);

/* Brings a branch into the cache now, decoding again whatever of it is neither there nor in host
 * memory, and computes its logits if it lacks them and has no pending token. That cures a poisoned
 * one. */
bough_status bough_branch_replay(bough_tree *tree, bough_branch branch);

/* The cells that these branches take together, parked or not; a shared one counts once. They can
 * share a decode if that and its tokens fit the tree's n_cells. A branch may appear many times. */
bough_status bough_tree_count_cells(bough_tree *tree, const bough_branch *branches, size_t n,
                                    size_t *n_cells);

/* Parks every branch. Those that come back then lie in the cache as they would in a new tree, and
 * so round the same way. BOUGH_ELIMIT if max_parked_bytes has no room for all of the cells. */
bough_status bough_tree_park(bough_tree *tree);

/* A stream is a list of segments, each a run of tokens or a block of embedding rows. */
typedef struct bough_segment {
    const bough_token *tokens; /* NULL for rows */
    const float *rows;         /* [n, width], or NULL for tokens. Read in place, during the call */
    size_t n;                  /* an empty segment is skipped */
    /* The rest is for rows. */
    size_t width; /* has to be the model's input_width */
    /* NULL for one position a row. Or [n_sections, n], counted from the block's start, with the
     * model's n_sections. With one section they are 0, 1, 2, ... With four (time, y, x, unused) the
     * first never falls, and the block advances the branch by 1 + the largest of all. */
    const int32_t *positions;
    size_t n_sections;
    bool non_causal; /* its rows all see each other, so it has to fit one micro-batch */
} bough_segment;

typedef struct bough_placed {
    size_t n_cells;      /* tokens and rows */
    int32_t n_positions; /* fewer than that where rows share positions */
} bough_placed;

/* Decodes a stream into a branch that has no pending token, as one atomic decode. `flags` are
 * BOUGH_DECODE_*; the logits are those after its last token or row. `placed` may be NULL.
 *
 * Each row counts as one of the branch's tokens, reads back as BOUGH_NO_TOKEN and has no text. A
 * replay would need the rows again, and the tree has no copy. So it never drops their cells, the
 * recurrent state after a block or logits that follow a row, whatever its limits. A rewind may go
 * to either end of a block, but not into it. */
bough_status bough_branch_place(bough_tree *tree, bough_branch branch,
                                const bough_segment *segments, size_t n_segments, unsigned flags,
                                bough_placed *placed, size_t size);

/* A branch's logits may be dropped: by the caller, by a rewind, or beyond max_logits_bytes. Every
 * call that needs them then decodes the last token again, which can fail as a decode does and gives
 * them up to rounding. Calls for many branches do that in one pass. */

/* Lends the branch's n_vocab raw logits, valid until the next call that changes the tree or has to
 * compute logits again. */
bough_status bough_branch_get_logits(bough_tree *tree, bough_branch branch, const float **logits);

/* Copies those of `n` tokens into `logits`. */
bough_status bough_branch_get_logits_at(bough_tree *tree, bough_branch branch,
                                        const bough_token *tokens, size_t n, float *logits);

/* The next two edit the logits of one branch; forks that shared them keep the old ones. Until the
 * branch moves on, the result counts as its raw logits: for sampling, metrics, priors and later
 * forks. A token that the tree's vocabulary map lacks stays at minus infinity. */

/* Overwrites them. `n_logits` has to be the vocabulary's size, and NaN is refused. The branch need
 * not have logits, but it can have no pending token (BOUGH_EPENDING). */
bough_status bough_branch_set_logits(bough_tree *tree, bough_branch branch, const float *logits,
                                     size_t n_logits);

/* destination += alpha * the sum of the sources' logits. A token at NaN or minus infinity in any of
 * these branches ends at minus infinity, whatever the sign of `alpha`; an alpha of 0 changes
 * nothing. Handle 0 is skipped. A source may appear once, and cannot be the destination. */
bough_status bough_branch_merge_logits(bough_tree *tree, bough_branch destination,
                                       const bough_branch *sources, size_t n, float alpha);

/* Drops the branch's logits, to save their memory. Edited ones are kept. */
bough_status bough_branch_drop_logits(bough_tree *tree, bough_branch branch);

/* Takes the logits that the engine's last pass computed for this branch, with no decode, which
 * undoes any edits. BOUGH_ENOLOGITS if that pass was for other branches, or this one has moved on
 * since. */
bough_status bough_branch_capture_logits(bough_tree *tree, bough_branch branch);

/* ---- Sampling ---------------------------------------------------------------------------- */

/* Picks a token and changes nothing, so asking twice gives the same one. The draw depends on the
 * logits, grammar, bias, steer and settings, the seed and the number of accepts since seeding, and
 * on nothing else. With no token left to pick it fails with BOUGH_ENOTOKEN. */
bough_status bough_branch_sample(bough_tree *tree, bough_branch branch, bough_token *token);

/* Commits to a token, sampled or not: it advances the random stream and the grammar, enters the
 * penalty history and is pending until decoded. It is scored against the branch's logits, which it
 * uses up; accepted without logits, it is left out of the metrics. BOUGH_ENOTOKEN refuses a token
 * that the grammar, the bias, the settings or the vocabulary map ban and, if there are logits, one
 * that they or the steer callback leave at NaN or minus infinity. */
bough_status bough_branch_accept(bough_tree *tree, bough_branch branch, bough_token token);

/* One step of generation for many branches: decodes what they have pending in one pass, then
 * samples and accepts a token for each. That token is left pending, so K tokens cost K - 1 passes
 * and an end token costs none. Retire a finished branch by setting its handle to 0.
 *
 * Whatever the status, tokens[i] is what branch i accepted, or BOUGH_NO_TOKEN. If a branch has no
 * token to pick (BOUGH_ENOTOKEN) or its grammar fails (BOUGH_ELIMIT, BOUGH_ENOMEM), the others go
 * on, and the call returns the first grammar's failure, or else BOUGH_ENOTOKEN. Any other failure
 * changes nothing. */
bough_status bough_tree_generate(bough_tree *tree, const bough_branch *branches, size_t n,
                                 bough_token *tokens);

/* Reads the settings, with the seed in use. */
bough_status bough_branch_get_sampling(const bough_tree *tree, bough_branch branch,
                                       bough_sampling *sampling, size_t size);

/* Changes the settings, which may be done at every token. The place in the random stream and the
 * penalty history are kept, and so is the seed unless `has_seed` is set. */
bough_status bough_branch_set_sampling(bough_tree *tree, bough_branch branch,
                                       const bough_sampling *sampling);

/* Restarts the random stream from `seed`. */
bough_status bough_branch_reseed(bough_tree *tree, bough_branch branch, uint64_t seed);

/* The seed for the index-th of several branches: a hash of both numbers. */
uint64_t bough_seed_derive(uint64_t seed, uint64_t index);

/* Over the tokens that the branch and its ancestors accepted with logits at hand. "Filtered" is the
 * distribution that the token was drawn from, after every stage from grammar to temperature. */
typedef struct bough_metrics {
    size_t n_scored;
    double logprob;             /* the sum under the raw logits */
    double perplexity;          /* under the raw logits; infinite before any token */
    double filtered_perplexity; /* infinite also after a token that the filters had cut */
    double last_logprob;        /* the last token's, under the raw logits; 0 before any */
    double last_probability;    /* the last token's, filtered; 0 before any */
} bough_metrics;

bough_status bough_branch_get_metrics(const bough_tree *tree, bough_branch branch,
                                      bough_metrics *metrics, size_t size);

/* Copies the log-probabilities of its last `n` tokens, under the raw logits. One that the metrics
 * leave out has NaN. */
bough_status bough_branch_get_logprobs(const bough_tree *tree, bough_branch branch, float *logprobs,
                                       size_t n);

/* The entropy of the next token, and minus the log-probability of one, under the raw logits. */
bough_status bough_branch_get_entropy(bough_tree *tree, bough_branch branch, double *entropy);
bough_status bough_branch_get_surprisal(bough_tree *tree, bough_branch branch, bough_token token,
                                        double *surprisal);

/* ---- Bias and steer on branches ---------------------------------------------------------- */

/* Replaces the branch's bias; no entries clears it. They are checked as by bough_bias_create(), and
 * more tokens than the tree's max_bias_entries are BOUGH_ELIMIT. A positive bias on a token that
 * the vocabulary map lacks does nothing, and this call warns of it.
 *
 * A bias acts on picks alone: the raw logits, priors and raw metrics never show it. It reaches the
 * sampler through the tree's bough_bias_batch, in which a step gives each of its branches a slot.
 * That is rebuilt when a step's list of biases differs from the last one. A sample or an accept
 * uses a slot that holds the branch's bias already, and failing that makes it a batch of one. */
bough_status bough_branch_set_bias(bough_tree *tree, bough_branch branch,
                                   const bough_bias_entry *entries, size_t n_entries);

/* Lends the entries, one for each token and ascending, until the next call that changes the tree
 * has returned. */
bough_status bough_branch_get_bias(const bough_tree *tree, bough_branch branch,
                                   const bough_bias_entry **entries, size_t *n_entries);

/* Whether any of these branches has a bias. Handle 0 is skipped. */
bough_status bough_tree_has_bias(const bough_tree *tree, const bough_branch *branches, size_t n,
                                 bool *any);

/* Where a pick is made. It and its tokens are valid until the callback returns. */
typedef struct bough_steer_info {
    bough_branch branch;
    const bough_token *tokens; /* all that come before the pick, from the root's first */
    size_t n_tokens;
    size_t n_accepted; /* how many of them were accepted, and not only decoded */
    size_t n_vocab;
} bough_steer_info;

/* Edits a copy of the n_vocab logits, after grammar and bias and before penalties. A token that is
 * out by then has minus infinity, and stays out whatever is written. Writing NaN or minus infinity
 * takes a token out. The callback must not call its own tree. */
typedef void (*bough_steer_fn)(const bough_steer_info *info, float *logits, void *user);

/* NULL clears it. It is called once for each token that a step picks, with or without guesses, and
 * never for a place that the branch does not reach. Each sample calls it, and so does each accept
 * with logits, to score the token: give the same edit for the same place. A jump forward does not
 * call it. A steered branch masks first, whatever its grammar order. */
bough_status bough_branch_set_steer(bough_tree *tree, bough_branch branch, bough_steer_fn callback,
                                    void *user);

/* ---- Grammars on branches ---------------------------------------------------------------- */

/* Holds what the branch accepts from now on to `grammar`, from that grammar's start, in place of
 * any that it had. NULL removes it. Either way the order becomes BOUGH_MASK_FIRST. The grammar has
 * to be compiled for bough_model_get_vocab(), or for a vocabulary with the very same tokens, such
 * as that of a second load of the model; any other is BOUGH_EINVAL. */
bough_status bough_branch_set_grammar(bough_tree *tree, bough_branch branch,
                                      bough_grammar *grammar);

/* Compiles a grammar for the tree's model and sets it. NULL or empty text removes the branch's
 * grammar; after a failure the branch keeps it. `options` may be NULL. For many branches, set the
 * grammar before forking or compile it once, so that they share its masks. */
bough_status bough_branch_set_grammar_text(bough_tree *tree, bough_branch branch,
                                           bough_grammar_kind kind, const char *text,
                                           size_t n_bytes, const bough_grammar_options *options);

/* BOUGH_MASK_FIRST takes the illegal tokens away before all other stages. BOUGH_SAMPLE_FIRST draws
 * as if there were no grammar and checks that one token. Only if it is illegal is the mask made,
 * for a second, independent draw. With top-k, typical, top-p and min-p off, both orders give one
 * distribution. With them on, the first draw's filters rank legal and illegal tokens together and
 * so tend to keep fewer legal ones, which favours the likeliest. Greedy picks are the same unless
 * typical_p is set. "Filtered" metrics are under the draw that counted. */
bough_status bough_branch_set_grammar_order(bough_tree *tree, bough_branch branch,
                                            bough_grammar_order order);

/* Leave the tokens pending: the next bough_tree_generate() decodes them in its one pass. */
enum { BOUGH_JUMP_NO_DECODE = 1 };

/* Each branch accepts the text that its grammar forces, up to 4 KiB of it, tokenised as it would be
 * after the branch's last tokens. All that the branches have pending is then decoded together. Left
 * for sampling are the last tokens if a longer legal token could take their place, an unfinished
 * character, every control or end token, and all from the first token that the bias bans or the
 * vocabulary map lacks. The tokens enter the penalty history and advance the random stream like any
 * accepted token, but are left out of the metrics.
 *
 * `max_tokens` and `n_tokens` are NULL or have n items: the most that each branch may accept, and
 * how many it did. Handle 0 is skipped. The call is atomic, as a decode is. */
bough_status bough_tree_jump_forward(bough_tree *tree, const bough_branch *branches, size_t n,
                                     unsigned flags, const size_t *max_tokens, size_t *n_tokens);

/* ---- Trackers on branches ---------------------------------------------------------------- */

/* Has `tracker` read what the branch accepts from now on, in place of any that it had. NULL removes
 * it. Control and end tokens have no text. The tracker's place is inherited, rewound and saved as a
 * grammar's is, but a snapshot keeps only the stop strings of a custom one. It only reports, and
 * the caller retires a branch that has stopped; but guesses and a jump forward take a branch no
 * further than the token that completes a stop string. */
bough_status bough_branch_set_tracker(bough_tree *tree, bough_branch branch,
                                      bough_tracker *tracker);

/* All zeros for a branch without a tracker. */
typedef struct bough_boundary {
    bool has_tracker;
    bough_unit unit;
    size_t n_units;               /* tokens with which a unit was seen to end, */
    bool at_unit_end;             /* whether the last accepted token is one, */
    bough_text_cursor unit_end;   /* and where the last unit ended, or else where reading began */
    bool stopped;                 /* a stop string is complete; this stays, whatever follows */
    size_t stop;                  /* its index (the longest, if several end together), */
    bough_text_cursor stop_start; /* and where it starts */
} bough_boundary;

bough_status bough_branch_get_boundary(const bough_tree *tree, bough_branch branch,
                                       bough_boundary *boundary, size_t size);

/* ---- Snapshots --------------------------------------------------------------------------- */

/* A snapshot holds branches with their tokens, cells, logits, settings, places in the random stream
 * and the grammar, biases and metrics, so that each goes on as it would have, in any process that
 * has the same model. What branches share is stored once. Callbacks cannot be saved: set a branch's
 * steer again after a load. Every later release opens the snapshots of this one. */

#define BOUGH_MAX_NOTE_BYTES ((size_t)64 << 10)

typedef struct bough_save_options {
    size_t size;
    bough_branch top; /* this, as a root, and all below it; 0, the default, is every branch */
    const void *note; /* the caller's own bytes, which are stored and never read; may be NULL */
    size_t n_note_bytes;
} bough_save_options;

void bough_save_options_init(bough_save_options *options, size_t size);

/* Writes by rename, so after a failure, a full disk or a kill an earlier file is whole. Nothing is
 * decoded, and no branch changes. `options` may be NULL, here and in the next. */
bough_status bough_tree_save(bough_tree *tree, const char *path, const bough_save_options *options);

/* Gives the same bytes in memory, which the caller frees with bough_free(). */
bough_status bough_tree_save_memory(bough_tree *tree, const bough_save_options *options,
                                    void **bytes, size_t *n_bytes);

/* A snapshot that has been checked. It needs no model. Use it from one thread at a time. */
typedef struct bough_snapshot bough_snapshot;

/* A file that is damaged is BOUGH_EFORMAT, and one of a later format BOUGH_EUNSUPPORTED. The
 * message has its name and the cause: "truncated", "checksum", "version", "not a snapshot" or
 * "malformed". The file is mapped until the snapshot is freed: it may be removed or replaced by
 * rename meanwhile, as a save does, but not cut or written in place. */
bough_status bough_snapshot_open(const char *path, bough_snapshot **snapshot);

/* The bytes are not copied, and have to last until the snapshot is freed. */
bough_status bough_snapshot_open_memory(const void *bytes, size_t n_bytes,
                                        bough_snapshot **snapshot);
void bough_snapshot_free(bough_snapshot *snapshot);

/* Its pointers live as long as the snapshot. Its strings are UTF-8, and come from the file. */
typedef struct bough_snapshot_info {
    uint32_t version; /* of the format */
    uint64_t n_bytes;
    const char *model_name; /* may be empty */
    const char *architecture;
    uint64_t fingerprint; /* of the model */
    int32_t n_vocab;
    bough_cache_type cache_type;
    size_t n_branches;
    size_t n_tokens;       /* pending ones included; a shared one counts once */
    size_t n_cells;        /* those of them that were decoded, */
    size_t n_cells_stored; /* and those whose cells are here; the rest are decoded again on use */
    size_t max_branch_tokens;     /* of the longest branch */
    int32_t max_bias_entries;     /* of the largest bias */
    const bough_token *vocab_map; /* of the tree that was saved, ascending; NULL if it had none */
    size_t n_kept;
    const void *note; /* NULL without one */
    size_t n_note_bytes;
} bough_snapshot_info;

bough_status bough_snapshot_get_info(const bough_snapshot *snapshot, bough_snapshot_info *info,
                                     size_t size);

#define BOUGH_NO_PARENT SIZE_MAX

/* Branches are numbered depth first: each is followed by its children's subtrees, oldest first. */
typedef struct bough_snapshot_branch {
    size_t parent; /* its index, or BOUGH_NO_PARENT */
    size_t depth;  /* 0 for a root */
    size_t n_children;
    bool is_youngest; /* of its parent's children, or of the roots */
    /* The next five are as in bough_branch_info. */
    size_t n_tokens;
    size_t n_pending;
    int32_t position;
    int32_t fork_head;
    bool logits_edited;
    bool has_logits;    /* they are in the snapshot */
    size_t n_inherited; /* its tokens before the fork head that its parent still has */
    size_t n_accepted;  /* its tokens that were accepted, and not only decoded */
    size_t n_bias_entries;
    bool has_grammar;
    bough_grammar_kind grammar_kind;
    bough_grammar_order grammar_order;
} bough_snapshot_branch;

bough_status bough_snapshot_get_branch(const bough_snapshot *snapshot, size_t index,
                                       bough_snapshot_branch *branch, size_t size);
bough_status bough_snapshot_get_sampling(const bough_snapshot *snapshot, size_t index,
                                         bough_sampling *sampling, size_t size);
bough_status bough_snapshot_get_metrics(const bough_snapshot *snapshot, size_t index,
                                        bough_metrics *metrics, size_t size);

/* As bough_branch_get_tokens() and bough_branch_get_text(). What they lend is valid until the next
 * call of either on this snapshot. */
bough_status bough_snapshot_get_tokens(bough_snapshot *snapshot, size_t index, size_t first,
                                       const bough_token **tokens, size_t *n_tokens);
bough_status bough_snapshot_get_text(bough_snapshot *snapshot, size_t index,
                                     bough_text_cursor *cursor, unsigned flags, const char **text,
                                     size_t *n_bytes);

/* Adds the snapshot's branches to a tree, with its roots as the tree's youngest. `branches` has
 * room for its n_branches, and gets their handles by index. None of their tokens is decoded, and
 * those that do not fit the cache start out parked. The snapshot may be freed afterwards, or loaded
 * again. After a failure the tree is as it was.
 *
 * Another model is BOUGH_EINVAL, with "different model" in the message, and so is a tree whose
 * vocabulary map keeps other tokens than the snapshot's. A bias with more than the tree's
 * max_bias_entries is BOUGH_ELIMIT, and one branch with more cells than the tree is BOUGH_EFULL.
 * If the tree's cells are of another form, as with another cache type, a warning is logged and the
 * branches are decoded again when they are used; embedding rows cannot be, so a snapshot that has
 * any is then BOUGH_EUNSUPPORTED. */
bough_status bough_tree_load(bough_tree *tree, const bough_snapshot *snapshot,
                             bough_branch *branches);

/* ---- Images ------------------------------------------------------------------------------ */

/* A projector is a model's vision encoder, in a GGUF file of its own ("mmproj"). Use it from one
 * thread at a time. */
typedef struct bough_projector bough_projector;

typedef struct bough_projector_options {
    size_t size;
    int32_t n_threads; /* these two are as in bough_tree_options */
    const char *kernels;
    bool cpu_only; /* stay off a GPU */
    /* Bounds on the work for one picture; 0, the default, is the projector's own. One that cuts a
     * picture into tiles as SmolVLM's does first scales it to `max_edge` pixels, rounded down to
     * whole tiles; below two tiles it sees just one. Other kinds ignore that, with a warning.
     * One whose rows follow the picture's size, as Qwen-VL's do, scales it to fit `max_rows`. With
     * any kind, a picture that still has more rows is refused before it is encoded. */
    int32_t max_edge;
    int32_t max_rows;
    bough_abort_fn should_abort; /* NULL, or for encodings */
    void *abort_user;
} bough_projector_options;

void bough_projector_options_init(bough_projector_options *options, size_t size);

/* A file that is no vision projector is BOUGH_EFORMAT, and one whose rows are not as wide as the
 * model's input is BOUGH_EINVAL. `options` may be NULL. The projector keeps the model alive. */
bough_status bough_projector_load(bough_model *model, const char *path,
                                  const bough_projector_options *options,
                                  bough_projector **projector);
void bough_projector_free(bough_projector *projector);

/* Past these, a picture is refused with BOUGH_ELIMIT before any of it is decoded. */
#define BOUGH_MAX_IMAGE_BYTES ((size_t)64 << 20)
#define BOUGH_MAX_IMAGE_PIXELS (1 << 27)
#define BOUGH_MAX_IMAGE_EDGE 32768

/* The most that `max_rows` can be, and the bound without it. */
#define BOUGH_MAX_IMAGE_ROWS 65536

/* Decodes a PNG or JPEG file to `*rgb`, [height, width, 3], which the caller frees with
 * bough_free(). The picture is turned as its EXIF orientation says, and what is transparent is laid
 * over white. A damaged or cut file, or one of another format, is BOUGH_EFORMAT; a CMYK
 * JPEG is BOUGH_EUNSUPPORTED. Needs no model. */
bough_status bough_image_decode(const void *file, size_t n_bytes, uint8_t **rgb, int32_t *width,
                                int32_t *height);

/* An encoded picture. It never changes and needs neither projector nor model, so any threads may
 * place it, any number of times, in any tree of that model. */
typedef struct bough_image bough_image;

/* Runs the encoder on a file as above, or on pixels. This is the slow part: seconds on a CPU. */
bough_status bough_image_encode(bough_projector *projector, const void *file, size_t n_bytes,
                                bough_image **image);
bough_status bough_image_encode_rgb(bough_projector *projector, const uint8_t *rgb, int32_t width,
                                    int32_t height, bough_image **image);
void bough_image_free(bough_image *image);

typedef struct bough_image_info {
    /* For bough_branch_place(), where the chat format has the picture: blocks of rows, and the
     * tokens that the model expects around and between them. They live as long as the image. */
    const bough_segment *segments;
    size_t n_segments;
    size_t n_cells;      /* what placing them takes, */
    int32_t n_positions; /* and how far it advances a branch */
    size_t n_blocks;     /* of rows: one for each tile */
    size_t n_microbatch; /* the least that a tree needs: the largest non-causal block, or 0 */
    int32_t width;       /* in pixels, upright */
    int32_t height;
} bough_image_info;

bough_status bough_image_get_info(const bough_image *image, bough_image_info *info, size_t size);

/* ---- Conversations ----------------------------------------------------------------------- */

/* A compiled Jinja chat template. It never changes, so any threads may share one. */
typedef struct bough_template bough_template;

#define BOUGH_MAX_TEMPLATE_BYTES ((size_t)1 << 20)

/* Compiles `text`, or if that is NULL the model's own template, along with its "tool_use" variant
 * if it has one; a model without any is BOUGH_EUNSUPPORTED. A leading byte order mark is dropped,
 * and CRLF counts as LF. Broken syntax is BOUGH_EFORMAT, with the line. The template keeps the
 * model alive. `model` may be NULL, for a template that is only rendered as text. */
bough_status bough_template_create(bough_model *model, const char *text, size_t n_bytes,
                                   bough_template **chat_template);
void bough_template_free(bough_template *chat_template);

typedef struct bough_template_info {
    bough_model *model; /* or NULL. This and the next are lent */
    const char *source; /* of the variant that is used with tools */
    /* It shows the model the tools, past calls and their results. Otherwise a conversation with
     * any of these is first rewritten as plain messages, in which a call is a JSON object. */
    bool takes_tools;
} bough_template_info;

bough_status bough_template_get_info(const bough_template *chat_template, bough_template_info *info,
                                     size_t size);

/* A stream that stands for an image in a conversation, such as a bough_image_info's. */
typedef struct bough_attachment {
    size_t message; /* for bough_chat_lay_out() alone: the index of the message that it starts */
    const bough_segment *segments;
    size_t n_segments;
} bough_attachment;

typedef enum bough_chat_end {
    BOUGH_CHAT_REPLY,  /* where the assistant's reply starts: transformers' add_generation_prompt */
    BOUGH_CHAT_CLOSED, /* after the last message */
    BOUGH_CHAT_OPEN    /* at the end of the last message's text: its continue_final_message */
} bough_chat_end;

typedef struct bough_chat_options {
    size_t size;
    const char *tools;     /* NULL, or a JSON array of {"type": "function", "function": {...}} */
    const char *variables; /* NULL, or a JSON object such as {"enable_thinking": false} */
    const bough_attachment *attachments; /* one for each image, in order */
    size_t n_attachments;
    bough_chat_end end;
    /* The messages follow a reply that a branch holds already, and the first is the user's. The
     * stream then starts with all that closes that reply, so rewind past its end token, if any. */
    bool continues;
} bough_chat_options;

void bough_chat_options_init(bough_chat_options *options, size_t size);

/* `messages` is a JSON array, as OpenAI's clients send it. Each has a "role", and a "content" that
 * is a string, null, or an array of parts of the "type" "text" or "image_url" (or "image"). Only an
 * image's place is read, so its data may be left out. Other fields, such as "tool_calls",
 * "tool_call_id" and "reasoning_content", reach the template. Contents and the "arguments" of
 * calls are turned into the form that the template reads.
 *
 * Bad JSON or a wrong type is BOUGH_EINVAL, and the message starts with the field, as in
 * "messages[2].content[0].type". A conversation that the template refuses or fails on is
 * BOUGH_EINVAL too, with the line. A template that takes far more time or memory than the size of
 * its input warrants is stopped with BOUGH_ELIMIT. So is one that recurses, which is safe with
 * 2 MiB of stack. `options` may be NULL.
 *
 * This gives the text, for bough_free(). It ends in a NUL, which `n_bytes` does not count. An image
 * is U+FFFC in it, and the attachments are not read. Tokenising it would let users' text become
 * control tokens, so a prompt comes from the next function. */
bough_status bough_template_render(const bough_template *chat_template, const char *messages,
                                   const bough_chat_options *options, char **text, size_t *n_bytes);

/* The same as a stream for bough_branch_place(): a run of tokens, and then for each attachment its
 * segments and another run. A run may be empty. So questions about one picture differ in their last
 * segment alone. Control tokens come from the template alone: whatever it does with the messages,
 * tools and variables, their text stays text. One bough_free() frees `*segments` and the runs; what
 * the attachments point to is not copied. */
bough_status bough_template_lay_out(const bough_template *chat_template, const char *messages,
                                    const bough_chat_options *options, bough_segment **segments,
                                    size_t *n_segments);

/* The same with the model's own template, for plain messages. */
bough_status bough_chat_lay_out(const bough_model *model, const bough_message *messages,
                                size_t n_messages, const bough_chat_options *options,
                                bough_segment **segments, size_t *n_segments);

/* ---- Replies ----------------------------------------------------------------------------- */

/* A reply has up to three parts, in this order: reasoning, content, and calls of tools. How a model
 * marks them is learnt from its template; docs/tools.md has the forms. */

/* What replies may be like: a grammar for the branch, and what its parser needs to know. It never
 * changes, so any threads and requests may share one, and with it the grammar's masks. */
typedef struct bough_reply_form bough_reply_form;

typedef enum bough_tool_choice {
    BOUGH_TOOLS_AUTO,
    BOUGH_TOOLS_NONE,
    BOUGH_TOOLS_REQUIRED, /* the reply has calls and no content */
    BOUGH_TOOLS_NAMED     /* it is one call of `tool_name` */
} bough_tool_choice;

typedef enum bough_reasoning {
    BOUGH_REASONING_OPTIONAL, /* the model may open a block of it, if its template has such */
    BOUGH_REASONING_OPEN,     /* the prompt has opened the block */
    BOUGH_REASONING_CLOSED    /* the prompt has closed it, as templates do with thinking off */
} bough_reasoning;

#define BOUGH_MAX_TOOLS 512
#define BOUGH_MAX_TOOL_NAME_BYTES 128

typedef struct bough_reply_form_options {
    size_t size;
    /* NULL, or the JSON array that the layout got, as OpenAI has it:
     * [{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}] */
    const char *tools;
    bough_tool_choice tool_choice;
    const char *tool_name;
    int32_t max_calls; /* in one reply: 16. OpenAI's "parallel_tool_calls": false is 1 */

    bough_reasoning reasoning; /* from bough_template_find_reasoning() */

    /* NULL, or a grammar for the content. With tools, a reply has either such content or calls. */
    bough_grammar_kind format_kind;
    const char *format;
    size_t n_format_bytes;

    const bough_grammar_options *grammar_options; /* may be NULL; has no triggers */
} bough_reply_form_options;

void bough_reply_form_options_init(bough_reply_form_options *options, size_t size);

/* How the end of a prompt, which is its last run of tokens, leaves the reply's reasoning. */
bough_reasoning bough_template_find_reasoning(const bough_template *chat_template,
                                              const bough_token *tokens, size_t n_tokens);

/* `options` may be NULL. If they are at fault, the message starts with "tools: ", "tool_choice: "
 * or "format: ". A schema that cannot be enforced is refused as by bough_grammar_compile(), with
 * its tool's name. The form keeps the template's model alive, and needs the template no longer.
 * Without a model it has no tokens, and its grammar matches bytes only. */
bough_status bough_reply_form_create(const bough_template *chat_template,
                                     const bough_reply_form_options *options,
                                     bough_reply_form **form);

/* Gives up the caller's hold. Its parsers go on. */
void bough_reply_form_free(bough_reply_form *form);

/* Lends the grammar to put on the branch before the reply's first token; NULL if none is needed. */
bough_grammar *bough_reply_form_get_grammar(const bough_reply_form *form);

/* Splits one reply into its parts as it comes. Use it from one thread at a time. */
typedef struct bough_reply bough_reply;

typedef enum bough_delta_kind {
    BOUGH_DELTA_CONTENT,
    BOUGH_DELTA_REASONING,
    BOUGH_DELTA_CALL,     /* a call begins, and the text is its tool's whole name */
    BOUGH_DELTA_ARGUMENTS /* more of that call's JSON */
} bough_delta_kind;

typedef struct bough_delta {
    bough_delta_kind kind;
    size_t call; /* its index, for the last two kinds */
    const char *text;
    size_t n_bytes; /* whole characters, and at least one. What is not UTF-8 becomes U+FFFD */
} bough_delta;

bough_status bough_reply_create(bough_reply_form *form, bough_reply **reply);
void bough_reply_free(bough_reply *reply);

/* Each reads on, and lends what has become certain until the next call; `deltas` and `n_deltas` may
 * be NULL. Text may be cut at any byte, and tokens and text may be mixed. Some markers are control
 * tokens, so a caller that feeds text feeds at least those as tokens, each in its place. Other
 * control tokens and end tokens count for nothing. After BOUGH_ENOMEM or BOUGH_ELIMIT, every
 * further call that reads fails in the same way. */
bough_status bough_reply_feed(bough_reply *reply, const char *bytes, size_t n_bytes,
                              const bough_delta **deltas, size_t *n_deltas);
bough_status bough_reply_feed_token(bough_reply *reply, bough_token token,
                                    const bough_delta **deltas, size_t *n_deltas);

/* Ends the reply, and gives what was held back. Markup that never came to a name is content. */
bough_status bough_reply_finish(bough_reply *reply, const bough_delta **deltas, size_t *n_deltas);

typedef struct bough_tool_call {
    const char *name;
    const char *arguments;
    size_t n_argument_bytes;
    bool complete; /* the arguments have closed; they have not if the reply was cut off in them */
} bough_tool_call;

/* The deltas so far, joined. All texts end in a NUL, and are lent until the reply next reads. */
typedef struct bough_reply_parts {
    const char *reasoning;
    size_t n_reasoning_bytes;
    const char *content;
    size_t n_content_bytes;
    const bough_tool_call *calls;
    size_t n_calls;
} bough_reply_parts;

bough_status bough_reply_get_parts(bough_reply *reply, bough_reply_parts *parts, size_t size);

/* ---- Embedding and reranking ------------------------------------------------------------- */

/* An encoder turns texts into vectors or, with a cross-encoder, scores documents against a query.
 * It packs many inputs into each pass. Use it from one thread at a time. */
typedef struct bough_encoder bough_encoder;

/* In each count, 0 asks for the default. */
typedef struct bough_encoder_options {
    size_t size;
    /* BOUGH_POOL_NONE, the default, takes the model's, and refuses a model that names none. */
    bough_pooling pooling;
    /* The most tokens in one input. Default: the model's context, but at most 8,192. */
    int32_t n_context;
    /* Inputs are packed into passes of up to this many tokens: 512. The engine's micro-batch is
     * raised to n_context where an input has to be seen whole, and a longer input goes alone. */
    int32_t n_microbatch;
    int32_t n_sequences; /* inputs in one pass, at most BOUGH_MAX_SEQUENCES: 64 */
    int32_t n_threads;   /* this and the rest are as in bough_tree_options */
    const char *kernels;
    bough_abort_fn should_abort;
    void *abort_user;
} bough_encoder_options;

void bough_encoder_options_init(bough_encoder_options *options, size_t size);

/* `options` may be NULL. The encoder keeps the model alive. */
bough_status bough_encoder_create(bough_model *model, const bough_encoder_options *options,
                                  bough_encoder **encoder);
void bough_encoder_free(bough_encoder *encoder);

typedef struct bough_encoder_info {
    bough_pooling pooling; /* BOUGH_POOL_RANK reranks, and the others embed */
    int32_t width;         /* of a vector; 1 for a reranker */
    int32_t n_context;
    int32_t n_microbatch; /* the most tokens that one pass can take */
    int32_t n_sequences;
    int32_t n_threads;
    const char *kernels; /* the tier in use, or "off"; a static string */
} bough_encoder_info;

bough_status bough_encoder_get_info(const bough_encoder *encoder, bough_encoder_info *info,
                                    size_t size);

/* A text or a list of tokens. A text always stays text: "[SEP]" in it is no special token. */
typedef struct bough_input {
    const char *text;          /* NULL for tokens */
    const bough_token *tokens; /* NULL for a text */
    size_t n;                  /* bytes or tokens */
} bough_input;

enum {
    /* Cut what is longer than the context, which is otherwise BOUGH_ECONTEXT with its index and
     * both sizes. The closing special token is kept. Of a pair, the longer side is cut first. */
    BOUGH_ENCODE_TRUNCATE = 1,
    BOUGH_ENCODE_UNSCALED = 2 /* leave the vectors at the length that the model gives them */
};

typedef struct bough_usage {
    size_t n_tokens;    /* that the model read, special ones included */
    size_t n_truncated; /* inputs that were cut */
} bough_usage;

/* In the calls below, every input is checked before the first pass, and results are in the order of
 * the inputs. They are undefined after a failure. `usage` may be NULL; `size` is its size. */

/* Fills `vectors`, [n_inputs, width], with unit vectors. A text gets the model's special tokens
 * around it, and a list of tokens is read as it is. An input of no tokens gives zeros. */
bough_status bough_encoder_embed(bough_encoder *encoder, const bough_input *inputs, size_t n_inputs,
                                 unsigned flags, float *vectors, bough_usage *usage, size_t size);

/* The tokens that bough_encoder_embed() would read for a text, however many; for bough_free(). */
bough_status bough_encoder_tokenize(const bough_encoder *encoder, const char *text, size_t n_bytes,
                                    bough_token **tokens, size_t *n_tokens);

/* scores[i] is the raw logit for the query with documents[i]; higher is better. The pair's special
 * tokens are added to texts and to lists of tokens alike. */
bough_status bough_encoder_rerank(bough_encoder *encoder, const bough_input *query,
                                  const bough_input *documents, size_t n_documents, unsigned flags,
                                  float *scores, bough_usage *usage, size_t size);

/* A judge reranks with a generative model, in a tree of its own. The instructions and the query are
 * read once, and each document is a fork of them. Use it from one thread at a time. */
typedef struct bough_judge bough_judge;

typedef struct bough_judge_options {
    size_t size;
    /* The prompt is plain text: `instructions`, a blank line, "Query: ...", "Document: ..." and
     * `question`, each on its line. NULL takes ours, where the instructions end in four examples
     * and the question is "Relevant:". All four strings are copied. */
    const char *instructions;
    const char *question;
    const char *yes; /* "Yes" and "No". After a space, their first tokens have to differ */
    const char *no;
    /* NULL, or the tree's sizes. Its cells bound one prompt, and not the number of documents. */
    const bough_tree_options *tree_options;
} bough_judge_options;

void bough_judge_options_init(bough_judge_options *options, size_t size);

/* `options` may be NULL. The judge keeps the model alive. */
bough_status bough_judge_create(bough_model *model, const bough_judge_options *options,
                                bough_judge **judge);
void bough_judge_free(bough_judge *judge);

/* As bough_encoder_rerank(), where a score is the logit of yes less that of no. The query is a
 * text, and only documents are truncated. */
bough_status bough_judge_rerank(bough_judge *judge, const bough_input *query,
                                const bough_input *documents, size_t n_documents, unsigned flags,
                                float *scores, bough_usage *usage, size_t size);

/* ---- Speculative decoding ---------------------------------------------------------------- */

/* Guesses never decide a token. Each is drawn as bough_tree_generate() would draw it, from the same
 * place in the random stream, and a right guess only means that its logits are there already. So
 * the text is the same with and without them, except where the batch's shape tips a near tie. */

typedef struct bough_guess {
    bough_branch branch;       /* 0 is skipped */
    const bough_token *tokens; /* what may come after its pending tokens */
    size_t n_tokens;
    size_t n_checked;  /* set by the call: how many of them it decoded, */
    size_t n_accepted; /* and how many tokens the branch gained: the right ones, and one more */
} bough_guess;

/* bough_tree_generate() with guesses, which go into its one pass. A branch goes on picking for as
 * long as they were right, but not past an end token, and the cells of the rest are taken back.
 * Guesses are left out as far as they do not fit the pass, the cache or the context, and altogether
 * for a branch with nothing pending and on a recurrent or hybrid model. Failures are as there;
 * a branch that cannot pick keeps what it has gained. */
bough_status bough_tree_verify(bough_tree *tree, bough_guess *guesses, size_t n);

/* Makes guesses for the branches of one tree, and learns how many are worth making. */
typedef struct bough_drafter bough_drafter;

#define BOUGH_MAX_GUESSES 32

typedef struct bough_drafter_options {
    size_t size;
    /* A smaller model with the same tokens. NULL, the default, looks guesses up in the text of the
     * branch and of its relatives. */
    bough_model *model;
    /* For that model's own tree. NULL, or a count of 0, takes the size of the tree that it serves.
     */
    const bough_tree_options *tree_options;
    int32_t max_guesses; /* for a branch in one step: 15 */
    /* What one more token in a pass costs, as a share of a pass of one token: 0.2, as on two CPU
     * cores. Lower it where passes are bound by memory, as on a GPU. At 0 every guess is made. */
    float token_cost;
} bough_drafter_options;

void bough_drafter_options_init(bough_drafter_options *options, size_t size);

/* `options` may be NULL. A model with other tokens is refused, and so is a recurrent or hybrid one.
 * The drafter keeps its model alive, and may be freed before or after the tree. */
bough_status bough_drafter_create(const bough_tree *tree, const bough_drafter_options *options,
                                  bough_drafter **drafter);
void bough_drafter_free(bough_drafter *drafter);

/* One step of bough_tree_verify() with the drafter's guesses. How many it makes depends on how they
 * have fared and on no clock, so the same calls give the same result. `max_tokens` is NULL, or the
 * most that each branch may gain, at least 1. n_tokens[i] is what branch i gained; read them with
 * bough_branch_get_tokens(). */
bough_status bough_tree_speculate(bough_tree *tree, bough_drafter *drafter,
                                  const bough_branch *branches, size_t n, const size_t *max_tokens,
                                  size_t *n_tokens);

typedef struct bough_drafter_stats {
    uint64_t n_steps;
    uint64_t n_guessed; /* tokens that were decoded as guesses, */
    uint64_t n_right;   /* and those of them that were kept */
} bough_drafter_stats;

bough_status bough_drafter_get_stats(const bough_drafter *drafter, bough_drafter_stats *stats,
                                     size_t size);

/* ---- Priors for search ------------------------------------------------------------------- */

/* A token is legal if the branch's grammar, if any, allows it and its logit is neither NaN nor
 * minus infinity. These calls use the raw logits, and no bias, steer or setting: a token that
 * those ban is legal here. */

/* Lends the legal tokens, ascending, and their probabilities, which sum to 1. Valid until the next
 * call on the tree has returned. With no legal token the lists are empty. */
bough_status bough_branch_get_priors(bough_tree *tree, bough_branch branch,
                                     const bough_token **tokens, const float **priors,
                                     size_t *n_tokens);

/* The logarithm of the sum of exp(logit) over the legal tokens; minus infinity with none. */
bough_status bough_branch_get_log_sum_exp(bough_tree *tree, bough_branch branch,
                                          double *log_sum_exp);

/* Makes no mask. For a branch without logits it asks the grammar and the vocabulary map. */
bough_status bough_branch_is_legal(bough_tree *tree, bough_branch branch, bough_token token,
                                   bool *legal);

/* Whether the branch has a grammar that allows the end tokens and no other. Needs no logits. */
bough_status bough_branch_must_end(bough_tree *tree, bough_branch branch, bool *must_end);

enum { BOUGH_PRIOR_UNCHECKED = 1 /* take it that the grammar allows the token */ };

/* One token's probability, from bough_branch_get_log_sum_exp()'s result; 0 for an illegal token. */
bough_status bough_branch_get_prior(bough_tree *tree, bough_branch branch, bough_token token,
                                    double log_sum_exp, unsigned flags, double *prior);

/* Writes minus infinity over the caller's values for the tokens that the grammar does not allow.
 * `n_logits` has to be the vocabulary's size. The branch needs no logits of its own. */
bough_status bough_branch_apply_mask(bough_tree *tree, bough_branch branch, float *logits,
                                     size_t n_logits);

/* A token that may come next. */
typedef struct bough_choice {
    bough_token token;
    float logprob; /* under the raw logits */
    /* `logprob` as bias, steer and penalties move it. What they and the grammar take away is not
     * shared out among the rest; that would be `adjusted` less the `log_mass` below. */
    float adjusted;
} bough_choice;

enum { BOUGH_TOP_RAW = 1 /* by the raw logits, with no regard to grammar, bias or settings */ };

/* The likeliest `capacity` of the tokens that the branch could accept, by `adjusted`, best first;
 * the filters and the temperature play no part. There may be fewer, or none. `log_mass` may be
 * NULL; it gets the logarithm of the sum of exp(adjusted) over all such tokens. */
bough_status bough_branch_get_top_tokens(bough_tree *tree, bough_branch branch, unsigned flags,
                                         bough_choice *choices, size_t capacity, size_t *n_choices,
                                         double *log_mass);

/* A prefill that scores as a bough_run does, and also fills `top`, [n_tokens, n_top], with the
 * likeliest in each token's place by the raw logits, best first. BOUGH_NO_TOKEN stands where there
 * are fewer, and for all of the first token's if the branch had no logits. */
bough_status bough_branch_score(bough_tree *tree, bough_branch branch, const bough_token *tokens,
                                size_t n_tokens, float *logprobs, bough_choice *top, size_t n_top);

/* A place in a random stream. */
typedef struct bough_draw {
    uint64_t seed;
    uint64_t n_accepts; /* since seeding */
} bough_draw;

/* choices[i] is what the branch would sample if its stream were at draws[i]. The filters run once
 * for all of them, and nothing changes. `log_mass` is as above. */
bough_status bough_branch_sample_many(bough_tree *tree, bough_branch branch,
                                      const bough_draw *draws, size_t n, bough_choice *choices,
                                      double *log_mass);

/* ---- Answers ----------------------------------------------------------------------------- */

/* A regular expression, in PCRE2's syntax, that finds the answer in a reply. Any threads may share
 * one. */
typedef struct bough_answer_pattern bough_answer_pattern;

/* A bad one is BOUGH_EINVAL, with the cause and its offset. */
bough_status bough_answer_pattern_compile(const char *regex, bough_answer_pattern **pattern);
void bough_answer_pattern_free(bough_answer_pattern *pattern);

/* The answer is the last match that is not empty, or the first group that took part in it, without
 * the blanks around it. With a NULL pattern it is all of the text, likewise. `*answer` points into
 * `text`, and is NULL if there is none. Past 2 million steps and 64 a byte, it gives up with
 * BOUGH_ELIMIT. */
bough_status bough_answer_find(const bough_answer_pattern *pattern, const char *text,
                               size_t n_bytes, const char **answer, size_t *n_answer_bytes);

/* ---- Search ------------------------------------------------------------------------------ */

/* A search looks for good replies from the end of a branch, with that branch's settings, seed,
 * grammar, bias, steer and tracker. A reply ends with an end token, with its grammar, or at a stop
 * string. The search works on detached forks, so the branch does not change and may be pruned, and
 * it decodes once what several replies share. docs/search.md explains the methods. */
typedef struct bough_search bough_search;

typedef enum bough_search_method {
    BOUGH_SEARCH_BEST, /* best-of-N */
    BOUGH_SEARCH_VOTE,
    BOUGH_SEARCH_BEAM,
    BOUGH_SEARCH_MCTS,
    BOUGH_SEARCH_SMC
} bough_search_method;

typedef enum bough_finish {
    BOUGH_FINISH_NONE, /* the reply could go on */
    BOUGH_FINISH_STOP,
    BOUGH_FINISH_LENGTH
} bough_finish;

/* A reply, or its beginning. Only the library makes these, so the struct can grow. */
typedef struct bough_candidate {
    const bough_token *tokens; /* without the end token */
    size_t n_tokens;
    const char *text; /* ends in a NUL, and before a stop string */
    size_t n_bytes;
    const char *answer; /* within `text`, or NULL; see bough_answer_find() */
    size_t n_answer_bytes;
    double logprob; /* of `tokens`, under the raw logits */
    bough_finish finish;
    bool complete; /* its grammar, if any, lets it end here */

    /* A scorer gets true and NaN here, and may change both. Higher is better. A score that stays
     * NaN becomes the likelihood: the sum of `adjusted` over the tokens, the end token too, divided
     * by their number to the power of length_penalty. */
    bool passed;
    double score;

    /* In results. */
    size_t n_samples; /* how many of the samples or particles are this one */
    double weight;    /* vote: that of its answer; SMC: its share of the particles' weight */
} bough_candidate;

/* Scores the candidates that one step has finished, and each of them only once. Any status but
 * BOUGH_OK ends the search with that status. It may use any tree, but not this search. */
typedef bough_status (*bough_scorer_fn)(bough_candidate *const *candidates, size_t n, void *user);

typedef enum bough_search_end {
    BOUGH_SEARCH_RUNNING,
    BOUGH_SEARCH_FINISHED,  /* it has nothing more to try */
    BOUGH_SEARCH_DECIDED,   /* by stop_early */
    BOUGH_SEARCH_PASSED,    /* by stop_on_pass */
    BOUGH_SEARCH_TOKENS,    /* its budget of tokens is spent, */
    BOUGH_SEARCH_SECONDS,   /* or of time */
    BOUGH_SEARCH_CANCELLED, /* by the progress callback, or bough_search_stop() */
    BOUGH_SEARCH_FAILED
} bough_search_end;

typedef struct bough_search_info {
    bough_search_end end;
    size_t n_candidates;
    size_t n_running; /* different replies that are still growing */
    size_t n_pruned;  /* replies that were given up unfinished */
    size_t n_steps;
    size_t n_tokens; /* as the budget counts them */
    size_t budget_tokens;
    size_t n_resamplings;  /* of SMC, */
    double log_evidence;   /* and its estimate of the logarithm of the target's total mass */
    double seconds;        /* since it was made, until it ended; of them, */
    double model_seconds;  /* in its own decodes, */
    double scorer_seconds; /* and in the scorer */
} bough_search_info;

/* Called after each step. It may read the search. Return false to end it. */
typedef bool (*bough_search_progress_fn)(bough_search *search, void *user);

#define BOUGH_MAX_SEARCH_WIDTH 65536
#define BOUGH_MAX_SEARCH_CHILDREN 256
#define BOUGH_MAX_SEARCH_TOKENS (1 << 28)

typedef struct bough_search_options {
    size_t size;
    bough_search_method method; /* BOUGH_SEARCH_BEST */
    int32_t width;              /* samples, beams, particles, or leaves in a pass: 8 */
    int32_t max_tokens;         /* of one reply: 256, or less if the context or the cache is */
    float length_penalty;       /* 1 ranks by the mean log-probability, and 0 by the sum: 1 */

    /* They are checked between steps. Tokens count when the model computes what follows them. The
     * default, 0, is max_tokens for each reply that can grow at a time, and twice that where beam
     * search or SMC goes by units. For MCTS it is at least 1,024. */
    size_t budget_tokens;
    double budget_seconds; /* 600; INFINITY is none */

    bough_scorer_fn scorer; /* NULL: the likelihood alone, and every reply passes */
    void *scorer_user;
    /* The scorer also gets unfinished replies, at the end of each unit, or of each token if the
     * tracker has no units. One that does not pass is given up. */
    bool scores_unfinished;
    bool stop_on_pass; /* end once a finished reply has passed the scorer */

    const bough_answer_pattern *answer; /* may be NULL; has to last until the search has ended */
    bough_search_progress_fn progress;  /* may be NULL */
    void *progress_user;

    /* End once the winning answer of a vote cannot change or, with no scorer, the winner of
     * best-of-N or beam search. */
    bool stop_early;

    /* Best-of-N and voting. */
    bool confidence; /* a vote counts as much as the geometric mean of its tokens' probabilities */
    /* Give up a sample that has prune_after tokens (8) and whose mean log-probability, or score if
     * the scorer gave one, is this far below the best. 0, the default, is never. */
    float prune_margin;
    int32_t prune_after;

    /* Beam search: while the beams are chosen, a candidate loses this much log-probability, or
     * score if the scorer gave one, for each likelier one from the same beam: 0. */
    float diversity;

    /* MCTS, and beam search by units or with scores_unfinished: how many ways on are tried from one
     * place: 8. */
    int32_t max_children;
    float exploration; /* MCTS: the weight of the priors in PUCT: 1.5 */
    bool no_rollouts;  /* MCTS: a new leaf is worth its own score, and not a whole reply's */

    /* SMC resamples when the effective number of particles is below this share of them: 0.5. */
    float resample_below;
} bough_search_options;

void bough_search_options_init(bough_search_options *options, size_t size);

/* Decodes nothing. The branch needs logits or pending tokens. `options` may be NULL. Beam search,
 * MCTS and SMC go by the units of the branch's tracker if it has any, and else by tokens. */
bough_status bough_search_create(bough_tree *tree, bough_branch branch,
                                 const bough_search_options *options, bough_search **search);

/* Ends it if it is running, so free it before its tree unless it has ended. */
void bough_search_free(bough_search *search);

/* One forward pass, for at most as many replies as the tree has sequences, and what follows from
 * it. Once the search has ended, for any reason, a failure included, it has no branch left and its
 * candidates are the best that it had; further steps do nothing. */
bough_status bough_search_step(bough_search *search);

/* Steps until it has ended. Running out of a budget and being cancelled are no failures. */
bough_status bough_search_run(bough_search *search);

/* Ends it now. */
void bough_search_stop(bough_search *search);

/* Lends, until the next step, the branches that it will decode. Flush them together with others,
 * such as those of another search, and the step needs no pass of its own. */
bough_status bough_search_get_branches(bough_search *search, const bough_branch **branches,
                                       size_t *n);

bough_status bough_search_get_info(const bough_search *search, bough_search_info *info,
                                   size_t size);

/* Lends the candidates, each different, until the next step. They are best first: one that passed,
 * then a finished one, then a complete one, then by weight, then one with an answer, and then by
 * score. Those that were still growing when the search ended early are among them, and have not
 * passed a scorer. */
bough_status bough_search_get_candidates(bough_search *search,
                                         const bough_candidate *const **candidates, size_t *n);

typedef enum bough_search_format { BOUGH_SEARCH_JSON, BOUGH_SEARCH_DOT } bough_search_format;

/* All that it has explored so far, as in docs/search.md. The text ends in a NUL, and the caller
 * frees it with bough_free(). */
bough_status bough_search_write_tree(bough_search *search, bough_search_format format, char **text,
                                     size_t *n_bytes);

#ifdef __cplusplus
}
#endif

#endif
