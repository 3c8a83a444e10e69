foreach(example ask_folder ask_picture best_of_n contrastive extract_record verified_search)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE bough)
endforeach()
