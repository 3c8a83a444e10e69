add_library(snapshot_grove OBJECT grove.c)
target_link_libraries(snapshot_grove PUBLIC test_support PkgConfig::xxhash)

foreach(subject load)
  bough_c_test(snapshot_${subject} test_${subject}.c)
  target_link_libraries(test_snapshot_${subject} PRIVATE snapshot_grove tree_rig)
endforeach()
