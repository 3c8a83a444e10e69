bough_c_test(tokenize test_tokenize.c vocabulary.c)
bough_c_test(chat test_chat.c vocabulary.c)
bough_python_test(jinja test_jinja.py)
bough_python_test(templates test_templates.py)

bough_shortage_test(dialects.c vocabulary.c)

add_executable(render render.c)
target_link_libraries(render PRIVATE test_support)

# Built and run by `make fuzz`.
add_executable(fuzz_tokenize EXCLUDE_FROM_ALL fuzz_tokenize.c vocabulary.c)
target_link_libraries(fuzz_tokenize PRIVATE test_support)
target_link_options(fuzz_tokenize PRIVATE -fsanitize=fuzzer)
add_executable(fuzz_jinja EXCLUDE_FROM_ALL fuzz_jinja.c)
target_link_libraries(fuzz_jinja PRIVATE test_support)
target_link_options(fuzz_jinja PRIVATE -fsanitize=fuzzer)

# Replies and tools.
bough_c_test(reply test_reply.c dialects.c vocabulary.c)
bough_c_test(tools test_tools.c dialects.c vocabulary.c)
if(NOT BOUGH_SANITIZE) # too slow there, and the example takes the same path
  bough_c_test(real_replies test_real_replies.c dialects.c)
endif()
add_executable(reply_probe reply_probe.c)
target_link_libraries(reply_probe PRIVATE test_support)
bough_python_test(drawn_replies test_replies.py)

# The second agent keeps over 100 tokens of the first one's prompt, and each gets its own result.
add_test(NAME example_agents
         COMMAND agents HuggingFaceTB/SmolLM2-135M-Instruct "What is the weather in Oslo?"
                 "What is the weather in Madrid?")
string(CONCAT agents_output "^kept [^\n]*\nkept [1-9][0-9][0-9] .*"
              "1 calls get_weather {\"city\": *\"Oslo\"}\n"
              "2 calls get_weather {\"city\": *\"Madrid\"}\n"
              ".*1 says [^<]*14[^<]*2 says [^<]*16")
set_tests_properties(example_agents PROPERTIES PASS_REGULAR_EXPRESSION "${agents_output}"
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")

add_executable(fuzz_reply EXCLUDE_FROM_ALL fuzz_reply.c dialects.c)
target_link_libraries(fuzz_reply PRIVATE test_support)
target_link_options(fuzz_reply PRIVATE -fsanitize=fuzzer)
