target_sources(bough PRIVATE
  model.c
  vocab.c
  runtime.c

  swap.c
)
target_link_libraries(bough PRIVATE llama)
