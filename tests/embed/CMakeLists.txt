bough_c_test(encoder test_encoder.c)
target_link_options(test_encoder PRIVATE LINKER:--wrap=encoder_run)
bough_c_test(encoder_inputs test_inputs.c)
