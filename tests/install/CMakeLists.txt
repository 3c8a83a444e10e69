bough_python_test(abi test_abi.py)

# The test builds this against the installed files. Here it only lets clang-tidy see it.
add_library(install_user OBJECT user/main.c)
target_link_libraries(install_user PRIVATE bough_headers)

bough_python_test(install test_install.py)
set_property(TEST install APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER}
             BOUGH_CUDA=$<BOOL:${BOUGH_CUDA}>
             $<$<BOOL:${BOUGH_SANITIZE}>:CFLAGS=-fsanitize=address,undefined>)
