#include "../../cli/jsonl.h"

#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { N_LINES = 300, MAX_BYTES = 100000 };

/* Around the size of a read, and the limit. 0 is a blank line. */
static const size_t lengths[] = {0, 1, 2, 70, 65535, 65536, MAX_BYTES, MAX_BYTES + 1, 300000};

static size_t length_of(size_t number)
{
    return lengths[bough_seed_derive(1, number) % (sizeof lengths / sizeof *lengths)];
}

TEST(lines_of_any_length_come_whole_and_numbered_in_bounded_memory)
{
    FILE *file = tmpfile();
    size_t n_filled = 0;
    for (size_t number = 1; number <= N_LINES; number++) {
        if (length_of(number)) fprintf(file, "%0*d", (int)length_of(number), (int)(number % 10));
        fputc('\n', file);
        n_filled += length_of(number) > 0;
    }
    rewind(file);
    assert_int_equal(jsonl_count(fileno(file)), n_filled);

    struct jsonl reader = {fileno(file), .max_bytes = MAX_BYTES};
    struct jsonl_line line;
    size_t n_bytes = 0;
    for (size_t number = 1; number <= N_LINES; number++) {
        size_t length = length_of(number);
        n_bytes += length + 1;
        if (length == 0) continue;
        assert_int_equal(jsonl_next(&reader, -1, &line), JSONL_LINE);
        assert_int_equal(line.number, number);
        assert_int_equal(reader.n_taken_bytes, n_bytes);
        assert_int_equal(line.text == NULL, length > MAX_BYTES);
        if (!line.text) continue;
        assert_int_equal(strlen(line.text), length);
        assert_int_equal(strtol(line.text, NULL, 10), number % 10);
    }
    assert_int_equal(jsonl_next(&reader, -1, &line), JSONL_END);
    assert_true(reader.capacity < (size_t)5 * MAX_BYTES);
    free(reader.buffer);
    fclose(file);
}

TEST(a_pipe_may_bring_a_line_byte_by_byte)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct jsonl reader = {ends[0], .max_bytes = MAX_BYTES};
    struct jsonl_line line;
    for (const char *byte = "\xEF\xBB\xBF\r\n\t a b \r"; *byte; byte++) {
        assert_int_equal(write(ends[1], byte, 1), 1);
        assert_int_equal(jsonl_next(&reader, 0, &line), JSONL_LATER);
    }
    close(ends[1]);
    assert_int_equal(jsonl_next(&reader, 0, &line), JSONL_LINE);
    assert_string_equal(line.text, "a b");
    assert_true(line.number == 2 && !line.has_break);
    assert_int_equal(jsonl_next(&reader, 0, &line), JSONL_END);
    free(reader.buffer);
    close(ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_of_any_length_come_whole_and_numbered_in_bounded_memory),
        cmocka_unit_test(a_pipe_may_bring_a_line_byte_by_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
