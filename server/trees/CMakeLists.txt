# ISO C has no string literal of this length, so the file becomes an array of bytes.
set(spec ${CMAKE_CURRENT_SOURCE_DIR}/../openapi.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${spec})
file(READ ${spec} digits HEX)
string(REGEX REPLACE ".." "0x\\0," bytes ${digits})
file(CONFIGURE OUTPUT openapi.c CONTENT "#include <stddef.h>
const unsigned char openapi_file[] = {${bytes}};
const size_t n_openapi_bytes = sizeof openapi_file;
")

target_sources(bough_server PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR}/openapi.c
  describe.c
  edit.c
  forest.c
  gather.c
  grow.c
  job.c
  look.c
  node.c
  profile.c
  reading.c
  searching.c
  shoots.c
  transfer.c
)
