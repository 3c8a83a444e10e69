bough_c_test(tokenize test_tokenize.c vocabulary.c)
bough_c_test(chat test_chat.c vocabulary.c)
