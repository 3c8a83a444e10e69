/* Saving to a file: kills, full disks, other writers and odd paths. */
#include "base/alloc.h"
#include "hub/replace.h"
#include "snapshot/grove.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[32];

static int enter_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/bough-test-XXXXXX");
    OPEN(TINY_PLAIN, .n_cells = 2048, .n_sequences = 2);
    prompt(3);
    return !mkdtemp(folder) || chdir(folder) != 0;
}

static int leave_folder(void **state)
{
    (void)state;
    path_remove(folder);
    return chdir("/");
}

static int n_files(void)
{
    int n = -2;
    DIR *entries = opendir(".");
    CHECK(entries, "no folder");
    while (readdir(entries)) n++;
    closedir(entries);
    return n;
}

static size_t branches_in(const char *path)
{
    bough_snapshot *snapshot;
    assert_ok(bough_snapshot_open(path, &snapshot));
    size_t n = summary_of(snapshot).n_branches;
    bough_snapshot_free(snapshot);
    return n;
}

/* Saves one branch, and adds three more, which take several writes. Gives their snapshot's size. */
static size_t save_and_grow(void)
{
    assert_ok(bough_tree_save(tree, "tree", NULL));
    for (size_t i = 0; i < 3; i++) prompt(400);
    struct bytes saved = save_bytes(0);
    bough_free(saved.at);
    return saved.n - strlen("a note");
}

static void limit_files_to(rlim_t n_bytes)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = MIN(n_bytes, limit.rlim_max);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(a_file_has_the_bytes_of_a_buffer)
{
    size_t n_bytes = save_and_grow();
    assert_ok(bough_tree_save(tree, "tree",
                              &(bough_save_options){sizeof(bough_save_options), 0, "a note", 6}));
    struct bytes expected = save_bytes(0),
                 got = copy_bytes((struct bytes){expected.at, 0}, n_bytes + 7);
    FILE *file = fopen("tree", "rb");
    CHECK(file && fread(got.at, 1, got.n, file) == expected.n, "the length differs");
    fclose(file);
    assert_memory_equal(got.at, expected.at, expected.n);
    assert_int_equal(n_files(), 1);
    free(got.at);
    bough_free(expected.at);
}

TEST(a_full_disk_leaves_the_earlier_file)
{
    size_t n_bytes = save_and_grow();
    const size_t limits[] = {0, 100, n_bytes / 2, n_bytes - 1};
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        limit_files_to(limits[i]);
        bough_status status = bough_tree_save(tree, "tree", NULL);
        limit_files_to(RLIM_INFINITY);
        assert_fails(status, BOUGH_EIO, "cannot write tree: File too large");
        assert_int_equal(branches_in("tree"), 1);
        assert_int_equal(n_files(), 1);
    }
}

static void die(int signal_number)
{
    (void)signal_number;
    raise(SIGKILL);
}

TEST(kills_leave_the_earlier_file_and_no_growing_litter)
{
    size_t n_bytes = save_and_grow();
    const size_t limits[] = {0, n_bytes - 1, n_bytes / 2};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGXFSZ, die);
            limit_files_to(limits[i]);
            _exit(bough_tree_save(tree, "tree", NULL));
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        assert_int_equal(branches_in("tree"), 1);
        assert_int_equal(n_files(), 2);
    }
    assert_ok(bough_tree_save(tree, "tree", NULL));
    assert_int_equal(branches_in("tree"), 4);
    assert_int_equal(n_files(), 1);
}

TEST(a_lack_of_memory_leaves_the_earlier_file)
{
    save_and_grow();
    for (long nth = 0, n_left = -1; n_left < 0; nth++) {
        assert_int_equal(branches_in("tree"), 1);
        n_left = nth;
        mem_set_hook(fail_nth, &n_left);
        bough_status status = bough_tree_save(tree, "tree", NULL);
        mem_set_hook(NULL, NULL);
        assert_int_equal(status, n_left < 0 ? BOUGH_ENOMEM : BOUGH_OK);
        assert_int_equal(n_files(), 1);
    }
    assert_int_equal(branches_in("tree"), 4);
}

