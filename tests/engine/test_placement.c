/* D9, and D7's limit: every combination of the traits against every kind of stream. */
#include "base/util.h"
#include "engine/placement.h"
#include "support/test.h"

enum { MICROBATCH = 64, N_STREAMS = 9 };

static const struct stream_shape streams[N_STREAMS] = {
    {0, 0},    /* empty */
    {64, 0},   /* causal, and fills a pass */
    {65, 0},   /* causal, and one too many */
    {64, 64},  /* a non-causal block alone */
    {65, 65},  /* likewise, and one too many */
    {64, 16},  /* a block among tokens, all within a pass */
    {200, 64}, /* a block that fits, in a stream that does not */
    {200, 65}, /* a block that does not */
    {64, 63},  /* a block and one token */
};

/* A letter for each stream: by Segment, Whole, too Large or Mixed. */
static const struct {
    struct traits traits;
    const char *readings;
} table[] = {
    {{.keeps_memory = true, .causal = true, .pooled = false}, "SSSSLSSLS"},
    {{.keeps_memory = true, .causal = true, .pooled = true}, "WWLWLMMMM"},
    {{.keeps_memory = true, .causal = false, .pooled = false}, "WWLWLWLLW"},
    {{.keeps_memory = true, .causal = false, .pooled = true}, "WWLWLWLLW"},
    {{.keeps_memory = false, .causal = true, .pooled = false}, "WWLWLWLLW"},
    {{.keeps_memory = false, .causal = true, .pooled = true}, "WWLWLWLLW"},
    {{.keeps_memory = false, .causal = false, .pooled = false}, "WWLWLWLLW"},
    {{.keeps_memory = false, .causal = false, .pooled = true}, "WWLWLWLLW"},
};

TEST(d9_every_combination)
{
    const char letters[] = {
        [READ_BY_SEGMENT] = 'S', [READ_WHOLE] = 'W', [REFUSE_SIZE] = 'L', [REFUSE_MIXED] = 'M'};
    for (size_t row = 0; row < COUNT_OF(table); row++)
        for (size_t i = 0; i < N_STREAMS; i++) {
            struct placement got = placement_choose(table[row].traits, streams[i], MICROBATCH);
            char expected = table[row].readings[i];
            CHECK(letters[got.reading] == expected, "row %zu, stream %zu: %c, not %c", row, i,
                  letters[got.reading], expected);
            assert_int_equal(got.n_needed,
                             row == 0 ? streams[i].max_bidirectional : streams[i].n_cells);
            assert_int_equal(placement_check(table[row].traits, streams[i], MICROBATCH),
                             expected == 'L'   ? BOUGH_ELIMIT
                             : expected == 'M' ? BOUGH_EUNSUPPORTED
                                               : BOUGH_OK);
        }
}

TEST(d7_a_refusal_gives_both_sizes)
{
    assert_fails(placement_check(table[0].traits, streams[7], MICROBATCH), BOUGH_ELIMIT,
                 "non-causal block of 65 rows has to fit one pass, and the micro-batch is 64");
    assert_fails(placement_check(table[7].traits, streams[7], MICROBATCH), BOUGH_ELIMIT,
                 "stream of 200 cells has to fit one pass, and the micro-batch is 64");
    assert_fails(placement_check(table[1].traits, streams[5], MICROBATCH), BOUGH_EUNSUPPORTED,
                 "block of 16 rows cannot share");
}

TEST(a_stream_is_measured_from_its_segments)
{
    const bough_token token = 0;
    const float row = 0;
    const bough_segment segments[] = {
        {.tokens = &token, .n = 30, .non_causal = true}, /* the flag is for rows */
        {.rows = &row, .n = 9, .non_causal = true},      {.rows = &row, .n = 20},
        {.rows = &row, .n = 4, .non_causal = true},      {.tokens = &token, .n = SIZE_MAX},
    };
    struct stream_shape stream = stream_measure(segments, 4);
    assert_int_equal(stream.n_cells, 63);
    assert_int_equal(stream.max_bidirectional, 9);
    assert_true(stream_measure(segments, 5).n_cells == SIZE_MAX);
    assert_int_equal(stream_measure(NULL, 0).n_cells, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(d9_every_combination),
        cmocka_unit_test(d7_a_refusal_gives_both_sizes),
        cmocka_unit_test(a_stream_is_measured_from_its_segments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
