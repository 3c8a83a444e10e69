add_executable(bough_cli
  main.c
  bench.c
  flags.c
  generate.c
  input.c
  job.c
  live.c
  model.c
  pick.c
  program.c
  progress.c
  pull.c
  report.c
  run.c
  screen.c
  tokenize.c
)
set_target_properties(bough_cli PROPERTIES OUTPUT_NAME bough
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(bough_cli PRIVATE bough PkgConfig::jansson PkgConfig::pcre2 m)
