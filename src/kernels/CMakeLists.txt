# A library of its own, so that only the files of a tier are built for its instructions.
add_library(bough_kernels OBJECT
  attention.c kernels.c matmul.c plan.c team.c
  scalar/attention.c scalar/formats.c scalar/logits.c scalar/matmul.c scalar/rows.c
)
target_include_directories(bough_kernels PRIVATE ..)
target_sources(bough PRIVATE $<TARGET_OBJECTS:bough_kernels>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2
    avx2/attention.c avx2/attention_narrow.c avx2/attention_wide.c avx2/logits.c avx2/matmul.c
    avx2/matmul_float.c avx2/matmul_narrow.c avx2/matmul_wide.c avx2/pack.c avx2/rows.c
    avx2/to_float.c
  )
  target_sources(bough_kernels PRIVATE ${avx2})
  set_source_files_properties(${avx2} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  target_compile_definitions(bough_kernels PRIVATE BOUGH_HAVE_AVX2
                             $<$<BOOL:${BOUGH_SANITIZE}>:BOUGH_KEEP_LOOPS>)
endif()
