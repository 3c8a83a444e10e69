#include "snapshot/grove.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void set_grammar(bough_branch branch, bough_grammar_kind kind, const char *text,
                        const bough_grammar_options *options)
{
    assert_ok(bough_branch_set_grammar_text(tree, branch, kind, text, strlen(text), options));
}

static void grow_lettered(bough_branch *branches)
{
    bough_branch lettered = branches[LETTERED] = fork_of(branches[TRUNK]);
    bough_sampling sampling = seeded(7);
    sampling.repeat_penalty = 1.5F;
    sampling.frequency_penalty = 0.25F;
    sampling.presence_penalty = 0.125F;
    sampling.penalty_window = 9;
    sampling.top_k = 30;
    sampling.typical_p = 0.99F;
    sampling.top_p = 0.98F;
    sampling.min_p = 0.01F;
    sampling.temperature = 1.25F;
    sampling.ignore_end = true;
    assert_ok(bough_branch_set_sampling(tree, lettered, &sampling));
    BIAS(lettered, {token_for("a"), -INFINITY}, {token_for("7"), 1.5F});
    set_gbnf(lettered, LETTERS);
    generate(lettered, 5, NULL);

    bough_branch unmasked = branches[UNMASKED] = fork_of(lettered);
    assert_ok(bough_branch_set_grammar_order(tree, unmasked, BOUGH_SAMPLE_FIRST));
    generate(unmasked, 2, NULL);
    assert_ok(bough_tree_flush(tree, &unmasked, 1));

    bough_branch switched = branches[SWITCHED] = fork_of(lettered);
    set_grammar(switched, BOUGH_GRAMMAR_REGEX, "x[0-9]y[0-9]{9}", NULL);
    generate(switched, 3, NULL);
    assert_ok(bough_branch_set_grammar(tree, switched, NULL));
    generate(switched, 2, NULL);
    generate(lettered, 2, NULL);
}

static void grow_rows(bough_branch *branches)
{
    const bough_segment stream[] = {{.rows = row_of(ROW(0)), .n = 3, .width = TINY_WIDTH},
                                    {.tokens = words(1), .n = 2},
                                    {.rows = row_of(ROW(3)), .n = 2, .width = TINY_WIDTH}};
    branches[PICTURE] = fork_of(branches[TRUNK]);
    assert_ok(bough_branch_place(tree, branches[PICTURE], stream, 2, 0, NULL, 0));
    branches[GLIMPSE] = fork_of(branches[PICTURE]);
    assert_ok(bough_branch_place(tree, branches[GLIMPSE], stream + 2, 1, 0, NULL, 0));
}

static void grow_lazy(bough_branch lazy)
{
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.trigger_patterns = (const char *[]){"@run", "@[0-9]"};
    options.n_trigger_patterns = 2;
    options.trigger_tokens = (bough_token[]){token_for("<tool>")};
    options.n_trigger_tokens = 1;
    options.after_trigger = options.lenient = true;
    options.max_blanks = 0;
    set_grammar(lazy, BOUGH_GRAMMAR_SCHEMA, "{\"enum\": [[1, 2], [3]]}", &options);
    ACCEPT(lazy, "\xE6", "\x9C", "\xA8", "<|mark|>", "@ru");
}

void grow_grove(bough_branch *branches)
{
    bough_branch trunk = branches[TRUNK] = prompt(TRUNK_TOKENS);
    grow_lettered(branches);

    float logits[TINY_VOCAB];
    for (int i = 0; i < TINY_VOCAB; i++) logits[i] = (float)(i % 5);
    branches[EDITED] = fork_of(trunk);
    assert_ok(bough_branch_set_logits(tree, branches[EDITED], logits, TINY_VOCAB));
    branches[EDITED_TOO] = fork_of(branches[EDITED]);
    grow_rows(branches);

    branches[FORGETFUL] = fork_of(trunk);
    assert_ok(bough_branch_prefill(tree, branches[FORGETFUL], words(2), 2, 0));
    assert_ok(bough_branch_drop_logits(tree, branches[FORGETFUL]));
    grow_lazy(branches[LAZY] = fork_of(trunk));
    set_gbnf(branches[RELETTERED] = fork_of(trunk), LETTERS);
    generate(branches[RELETTERED], 1, NULL);

    const bough_sampling sampling = seeded(UINT64_MAX);
    const bough_root_options options = {sizeof options, &sampling, .start_position = 5};
    assert_ok(bough_branch_create(tree, &options, &branches[SAPLING]));
    ACCEPT(branches[SAPLING], "ok");
}

void track_grove(const bough_branch *branches)
{
    const char *stops[] = {"he c", "the!"};
    bough_tracker_options options = {.stops = stops, .n_stops = 2, .unit = BOUGH_UNIT_LINE};
    set_tracker(branches[SWITCHED], options);
    ACCEPT(branches[SWITCHED], " the", " cat", "\n");
    assert_ok(bough_branch_set_tracker(tree, branches[SWITCHED], NULL));
    ACCEPT(branches[SWITCHED], "b");
    set_tracker(branches[EDITED], (bough_tracker_options){.unit = BOUGH_UNIT_PARAGRAPH});
    options.unit = BOUGH_UNIT_SENTENCE;
    set_tracker(branches[SAPLING], options);
    ACCEPT(branches[SAPLING], "ok", "?", " the");
}

