bough_c_test(corpus test_corpus.c)
bough_shortage_test()
