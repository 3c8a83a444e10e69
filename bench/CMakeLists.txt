# bench/run builds the peer against stock llama.cpp. This only keeps it compiling, and lets
# clang-tidy see it.
add_library(bench_peer OBJECT peer.c)
target_link_libraries(bench_peer PRIVATE llama)