/* ---- Bytes ------------------------------------------------------------------------------- */

struct bytes save_bytes(bough_branch top)
{
    const bough_save_options options = {sizeof options, top, "a note", 6};
    void *bytes;
    size_t n_bytes;
    assert_ok(bough_tree_save_memory(tree, &options, &bytes, &n_bytes));
    return (struct bytes){bytes, n_bytes};
}

bough_snapshot *open_bytes(struct bytes bytes)
{
    bough_snapshot *snapshot;
    assert_ok(bough_snapshot_open_memory(bytes.at, bytes.n, &snapshot));
    return snapshot;
}

bough_snapshot_info summary_of(const bough_snapshot *snapshot)
{
    bough_snapshot_info info;
    assert_ok(bough_snapshot_get_info(snapshot, &info, sizeof info));
    return info;
}

bough_status try_load(struct bytes bytes, bough_branch *branches)
{
    bough_snapshot *snapshot = NULL;
    bough_status status = bough_snapshot_open_memory(bytes.at, bytes.n, &snapshot);
    if (status == BOUGH_OK) status = bough_tree_load(tree, snapshot, branches);
    bough_snapshot_free(snapshot);
    return status;
}

struct bytes copy_bytes(struct bytes bytes, size_t n_more)
{
    struct bytes copy = {calloc(MAX(bytes.n + n_more, 1), 1), bytes.n + n_more};
    CHECK(copy.at, "no memory");
    memcpy(copy.at, bytes.at, bytes.n);
    return copy;
}

static void write_u64(uint8_t *at, uint64_t value)
{
    for (int i = 0; i < 8; i++) at[i] = (uint8_t)(value >> 8 * i);
}

void reseal(struct bytes bytes)
{
    write_u64(bytes.at + 16, bytes.n);
    write_u64(bytes.at + 24, XXH3_64bits(bytes.at, 24));
    write_u64(bytes.at + bytes.n - 8, XXH3_64bits(bytes.at, bytes.n - 8));
}

uint8_t *section_of(struct bytes bytes, const char *tag)
{
    uint8_t *head = bytes.at + 32;
    for (uint64_t n_bytes; memcmp(head, tag, 4) != 0; head += 16 + n_bytes) {
        memcpy(&n_bytes, head + 8, sizeof n_bytes);
        CHECK(head + 16 + n_bytes < bytes.at + bytes.n - 8, "there is no section %s", tag);
    }
    return head + 16;
}

/* ---- Snapshots that may hold anything ---------------------------------------------------- */

static void read_branch(bough_snapshot *snapshot, size_t index)
{
    bough_snapshot_branch branch;
    bough_metrics metrics;
    const char *text;
    size_t n_bytes;
    assert_ok(bough_snapshot_get_branch(snapshot, index, &branch, sizeof branch));
    assert_ok(bough_snapshot_get_metrics(snapshot, index, &metrics, sizeof metrics));
    assert_ok(bough_snapshot_get_text(snapshot, index, &(bough_text_cursor){branch.n_inherited, 0},
                                      BOUGH_TEXT_FINAL, &text, &n_bytes));
}

static void use_branch(bough_branch branch)
{
    bough_token token;
    for (int round = 0; round < 2; round++) {
        bough_status status = bough_tree_generate(tree, &branch, 1, &token);
        if (status != BOUGH_EENGINE) status = bough_tree_flush(tree, &branch, 1);
        CHECK(status != BOUGH_EENGINE, "llama.cpp saw something wrong: %s", bough_last_error());
        const char *text;
        bough_text_cursor cursor = boundary_of(branch).unit_end;
        assert_ok(
            bough_branch_get_text(tree, branch, &cursor, BOUGH_TEXT_STOP, &text, &(size_t){0}));
        bough_branch_rewind(tree, branch, info_of(branch).n_tokens * 3 / 4);
    }
}

bool exercise(bough_snapshot *snapshot, size_t choice)
{
    size_t n = summary_of(snapshot).n_branches;
    for (size_t i = 0; i < n; i++) read_branch(snapshot, i);
    bough_branch *branches = calloc(n + 1, sizeof *branches);
    CHECK(branches, "no memory");
    bool loaded = bough_tree_load(tree, snapshot, branches) == BOUGH_OK;
    if (loaded) {
        if (n > 0) use_branch(branches[choice % n]);
        struct bytes again = save_bytes(0);
        bough_snapshot_free(open_bytes(again));
        bough_free(again.at);
        while (n-- > 0) assert_ok(bough_branch_prune(tree, branches[n]));
    }
    free(branches);
    const bough_tree_info left = pressure();
    assert_int_equal(left.n_branches + left.n_parked_bytes + (size_t)left.n_cells_used, 0);
    return loaded;
}
