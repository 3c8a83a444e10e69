# The grammar engine.
foreach(name masks matcher schema triggers)
  bough_c_test(${name} test_${name}.c toy.c)
endforeach()

bough_shortage_test()

# The leaves of schemas.
bough_c_test(format test_format.c)
bough_c_test(number test_number.c)
bough_c_test(refs test_refs.c)

# Whole schemas, against Python's jsonschema.
add_executable(schema_probe schema_probe.c)
target_link_libraries(schema_probe PRIVATE bough PkgConfig::jansson)
bough_python_test(random_schemas test_schemas.py)

# The text front ends.
bough_c_test(gbnf test_gbnf.c)
bough_c_test(gbnf_random test_gbnf_random.c)
bough_c_test(regex test_regex.c)
bough_c_test(regex_random test_regex_random.c)
target_link_libraries(test_regex_random PRIVATE PkgConfig::pcre2)

# Built and run by `make fuzz`.
foreach(kind gbnf regex schema)
  string(TOUPPER ${kind} upper)
  add_executable(fuzz_${kind} EXCLUDE_FROM_ALL fuzz_grammar.c)
  target_compile_definitions(fuzz_${kind} PRIVATE FUZZ_KIND=BOUGH_GRAMMAR_${upper})
  target_link_libraries(fuzz_${kind} PRIVATE test_support)
  target_link_options(fuzz_${kind} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_schema PRIVATE fuzz_json.c)
