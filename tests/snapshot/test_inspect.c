/* Reading a snapshot without a model, and the file that every later release has to open. */
#include "snapshot/grove.h"

#include <math.h>
#include <string.h>

static bough_snapshot_branch branch_at(const bough_snapshot *snapshot, size_t index)
{
    bough_snapshot_branch branch;
    assert_ok(bough_snapshot_get_branch(snapshot, index, &branch, sizeof branch));
    return branch;
}

static const char *text_at(bough_snapshot *snapshot, size_t index, size_t first, unsigned flags)
{
    const char *text;
    size_t n_bytes;
    assert_ok(bough_snapshot_get_text(snapshot, index, &(bough_text_cursor){first, 0},
                                      flags | BOUGH_TEXT_FINAL, &text, &n_bytes));
    return text;
}

static void expect_as_live(bough_snapshot *snapshot, size_t index, const bough_branch *branches)
{
    const bough_snapshot_branch saved = branch_at(snapshot, index);
    const bough_branch_info live = info_of(branches[index]);
    assert_int_equal(saved.parent == BOUGH_NO_PARENT ? 0 : branches[saved.parent], live.parent);
    assert_int_equal(saved.n_children, live.n_children);
    assert_int_equal(saved.n_tokens, live.n_tokens);
    assert_int_equal(saved.n_pending, live.n_pending);
    assert_int_equal(saved.position, live.position);
    assert_int_equal(saved.fork_head, live.fork_head);
    assert_int_equal(saved.n_inherited, live.fork_head);
    assert_int_equal(saved.has_logits, live.has_logits && !live.logits_dropped);
    assert_int_equal(saved.logits_edited, live.logits_edited);
    assert_int_equal(saved.has_grammar, live.has_grammar);
    assert_int_equal(saved.grammar_order, live.grammar_order);

    bough_metrics metrics, live_metrics = metrics_of(branches[index]);
    assert_ok(bough_snapshot_get_metrics(snapshot, index, &metrics, sizeof metrics));
    assert_memory_equal(&metrics, &live_metrics, sizeof metrics);
    const bough_token *tokens, *live_tokens;
    size_t n;
    assert_ok(bough_branch_get_tokens(tree, branches[index], 0, &live_tokens, &n));
    assert_ok(bough_snapshot_get_tokens(snapshot, index, 0, &tokens, &n));
    assert_memory_equal(tokens, live_tokens, live.n_tokens * sizeof *tokens);
    assert_string_equal(text_at(snapshot, index, 0, BOUGH_TEXT_CONTROL),
                        text_from(branches[index], 0));
}

TEST(it_shows_what_the_live_tree_shows)
{
    bough_branch branches[N_GROVE];
    OPEN_WITH_TEXT(TINY_PLAIN, .cache_type = BOUGH_CACHE_Q8_0);
    grow_grove(branches);
    struct bytes saved = save_bytes(0);
    bough_snapshot *snapshot = open_bytes(saved);
    for (size_t i = 0; i < N_GROVE; i++) expect_as_live(snapshot, i, branches);
    const bough_snapshot_info info = summary_of(snapshot);
    assert_int_equal(info.n_bytes, saved.n);
    assert_int_equal(info.cache_type, BOUGH_CACHE_Q8_0);
    assert_int_equal(info.n_cells, pressure().n_cells_used);
    assert_null(info.vocab_map);

    const bough_token *tokens;
    size_t n;
    assert_fails(bough_snapshot_get_tokens(snapshot, N_GROVE, 0, &tokens, &n), BOUGH_EINVAL,
                 "index 12 is past the snapshot's 12 branches");
    assert_fails(bough_snapshot_get_tokens(snapshot, SAPLING, 2, &tokens, &n), BOUGH_EINVAL,
                 "past the branch's 1 tokens");
    bough_snapshot_free(snapshot);
    bough_free(saved.at);
}

TEST(the_inherited_tokens_count_from_the_start_position)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root;
    assert_ok(bough_branch_create(
        tree, &(bough_root_options){sizeof(bough_root_options), .start_position = 100}, &root));
    assert_ok(bough_branch_prefill(tree, root, words(0), 7, 0));
    generate(fork_of(root), 4, NULL);
    struct bytes saved = save_bytes(0);
    bough_snapshot *snapshot = open_bytes(saved);
    assert_int_equal(branch_at(snapshot, 0).n_inherited, 0);
    assert_int_equal(branch_at(snapshot, 1).n_inherited, 7);
    assert_int_equal(branch_at(snapshot, 1).fork_head, 107);
    bough_snapshot_free(snapshot);
    bough_free(saved.at);
}

TEST(what_a_parent_took_back_is_its_childs_own)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(9);
    fork_of(root);
    assert_ok(bough_branch_rewind(tree, root, 4));
    read_on(root, words(1), 7);
    struct bytes saved = save_bytes(0);
    bough_snapshot *snapshot = open_bytes(saved);
    assert_true(branch_at(snapshot, 1).fork_head == 9 && branch_at(snapshot, 1).n_inherited == 4);
    bough_snapshot_free(snapshot);
    bough_free(saved.at);
}

