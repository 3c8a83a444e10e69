bough_c_test(tracker test_tracker.c)
