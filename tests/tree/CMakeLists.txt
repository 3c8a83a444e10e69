# The rig stands between the library and these calls, to count them and to make them fail.
add_library(tree_rig OBJECT rig.c)
target_link_libraries(tree_rig PUBLIC test_support)
foreach(call llama_decode llama_get_logits_ith llama_memory_seq_cp)
  target_link_options(tree_rig INTERFACE LINKER:--wrap=${call})
endforeach()

foreach(subject options branches decode failures pick random)
  bough_c_test(tree_${subject} test_${subject}.c)
  target_link_libraries(test_tree_${subject} PRIVATE tree_rig)
endforeach()