TEST(the_note_is_optional_and_bounded)
{
    OPEN(TINY_PLAIN, .n_sequences = 1);
    static char note[BOUGH_MAX_NOTE_BYTES + 1] = "a\0b";
    bough_save_options options;
    bough_save_options_init(&options, sizeof options);
    void *bytes;
    size_t n_bytes;
    for (size_t n = 0; n < sizeof note; n += BOUGH_MAX_NOTE_BYTES) {
        options.note = note;
        options.n_note_bytes = n;
        assert_ok(bough_tree_save_memory(tree, &options, &bytes, &n_bytes));
        bough_snapshot *snapshot = open_bytes((struct bytes){bytes, n_bytes});
        const bough_snapshot_info info = summary_of(snapshot);
        assert_int_equal(info.n_note_bytes, n);
        assert_true(n > 0 ? memcmp(info.note, note, n) == 0 : info.note == NULL);
        bough_snapshot_free(snapshot);
        bough_free(bytes);
    }
    options.n_note_bytes = sizeof note;
    assert_fails(bough_tree_save_memory(tree, &options, &bytes, &n_bytes), BOUGH_ELIMIT, "65537");
    options.note = NULL;
    assert_fails(bough_tree_save_memory(tree, &options, &bytes, &n_bytes), BOUGH_EINVAL, "NULL");
}

/* ---- Version 1 --------------------------------------------------------------------------- */

#define VERSION_1 TEST_DATA "/version1.snapshot"

TEST(version_1_opens)
{
    bough_snapshot *snapshot;
    assert_ok(bough_snapshot_open(VERSION_1, &snapshot));
    const bough_snapshot_info info = summary_of(snapshot);
    assert_int_equal(info.version, 1);
    assert_string_equal(info.architecture, "lfm2");
    assert_int_equal(info.n_vocab, 128);
    assert_int_equal(info.n_branches, 12);
    assert_int_equal(info.n_cells, 12 + 6 + 3 + 5 + 5 + 2 + 2);
    assert_int_equal(info.n_cells_stored, info.n_cells);
    assert_int_equal(info.max_branch_tokens, 12 + 5 + 5);
    assert_int_equal(info.max_bias_entries, 2);
    assert_true(info.n_kept == 127 && info.vocab_map[0] == 1 && info.vocab_map[126] == 127);
    assert_true(info.n_note_bytes == 6 && memcmp(info.note, "a note", 6) == 0);

    char depths[13] = "", youngest[13] = "", grammars[13] = "";
    for (size_t i = 0; i < 12; i++) {
        const bough_snapshot_branch branch = branch_at(snapshot, i);
        depths[i] = (char)('0' + branch.depth);
        youngest[i] = branch.is_youngest ? 'y' : '.';
        grammars[i] = (char)(branch.has_grammar ? "grs"[branch.grammar_kind] : '.');
    }
    assert_string_equal(depths, "012212121110");
    assert_string_equal(youngest, "...y.y.y..yy");
    assert_string_equal(grammars, ".gg......sg.");
    assert_string_equal(text_at(snapshot, LAZY, 12, 0), "木@ru");
    assert_string_equal(text_at(snapshot, LAZY, 13, BOUGH_TEXT_CONTROL), "\uFFFD\uFFFD<|mark|>@ru");
    assert_int_equal(branch_at(snapshot, LETTERED).n_accepted, 7);
    assert_int_equal(branch_at(snapshot, SWITCHED).n_bias_entries, 2);

    bough_sampling sampling;
    assert_ok(bough_snapshot_get_sampling(snapshot, LETTERED, &sampling, sizeof sampling));
    assert_true(sampling.penalty_window == 9 && sampling.repeat_penalty == 1.5F &&
                sampling.frequency_penalty == 0.25F && sampling.presence_penalty == 0.125F);
    assert_true(sampling.top_k == 30 && sampling.typical_p == 0.99F && sampling.top_p == 0.98F &&
                sampling.min_p == 0.01F && sampling.temperature == 1.25F);
    assert_true(sampling.ignore_end && sampling.has_seed && sampling.seed == 7);
    bough_snapshot_free(snapshot);
}

/* This also pins the fingerprint, and the form of cells and states. */
TEST(version_1_loads_and_goes_on)
{
    bough_token map[TINY_VOCAB - 1];
    for (bough_token i = 0; i < TINY_VOCAB - 1; i++) map[i] = i + 1;
    OPEN_WITH_TEXT(TINY_HYBRID_SLIDING, .vocab_map = map, .n_kept = COUNT_OF(map));
    bough_branch branches[12];
    bough_snapshot *snapshot;
    assert_ok(bough_snapshot_open(VERSION_1, &snapshot));
    assert_ok(bough_tree_load(tree, snapshot, branches));
    bough_snapshot_free(snapshot);
    assert_string_equal(allowed_by(branches[RELETTERED]), "0|1|2|3|4|5|6|7|8|9|");

    bough_token read[20] = {[12] = ROW(0), ROW(1), ROW(2), words(1)[0],
                            words(1)[1],   ROW(3), ROW(4), 9};
    memcpy(read, words(0), 12 * sizeof *read);
    assert_ok(bough_branch_decode(tree, branches[GLIMPSE], 9));
    assert_int_equal(pressure().n_replayed, 0);
    float logits[TINY_VOCAB];
    memcpy(logits, logits_of(branches[GLIMPSE]), sizeof logits);
    assert_true(logits[0] == -INFINITY);
    const float *expected = fresh_logits(read, COUNT_OF(read), 0);
    logits[0] = expected[0];
    expect_logits(logits, expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_shows_what_the_live_tree_shows),
        cmocka_unit_test(the_inherited_tokens_count_from_the_start_position),
        cmocka_unit_test(what_a_parent_took_back_is_its_childs_own),
        cmocka_unit_test(the_note_is_optional_and_bounded),
        cmocka_unit_test(version_1_loads_and_goes_on),
        cmocka_unit_test(version_1_opens),
    };
    return RUN(tests);
}
