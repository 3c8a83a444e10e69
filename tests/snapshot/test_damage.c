/* Snapshots that are cut, changed, foreign or from the future, and loads that run out of memory. */
#include "engine/model.h"
#include "snapshot/format.h"
#include "snapshot/grove.h"
#include "support/real_model.h"

#include <stdlib.h>
#include <string.h>

static struct bytes grove_bytes(enum tiny_kind kind, int32_t n_sequences)
{
    bough_branch branches[N_GROVE];
    OPEN_WITH_TEXT(kind, .n_sequences = 16, .n_cells = 256, .checkpoint_interval = 8);
    grow_grove(branches);
    track_grove(branches);
    struct bytes saved = save_bytes(0);
    OPEN_WITH_TEXT(kind, .n_sequences = n_sequences, .n_cells = 256);
    return saved;
}

static bough_status try_open(struct bytes bytes)
{
    bough_snapshot *snapshot = NULL;
    bough_status status = bough_snapshot_open_memory(bytes.at, bytes.n, &snapshot);
    bough_snapshot_free(snapshot);
    return status;
}

TEST(b27_a_cut_or_foreign_snapshot_changes_nothing)
{
    struct bytes saved[N_TINY_KINDS];
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) saved[kind] = grove_bytes(kind, 1);
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN_WITH_TEXT(kind, .n_sequences = 2);
        bough_branch live = prompt(10), loaded[N_GROVE];
        uint64_t before = fingerprint(live);
        int n_calls = spy.n_passes + spy.n_copies;
        assert_fails(try_load((struct bytes){saved[kind].at, saved[kind].n / 2}, loaded),
                     BOUGH_EFORMAT, "the buffer is truncated");
        for (enum tiny_kind other = 0; other < N_TINY_KINDS; other++)
            if (other != kind)
                assert_fails(try_load(saved[other], loaded), BOUGH_EINVAL,
                             "cannot load the buffer: it comes from a different model");
        assert_int_equal(spy.n_passes + spy.n_copies, n_calls);
        assert_int_equal(fingerprint(live), before);
        assert_ok(bough_branch_decode(tree, live, 3));
        expect_fresh(live);
    }
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) bough_free(saved[kind].at);
}

TEST(every_cut_and_every_flipped_bit_is_named)
{
    OPEN_WITH_TEXT(TINY_HYBRID_SLIDING, .n_sequences = 1);
    generate(prompt_under(LETTERS), 2, NULL);
    struct bytes saved = save_bytes(0);
    for (size_t n = 0; n < saved.n; n++) {
        struct bytes cut = copy_bytes((struct bytes){saved.at, n}, 0);
        assert_fails(try_open(cut), BOUGH_EFORMAT, "truncated");
        free(cut.at);
    }
    for (size_t bit = 0; bit < 8 * saved.n; bit++) {
        saved.at[bit / 8] ^= 1 << bit % 8;
        assert_fails(try_open(saved), BOUGH_EFORMAT, "checksum");
        saved.at[bit / 8] ^= 1 << bit % 8;
    }
    assert_ok(try_open(saved));
    struct bytes longer = copy_bytes(saved, 1);
    assert_fails(try_open(longer), BOUGH_EFORMAT, "malformed");
    free(longer.at);
    bough_free(saved.at);

    char text[] = "GGUF, or any text that is longer than a head";
    assert_fails(try_open((struct bytes){(uint8_t *)text, 4}), BOUGH_EFORMAT, "not a snapshot");
    assert_fails(try_open((struct bytes){(uint8_t *)text, sizeof text}), BOUGH_EFORMAT,
                 "not a snapshot");
}

static bough_status try_with_section(struct bytes saved, struct section_head head)
{
    bough_branch branches[N_GROVE];
    struct bytes grown = copy_bytes(saved, sizeof head + 3);
    memcpy(grown.at + saved.n - 8, &head, sizeof head);
    reseal(grown);
    bough_status status = try_load(grown, branches);
    free(grown.at);
    return status;
}

