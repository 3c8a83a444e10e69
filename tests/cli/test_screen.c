#include "../../cli/screen.h"

#include "support/test.h"

#include <stdlib.h>
#include <string.h>

/* `expected` has a bar after each row. */
static void assert_rows(const char *text, int n_columns, const char *expected)
{
    char *rows;
    size_t n_bytes;
    FILE *out = open_memstream(&rows, &n_bytes);
    for (size_t length; *text; text += length) {
        length = screen_wrap(text, strlen(text), n_columns);
        screen_write_row(out, text, length);
        fputc('|', out);
    }
    fclose(out);
    assert_string_equal(rows, expected);
    free(rows);
}

TEST(rows_break_at_spaces_and_count_columns)
{
    assert_rows("one two three", 7, "one two|three|");
    assert_rows("a\tb\nc", 7, "a b c|");
    assert_rows("  abcdefgh", 4, "  ab|cdef|gh|");
    assert_rows("木漏れ日🪴", 5, "木漏|れ日|🪴|");
    assert_rows("cafe\xCC\x81 x", 4, "cafe\xCC\x81|x|");
    assert_rows("木a", 0, "木|a|");
}

TEST(a_tail_fits)
{
    assert_int_equal(screen_tail("abc", 3, 5), 0);
    assert_int_equal(screen_tail("a木漏", 7, 3), 4);
    assert_int_equal(screen_tail("a木漏", 7, 4), 1);
}

TEST(text_cannot_drive_the_terminal)
{
    assert_rows("\033[2J\a\b\x7F\xC2\x9Bm\xE2\x80\xA8", 80, "␛[2J␇␈\uFFFD\uFFFDm\uFFFD|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_break_at_spaces_and_count_columns),
        cmocka_unit_test(a_tail_fits),
        cmocka_unit_test(text_cannot_drive_the_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
