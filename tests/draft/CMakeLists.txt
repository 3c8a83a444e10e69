bough_c_test(speculate test_speculate.c)
target_link_libraries(test_speculate PRIVATE tree_rig)
