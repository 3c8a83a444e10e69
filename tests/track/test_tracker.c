/* S9: what a tracker finds in a text, however that is cut into pieces. */
#include "base/util.h"
#include "support/test.h"
#include "track/tracker.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MAX_TEXT = 256 };

static struct rng rng;

static bough_tracker *make(bough_tracker_options options)
{
    bough_tracker *tracker;
    options.size = sizeof options;
    assert_ok(bough_tracker_create(&options, &tracker));
    return tracker;
}

static size_t random_text(char *text, const char *const *parts, size_t n_parts, int length)
{
    char *end = text;
    for (*end = '\0'; length-- > 0;) end = stpcpy(end, parts[rng_int(&rng, 0, (int)n_parts - 1)]);
    return (size_t)(end - text);
}

static size_t random_piece(size_t n_left)
{
    size_t n_bytes = (size_t)rng_int(&rng, 0, 7);
    return MIN(n_bytes, n_left);
}

/* ---- Units ------------------------------------------------------------------------------- */

/* Reads a byte at a time. ends[n] is where the last unit ends that the first n bytes show, or 0. */
static void find_ends(const bough_tracker *tracker, const char *text, size_t *ends)
{
    alignas(max_align_t) char state[BOUGH_MAX_TRACKER_STATE] = {0};
    ends[0] = 0;
    for (size_t n = 1, n_after; text[n - 1]; n++)
        ends[n] = tracker_read_units(tracker, state, &text[n - 1], 1, &n_after) ? n - n_after
                                                                                : ends[n - 1];
}

static void expect_same_in_pieces(const bough_tracker *tracker, const char *text,
                                  const size_t *ends)
{
    alignas(max_align_t) char state[BOUGH_MAX_TRACKER_STATE] = {0};
    for (size_t at = 0, n, n_after; text[at]; at += n) {
        n = random_piece(strlen(text + at));
        bool found = tracker_read_units(tracker, state, text + at, n, &n_after);
        CHECK(found ? at + n - n_after == ends[at + n] && ends[at + n] > ends[at]
                    : ends[at + n] == ends[at],
              "bytes %zu to %zu of '%s'", at, at + n, text);
    }
}

/* `marked` has a | wherever a unit ends. */
static void expect_units(bough_unit unit, const char *marked)
{
    char text[MAX_TEXT] = "", got[MAX_TEXT] = "";
    size_t n_bytes = 0, ends[MAX_TEXT] = {0}, n_written = 0;
    for (const char *at = marked; *at; at++)
        if (*at != '|') text[n_bytes++] = *at;
    bough_tracker *tracker = make((bough_tracker_options){.unit = unit});
    find_ends(tracker, text, ends);
    for (size_t n = 1; n <= n_bytes; n++)
        if (ends[n] != ends[n - 1])
            n_written += (size_t)sprintf(got + n_written, "%.*s|", (int)(ends[n] - ends[n - 1]),
                                         text + ends[n - 1]);
    stpcpy(got + n_written, text + ends[n_bytes]);
    assert_string_equal(got, marked);
    for (int i = 0; i < 20; i++) expect_same_in_pieces(tracker, text, ends);
    bough_tracker_free(tracker);
}

TEST(sentences_end_where_a_reader_would_say)
{
    static const char *const cases[] = {
        "It rains.| We stay.|  Why?| because!| And no blank follows this.",
        "Pi is 3.14 or so.| It costs $2.50.| See example.com or a.b.c for v1.2.3.| So",
        "Ask Dr. Lee or Mrs. Roy, e.g. Monday, i.e. Soon.| A vs. B won.| ",
        "J. K. Rowling wrote it.| So did I.| Solve for x.| DON'T.| The sum is 42.| Then",
        "We left at 5 p.m. on Monday.| It ended at 6 p.m.| Then the U.S. team won.| ",
        "Take pens, ink, etc. and go.| Take cups etc.| See Fig. 3 and No. 5.| He said no.| Fine",
        "Lee et al. (2020) agree.| Apples, etc. étaient là.| и т.д. и так.| ",
        "Steps:|\n1. Mix it.| 2. Bake|\n  b. Cool.|\n\n### iv. Eat|  \r\n**1.2. Done**|\n",
        "He said \"Go.\"| She said (twice.)| “Why?”| **Done.**| 'Yes!'| No",
        "\"Stop!\" she cried.| \"Why?\" he asked.| Really?!| ok",
        "Well... maybe.| Well...| Perhaps… not…| No",
        "你好。|他说：“走吧！”|真的吗？！|「はい。」|次は3.14です。| OK",
        "यह घर है।| هل أنت؟| ¿Qué?| ¡Sí!| ",
        "\n\n  A title|\r\n\r\n42.|\nEnd\xE3\x80.| \xFF",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) expect_units(BOUGH_UNIT_SENTENCE, cases[i]);
}

