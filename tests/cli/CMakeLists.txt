set(cli ${PROJECT_SOURCE_DIR}/cli)
bough_c_test(pick test_pick.c ${cli}/pick.c ${cli}/program.c)
bough_c_test(verify test_verify.c ${cli}/verify.c ${cli}/process.c ${cli}/flags.c ${cli}/program.c)
bough_c_test(jsonl test_jsonl.c ${cli}/jsonl.c)
bough_c_test(screen test_screen.c ${cli}/screen.c)
bough_c_test(grammar_cases test_grammar_cases.c)

bough_python_test(cli test_usage.py test_limits.py test_run.py test_terminal.py)
bough_python_test(cli_grammar test_grammar.py test_bench.py)
bough_python_test(cli_search test_search.py test_stop.py test_input.py)
bough_python_test(cli_chat test_chat_flags.py)
bough_python_test(cli_explore test_explore.py test_score.py)
bough_python_test(cli_bias test_bias.py)
bough_python_test(cli_draft test_draft.py)
bough_python_test(cli_saved test_saved.py test_inspect.py)
# The sanitizers make the real encoder ten times slower.
if(BOUGH_SANITIZE)
  bough_python_test(cli_pictures test_pictures.py -k "not smolvlm")
else()
  bough_python_test(cli_pictures test_pictures.py)
endif()
bough_python_test(cli_vocab test_vocab.py)

add_executable(save_tree save_tree.c)
target_link_libraries(save_tree PRIVATE test_support)

# Built and run by `make fuzz`.
add_executable(fuzz_json_text EXCLUDE_FROM_ALL fuzz_json_text.c ${cli}/json_text.c)
target_link_libraries(fuzz_json_text PRIVATE PkgConfig::jansson)
target_link_options(fuzz_json_text PRIVATE -fsanitize=fuzzer)
add_executable(fuzz_lines EXCLUDE_FROM_ALL fuzz_lines.c ${cli}/files.c ${cli}/json_text.c
               ${cli}/jsonl.c ${cli}/line.c ${cli}/output.c ${cli}/program.c)
target_link_libraries(fuzz_lines PRIVATE bough PkgConfig::jansson)
target_link_options(fuzz_lines PRIVATE -fsanitize=fuzzer)
