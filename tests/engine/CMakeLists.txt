bough_c_test(swap test_swap.c)
bough_c_test(model test_model.c)
bough_c_test(answers test_answers.c)
target_compile_definitions(test_answers PRIVATE $<$<BOOL:${BOUGH_SANITIZE}>:SANITIZED>)
