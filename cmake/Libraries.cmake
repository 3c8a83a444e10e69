# The libraries that users link. They are made of the objects of `bough`, whose own archive keeps
# every symbol for the unit tests, and they export the public functions alone.

# Until 1.0 a minor version may break the ABI.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi_version 0.${PROJECT_VERSION_MINOR})
else()
  set(abi_version ${PROJECT_VERSION_MAJOR})
endif()

get_target_property(objects bough SOURCES)
list(FILTER objects INCLUDE REGEX "TARGET_OBJECTS") # the kernels and their tiers
list(APPEND objects $<TARGET_OBJECTS:bough>)
get_target_property(dependencies bough LINK_LIBRARIES)
list(FILTER dependencies EXCLUDE REGEX "^::@") # CMake notes there which folder added a library
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)

add_library(bough_shared SHARED ${objects})
add_dependencies(bough_shared bough)
target_include_directories(bough_shared INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(bough_shared PRIVATE ${dependencies})
target_link_options(bough_shared PRIVATE LINKER:--version-script=${exports}
                    $<$<NOT:$<BOOL:${BOUGH_SANITIZE}>>:LINKER:--no-undefined>)
set_target_properties(bough_shared PROPERTIES OUTPUT_NAME bough LINKER_LANGUAGE C
                      VERSION ${PROJECT_VERSION} SOVERSION ${abi_version} LINK_DEPENDS ${exports})
