add_executable(best_of_n best_of_n.c)
target_link_libraries(best_of_n PRIVATE bough)