TEST(the_format_can_grow)
{
    struct bytes saved = grove_bytes(TINY_PLAIN, 2);
    assert_ok(try_with_section(saved, (struct section_head){{"NEXT"}, 0, 3}));
    assert_fails(try_with_section(saved, (struct section_head){{"TRA\033"}, SECTION_REQUIRED, 3}),
                 BOUGH_EUNSUPPORTED, "a later version of bough, for its section TRA?");
    assert_fails(try_with_section(saved, (struct section_head){{"NOTE"}, 0, 3}), BOUGH_EFORMAT,
                 "section NOTE twice");
    assert_fails(try_with_section(saved, (struct section_head){{"NEXT"}, 0, UINT64_MAX}),
                 BOUGH_EFORMAT, "past the end");
    saved.at[offsetof(struct file_head, version)] = 2;
    reseal(saved);
    assert_fails(try_open(saved), BOUGH_EUNSUPPORTED, "the buffer has format version 2");
    bough_free(saved.at);
}

/* ---- Right checksums over wrong contents ------------------------------------------------- */

struct change {
    const char *tag;
    size_t offset;
    int32_t value;
    const char *cause;
};

#define NODE(number, field)                                                                        \
    "NODE", ((number)-1) * sizeof(struct node_record) + offsetof(struct node_record, field)
#define BRANCH(index, field)                                                                       \
    "BRCH", (index) * sizeof(struct branch_record) + offsetof(struct branch_record, field)

static uint32_t word_in(struct bytes bytes, const char *tag, size_t offset)
{
    uint32_t word;
    memcpy(&word, section_of(bytes, tag) + offset, sizeof word);
    return word;
}

TEST(what_would_mislead_the_tree_is_malformed)
{
    struct bytes saved = grove_bytes(TINY_HYBRID_SLIDING, 2);
    const int32_t row = (int32_t)word_in(saved, BRANCH(PICTURE, tip)) - 4; /* the first of three */
    const int32_t lettered = (int32_t)word_in(saved, BRANCH(LETTERED, tip));
    const int32_t dropped = (int32_t)word_in(saved, BRANCH(FORGETFUL, logits));
    const int32_t token = (int32_t)word_in(saved, NODE(1, token));
    const size_t last_track =
        saved.n - 8 - sizeof(struct track_record) - (size_t)(section_of(saved, "TRAK") - saved.at);
    const struct change changes[] = {
        {"MODL", offsetof(struct model_record, n_context), 15, "outside the model's context"},
        {"MODL", sizeof(struct model_record) + 4, 033, "not plain text"},
        {"TEXT", 0, INT32_MAX, "ends too soon"},
        {"GRAM", 4 + offsetof(struct grammar_record, n_tokens), INT32_MAX, "too many triggers"},
        {"BIAS", 8, TINY_VOCAB, "not in the vocabulary"},
        {"BIAS", 12, 0x7FC00000, "NaN"},
        {NODE(5, parent), 5, "its parent does not come before it"},
        {NODE(5, parent), 3, "its position does not follow"},
        {NODE(5, token), TINY_VOCAB, "has no bytes"},
        {NODE(5, flags), 0, "no cell, and cannot be decoded again"},
        {NODE(5, before.grammar), 9, "no such grammar"},
        {NODE(5, before.flags), PLACE_GOES_ON, "goes on from another"},
        {NODE(row + 1, token), token, "a token is in a block"},
        {NODE(row + 1, flags), NODE_HAS_CELL, "ends a block, and has no lasting checkpoint"},
        {NODE(lettered, flags), NODE_ACCEPTED | NODE_HAS_CELL, "is pending and has a cell"},
        {NODE(lettered, token), token, "the grammar does not allow token"},
        {BRANCH(PICTURE, parent), LETTERED + 1, "depth-first order"},
        {BRANCH(PICTURE, tip), row, "ends inside a block"},
        {BRANCH(PICTURE, n_pending), 1, "a pending token is not accepted"},
        {BRANCH(GLIMPSE, logits), dropped, "dropped, and follow no token"},
        {BRANCH(LETTERED, logits), 1, "logits and pending tokens"},
        {BRANCH(LETTERED, start_position), 1, "not at its start position"},
        {BRANCH(LETTERED, top_k), -1, "top_k"},
        {BRANCH(LETTERED, bias), 2, "no such bias"},
        {BRANCH(FORGETFUL, tip), 12, "no branch has node"},
        {"CKPT", 0, row, "inside a block"},
        {"TRAK", 0, INT32_MAX, "ends too soon"},
        {"TRAK", 4 + offsetof(struct tracker_record, unit), BOUGH_UNIT_CUSTOM, "is no unit"},
        {"TRAK", 4 + offsetof(struct tracker_record, n_stops), 257, "too many stop strings"},
        {"TRAK", 4 + 2 * sizeof(struct tracker_record), 0, "stop string 0 is empty"},
        {"TRAK", last_track + offsetof(struct track_record, tracker), 4, "no such tracker"},
        {"TRAK", last_track + offsetof(struct track_record, tracker), 3, "goes on from another"},
        {"TRAK", last_track + offsetof(struct track_record, first), 0, "goes on from another"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        bough_branch branches[N_GROVE];
        struct bytes changed = copy_bytes(saved, 0);
        memcpy(section_of(changed, changes[i].tag) + changes[i].offset, &changes[i].value, 4);
        reseal(changed);
        assert_fails(try_load(changed, branches), BOUGH_EFORMAT, changes[i].cause);
        assert_non_null(strstr(bough_last_error(), "malformed"));
        assert_int_equal(pressure().n_branches + pressure().n_parked_bytes, 0);
        free(changed.at);
    }
    bough_free(saved.at);
}

/* A short, seeded run of what the fuzzer does at length. */
TEST(small_changes_are_refused_or_harmless)
{
    struct rng rng = rng_start(1);
    const enum tiny_kind kinds[] = {TINY_MROPE, TINY_HYBRID_SLIDING};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        struct bytes saved = grove_bytes(kinds[k], 3);
        int first = (int)(section_of(saved, "NODE") - saved.at);
        int n_words = ((int)(section_of(saved, "CELL") - saved.at) - first) / 4;
        int tracks = (int)(section_of(saved, "TRAK") - saved.at);
        int n_loaded = 0, n_refused = 0;
        while (n_loaded < 50 || n_refused < 50) {
            struct bytes changed = copy_bytes(saved, 0);
            for (int n = rng_int(&rng, 1, 3); n > 0; n--)
                changed.at[first + 4 * rng_int(&rng, 0, n_words)] += rng_int(&rng, -4, 4);
            if (rng_int(&rng, 0, 1)) changed.at[rng_int(&rng, tracks, (int)saved.n - 9)] ^= 1;
            reseal(changed);
            bough_snapshot *snapshot = NULL;
            bool opened = bough_snapshot_open_memory(changed.at, changed.n, &snapshot) == BOUGH_OK;
            ++*(opened && exercise(snapshot, rng_next(&rng)) ? &n_loaded : &n_refused);
            bough_snapshot_free(snapshot);
            free(changed.at);
        }
        bough_free(saved.at);
    }
}

