# The front ends.
target_sources(bough PRIVATE
  gbnf.c
  parts.c
  regex.c
  regex_property.c
  regex_set.c
  regex_translate.c
  source.c
)
target_link_libraries(bough PRIVATE PkgConfig::pcre2)

# The matcher.
target_sources(bough PRIVATE
  automaton.c
  budget.c
  derive.c
  grammar.c
  intern.c
  lexer.c
  masks.c
  masks_slice.c
  matcher.c
  origin.c
  parser.c
  quoted.c
  rules.c
  search.c
  slice.c
  term.c
  trie.c
  triggers.c
  vocab.c
)
target_link_libraries(bough PRIVATE PkgConfig::xxhash)

# The compiler of schemas.
target_sources(bough PRIVATE
  schema/array_text.c
  schema/cases.c
  schema/containers.c
  schema/document.c
  schema/evaluate.c
  schema/flatten.c
  schema/format.c
  schema/number.c
  schema/object_text.c
  schema/pointer.c
  schema/refs.c
  schema/scalars.c
  schema/schema.c
  schema/shape.c
  schema/unique.c
)
# libcurl resolves the URIs of references, and fetches nothing.
target_link_libraries(bough PRIVATE CURL::libcurl PkgConfig::jansson)
