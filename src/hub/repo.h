/* A repository on the hub. Two routes are used: api/models/NAME/tree/main and NAME/resolve/. */
#ifndef BOUGH_HUB_REPO_H
#define BOUGH_HUB_REPO_H

#include "hub/environment.h"
#include "hub/http.h"
#include "hub/listing.h"

struct repo {
    const char *name; /* "owner/repo" */
    const bough_pull_options *options;
    struct token token;
    struct http http;
    struct listing listing;
    char commit[COMMIT_DIGITS + 1]; /* the first that the hub named, or empty */
};

/* Reads the list of its files. Close it even after a failure. */
bough_status repo_open(struct repo *repo, const char *name, const bough_pull_options *options);
void repo_close(struct repo *repo);

/* Downloads a file to `path`, unless that exists, and checks it against the listing. It goes on
 * from what an earlier call left in `path`.part, and leaves what it has there if it fails. */
bough_status repo_download(struct repo *repo, const char *file_name, const char *path);

#endif
