bough_c_test(sampler test_sampler.c)
bough_c_test(masked test_masked.c ../kernels/random_mask.c)
bough_c_test(bias test_bias.c watch.c)
bough_shortage_test()
