# The libraries that users link. They are made of the objects of `bough` and `bough_cuda`, whose own
# archives keep every symbol for the unit tests, and they export the public functions alone.

# Until 1.0 a minor version may break the ABI.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi_version 0.${PROJECT_VERSION_MINOR})
  set(abi_compatibility SameMinorVersion)
else()
  set(abi_version ${PROJECT_VERSION_MAJOR})
  set(abi_compatibility SameMajorVersion)
endif()

get_target_property(dependencies bough LINK_LIBRARIES)
list(FILTER dependencies EXCLUDE REGEX "^::@") # CMake notes there which folder added a library

# Adds the targets NAME_shared and NAME_static, which give libNAME.so and libNAME.a.
function(bough_public_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARCHIVES;LINK")
  list(TRANSFORM arg_ARCHIVES REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)

  # An archive's members reach each other through global symbols, so they become one object first.
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation --whole-archive ${archives} -o ${object}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=bough_* ${object}
    DEPENDS ${arg_ARCHIVES}
    VERBATIM)
  add_library(${name}_static STATIC ${object})

  add_library(${name}_shared SHARED ${object})
  add_dependencies(${name}_shared ${name}_static) # or both would make the object at once
  set_target_properties(${name}_shared PROPERTIES VERSION ${PROJECT_VERSION}
                                                  SOVERSION ${abi_version})
  # Clang leaves the sanitizers' symbols for the program to bring.
  target_link_options(${name}_shared PRIVATE LINKER:--exclude-libs,ALL
                      $<$<NOT:$<BOOL:${BOUGH_SANITIZE}>>:LINKER:--no-undefined>)

  foreach(target ${name}_shared ${name}_static)
    target_link_libraries(${target} PUBLIC bough_headers PRIVATE ${arg_LINK})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  endforeach()
  add_library(bough::${name} ALIAS ${name}_shared)
  add_library(bough::${name}_static ALIAS ${name}_static)
endfunction()

add_library(bough_headers INTERFACE)
target_include_directories(bough_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)

set_target_properties(bough PROPERTIES OUTPUT_NAME bough_inner)
bough_public_library(bough ARCHIVES bough LINK ${dependencies})

# The CUDA code calls inner functions, so its library is the whole of bough again.
if(BOUGH_CUDA)
  set(cuda_dependencies CUDA::cudart_static rt stdc++)
  set_target_properties(bough_cuda PROPERTIES OUTPUT_NAME bough_cuda_inner)
  bough_public_library(bough_cuda ARCHIVES bough bough_cuda
                       LINK ${dependencies} ${cuda_dependencies})
endif()
