# bough_c_test(NAME SOURCE...): a cmocka program that may use the library's inner headers.
function(bough_c_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# bough_shortage_test(SOURCE...): this folder's test_shortage.c, as FOLDER_shortage.
function(bough_shortage_test)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  bough_c_test(${folder}_shortage test_shortage.c ${ARGN})
  target_link_libraries(test_${folder}_shortage PRIVATE test_shortage)
endfunction()

# bough_python_test(NAME FILE...): pytest, with the program under test in $BOUGH.
function(bough_python_test name)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/pytest ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT BOUGH=${PROJECT_BINARY_DIR}/bough)
endfunction()

bough_python_test(sources test_layers.py test_shortage_reach.py)

foreach(folder support base kernels grammar engine sample track tree draft search chat hub vocab
               embed snapshot cli server python install)
  add_subdirectory(${folder})
endforeach()
