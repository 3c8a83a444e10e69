/* A corpus, its map and the map's file, with each allocation failed in turn. */
#include "support/shortage.h"
#include "support/tiny_model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { N_KEPT = 110 };

static bough_model *model;

/* A text that fails may have been counted in part, so the corpus is then begun again. */
static bough_corpus *count_a_text(void)
{
    bough_corpus *corpus;
    SURVIVE(bough_corpus_create(model, &corpus));
    if (!STARVED(bough_corpus_add(corpus, "the cats\r\nth", 12, BOUGH_CORPUS_MORE)) &&
        !STARVED(bough_corpus_add(corpus, "e ok 123", 8, 0)))
        return corpus;
    assert_ok(bough_corpus_add(corpus, "ok", 2, 0));
    bough_corpus_free(corpus);
    assert_ok(bough_corpus_create(model, &corpus));
    assert_ok(bough_corpus_add(corpus, "the cats\r\nthe ok 123", 20, 0));
    return corpus;
}

static void through_a_file(const bough_token *map)
{
    char folder[] = "/tmp/bough-map-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/vocab_map.safetensors", folder);
    bough_token *loaded;
    size_t n_kept;
    SURVIVE(bough_vocab_map_save(folder, map, N_KEPT));
    SURVIVE(bough_vocab_map_load(path, &loaded, &n_kept));
    NOTE_ARRAY(loaded, n_kept);
    bough_free(loaded);
    assert_int_equal(remove(path), 0);
    assert_int_equal(rmdir(folder), 0); /* so a failed save has left no file */
}

static void make_a_map(void)
{
    bough_corpus *corpus = count_a_text();
    bough_token *map;
    bough_coverage coverage;
    SURVIVE(bough_corpus_keep(corpus, 3));
    SURVIVE(bough_corpus_make_map(corpus, N_KEPT, &map));
    SURVIVE(bough_corpus_get_coverage(corpus, map, N_KEPT, &coverage, sizeof coverage));
    NOTE_ARRAY(&coverage, 1);
    through_a_file(map);
    bough_free(map);
    bough_corpus_free(corpus);
}

TEST(maps)
{
    model = tiny_model_with_text(TINY_PLAIN);
    fail_each_allocation(make_a_map, NULL);
    bough_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(maps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
