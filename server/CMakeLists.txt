add_subdirectory(sched)
