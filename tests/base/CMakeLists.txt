bough_c_test(base test_base.c)

# A static link takes the first of two functions with one name, and says nothing.
add_test(NAME unique_symbols COMMAND sh -c
         "nm -g --defined-only $<TARGET_FILE:bough> | awk 'NF == 3 && seen[$3]++ { print; n++ } END { exit n || !NR }'")
