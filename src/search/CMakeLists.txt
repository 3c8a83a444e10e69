target_sources(bough PRIVATE
  answer.c
  arms.c
  beam.c
  candidates.c
  explored.c
  heads.c
  judge.c
  mcts.c
  options.c
  samples.c
  search.c
  smc.c
  vote.c
)
target_link_libraries(bough PRIVATE PkgConfig::jansson PkgConfig::pcre2)
