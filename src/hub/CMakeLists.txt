target_sources(bough PRIVATE
  arch_bert.c
  arch_idefics3.c
  arch_llama.c
  bpe.c
  environment.c
  files.c
  http.c
  import.c
  listing.c
  projector.c
  pull.c
  pull_folder.c
  pull_repo.c
  recipe.c
  replace.c
  repo.c
  safetensors.c
  sentence.c
  slot.c
  splitter.c
  vocabulary.c
  wordpiece.c
)
target_link_libraries(bough PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::jansson
                      PkgConfig::xxhash)
