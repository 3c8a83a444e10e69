#include "base/alloc.h"
#include "base/sized.h"
#include "base/utf8.h"
#include "base/util.h"
#include "support/test.h"

#include <string.h>

TEST(statuses_have_names_and_messages)
{
    assert_string_equal(bough_status_name(BOUGH_EFULL), "BOUGH_EFULL");
    assert_string_equal(bough_status_message(BOUGH_EFULL), "the cache is full");
    assert_string_equal(bough_status_name((bough_status)9999), "BOUGH_UNKNOWN");
}

TEST(an_error_can_wrap_the_one_before)
{
    error_set("cut short");
    assert_fails(FAIL(BOUGH_EIO, "a.gguf: %s", bough_last_error()), BOUGH_EIO, "a.gguf: cut short");
}

static bool refuse(size_t n_bytes, void *user)
{
    (void)n_bytes, (void)user;
    return false;
}

TEST(a_failed_reserve_keeps_the_array)
{
    int *items = NULL;
    size_t capacity = 0;
    assert_ok(RESERVE(items, capacity, 3));
    items[2] = 7;
    assert_fails(RESERVE(items, capacity, SIZE_MAX / 2), BOUGH_ENOMEM, "memory");
    mem_set_hook(refuse, NULL);
    assert_fails(RESERVE(items, capacity, 4), BOUGH_ENOMEM, "memory");
    mem_set_hook(NULL, NULL);
    assert_int_equal(capacity, 3);
    assert_int_equal(items[2], 7);
    bough_free(items);
}

TEST(a_shorter_struct_gets_the_defaults_for_the_rest)
{
    struct old {
        size_t size, a;
    } old;
    struct {
        size_t size, a, b;
    } ours = {0, 1, 2};
    sized_init(&old, sizeof old, &ours, sizeof ours);
    assert_int_equal(old.size, sizeof old);
    old.a = 5;
    assert_ok(sized_read(&ours, sizeof ours, &old, "thing"));
    assert_true(ours.size == sizeof ours && ours.a == 5 && ours.b == 2);
    old.size = 0;
    assert_fails(sized_read(&ours, sizeof ours, &old, "thing"), BOUGH_EINVAL, "thing_init");
}

TEST(utf8_is_cut_at_maximal_subparts)
{
    static const struct {
        const char *text;
        enum utf8_kind kind;
        size_t length;
    } cases[] = {
        {"ab", UTF8_WHOLE, 1},
        {"\xC3\xB1x", UTF8_WHOLE, 2},
        {"\xF4\x8F\xBF\xBF", UTF8_WHOLE, 4},
        {"\xF0\x9F\xAA", UTF8_UNFINISHED, 3},
        {"\xF0\x9F\xAAx", UTF8_INVALID, 3},
        {"\x80", UTF8_INVALID, 1},
        {"\xC0\x80", UTF8_INVALID, 1},
        {"\xE0\x9F\x80", UTF8_INVALID, 1},
        {"\xED\xA0\x80", UTF8_INVALID, 1},
        {"\xF4\x90\x80\x80", UTF8_INVALID, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t length;
        enum utf8_kind kind = utf8_next(cases[i].text, strlen(cases[i].text), &length);
        CHECK(kind == cases[i].kind && length == cases[i].length, "case %zu", i);
    }
    assert_int_equal(utf8_valid_prefix("a\xC3\xB1\xC3", 4), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statuses_have_names_and_messages),
        cmocka_unit_test(an_error_can_wrap_the_one_before),
        cmocka_unit_test(a_failed_reserve_keeps_the_array),
        cmocka_unit_test(a_shorter_struct_gets_the_defaults_for_the_rest),
        cmocka_unit_test(utf8_is_cut_at_maximal_subparts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
