add_executable(pull_faults pull_faults.c)
target_link_libraries(pull_faults PRIVATE test_support)

bough_python_test(hub .)

# Built and run by `make fuzz`.
add_executable(fuzz_import EXCLUDE_FROM_ALL fuzz_import.c)
target_link_libraries(fuzz_import PRIVATE test_support)
target_link_options(fuzz_import PRIVATE -fsanitize=fuzzer)
