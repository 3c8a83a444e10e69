#include "hub/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static int folder_length(const struct replacement *file)
{
    return (int)(path_last_part(file->target.text) - file->target.text);
}

/* Waits for the lock. `named` says whether the file then still has the hidden name, which only the
 * holder of its lock may take from it. False sets errno. */
static bool lock(int fd, const char *hidden, bool *named)
{
    while (flock(fd, LOCK_EX) != 0)
        if (errno != EINTR) return false;
    struct stat ours, theirs;
    if (fstat(fd, &ours) != 0) return false;
    *named =
        lstat(hidden, &theirs) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    return true;
}

/* Sets `file->fd` to a new, locked file, unless another was in the way. That one is waited for, or
 * removed if its writer is dead. It is never reused: it could be anyone's. */
static bough_status try_to_create(struct replacement *file, mode_t mode)
{
    const char *hidden = file->hidden.text;
    int fd = open(hidden, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
    bool ours = fd >= 0, named = false;
    if (!ours && errno != EEXIST) return FAIL_FILE("write", file->path);
    if (!ours) fd = open(hidden, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0) return errno == ENOENT ? BOUGH_OK : FAIL_FILE("remove", hidden);

    bough_status status = lock(fd, hidden, &named) ? BOUGH_OK : FAIL_FILE("lock", hidden);
    if (named && !ours && unlink(hidden) != 0) status = FAIL_FILE("remove", hidden);
    if (named && ours)
        file->fd = fd;
    else
        close(fd);
    return status;
}

bough_status replace_begin(struct replacement *file, const char *path)
{
    *file = (struct replacement){.path = path, .fd = -1};
    if (!*path) return FAIL(BOUGH_EINVAL, "the file's name is empty");
    struct stat earlier;
    bool exists = stat(path, &earlier) == 0;
    if (exists && !S_ISREG(earlier.st_mode))
        return FAIL(BOUGH_EINVAL, "%s is not a regular file", path);
    if (!realpath(path, file->target.text)) TRY(path_format(&file->target, "%s", path));

    /* A hash, since the name itself may be as long as a name can be. */
    const char *name = path_last_part(file->target.text);
    TRY(path_format(&file->hidden, "%.*s.bough-%016" PRIx64 ".part", folder_length(file),
                    file->target.text, (uint64_t)XXH3_64bits(name, strlen(name))));
    while (file->fd < 0) TRY(try_to_create(file, exists ? 0600 : 0666));
    /* The owner may write, or the next writer could not lock what a kill leaves. Some file systems
     * have no permissions, so a failure is none. */
    if (exists) fchmod(file->fd, (earlier.st_mode & 0777) | S_IWUSR);
    return BOUGH_OK;
}

bough_status replace_write(struct replacement *file, const void *bytes, size_t n_bytes)
{
    for (size_t done = 0; done < n_bytes;) {
        ssize_t n = write(file->fd, (const char *)bytes + done, n_bytes - done);
        if (n < 0 && errno != EINTR) return FAIL_FILE("write", file->path);
        if (n > 0) done += (size_t)n;
    }
    return BOUGH_OK;
}

/* Makes the rename last through a power cut. It has happened either way, so this cannot fail. */
static void sync_folder(const struct replacement *file)
{
    struct path folder;
    if (path_format(&folder, "%.*s.", folder_length(file), file->target.text) != BOUGH_OK) return;
    int fd = open(folder.text, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (fd < 0) return;
    fsync(fd);
    close(fd);
}

bough_status replace_end(struct replacement *file, bough_status status)
{
    if (status == BOUGH_OK && fsync(file->fd) != 0) status = FAIL_FILE("write", file->path);
    if (status == BOUGH_OK && rename(file->hidden.text, file->target.text) != 0)
        status = FAIL_FILE("create", file->path);
    if (status == BOUGH_OK)
        sync_folder(file);
    else
        unlink(file->hidden.text);
    close(file->fd); /* last: it gives up the lock */
    return status;
}
