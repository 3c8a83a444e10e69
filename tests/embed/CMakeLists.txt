bough_c_test(encoder test_encoder.c)
target_link_options(test_encoder PRIVATE LINKER:--wrap=encoder_run)
bough_c_test(encoder_inputs test_inputs.c)
bough_c_test(encoder_files test_files.c)
bough_python_test(cli_embed test_commands.py)

bough_shortage_test()

add_test(NAME example_ask_folder
         COMMAND ask_folder ${PROJECT_SOURCE_DIR}/examples/notes "Where is the key to the shed?")
set_tests_properties(example_ask_folder PROPERTIES
                     PASS_REGULAR_EXPRESSION "house.txt[^\n]*\n[^\n]*watering can"
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
