/* `save` and `load`. A snapshot's note says which branch was the current one. */
#include "explore.h"
#include "program.h"
#include "sampling_flags.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char note_start[] = "explore at ";

enum { MAX_NOTE_BYTES = 32 };

/* No shell has seen the path, so "~/" and quotes around it are dealt with here. */
static int expand(char *word, char path[PATH_MAX])
{
    size_t length = strlen(word);
    if (length > 2 && strchr("\"'", word[0]) && word[length - 1] == word[0]) {
        word[length - 1] = '\0';
        word++;
    }
    const char *home = strncmp(word, "~/", 2) == 0 ? getenv("HOME") : NULL;
    if (snprintf(path, PATH_MAX, "%s%s", home ? home : "", word + (home != NULL)) < PATH_MAX)
        return EXIT_OK;
    return fail("the file's name is too long");
}

static int check_replaceable(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || (S_ISREG(file.st_mode) && file.st_size == 0)) return EXIT_OK;
    bough_snapshot *snapshot;
    if (bough_snapshot_open(path, &snapshot) != BOUGH_OK)
        return fail("%s; save replaces nothing but a snapshot", bough_last_error());
    bough_snapshot_free(snapshot);
    return EXIT_OK;
}

static int write_note(const struct session *session, char note[MAX_NOTE_BYTES])
{
    struct visit *visits = calloc(session->n_branches, sizeof *visits);
    if (!visits) return fail("out of memory");
    size_t n = 0, index = 0;
    int code = session_walk(session, 0, visits, &n);
    while (index < n && visits[index].branch != session->current) index++;
    snprintf(note, MAX_NOTE_BYTES, "%s%zu", note_start, index);
    free(visits);
    return code;
}

int explore_save(struct session *session, char *word)
{
    char path[PATH_MAX], note[MAX_NOTE_BYTES];
    TRY(expand(word, path));
    TRY(check_replaceable(path));
    TRY(write_note(session, note));
    bough_save_options options;
    bough_save_options_init(&options, sizeof options);
    options.note = note;
    options.n_note_bytes = strlen(note);
    TRY_EXIT(bough_tree_save(session->tree, path, &options));
    if (!session->quiet)
        printf("saved %zu branch%s\n", session->n_branches, session->n_branches == 1 ? "" : "es");
    return EXIT_OK;
}

/* In a file from elsewhere it is the last one, which is a leaf. */
static size_t read_note(const bough_snapshot_info *info)
{
    char note[MAX_NOTE_BYTES] = "";
    if (info->note && info->n_note_bytes < sizeof note)
        memcpy(note, info->note, info->n_note_bytes);
    size_t index = SIZE_MAX, n = strlen(note_start);
    if (strncmp(note, note_start, n) == 0) index = strtoul(note + n, NULL, 10);
    return index < info->n_branches ? index : info->n_branches - 1;
}

static int apply_flags(const struct session *session, bough_branch branch)
{
    bough_sampling sampling;
    TRY_EXIT(bough_branch_get_sampling(session->tree, branch, &sampling, sizeof sampling));
    flags_copy_given(&session->given, sampling_flags, &session->sampling, &sampling);
    return exit_code(bough_branch_set_sampling(session->tree, branch, &sampling));
}

int explore_add_snapshot(struct session *session, const bough_snapshot *snapshot)
{
    bough_snapshot_info info;
    bough_branch loaded[MAX_SESSION_BRANCHES];
    TRY_EXIT(bough_snapshot_get_info(snapshot, &info, sizeof info));
    if (info.n_branches == 0) return fail("the snapshot has no branches");
    TRY(session_check_room(session, info.n_branches));
    TRY(decode_code(bough_tree_load(session->tree, snapshot, loaded)));

    /* In a session that has not begun, the branches get the numbers that `inspect` shows. */
    if (session->n_branches == 1 && session_is_empty(session, session->current)) {
        session_remove(session, session->current);
        session->next_number = 0;
    }
    /* The file may have been made with this very seed, and new forks should not repeat its own. */
    session->seed.value = bough_seed_derive(session->seed.value, info.n_bytes);
    for (size_t i = 0; i < info.n_branches; i++) session_adopt(session, loaded[i]);
    session->current = loaded[read_note(&info)];
    session->keeps_new = true;
    for (size_t i = 0; i < info.n_branches; i++) TRY(apply_flags(session, loaded[i]));
    return EXIT_OK;
}

int explore_load(struct session *session, char *word)
{
    char path[PATH_MAX];
    bough_snapshot *snapshot;
    TRY(expand(word, path));
    TRY_EXIT(bough_snapshot_open(path, &snapshot));
    int code = explore_add_snapshot(session, snapshot);
    bough_snapshot_free(snapshot);
    return code;
}
