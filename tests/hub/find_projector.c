/* Prints what bough_pull_projector() gives for a name. */
#include "bough.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    char *path;
    if (bough_pull_projector(argc == 2 ? argv[1] : NULL, NULL, &path) != BOUGH_OK) {
        fprintf(stderr, "%s\n", bough_last_error());
        return 2;
    }
    if (path) fputs(path, stdout);
    bough_free(path);
    return 0;
}
