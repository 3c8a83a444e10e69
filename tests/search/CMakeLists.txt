bough_c_test(judge test_judge.c)

foreach(subject methods vote ends)
  bough_c_test(search_${subject} test_${subject}.c toy.c)
  target_link_libraries(test_search_${subject} PRIVATE tree_rig PkgConfig::jansson)
endforeach()

bough_shortage_test(toy.c)
target_link_libraries(test_search_shortage PRIVATE tree_rig)

add_test(NAME example_verified_search
         COMMAND verified_search HuggingFaceTB/SmolLM2-135M-Instruct 221)
set_tests_properties(example_verified_search PROPERTIES
                     PASS_REGULAR_EXPRESSION "221 = (13 x 17|17 x 13)"
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
