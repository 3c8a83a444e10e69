file(GLOB paths CONFIGURE_DEPENDS files/*.html files/*.css files/*.js files/*.svg)
list(TRANSFORM paths REPLACE ".*/" "" OUTPUT_VARIABLE names)
list(JOIN names "," names)

add_custom_command(
  OUTPUT files.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=files.c -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/files
          -DNAMES=${names} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${paths}
  VERBATIM)

add_library(bough_page_files STATIC ${CMAKE_CURRENT_BINARY_DIR}/files.c)
target_include_directories(bough_page_files PRIVATE ..)
