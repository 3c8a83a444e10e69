/* bough_pull() through failed allocations and stops: pull_faults ENDPOINT NAME CACHE [TESTS].
 * The Python tests run it against their mock hub. */
#include "support/shortage.h"

#include "base/alloc.h"
#include "hub/files.h"
#include "hub/import.h"

#include <unistd.h>

static const char *name;
static bough_pull_options options;

static void note_file(char *path)
{
    int fd;
    uint64_t size;
    assert_ok(file_open(path, &fd, &size));
    char *bytes = mem_alloc(size, 1);
    assert_ok(file_read_at(fd, path, 0, bytes, size));
    NOTE_ARRAY(bytes, size);
    close(fd);
    bough_free(bytes);
    bough_free(path);
}

static void pull(void)
{
    path_remove(options.cache_dir);
    char *path;
    SURVIVE(bough_pull(name, &options, &path));
    note_file(path);
    SURVIVE(bough_pull_projector(name, &options, &path));
    if (path) note_file(path);
}

TEST(each_allocation_may_fail)
{
    fail_each_call_stack(pull);
}

static bool stop_at(bough_pull_stage stage, const char *item, uint64_t done, uint64_t total,
                    void *wanted)
{
    assert_true(item[0] && (total == 0 || done <= total));
    return stage != *(bough_pull_stage *)wanted;
}

TEST(each_stage_may_be_stopped)
{
    path_remove(options.cache_dir);
    bough_pull_stage stage;
    bough_pull_options stopping = options;
    stopping.quant = "q4_0";
    stopping.progress = stop_at;
    stopping.progress_user = &stage;
    char *path;
    for (stage = BOUGH_PULL_DOWNLOAD; stage <= BOUGH_PULL_QUANTIZE; stage++) {
        assert_fails(bough_pull(name, &stopping, &path), BOUGH_EABORTED, "stopped");
        assert_null(path);
    }
    /* The quantiser ran to its end, so nothing is left to do. */
    stage = BOUGH_PULL_IMPORT;
    assert_ok(bough_pull(name, &stopping, &path));
    assert_true(starts_with(path, options.cache_dir) && is_file(path));
    bough_free(path);
}

TEST(bad_arguments)
{
    char *path;
    assert_fails(bough_pull(NULL, NULL, &path), BOUGH_EINVAL, "name");
    assert_fails(bough_pull(name, NULL, NULL), BOUGH_EINVAL, "path");
    assert_fails(bough_pull("", NULL, &path), BOUGH_EINVAL, "empty");
    assert_fails(bough_pull("no.gguf", NULL, &path), BOUGH_ENOTFOUND, "no.gguf");
    assert_fails(bough_pull(name, &(bough_pull_options){0}, &path), BOUGH_EINVAL, "options");
}

/* Every write to /dev/full fails as on a full disk. */
TEST(a_full_disk_under_the_importer_or_the_quantiser)
{
    if (access("/dev/full", W_OK) != 0) skip();
    char *path;
    assert_ok(bough_pull(name, &options, &path));
    bough_free(path);
    const struct quant *quant;
    assert_ok(quant_parse("q4_k_m", &quant));
    struct path source, link;
    assert_ok(path_format(&source, "%s/models/%s/source", options.cache_dir, name));
    const char *const files[] = {"imported", "quantised"};
    for (int i = 0; i < 2; i++) {
        assert_ok(folder_make("scratch"));
        assert_ok(path_format(&link, "scratch/%s", files[i]));
        assert_int_equal(symlink("/dev/full", link.text), 0);
        assert_fails(import_folder(source.text, IMPORT_MODEL, quant, "scratch", "result", &options),
                     BOUGH_EIO, "the disk is full");
        assert_false(is_file("result"));
        path_remove("scratch");
    }
}

int main(int argc, char **argv)
{
    if (argc < 4) return 2;
    if (argc > 4) cmocka_set_test_filter(argv[4]);
    bough_pull_options_init(&options, sizeof options);
    options.endpoint = argv[1];
    name = argv[2];
    options.cache_dir = argv[3];
    options.token = "given";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_may_fail),
        cmocka_unit_test(each_stage_may_be_stopped),
        cmocka_unit_test(bad_arguments),
        cmocka_unit_test(a_full_disk_under_the_importer_or_the_quantiser),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
