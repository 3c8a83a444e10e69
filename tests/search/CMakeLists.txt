bough_c_test(speculate test_speculate.c)
target_link_libraries(test_speculate PRIVATE tree_rig)
bough_c_test(judge test_judge.c)

foreach(subject methods vote ends)
  bough_c_test(search_${subject} test_${subject}.c toy.c)
  target_link_libraries(test_search_${subject} PRIVATE tree_rig PkgConfig::jansson)
endforeach()
