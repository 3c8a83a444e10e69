bough_c_test(swap test_swap.c)
bough_c_test(model test_model.c)
bough_c_test(answers test_answers.c)
target_compile_definitions(test_answers PRIVATE $<$<BOOL:${BOUGH_SANITIZE}>:SANITIZED>)
bough_c_test(kept test_kept.c)
target_link_options(test_kept PRIVATE LINKER:--wrap=matmul_run)
bough_c_test(placement test_placement.c)
bough_c_test(image_file test_image_file.c)
target_link_libraries(test_image_file PRIVATE PkgConfig::png PkgConfig::jpeg PkgConfig::zlib)
bough_c_test(vision test_vision.c tiny_projector.c)
target_compile_definitions(test_vision PRIVATE $<$<BOOL:${BOUGH_SANITIZE}>:SANITIZED>)
bough_c_test(image_place test_image_place.c tiny_projector.c)
target_link_libraries(test_image_place PRIVATE mtmd)

bough_shortage_test(tiny_projector.c)

# The sanitizers make the real encoder ten times slower. The tiny ones run the same code.
if(NOT BOUGH_SANITIZE)
  add_test(NAME example_ask_picture
           COMMAND ask_picture HuggingFaceTB/SmolVLM-256M-Instruct
                   ${PROJECT_SOURCE_DIR}/examples/shapes.png
                   "What color is the circle?" "What color is the square?")
  set_tests_properties(example_ask_picture PROPERTIES
                       PASS_REGULAR_EXPRESSION "circle\\?[^\n]*[Rr]ed[^\n]*\n[^\n]*square\\?[^\n]*[Bb]lue")
endif()

# Minutes long: `make compare-images` runs it.
add_executable(test_real_rows test_real_rows.c tiny_projector.c)
target_link_libraries(test_real_rows PRIVATE test_support)

# Built and run by `make fuzz`.
add_executable(fuzz_image EXCLUDE_FROM_ALL fuzz_image.c)
target_link_libraries(fuzz_image PRIVATE test_support)
target_link_options(fuzz_image PRIVATE -fsanitize=fuzzer)
