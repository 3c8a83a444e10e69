# The project that scikit-build-core configures. It puts the shared library, the program and the
# libraries that they need into the Python package, and installs nothing else of bough.
cmake_minimum_required(VERSION 3.21)
project(wheel LANGUAGES C)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

option(BOUGH_NEED_LICENCES "Fail if the licence of a bundled library is not at hand" OFF)

# pip runs CMake itself, so the script that `make` runs it under is asked for its answer.
execute_process(COMMAND sh ${root}/scripts/with-deps sh -c "printf %s \"$CMAKE_PREFIX_PATH\""
                OUTPUT_VARIABLE prefixes COMMAND_ERROR_IS_FATAL ANY)
set(ENV{CMAKE_PREFIX_PATH} "${prefixes}")
add_subdirectory(${root} bough EXCLUDE_FROM_ALL)

add_library(no_blas SHARED no_blas.c)

set(package ${CMAKE_CURRENT_BINARY_DIR}/package)
set(licences ${CMAKE_CURRENT_BINARY_DIR}/licences)
add_custom_target(bundle ALL
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${package} ${licences}
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/bundle.py
          --libraries $<TARGET_LINKER_FILE:bough_shared> $<TARGET_FILE:bough_poll>
          --program $<TARGET_FILE:bough_cli> --no-blas $<TARGET_FILE:no_blas>
          --package ${package} --licences ${licences}
          $<$<BOOL:${BOUGH_NEED_LICENCES}>:--need-licences>
  VERBATIM COMMAND_EXPAND_LISTS)
install(DIRECTORY ${package}/ DESTINATION bough USE_SOURCE_PERMISSIONS)
install(FILES $<TARGET_FILE_DIR:bough_poll>/bough.cdef DESTINATION bough/lib)
install(DIRECTORY ${licences}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
