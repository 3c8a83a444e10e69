add_library(bough_kernels OBJECT
  attention.c kernels.c matmul.c plan.c team.c
  scalar/attention.c scalar/formats.c scalar/logits.c scalar/matmul.c scalar/rows.c
)
target_include_directories(bough_kernels PRIVATE ..)
target_sources(bough PRIVATE $<TARGET_OBJECTS:bough_kernels>)

# A tier is its own files and those of simd/, which alone are built for its instructions.
function(add_tier name)
  cmake_parse_arguments(tier "" "" "SOURCES;OPTIONS" ${ARGN})
  list(TRANSFORM tier_SOURCES PREPEND ${name}/)
  add_library(bough_${name} OBJECT ${tier_SOURCES}
    simd/attention.c simd/attention_narrow.c simd/attention_wide.c simd/logits.c simd/matmul.c
    simd/matmul_float.c simd/peaks.c simd/rows.c simd/to_float.c
  )
  string(TOUPPER ${name} upper)
  target_include_directories(bough_${name} PRIVATE ..)
  target_compile_options(bough_${name} PRIVATE ${tier_OPTIONS})
  target_compile_definitions(bough_${name} PRIVATE BOUGH_TIER_${upper}
                             $<$<BOOL:${BOUGH_SANITIZE}>:BOUGH_KEEP_LOOPS>)
  target_compile_definitions(bough_kernels PRIVATE BOUGH_HAVE_${upper})
  target_sources(bough PRIVATE $<TARGET_OBJECTS:bough_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  add_tier(avx2 SOURCES matmul_narrow.c matmul_wide.c pack.c ../simd/attention_words.c
           OPTIONS ${avx2})
  add_tier(avx512 SOURCES matmul_narrow.c matmul_wide.c pack.c ../simd/attention_words.c
           OPTIONS ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$"
       AND CMAKE_SYSTEM_NAME MATCHES "^(Linux|Android|Darwin)$")
  # GCC's first scheduling pass moves loads up until the sums spill.
  add_tier(neon SOURCES matmul_narrow.c matmul_wide.c pack.c
           OPTIONS -march=armv8.2-a+dotprod $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
