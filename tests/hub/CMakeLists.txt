add_executable(pull_faults pull_faults.c)
target_link_libraries(pull_faults PRIVATE test_shortage)

add_executable(stock stock.c)
target_link_libraries(stock PRIVATE mtmd llama)

add_executable(find_projector find_projector.c)
target_link_libraries(find_projector PRIVATE bough)

bough_python_test(hub .)

# Built and run by `make fuzz`.
foreach(target fuzz_import fuzz_listing fuzz_vocab_map)
  add_executable(${target} EXCLUDE_FROM_ALL ${target}.c)
  target_link_libraries(${target} PRIVATE test_support)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()
