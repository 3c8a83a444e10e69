/* One tree at a time on a tiny model, a stock llama.cpp context to check it against, and a view of
 * what the library asks of the engine. Every helper fails the test if its call fails. */
#ifndef BOUGH_TESTS_RIG_H
#define BOUGH_TESTS_RIG_H

#include "base/util.h"
#include "support/test.h"
#include "support/tiny_model.h"

/* How far logits may move with the shape of a batch, on the tiny models. */
#define TOLERANCE 0.02

/* The end token of the tiny models with text. */
#define END "</s>"

extern bough_model *model;
extern bough_tree *tree;

/* Reset by rig_open(). */
extern struct spy {
    int n_passes, n_copies, n_masks;
    int most_tokens, most_outputs; /* in one pass */
    int abort_in_pass;             /* stops the pass of this number part-way */
    int abort_after_pass;          /* stops before the pass that follows this one */
    int fail_pass;                 /* runs the pass of this number, then reports an engine error */
    int fail_mask;                 /* the mask of this number fails with BOUGH_ELIMIT */
    const float *logits;           /* if set, every pass gives these */
} spy;

/* Replaces `model`, which it takes over, and `tree`. The options need no size, and get one thread
 * unless they say. */
void rig_open(bough_model *opened, bough_tree_options options);
void rig_close(void);

/* For a test that makes `tree` itself, many times over on one model. */
void rig_free_tree(void);

#define OPEN(kind, ...) rig_open(tiny_model(kind), (bough_tree_options){.size = 0, __VA_ARGS__})
#define OPEN_WITH_TEXT(kind, ...)                                                                  \
    rig_open(tiny_model_with_text(kind), (bough_tree_options){.size = 0, __VA_ARGS__})

/* Runs the tests, and closes the last tree. */
#define RUN(tests) (cmocka_run_group_tests(tests, NULL, rig_teardown))
int rig_teardown(void **state);

/* TINY_CONTEXT tokens that depend on `salt`. Valid for the whole run. */
const bough_token *words(int salt);

/* Random embedding rows, one after the other. ROW(i) names row i among tokens. */
enum { N_ROWS = 64 };
#define ROW(i) (-2 - (bough_token)(i))
const float *row_of(bough_token name);

bough_sampling seeded(uint64_t seed);

/* A root with seed 1 that has read the first n of words(0). */
bough_branch prompt(size_t n);
bough_branch fork_of(bough_branch parent);

void read_on(bough_branch branch, const bough_token *tokens, size_t n);

/* `n` steps of generation. `tokens` may be NULL. */
void generate(bough_branch branch, size_t n, bough_token *tokens);

bough_token sample_of(bough_branch branch);

/* Sets a bias of the entries, each written {token, value}. */
#define BIAS(branch, ...)                                                                          \
    assert_ok(bough_branch_set_bias(tree, branch, (const bough_bias_entry[]){__VA_ARGS__},         \
                                    COUNT_OF(((bough_bias_entry[]){__VA_ARGS__}))))

bough_branch_info info_of(bough_branch branch);
bough_metrics metrics_of(bough_branch branch);
bough_boundary boundary_of(bough_branch branch);
bough_tree_info pressure(void);
const float *logits_of(bough_branch branch);

bough_token token_for(const char *spelling);

/* Accepts the tokens with these spellings. */
#define ACCEPT(branch, ...) accept_all(branch, (const char *[]){__VA_ARGS__, NULL})
void accept_all(bough_branch branch, const char *const *spellings);

void set_gbnf(bough_branch branch, const char *text);

/* The options need no size. */
void set_tracker(bough_branch branch, bough_tracker_options options);

/* prompt(1) under a GBNF grammar. */
bough_branch prompt_under(const char *gbnf);

/* The text from token `first` on, control tokens included; valid until the next call on the tree.
 */
const char *text_from(bough_branch branch, size_t first);

/* Generates up to the end token, and gives the text after a prompt of one token. */
const char *finish(bough_branch branch);

/* The spellings of the tokens that the grammar allows, in order of id and each followed by '|'. */
const char *allowed_by(bough_branch branch);

/* llama_decode() without the spy. */
struct llama_context;
struct llama_batch;
int32_t __real_llama_decode(struct llama_context *context, struct llama_batch batch);

/* Stock llama.cpp's logits after these tokens and rows, from an empty cache. Valid until the next
 * call. */
const float *fresh_logits(const bough_token *tokens, size_t n, int32_t start_position);

double logprob_in(const float *logits, bough_token token);
bough_token best_in(const float *logits);

/* The largest difference between two rows of logits. */
float distance(const float *a, const float *b);
void expect_logits(const float *got, const float *expected);

/* The branch's logits are those of a fresh run of its tokens. */
void expect_fresh(bough_branch branch);

/* A hash of all that can be read of a branch, to show that nothing changed; and the same with the
 * pressure. */
uint64_t branch_print(bough_branch branch);
uint64_t fingerprint(bough_branch branch);

/* The tree's count of used cells is llama.cpp's own. */
void expect_engine_agrees(void);

/* The engine can fill every cell that the tree calls free. Needs a free sequence. */
void expect_free_cells_usable(void);

#endif