/* ---- Failures ---------------------------------------------------------------------------- */

TEST(a_failed_first_pass_fails_the_load)
{
    bough_branch branches[N_GROVE];
    struct bytes saved = grove_bytes(TINY_HYBRID, 2);
    spy.fail_pass = 1;
    assert_fails(try_load(saved, branches), BOUGH_EENGINE, "cannot load the buffer");
    assert_int_equal(pressure().n_branches, 0);
    assert_ok(try_load(saved, branches));
    expect_engine_agrees();
    expect_fresh(branches[FORGETFUL]);
    bough_free(saved.at);
}

TEST(a_bias_has_to_fit_the_tree)
{
    enum { N = 1025 };
    static bough_bias_entry entries[N];
    for (bough_token i = 0; i < N; i++) entries[i] = (bough_bias_entry){i, 1};
    rig_open(real_model_load("q8_0", false),
             (bough_tree_options){.n_cells = 256, .n_sequences = 1, .max_bias_entries = N});
    bough_branch root = prompt(0);
    assert_ok(bough_branch_set_bias(tree, root, entries, N));
    struct bytes saved = save_bytes(0);
    assert_ok(try_load(saved, &root));
    rig_open(bough_model_retain(model), (bough_tree_options){.n_cells = 256, .n_sequences = 1});
    assert_fails(try_load(saved, &root), BOUGH_ELIMIT,
                 "1025 entries, and the tree's max_bias_entries");
    bough_free(saved.at);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b27_a_cut_or_foreign_snapshot_changes_nothing),
        cmocka_unit_test(every_cut_and_every_flipped_bit_is_named),
        cmocka_unit_test(the_format_can_grow),
        cmocka_unit_test(what_would_mislead_the_tree_is_malformed),
        cmocka_unit_test(small_changes_are_refused_or_harmless),
        cmocka_unit_test(a_failed_first_pass_fails_the_load),
        cmocka_unit_test(a_bias_has_to_fit_the_tree),
    };
    return RUN(tests);
}
