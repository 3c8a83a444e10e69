# Finds the libraries. llama.cpp is built from its tag when no installed copy is found.

set(BOUGH_LLAMA_TAG b9222)
set(BOUGH_GGML_VERSION 0.12.0) # packages of llama.cpp don't all know their build number

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.14)
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib>=1.2.11)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng>=1.6.32)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libjpeg)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif>=0.6.22)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit>=3.1)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75)
if(BOUGH_TESTS)
  pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka>=1.1.5)
endif()

find_package(llama CONFIG QUIET ${BOUGH_FIND_LLAMA})
if(llama_FOUND)
  if(NOT GGML_VERSION VERSION_EQUAL BOUGH_GGML_VERSION)
    message(FATAL_ERROR
      "The llama.cpp in ${llama_DIR} has ggml ${GGML_VERSION}, but bough supports llama.cpp "
      "${BOUGH_LLAMA_TAG} (ggml ${BOUGH_GGML_VERSION}) alone: its structs change between releases. "
      "Point CMAKE_PREFIX_PATH at that release, or run make with BOUGH_DEPS=conda.")
  endif()
  # llama.cpp installs mtmd beside itself, with no package of its own.
  find_library(mtmd_LIBRARY mtmd PATHS ${LLAMA_LIB_DIR} NO_DEFAULT_PATH)
  if(NOT mtmd_LIBRARY)
    message(FATAL_ERROR
      "The llama.cpp in ${LLAMA_LIB_DIR} has no mtmd library, which bough needs for images. "
      "Build it with LLAMA_BUILD_TOOLS=ON, or run make with BOUGH_DEPS=conda.")
  endif()
  add_library(mtmd UNKNOWN IMPORTED)
  set_target_properties(mtmd PROPERTIES IMPORTED_LOCATION ${mtmd_LIBRARY}
                                        INTERFACE_LINK_LIBRARIES llama)
else()
  enable_language(CXX)
  include(FetchContent)
  FetchContent_Declare(llama
    GIT_REPOSITORY https://github.com/ggml-org/llama.cpp
    GIT_TAG ${BOUGH_LLAMA_TAG}
    GIT_SHALLOW ON
    SOURCE_SUBDIR none) # so that it is only downloaded
  FetchContent_MakeAvailable(llama)
  # Excluded, its own install rules don't run. They would overwrite another llama.cpp in the prefix.
  add_subdirectory(${llama_SOURCE_DIR} ${llama_BINARY_DIR} EXCLUDE_FROM_ALL)
  # mtmd is one of llama.cpp's tools. Taken alone, it brings none of the others or their libraries.
  get_target_property(LLAMA_INSTALL_VERSION llama VERSION)
  add_subdirectory(${llama_SOURCE_DIR}/tools/mtmd ${llama_BINARY_DIR}/tools/mtmd EXCLUDE_FROM_ALL)
  foreach(library mtmd llama ggml ggml-base ${GGML_AVAILABLE_BACKENDS})
    if(TARGET ${library}) # ggml's list keeps a back end that has been switched off since
      list(APPEND BOUGH_BUILT_LLAMA ${library})
    endif()
  endforeach()
endif()