/* Gives `bytes` back unless a write failed or the file was seen damaged. */
static void *write_often(void *bytes)
{
    const struct bytes *saved = bytes;
    for (int round = 0; round < 10; round++) {
        struct replacement file;
        bough_snapshot *snapshot;
        if (replace_begin(&file, "tree") != BOUGH_OK) return NULL;
        bough_status status = BOUGH_OK;
        for (size_t i = 0; i < saved->n && status == BOUGH_OK; i += 100)
            status = replace_write(&file, saved->at + i, MIN(saved->n - i, 100));
        if (replace_end(&file, status) != BOUGH_OK) return NULL;
        if (bough_snapshot_open("tree", &snapshot) != BOUGH_OK) return NULL;
        bough_snapshot_free(snapshot);
    }
    return bytes;
}

TEST(writers_of_one_file_take_turns)
{
    enum { N = 4 };
    pthread_t threads[N];
    struct bytes saved[N];
    for (size_t i = 0; i < N; i++) saved[i] = save_bytes(prompt(5 + i));
    for (size_t i = 0; i < N; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_often, &saved[i]), 0);
    for (size_t i = 0; i < N; i++) {
        void *result;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
        bough_free(saved[i].at);
    }
    assert_int_equal(n_files(), 1);
}

TEST(an_open_snapshot_outlives_a_save_over_it)
{
    save_and_grow();
    bough_snapshot *snapshot;
    bough_branch branch;
    assert_ok(bough_snapshot_open("tree", &snapshot));
    assert_ok(bough_tree_save(tree, "tree", NULL));
    assert_ok(bough_tree_load(tree, snapshot, &branch));
    bough_snapshot_free(snapshot);
    assert_ok(bough_branch_decode(tree, branch, 3));
    expect_fresh(branch);
}

TEST(links_permissions_and_long_names_are_kept)
{
    char name[NAME_MAX + 1] = "";
    memset(name, 'n', NAME_MAX);
    assert_ok(bough_tree_save(tree, name, NULL));
    assert_true(chmod(name, 0640) == 0 && symlink(name, "link") == 0);
    prompt(1);
    assert_ok(bough_tree_save(tree, "link", NULL));
    struct stat info;
    assert_int_equal(stat(name, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0640);
    assert_int_equal(branches_in(name), 2);
    assert_int_equal(n_files(), 2);
}

TEST(bad_paths_are_named)
{
    bough_snapshot *snapshot;
    assert_true(mkfifo("pipe", 0600) == 0 && mkdir("folder", 0700) == 0);
    assert_int_equal(close(creat("empty", 0600)), 0);
    assert_fails(bough_tree_save(tree, "pipe", NULL), BOUGH_EINVAL, "pipe is not a regular file");
    assert_fails(bough_tree_save(tree, "folder", NULL), BOUGH_EINVAL, "folder is not a regular");
    assert_fails(bough_tree_save(tree, "no/tree", NULL), BOUGH_EIO, "cannot write no/tree");
    assert_fails(bough_tree_save(tree, "", NULL), BOUGH_EINVAL, "empty");
    assert_fails(bough_snapshot_open("pipe", &snapshot), BOUGH_EFORMAT, "pipe is not a regular");
    assert_fails(bough_snapshot_open("none", &snapshot), BOUGH_ENOTFOUND, "none");
    assert_fails(bough_snapshot_open("empty", &snapshot), BOUGH_EFORMAT, "empty is truncated");
    assert_int_equal(n_files(), 3);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_file_has_the_bytes_of_a_buffer),
        IN_FOLDER(a_full_disk_leaves_the_earlier_file),
        IN_FOLDER(kills_leave_the_earlier_file_and_no_growing_litter),
        IN_FOLDER(a_lack_of_memory_leaves_the_earlier_file),
        IN_FOLDER(writers_of_one_file_take_turns),
        IN_FOLDER(an_open_snapshot_outlives_a_save_over_it),
        IN_FOLDER(links_permissions_and_long_names_are_kept),
        IN_FOLDER(bad_paths_are_named),
    };
    return RUN(tests);
}
