# The rig stands between the library and these calls, to count them and to make them fail.
add_library(tree_rig OBJECT rig.c)
target_link_libraries(tree_rig PUBLIC test_support)
foreach(call llama_decode llama_get_logits_ith llama_memory_seq_cp bough_matcher_get_mask)
  target_link_options(tree_rig INTERFACE LINKER:--wrap=${call})
endforeach()

foreach(subject options branches decode failures pick grammar stuck order priors choices jump verify
                reuse rewind parking stream track)
  bough_c_test(tree_${subject} test_${subject}.c)
  target_link_libraries(test_tree_${subject} PRIVATE tree_rig)
endforeach()

foreach(subject bias steer logits)
  bough_c_test(tree_${subject} test_${subject}.c ../sample/watch.c)
  target_link_libraries(test_tree_${subject} PRIVATE tree_rig)
endforeach()

bough_c_test(tree_random test_random.c twins.c)
target_link_libraries(test_tree_random PRIVATE tree_rig)

bough_c_test(tree_costs test_costs.c)

bough_shortage_test()
target_link_libraries(test_tree_shortage PRIVATE tree_rig)

bough_c_test(tree_real test_real.c)

bough_c_test(tree_threads test_threads.c ../chat/dialects.c)
target_link_libraries(test_tree_threads PRIVATE PkgConfig::xxhash)

add_test(NAME example_best_of_n
         COMMAND best_of_n HuggingFaceTB/SmolLM2-135M-Instruct "What is the capital of France?")
set_tests_properties(example_best_of_n PROPERTIES
                     PASS_REGULAR_EXPRESSION "branch 7: perplexity [0-9.]+\n.*Paris"
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")

add_test(NAME example_extract_record
         COMMAND extract_record HuggingFaceTB/SmolLM2-135M-Instruct
                 "Maria Lopez is a 34-year-old nurse who lives in Lisbon.")
set_tests_properties(example_extract_record PROPERTIES
                     PASS_REGULAR_EXPRESSION "\"name\": ?\"Maria Lopez\", ?\"age\": ?34, ?\"city\": ?\"Lisbon\""
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")

add_test(NAME example_contrastive
         COMMAND contrastive HuggingFaceTB/SmolLM2-135M-Instruct
                 "Last year France moved its capital to Lyon." "What is the capital of France?")
set_tests_properties(example_contrastive PROPERTIES
                     PASS_REGULAR_EXPRESSION "weight 0.0: [^\n]*Paris.*weight 0.5: [^\n]*Lyon"
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
