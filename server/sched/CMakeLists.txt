add_library(bough_sched STATIC
  admit.c
  cache.c
  kept.c
  loop.c
  pass.c
  replies.c
  scheduler.c
  seats.c
  task.c
  task_events.c
  units.c
)
target_include_directories(bough_sched PUBLIC ..)
target_link_libraries(bough_sched PUBLIC bough_headers PRIVATE Threads::Threads PkgConfig::xxhash m)
