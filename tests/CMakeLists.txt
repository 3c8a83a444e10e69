# bough_c_test(NAME SOURCE...): a cmocka program that may use the library's inner headers.
function(bough_c_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# bough_python_test(NAME FILE...): pytest, with the program under test in $BOUGH.
function(bough_python_test name)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/pytest ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT BOUGH=${PROJECT_BINARY_DIR}/bough)
endfunction()

foreach(folder support base kernels grammar engine sample track tree search chat hub vocab embed
               snapshot cli server python install)
  add_subdirectory(${folder})
endforeach()
