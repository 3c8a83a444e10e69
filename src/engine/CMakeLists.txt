target_sources(bough PRIVATE
  runtime.c

  swap.c
)
target_link_libraries(bough PRIVATE llama)
