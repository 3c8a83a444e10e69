# bench/build-peer builds these against stock llama.cpp. This only keeps them compiling, and lets
# clang-tidy see them.
add_library(bench_peer OBJECT peer.c beam_peer.c embed_peer.c image_peer.c logits_peer.c
            random_model.c)
target_link_libraries(bench_peer PRIVATE mtmd llama)

add_executable(bench_logits logits.c)
target_link_libraries(bench_logits PRIVATE bough)

if(BOUGH_CUDA)
  add_executable(bench_cuda_bias cuda_bias.cu)
  target_include_directories(bench_cuda_bias PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(bench_cuda_bias PRIVATE bough_cuda)
endif()
