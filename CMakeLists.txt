cmake_minimum_required(VERSION 3.21)

file(STRINGS include/bough.h version REGEX "^#define BOUGH_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(bough VERSION ${version} LANGUAGES C)

option(BOUGH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(BOUGH_SANITIZE "Build with ASan and UBSan" OFF)
option(BOUGH_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(BOUGH_CUDA "Build bough_cuda, the bias batch for CUDA devices" OFF)
option(BOUGH_WERROR "Treat warnings as errors" OFF)

include(cmake/Dependencies.cmake)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
set(c_options -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
              -Wvla -Wformat=2 $<$<BOOL:${BOUGH_WERROR}>:-Werror>)
if(BOUGH_SANITIZE)
  list(APPEND c_options -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
elseif(BOUGH_SANITIZE_THREADS)
  list(APPEND c_options -fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_options}>") # nvcc takes none of them

# The whole library, with its inner symbols. cmake/Libraries.cmake makes the public ones of it.
add_library(bough STATIC)
target_include_directories(bough PUBLIC include PRIVATE src)
target_link_libraries(bough PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
foreach(layer base kernels grammar engine sample track tree draft search jinja chat hub vocab embed snapshot)
  add_subdirectory(src/${layer})
endforeach()

if(BOUGH_SANITIZE_THREADS)
  # The SIMD tiers keep no state, and ThreadSanitizer would check each of their loads.
  get_property(tiers DIRECTORY src/kernels PROPERTY BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM tiers bough_kernels)
  set_property(TARGET ${tiers} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)
endif()

if(BOUGH_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_compile_options("$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${BOUGH_WERROR}>>:--Werror=all-warnings>")
  add_subdirectory(src/kernels/cuda)
endif()

include(cmake/Libraries.cmake)

add_subdirectory(server)
add_subdirectory(cli)
add_subdirectory(examples)
add_subdirectory(python)
include(cmake/Install.cmake)

if(BOUGH_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
