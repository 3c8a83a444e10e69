# Makes ${PROJECT_BINARY_DIR}/python/bough a working package, out of links. That needs no Python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/bough)

add_library(bough_poll MODULE native/poll.c)
set_target_properties(bough_poll PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/lib SUFFIX .so)

# cffi reads C without directives, and has the standard types built in.
set(headers ${PROJECT_SOURCE_DIR}/include/bough.h ${CMAKE_CURRENT_SOURCE_DIR}/native/poll.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(declarations "")
foreach(header ${headers})
  file(READ ${header} text)
  string(REGEX REPLACE "#include <[^>]*>" "" text "${text}")
  string(APPEND declarations "${text}")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/declarations.h "${declarations}")
file(MAKE_DIRECTORY ${package}/lib)
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -P ${CMAKE_CURRENT_BINARY_DIR}/declarations.h
                OUTPUT_FILE ${package}/lib/bough.cdef COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/bough bough/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/bough/${source} ${package}/${source} SYMBOLIC)
endforeach()

add_custom_target(bough_python ALL
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:bough_shared> ${package}/lib/libbough.so)
add_dependencies(bough_python bough_shared bough_poll)
