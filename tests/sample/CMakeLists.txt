bough_c_test(sampler test_sampler.c)
