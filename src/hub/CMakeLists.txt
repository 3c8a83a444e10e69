target_sources(bough PRIVATE
  arch_llama.c
  files.c
  http.c
  import.c
  listing.c
  pull.c
  pull_folder.c
  pull_repo.c
  recipe.c
  replace.c
  repo.c
  safetensors.c
  slot.c
  splitter.c
  tokenizer.c
)
target_link_libraries(bough PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::jansson
                      PkgConfig::xxhash)
