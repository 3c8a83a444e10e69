bough_c_test(tokenize test_tokenize.c vocabulary.c)
bough_c_test(chat test_chat.c vocabulary.c)

# Built and run by `make fuzz`.
add_executable(fuzz_tokenize EXCLUDE_FROM_ALL fuzz_tokenize.c vocabulary.c)
target_link_libraries(fuzz_tokenize PRIVATE test_support)
target_link_options(fuzz_tokenize PRIVATE -fsanitize=fuzzer)

add_executable(render render.c)
target_link_libraries(render PRIVATE test_support)
