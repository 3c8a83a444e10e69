#include "replacement.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The draft's name is fixed, so that one which a kill has left is taken away by the next run. */
bool replacement_open(const char *path, struct replacement *replacement)
{
    if (!realpath(path, replacement->target))
        snprintf(replacement->target, sizeof replacement->target, "%s", path);
    snprintf(replacement->draft, sizeof replacement->draft, "%s.bough-part", replacement->target);
    unlink(replacement->draft);
    replacement->file = fopen(replacement->draft, "wxe");
    struct stat old;
    if (replacement->file && stat(path, &old) == 0)
        fchmod(fileno(replacement->file), old.st_mode & 0777);
    return replacement->file != NULL;
}

bool replacement_commit(struct replacement *replacement)
{
    FILE *file = replacement->file;
    if (fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0 &&
        rename(replacement->draft, replacement->target) == 0)
        return true;
    int error = errno;
    unlink(replacement->draft);
    errno = error;
    return false;
}

bool file_replace(const char *path, const char *bytes, size_t n_bytes)
{
    struct replacement replacement;
    if (!replacement_open(path, &replacement)) return false;
    fwrite(bytes, 1, n_bytes, replacement.file);
    bool committed = replacement_commit(&replacement);
    int error = errno;
    fclose(replacement.file);
    errno = error;
    return committed;
}
