add_subdirectory(page)
add_subdirectory(sched)

add_library(bough_server STATIC
  call.c
  chat.c
  choice.c
  completions.c
  compute.c
  conversation.c
  fields.c
  foreign.c
  format.c
  generation.c
  guard.c
  http.c
  metrics.c
  page/page.c
  pictures.c
  prompt.c
  retrieval.c
  routes.c
  search.c
  server.c
  settings.c
  text.c
)
target_link_libraries(bough_server PUBLIC bough_sched
                      PRIVATE PkgConfig::microhttpd PkgConfig::jansson OpenSSL::Crypto
                              bough_page_files Threads::Threads m)
add_subdirectory(trees)