TEST(lines_and_paragraphs_end_with_their_line_break)
{
    expect_units(BOUGH_UNIT_LINE, "\na\n|b \r\n|\r\n \t\nc\rd\n|e");
    expect_units(BOUGH_UNIT_PARAGRAPH, "\n\na\nb\n\n|c\r\nd\r\n \r\n|\r\n\ne\n");
}

/* The rule as the manual has it, applied to all of the text before `end`. */
static bool plainly_ends(bough_unit unit, const char *text, size_t start, size_t end)
{
    if (text[end - 1] != '\n' || start + strspn(text + start, " \t\r\n") >= end) return false;
    size_t line = end - 1;
    while (line > 0 && text[line - 1] != '\n') line--;
    bool is_blank = line + strspn(text + line, " \t\r") == end - 1;
    return is_blank == (unit == BOUGH_UNIT_PARAGRAPH);
}

TEST(units_do_not_depend_on_the_pieces)
{
    static const char *const parts[] = {"\n", "\n", "\r\n", " ",  " ",   "\t", ".",  ".",  "!",
                                        "a",  "Dr", "etc",  "12", "The", "\"", "。", "」", "\xE3"};
    for (bough_unit unit = BOUGH_UNIT_LINE; unit <= BOUGH_UNIT_PARAGRAPH; unit++) {
        bough_tracker *tracker = make((bough_tracker_options){.unit = unit});
        for (int round = 0; round < 1000; round++) {
            char text[MAX_TEXT];
            size_t ends[MAX_TEXT] = {0}, n_bytes = random_text(text, parts, COUNT_OF(parts), 50);
            find_ends(tracker, text, ends);
            expect_same_in_pieces(tracker, text, ends);
            for (size_t n = 1; n <= n_bytes && unit != BOUGH_UNIT_SENTENCE; n++)
                assert_int_equal(ends[n],
                                 plainly_ends(unit, text, ends[n - 1], n) ? n : ends[n - 1]);
        }
        bough_tracker_free(tracker);
    }
}

/* ---- Stop strings ------------------------------------------------------------------------ */

struct found {
    size_t n_read;
    size_t stop;   /* 1 + its index, or 0 */
    size_t n_held; /* without one: the longest end of the text that starts one */
};

static struct found plainly_find(const char *const *stops, size_t n_stops, const char *text,
                                 size_t n_bytes)
{
    for (size_t end = 1; end <= n_bytes; end++)
        for (size_t start = 0; start < end; start++)
            for (size_t i = 0; i < n_stops; i++)
                if (strlen(stops[i]) == end - start && !memcmp(stops[i], text + start, end - start))
                    return (struct found){end, i + 1, 0};
    for (size_t n_held = n_bytes; n_held > 0; n_held--)
        for (size_t i = 0; i < n_stops; i++)
            if (strncmp(stops[i], text + n_bytes - n_held, n_held) == 0)
                return (struct found){n_bytes, 0, n_held};
    return (struct found){n_bytes, 0, 0};
}

TEST(stop_strings_are_found_as_by_a_plain_search)
{
    static const char *const parts[] = {"=", "=", ">", "é"};
    int n_stopped = 0;
    for (int round = 0; round < 1500; round++) {
        char text[MAX_TEXT], strings[4][16];
        const char *stops[] = {strings[0], strings[1], strings[2], strings[3]};
        size_t n_stops = (size_t)rng_int(&rng, 1, 4), n_bytes = random_text(text, parts, 4, 16);
        for (size_t i = 0; i < n_stops; i++) random_text(strings[i], parts, 4, rng_int(&rng, 2, 7));
        bough_tracker *tracker = make((bough_tracker_options){.stops = stops, .n_stops = n_stops});
        uint32_t at_state = 0;
        for (size_t at = 0, n_read = 0, n; at < n_bytes; at += n) {
            n = random_piece(n_bytes - at);
            n_read += stops_read(&tracker->stops, &at_state, text + at, n);
            const struct stop_state *got = &tracker->stops.states[at_state];
            const struct found expected = plainly_find(stops, n_stops, text, at + n);
            CHECK(n_read == expected.n_read && got->stop == expected.stop &&
                      (got->stop || got->n_bytes == expected.n_held),
                  "round %d, after %zu bytes of %s", round, at + n, text);
        }
        n_stopped += tracker->stops.states[at_state].stop != 0;
        bough_tracker_free(tracker);
    }
    assert_true(n_stopped > 300 && n_stopped < 1200);
}

