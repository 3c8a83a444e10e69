add_library(bough_sched STATIC
  request.c
)
target_include_directories(bough_sched PUBLIC ..)
target_link_libraries(bough_sched PUBLIC bough PRIVATE Threads::Threads PkgConfig::xxhash m)
