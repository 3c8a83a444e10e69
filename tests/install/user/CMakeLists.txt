# A user's project: a program for each of the targets in LIBRARIES. A + joins several.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C)

find_package(bough ${WANTED} REQUIRED)

foreach(name ${LIBRARIES})
  string(REPLACE + ";" targets ${name})
  list(TRANSFORM targets PREPEND bough::)
  add_executable(${name} main.c)
  target_link_libraries(${name} PRIVATE ${targets})
  if(name MATCHES cuda)
    target_compile_definitions(${name} PRIVATE WITH_CUDA)
  endif()
endforeach()
