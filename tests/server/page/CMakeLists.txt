bough_python_test(page_files test_files.py)

# Two tests use the real model, which is slow under the sanitizers.
if(BOUGH_SANITIZE)
  set(selection -k "not reload and not stopped")
endif()
bough_python_test(page_in_chromium -rs test_page.py ${selection})
set_tests_properties(page_in_chromium PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED .*needs Chromium")
