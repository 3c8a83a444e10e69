add_executable(bough_cli
  # What the commands share
  main.c flags.c program.c input.c screen.c draw.c result.c model.c progress.c tokens.c key.c
  json_text.c
  # Flags that several of them have
  chat_flags.c constraint.c embed_flags.c map.c projector_flags.c sampling_flags.c turn.c
  # run and search: the flags, and what they name
  run.c job.c search_flags.c assets.c bias.c files.c pictures.c prompt.c saved.c stops.c
  # Their work on one prompt
  generate.c generation.c stems.c samples.c replies.c candidates.c verify.c process.c pick.c
  outcome.c
  # What they show and write
  live.c report.c stats.c replacement.c
  # Their work on the many prompts of --input
  lines.c line.c jsonl.c lanes.c prefixes.c output.c settings.c totals.c
  # explore
  explore.c explore_files.c explore_generate.c explore_moves.c explore_session.c explore_view.c
  console.c
  # bench
  bench.c bench_constrained.c bench_grammar.c bench_tree.c costs.c figures.c maskbench.c workload.c
  # The other commands
  embed.c grammar.c walk.c place.c inspect.c pull.c rerank.c score.c score_choices.c serve.c
  serve_models.c tokenize.c vocab.c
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
