add_executable(pull_faults pull_faults.c)
target_link_libraries(pull_faults PRIVATE test_support)

bough_python_test(hub .)
