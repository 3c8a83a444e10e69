# Run as a script, it writes a C file that holds other files, for page.h's table:
# cmake -DOUTPUT=files.c -DFOLDER=folder -DNAMES=a.js,b.css -P embed.cmake

set(type_html "text/html; charset=utf-8")
set(type_css "text/css; charset=utf-8")
set(type_js "text/javascript; charset=utf-8")
set(type_svg "image/svg+xml")

string(REPLACE "," ";" names "${NAMES}")
string(REPEAT "[0-9a-f]" 32 line_of_digits)
foreach(name IN LISTS names)
  string(REGEX MATCH "[^.]*$" extension "${name}")
  if(NOT DEFINED type_${extension})
    message(FATAL_ERROR "${name} has no media type in ${CMAKE_CURRENT_LIST_FILE}")
  endif()
  # Numbers, since C promises string literals of only 4,095 bytes.
  file(READ "${FOLDER}/${name}" digits HEX)
  string(REGEX REPLACE "${line_of_digits}" "\\0\n" digits "${digits}")
  string(REGEX REPLACE "[0-9a-f][0-9a-f]" "0x\\0," bytes "${digits}")
  string(MAKE_C_IDENTIFIER "${name}" array)
  string(APPEND arrays "static const unsigned char ${array}[] = {\n${bytes}};\n")
  string(APPEND rows "    {\"${name}\", \"${type_${extension}}\", ${array}, sizeof ${array}},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"page/page.h\"\n\n${arrays}\n"
                       "const struct page_file page_files[] = {\n${rows}    {0}};\n")
