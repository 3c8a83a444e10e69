/* T10 and S9: trackers in snapshots. */
#include "snapshot/grove.h"

#include <string.h>

static void describe(bough_branch branch, size_t found[9])
{
    const bough_boundary b = boundary_of(branch);
    const size_t fields[] = {b.has_tracker ? 1 + b.unit : 0,
                             b.n_units,
                             b.at_unit_end,
                             b.unit_end.token,
                             b.unit_end.byte,
                             b.stopped,
                             b.stop,
                             b.stop_start.token,
                             b.stop_start.byte};
    memcpy(found, fields, sizeof fields);
}

static void expect_same_boundary(bough_branch a, bough_branch b)
{
    size_t ours[9], theirs[9];
    describe(a, ours);
    describe(b, theirs);
    assert_memory_equal(ours, theirs, sizeof ours);
}

TEST(a_tracker_goes_on_and_can_be_rewound_to_any_token)
{
    bough_branch branches[N_GROVE], loaded[N_GROVE];
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    grow_grove(branches);
    track_grove(branches);
    struct bytes saved = save_bytes(0);
    assert_ok(try_load(saved, loaded));
    bough_free(saved.at);
    ACCEPT(branches[SAPLING], "!");
    ACCEPT(loaded[SAPLING], "!");
    assert_true(boundary_of(loaded[SAPLING]).stopped && boundary_of(loaded[SAPLING]).n_units == 1);
    const size_t tracked[] = {SAPLING, SWITCHED, EDITED};
    for (size_t i = 0; i < COUNT_OF(tracked); i++) {
        bough_branch a = branches[tracked[i]], b = loaded[tracked[i]];
        for (size_t n = info_of(a).n_tokens + 1; n-- > 0;) {
            assert_ok(bough_branch_rewind(tree, a, n));
            assert_ok(bough_branch_rewind(tree, b, n));
            expect_same_boundary(a, b);
        }
        assert_false(boundary_of(b).has_tracker);
    }
}

static ptrdiff_t every_token(void *state, const char *bytes, size_t n_bytes, void *user)
{
    (void)state, (void)bytes, (void)user;
    return (ptrdiff_t)n_bytes;
}

static void count_warning(bough_log_level level, const char *line, void *count)
{
    *(int *)count += level == BOUGH_LOG_WARNING && strstr(line, "keeps only its stop strings");
}

TEST(a_custom_tracker_keeps_its_stop_strings_with_a_warning)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(0), loaded;
    set_tracker(root, (bough_tracker_options){.stops = (const char *[]){"xy"},
                                              .n_stops = 1,
                                              .unit = BOUGH_UNIT_CUSTOM,
                                              .find_unit = every_token});
    ACCEPT(root, "x");
    int n_warnings = 0;
    bough_set_log(count_warning, &n_warnings);
    struct bytes saved = save_bytes(0);
    bough_set_log(NULL, NULL);
    assert_int_equal(n_warnings, 1);
    assert_ok(try_load(saved, &loaded));
    bough_free(saved.at);
    ACCEPT(loaded, "y");
    const bough_boundary boundary = boundary_of(loaded);
    assert_true(boundary.stopped && boundary.unit == BOUGH_UNIT_NONE && boundary.n_units == 0);
}

/* So a release that knows no trackers can read it. */
TEST(a_snapshot_without_a_tracker_has_no_section_for_them)
{
    bough_branch branches[N_GROVE];
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    grow_grove(branches);
    track_grove(branches);
    struct bytes with = save_bytes(branches[SAPLING]), without = save_bytes(branches[PICTURE]);
    assert_non_null(memmem(with.at, with.n, "TRAK", 4));
    assert_null(memmem(without.at, without.n, "TRAK", 4));
    bough_free(with.at);
    bough_free(without.at);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tracker_goes_on_and_can_be_rewound_to_any_token),
        cmocka_unit_test(a_custom_tracker_keeps_its_stop_strings_with_a_warning),
        cmocka_unit_test(a_snapshot_without_a_tracker_has_no_section_for_them),
    };
    return RUN(tests);
}
