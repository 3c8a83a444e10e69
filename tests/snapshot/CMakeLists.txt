add_library(snapshot_grove OBJECT grove.c)
target_link_libraries(snapshot_grove PUBLIC test_support PkgConfig::xxhash)

foreach(subject load shapes inspect damage files trackers)
  bough_c_test(snapshot_${subject} test_${subject}.c)
  target_link_libraries(test_snapshot_${subject} PRIVATE snapshot_grove tree_rig)
endforeach()

bough_c_test(snapshot_fingerprint test_fingerprint.c)

bough_shortage_test()
target_link_libraries(test_snapshot_shortage PRIVATE snapshot_grove tree_rig)

# Built and run by `make fuzz`.
add_executable(fuzz_snapshot EXCLUDE_FROM_ALL fuzz_snapshot.c)
target_link_libraries(fuzz_snapshot PRIVATE snapshot_grove tree_rig)
target_link_options(fuzz_snapshot PRIVATE -fsanitize=fuzzer)
