add_library(test_support STATIC
  real_model.c
  spellings.c test.c
  tiny_model.c
)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(test_support PUBLIC TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(test_support PUBLIC bough llama PkgConfig::cmocka PkgConfig::jansson
                      Threads::Threads m)

# Apart from the rest, since it replaces malloc() in the programs that link it.
add_library(test_shortage OBJECT heap.c shortage.c)
target_link_libraries(test_shortage PUBLIC test_support PkgConfig::xxhash)
target_compile_definitions(test_shortage PRIVATE $<$<BOOL:${BOUGH_SANITIZE}>:SANITIZED>)
target_link_options(test_shortage INTERFACE LINKER:--wrap=json_loadb)
