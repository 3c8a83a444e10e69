target_sources(bough PRIVATE draft_lookup.c draft_model.c drafter.c)
target_link_libraries(bough PRIVATE PkgConfig::xxhash)
