# The kernels' tests for tiers that this CPU may lack. `make test-tiers` builds the target
# `tier_tests`, and runs the tests of the configuration `tiers`; `make test` does neither.
add_custom_target(tier_tests)
set(kernel_tests attention matmul rows)

function(tier_test name)
  add_test(NAME tiers_${name} CONFIGURATIONS tiers COMMAND ${ARGN})
endfunction()

# The command is a list_tiers, and has to print just these.
function(expect_tiers name tiers)
  tier_test(${name} ${ARGN})
  set_tests_properties(tiers_${name} PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)${tiers}\n$")
endfunction()

# ---- NEON: cross-compiled, and run by QEMU ----

add_executable(with_ggml with_ggml.c)
target_link_libraries(with_ggml PRIVATE test_support)

include(ExternalProject)
set(arm ${CMAKE_CURRENT_BINARY_DIR}/aarch64)
ExternalProject_Add(aarch64_tests
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/aarch64 BINARY_DIR ${arm}
  CMAKE_ARGS -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
             -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc --log-level=WARNING
  CMAKE_CACHE_ARGS "-DWARNINGS:STRING=${c_options}"
                   "-DGGML_INCLUDES:STRING=$<TARGET_PROPERTY:with_ggml,INCLUDE_DIRECTORIES>"
  BUILD_ALWAYS ON INSTALL_COMMAND ""
)
add_dependencies(tier_tests aarch64_tests with_ggml)

set(with_dot_product qemu-aarch64 -cpu neoverse-n1)
set(without_dot_product qemu-aarch64 -cpu cortex-a72)
expect_tiers(neon_offered "scalar neon" ${with_dot_product} ${arm}/list_tiers)
expect_tiers(neon_refused "scalar" ${without_dot_product} ${arm}/list_tiers)
tier_test(neon_refused_rows with_ggml ${without_dot_product} ${arm}/test_rows)
foreach(test ${kernel_tests})
  tier_test(neon_${test} with_ggml ${with_dot_product} ${arm}/test_${test})
endforeach()

# ---- AVX-512: built for AVX2, through SIMDe ----

if(NOT TARGET bough_avx512)
  return()
endif()

# These objects come before the library, so the linker takes them in place of its own.
get_target_property(sources bough_avx512 SOURCES)
list(APPEND sources kernels.c)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/kernels/)
add_library(emulated_avx512 OBJECT ${sources})
target_link_libraries(emulated_avx512 PUBLIC test_support)
target_compile_definitions(emulated_avx512 PRIVATE BOUGH_TIER_AVX512 BOUGH_KEEP_LOOPS
                           $<TARGET_PROPERTY:bough_kernels,COMPILE_DEFINITIONS>)
target_compile_options(emulated_avx512 PRIVATE -g0 -mavx2 -mfma -mf16c -Wno-psabi
                       -include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_avx512.h)
# Or clang-tidy would read the files in this way too, and need SIMDe.
set_target_properties(emulated_avx512 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(list_tiers list_tiers.c)
target_link_libraries(list_tiers PRIVATE test_support)
add_executable(emulated_list_tiers list_tiers.c)
target_link_libraries(emulated_list_tiers PRIVATE emulated_avx512)
add_dependencies(tier_tests list_tiers emulated_list_tiers)

set(with_avx2 qemu-x86_64 -cpu Haswell)
expect_tiers(avx512_offered "scalar avx2 avx512" ${with_avx2} $<TARGET_FILE:emulated_list_tiers>)
expect_tiers(avx512_refused "scalar avx2" ${with_avx2} $<TARGET_FILE:list_tiers>)
expect_tiers(avx2_refused "scalar" qemu-x86_64 -cpu SandyBridge $<TARGET_FILE:list_tiers>)
foreach(test ${kernel_tests})
  get_target_property(sources test_${test} SOURCES)
  list(TRANSFORM sources PREPEND ../)
  add_executable(emulated_${test} ${sources})
  target_link_libraries(emulated_${test} PRIVATE emulated_avx512)
  add_dependencies(tier_tests emulated_${test})
  tier_test(avx512_${test} emulated_${test})
endforeach()
# On a host with AVX-512, only this would show that its real instructions had been linked in.
tier_test(avx512_rows_without_it ${with_avx2} $<TARGET_FILE:emulated_rows>)
