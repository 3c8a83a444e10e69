# A project of its own, since it has another compiler. The folder above builds it.
cmake_minimum_required(VERSION 3.21)
project(bough_aarch64 LANGUAGES C)

set(root ${PROJECT_SOURCE_DIR}/../../../..)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-O2 ${WARNINGS})
include_directories(. ${root}/include ${root}/src ${root}/tests)
include_directories(SYSTEM ${GGML_INCLUDES})

# Of swap_matmul.c only row_format_of() is wanted. The linker drops the rest, and what that calls.
add_library(bough STATIC
  ${root}/src/base/alloc.c ${root}/src/base/error.c ${root}/src/engine/swap_matmul.c
  ${root}/tests/support/test.c ../../random_mask.c ../../stored.c ../../threads.c remote_ggml.c
)
target_compile_options(bough PRIVATE -ffunction-sections -fdata-sections)
target_link_libraries(bough PUBLIC -static -Wl,--gc-sections -pthread m)
add_subdirectory(${root}/src/kernels kernels)

foreach(source ../list_tiers.c ../../test_attention.c ../../test_matmul.c ../../test_rows.c)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE bough)
endforeach()
