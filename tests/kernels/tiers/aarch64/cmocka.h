/* As much of cmocka as the kernels' tests use, since a cross compiler comes with no library but
 * C's. The first failure ends the program. */
#ifndef BOUGH_TESTS_KERNELS_CMOCKA_H
#define BOUGH_TESTS_KERNELS_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
};

#define cmocka_unit_test(function)                                                                 \
    {                                                                                              \
#function, function                                                                        \
    }
#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    run_tests(tests, sizeof(tests) / sizeof *(tests))

#define fail() exit(1)
#define assert_true(condition) CHECK(condition, "%s", #condition)
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_int_equal(a, b) assert_true((a) == (b))
#define assert_memory_equal(a, b, n_bytes) assert_true(memcmp(a, b, n_bytes) == 0)

static inline int run_tests(const struct CMUnitTest *tests, size_t n_tests)
{
    for (size_t i = 0; i < n_tests; i++) {
        puts(tests[i].name);
        fflush(stdout);
        tests[i].run(NULL);
    }
    return 0;
}

#endif
