set(cli ${PROJECT_SOURCE_DIR}/cli)
bough_c_test(pick test_pick.c ${cli}/pick.c ${cli}/program.c)
target_link_libraries(test_pick PRIVATE PkgConfig::pcre2)
bough_c_test(screen test_screen.c ${cli}/screen.c)

bough_python_test(cli test_usage.py test_run.py test_terminal.py)
