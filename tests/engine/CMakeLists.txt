bough_c_test(swap test_swap.c)
