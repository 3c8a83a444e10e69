# What `make install` installs, in the components bough_library, bough_program, bough_docs and
# bough_development. The target bough_installed builds just that.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The installed files find each other by relative paths, so the prefix can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE lib_to_include)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)

add_custom_target(bough_installed)

# A llama.cpp that was built here goes to a folder of bough's own. Any other library stays where it
# was found, and its folder goes into the run path.
set(BOUGH_INSTALL_STATIC ON)
if(BOUGH_BUILT_LLAMA)
  get_target_property(llama_type llama TYPE)
  if(llama_type STREQUAL SHARED_LIBRARY)
    set_target_properties(${BOUGH_BUILT_LLAMA} PROPERTIES PUBLIC_HEADER "" INSTALL_RPATH $ORIGIN
                                                          INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${BOUGH_BUILT_LLAMA}
            LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/bough COMPONENT bough_library)
    set_property(TARGET bough_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib}/bough)
    set(library_rpath $ORIGIN/bough)
  else()
    set(BOUGH_INSTALL_STATIC OFF)
  endif()
elseif(NOT LLAMA_SHARED_LIB)
  set(BOUGH_INSTALL_STATIC OFF) # what a static llama.cpp needs in turn is not tracked here
endif()

set_target_properties(bough_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(bough_installed bough_cli)
install(TARGETS bough_cli COMPONENT bough_program)

if(TARGET bough_man_page)
  add_dependencies(bough_installed bough_man_page)
  install(FILES ${PROJECT_BINARY_DIR}/bough.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1
          COMPONENT bough_docs)
endif()
install(FILES LICENSE deploy/nginx.conf TYPE DOC COMPONENT bough_docs)

# What a program links after the archive: the very files that it was compiled for, since nothing
# would find a conda environment later. Those that are installed with it start with ${libdir}.
function(bough_link_items items)
  foreach(item ${ARGN})
    if(item IN_LIST BOUGH_BUILT_LLAMA)
      list(APPEND found "\${libdir}/bough/lib${item}.so")
    elseif(item STREQUAL Threads::Threads)
      list(APPEND found -pthread)
    elseif(item MATCHES "^PkgConfig::(.+)")
      list(APPEND found ${${CMAKE_MATCH_1}_LINK_LIBRARIES})
    elseif(TARGET ${item})
      get_target_property(file ${item} LOCATION)
      list(APPEND found ${file})
    else()
      list(APPEND found -l${item})
    endif()
  endforeach()
  list(TRANSFORM found REPLACE "^[^-/$].*" "-l\\0")
  list(REMOVE_DUPLICATES found)
  set(${items} "${found}" PARENT_SCOPE)
endfunction()

# The same as linker flags for pkg-config, with the run path that CMake works out for itself.
function(bough_link_flags flags)
  set(folders ${ARGN})
  list(FILTER folders INCLUDE REGEX "\\.so$")
  list(TRANSFORM folders REPLACE "/[^/]*$" "")
  list(REMOVE_DUPLICATES folders)
  list(REMOVE_ITEM folders ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  list(TRANSFORM folders PREPEND -Wl,-rpath,)
  set(words ${ARGN} ${folders})
  list(TRANSFORM words REPLACE " " "\\\\ ")
  list(JOIN words " " line)
  set(${flags} "${line}" PARENT_SCOPE)
endfunction()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/bough)

function(bough_install_library name description)
  set_target_properties(${name}_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${name}_shared APPEND PROPERTY INSTALL_RPATH ${library_rpath})
  add_dependencies(bough_installed ${name}_shared ${name}_static)
  install(TARGETS ${name}_shared
          LIBRARY COMPONENT bough_library NAMELINK_COMPONENT bough_development)
  if(BOUGH_INSTALL_STATIC)
    install(TARGETS ${name}_static COMPONENT bough_development)
    bough_link_items(link_items ${ARGN})
    bough_link_flags(link_flags ${link_items})
  endif()

  configure_file(cmake/library.cmake.in package/${name}-targets.cmake @ONLY)
  configure_file(cmake/library.pc.in package/${name}.pc @ONLY)
  install(FILES include/${name}.h TYPE INCLUDE COMPONENT bough_development)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}-targets.cmake DESTINATION ${package_folder}
          COMPONENT bough_development)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT bough_development)
endfunction()

# bough calls ggml too, and gets it through llama.
if(BOUGH_BUILT_LLAMA)
  list(APPEND dependencies ggml ggml-base)
else()
  list(APPEND dependencies ggml::ggml ggml::ggml-base)
endif()
bough_install_library(bough "Branching LLM inference" ${dependencies})
if(BOUGH_CUDA)
  bough_install_library(bough_cuda "bough, with the bias batch for CUDA devices" ${dependencies}
                        ${cuda_dependencies})
endif()

configure_file(cmake/bough-config.cmake.in package/bough-config.cmake @ONLY)
write_basic_package_version_file(package/bough-config-version.cmake
                                 COMPATIBILITY ${abi_compatibility})
install(FILES ${PROJECT_BINARY_DIR}/package/bough-config.cmake
              ${PROJECT_BINARY_DIR}/package/bough-config-version.cmake
        DESTINATION ${package_folder} COMPONENT bough_development)
