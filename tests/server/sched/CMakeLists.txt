# The rig stands between the scheduler and its shared decode, to watch it and to make it fail.
add_library(sched_rig OBJECT rig.c reference.c)
target_link_libraries(sched_rig PUBLIC test_support bough_sched)
target_link_options(sched_rig INTERFACE LINKER:--wrap=bough_tree_decode)

foreach(subject replies cache turns random)
  bough_c_test(sched_${subject} test_${subject}.c)
  target_link_libraries(test_sched_${subject} PRIVATE sched_rig bough_sched bough) # in link order
endforeach()
