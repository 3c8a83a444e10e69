bough_c_test(base test_base.c)
