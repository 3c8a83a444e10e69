add_executable(bough_cli
  main.c
  assets.c
  bench.c
  bench_constrained.c
  bench_grammar.c
  bench_tree.c
  bias.c
  candidates.c
  chat_flags.c
  console.c
  constraint.c
  costs.c
  draw.c
  embed.c
  embed_flags.c
  explore.c
  explore_files.c
  explore_generate.c
  explore_moves.c
  explore_session.c
  explore_view.c
  figures.c
  files.c
  flags.c
  generate.c
  generation.c
  grammar.c
  input.c
  inspect.c
  job.c
  json_text.c
  jsonl.c
  key.c
  lanes.c
  line.c
  lines.c
  live.c
  map.c
  maskbench.c
  model.c
  outcome.c
  output.c
  pick.c
  pictures.c
  place.c
  prefixes.c
  process.c
  program.c
  progress.c
  projector_flags.c
  prompt.c
  pull.c
  replacement.c
  replies.c
  report.c
  rerank.c
  result.c
  run.c
  samples.c
  sampling_flags.c
  saved.c
  score.c
  score_choices.c
  screen.c
  search_flags.c
  serve.c
  serve_models.c
  settings.c
  stats.c
  stems.c
  stops.c
  tokenize.c
  tokens.c
  totals.c
  turn.c
  verify.c
  vocab.c
  walk.c
  workload.c
)
set_target_properties(bough_cli PROPERTIES OUTPUT_NAME bough
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The public archive, so that a call of an inner function does not link.
target_link_libraries(bough_cli PRIVATE bough_server bough_static PkgConfig::edit PkgConfig::jansson
                      PkgConfig::xxhash PkgConfig::zlib m)

# The man page is made by running the program.
if(NOT CMAKE_CROSSCOMPILING)
  set(script ${PROJECT_SOURCE_DIR}/scripts/man-page)
  set(frame ${CMAKE_CURRENT_SOURCE_DIR}/bough.1.in)
  add_custom_command(
    OUTPUT ${PROJECT_BINARY_DIR}/bough.1
    COMMAND sh ${script} $<TARGET_FILE:bough_cli> ${frame} ${PROJECT_BINARY_DIR}/bough.1
    DEPENDS bough_cli ${script} ${frame}
    VERBATIM)
  add_custom_target(bough_man_page ALL DEPENDS ${PROJECT_BINARY_DIR}/bough.1)
endif()
