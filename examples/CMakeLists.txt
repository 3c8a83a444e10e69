foreach(example ask_folder ask_picture best_of_n contrastive extract_record verified_search)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE bough)
endforeach()

add_executable(call_tool call_tool.c)
target_link_libraries(call_tool PRIVATE bough PkgConfig::jansson)