/* A search that started again at each byte would make 10^11 comparisons here. */
TEST(the_most_and_longest_stop_strings_take_linear_time)
{
    static char strings[BOUGH_MAX_STOPS][BOUGH_MAX_STOP_BYTES + 1], text[1 << 20];
    const char *stops[BOUGH_MAX_STOPS];
    for (size_t i = 0; i < BOUGH_MAX_STOPS; i++) {
        stops[i] = memset(strings[i], 'a', BOUGH_MAX_STOP_BYTES);
        strings[i][BOUGH_MAX_STOP_BYTES - 1 - i] = 'b';
    }
    memset(text, 'a', sizeof text);
    text[sizeof text - 2] = 'b';
    clock_t start = clock();
    bough_tracker *tracker =
        make((bough_tracker_options){.stops = stops, .n_stops = BOUGH_MAX_STOPS});
    uint32_t at_state = 0;
    assert_int_equal(stops_read(&tracker->stops, &at_state, text, sizeof text), sizeof text - 1);
    assert_int_equal(tracker->stops.states[at_state].stop, 1);
    assert_true(clock() - start < 2 * CLOCKS_PER_SEC);
    bough_tracker_free(tracker);
}

/* ---- Options ----------------------------------------------------------------------------- */

static ptrdiff_t find_nothing(void *state, const char *bytes, size_t n_bytes, void *user)
{
    (void)state, (void)bytes, (void)n_bytes, (void)user;
    return -1;
}

#define REFUSED(status, words, ...)                                                                \
    assert_fails(bough_tracker_create(                                                             \
                     &(bough_tracker_options){sizeof(bough_tracker_options), __VA_ARGS__}, &made), \
                 status, words)

TEST(bad_options_are_refused_with_their_cause)
{
    static char too_long[BOUGH_MAX_STOP_BYTES + 2];
    const char *stops[] = {"a", "", NULL, "ab\xE6", memset(too_long, 'a', sizeof too_long - 1)};
    bough_tracker *made = NULL;
    REFUSED(BOUGH_EINVAL, "stop string 1 is empty", .stops = stops, .n_stops = 2);
    REFUSED(BOUGH_EINVAL, "stop string 0 is NULL", .stops = stops + 2, .n_stops = 1);
    REFUSED(BOUGH_EINVAL, "not UTF-8, at byte 2", .stops = stops + 3, .n_stops = 1);
    REFUSED(BOUGH_ELIMIT, "more than 1024 bytes", .stops = stops + 4, .n_stops = 1);
    REFUSED(BOUGH_ELIMIT, "257 stop strings", .stops = stops, .n_stops = BOUGH_MAX_STOPS + 1);
    REFUSED(BOUGH_EINVAL, "`stops` is NULL", .n_stops = 1);
    REFUSED(BOUGH_EINVAL, "unknown unit", .unit = BOUGH_UNIT_CUSTOM + 1);
    REFUSED(BOUGH_EINVAL, "needs find_unit", .unit = BOUGH_UNIT_CUSTOM);
    REFUSED(BOUGH_EINVAL, "find_unit is set", .find_unit = find_nothing);
    REFUSED(BOUGH_ELIMIT, "n_state_bytes", .unit = BOUGH_UNIT_CUSTOM, .find_unit = find_nothing,
            .n_state_bytes = BOUGH_MAX_TRACKER_STATE + 1);
    assert_null(made);
}

int main(void)
{
    rng = rng_start(8);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sentences_end_where_a_reader_would_say),
        cmocka_unit_test(lines_and_paragraphs_end_with_their_line_break),
        cmocka_unit_test(units_do_not_depend_on_the_pieces),
        cmocka_unit_test(stop_strings_are_found_as_by_a_plain_search),
        cmocka_unit_test(the_most_and_longest_stop_strings_take_linear_time),
        cmocka_unit_test(bad_options_are_refused_with_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
