set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python OPENBLAS_NUM_THREADS=1)
set(tests python python_safety)
bough_python_test(python test_surface.py test_tree.py test_generate.py test_grammar.py test_chat.py
                  test_search.py test_snapshot.py test_drawing.py test_hub.py)
bough_python_test(python_safety test_bad_input.py test_callbacks.py test_lifetimes.py)

if(BOUGH_SANITIZE)
  # ASan's runtime has to be loaded first, and the C++ runtime with it for its exceptions. Python
  # leaks by design, and has to use malloc() for ASan to see a buffer that was freed too early.
  # A report ends the process, and would be lost if pytest captured the descriptor.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment LD_PRELOAD=${runtime}:libstdc++.so.6 ASAN_OPTIONS=detect_leaks=0
                          PYTHONMALLOC=malloc PYTEST_ADDOPTS=--capture=sys)
else()
  bough_python_test(python_real test_real_models.py test_examples.py)
  list(APPEND tests python_real)
endif()
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT ${environment})
if(BOUGH_SANITIZE AND NOT CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set_tests_properties(${tests} PROPERTIES DISABLED ON) # that runtime is GCC's
endif()
