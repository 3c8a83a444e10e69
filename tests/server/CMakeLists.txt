add_subdirectory(page)
add_subdirectory(sched)

set(files test_client.py test_completions.py test_chats.py test_retrieval.py test_bad_input.py
          test_guards.py)
bough_python_test(trees test_trees.py test_tree_life.py test_tree_snapshots.py test_openapi.py)
bough_python_test(crowd test_crowd.py)

# Of the routes' other tests, those in which clients meet.
if(BOUGH_SANITIZE_THREADS)
  set(meetings "disconnect or many_requests or is_stopped or closed_connection or sigterm")
  bough_python_test(server_threads test_tree_life.py test_guards.py -k ${meetings})
endif()

bough_python_test(nginx -rs test_nginx.py)
set_tests_properties(nginx PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED .*needs nginx")

# The sanitizers make the whole models, SmolLM2 and SmolVLM, ten times slower.
if(BOUGH_SANITIZE)
  bough_python_test(server ${files} -k "not smol")
else()
  bough_python_test(server ${files})
endif()

# Built and run by `make fuzz`.
add_executable(fuzz_request EXCLUDE_FROM_ALL fuzz_request.c)
target_link_libraries(fuzz_request PRIVATE bough_server bough_sched bough PkgConfig::jansson)
target_link_options(fuzz_request PRIVATE -fsanitize=fuzzer)

add_executable(fuzz_upload EXCLUDE_FROM_ALL fuzz_upload.c)
target_link_libraries(fuzz_upload PRIVATE bough_server bough_sched snapshot_grove tree_rig
                                          CURL::libcurl PkgConfig::jansson)
target_link_options(fuzz_upload PRIVATE -fsanitize=fuzzer)
