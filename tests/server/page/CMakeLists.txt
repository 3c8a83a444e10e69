bough_python_test(page_files test_files.py)
bough_python_test(page_in_chromium -rs test_page.py)
set_tests_properties(page_in_chromium PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED .*needs Chromium")
