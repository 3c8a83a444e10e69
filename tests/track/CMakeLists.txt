bough_c_test(tracker test_tracker.c)

# Built and run by `make fuzz`.
add_executable(fuzz_tracker EXCLUDE_FROM_ALL fuzz_tracker.c)
target_link_libraries(fuzz_tracker PRIVATE test_support)
target_link_options(fuzz_tracker PRIVATE -fsanitize=fuzzer)
