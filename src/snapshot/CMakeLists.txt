target_sources(bough PRIVATE
  format.c
  inspect.c
  load.c
  open.c
  outline.c
  read_tables.c
  read_tracks.c
  read_tree.c
  save.c
  sink.c
  unread.c
)
target_link_libraries(bough PRIVATE PkgConfig::xxhash)
