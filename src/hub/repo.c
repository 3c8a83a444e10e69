#include "hub/repo.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <strings.h>
#include <unistd.h>

enum {
    MAX_RETRIES = 3, /* in a row that get no further */
    FIRST_PAUSE_TICKS = 2,
    MAX_WAIT_SECONDS = 300, /* the window of the hub's rate limits */
    MAX_PAGES = 1000,
    MAX_PAGE_MIB = 32,
    HASH_CHUNK_BYTES = 1 << 20
};

/* A page of the listing on its way to memory, or a file on its way to disk. */
struct fetch {
    struct repo *repo;
    const char *item;
    uint64_t n_bytes, total;
    char *page;
    size_t page_capacity;
    int fd;
    const char *path;
    struct http_answer answer;
};

static bough_status report_fetch(void *user)
{
    const struct fetch *fetch = user;
    return report(fetch->repo->options, BOUGH_PULL_DOWNLOAD, fetch->item, fetch->n_bytes,
                  fetch->total == SIZE_UNKNOWN ? 0 : fetch->total);
}

static bough_status receive_page(void *user, uint64_t at, const char *bytes, size_t n_bytes)
{
    struct fetch *fetch = user;
    if (at + n_bytes > (uint64_t)MAX_PAGE_MIB << 20)
        return FAIL(BOUGH_ELIMIT, "%s: the list of files is larger than %d MiB", fetch->repo->name,
                    MAX_PAGE_MIB);
    TRY(RESERVE(fetch->page, fetch->page_capacity, at + n_bytes + 1));
    memcpy(fetch->page + at, bytes, n_bytes);
    fetch->n_bytes = at + n_bytes;
    return BOUGH_OK;
}

static bough_status cut_to(struct fetch *fetch, uint64_t n_bytes)
{
    fetch->n_bytes = n_bytes;
    return ftruncate(fetch->fd, (off_t)n_bytes) == 0 ? BOUGH_OK : FAIL_FILE("write", fetch->path);
}

static bough_status receive_file(void *user, uint64_t at, const char *bytes, size_t n_bytes)
{
    struct fetch *fetch = user;
    if (at < fetch->n_bytes) TRY(cut_to(fetch, at));
    if (n_bytes > fetch->total - at)
        return FAIL(BOUGH_ENETWORK, "it is longer than the %" PRIu64 " bytes that the hub lists",
                    fetch->total);
    while (n_bytes > 0) {
        ssize_t n = pwrite(fetch->fd, bytes, n_bytes, (off_t)fetch->n_bytes);
        if (n < 0 && errno == EINTR) continue;
        if (n < 0) return FAIL_FILE("write", fetch->path);
        bytes += n;
        n_bytes -= (size_t)n;
        fetch->n_bytes += (uint64_t)n;
    }
    return BOUGH_OK;
}

static bough_status pause_before_retry(struct fetch *fetch, int n_retries)
{
    long seconds = fetch->answer.wait_seconds, n_ticks = FIRST_PAUSE_TICKS << n_retries;
    if (seconds > MAX_WAIT_SECONDS)
        return FAIL(BOUGH_ENETWORK, "%s; the hub asks for a wait of %ld s", bough_last_error(),
                    seconds);
    if (seconds > 0) {
        log_line(BOUGH_LOG_WARNING, "%s: %s; waiting %ld s, as the hub asks", fetch->item,
                 bough_last_error(), seconds);
        n_ticks += seconds * TICKS_A_SECOND;
    } else {
        log_line(BOUGH_LOG_INFO, "%s: %s; trying again", fetch->item, bough_last_error());
    }
    for (long tick = 0; tick < n_ticks; tick++) {
        TRY(report_fetch(fetch));
        pause_one_tick();
    }
    return BOUGH_OK;
}

/* Gets the rest of a file, or a page from its start, retrying with longer and longer pauses. */
static bough_status fetch_url(struct fetch *fetch, const char *url)
{
    bool to_file = fetch->path != NULL;
    uint64_t furthest = fetch->n_bytes;
    for (int n_retries = 0;; n_retries++) {
        if (!to_file) fetch->n_bytes = 0;
        struct http_request request = {url, fetch->n_bytes, to_file ? receive_file : receive_page,
                                       report_fetch, fetch};
        bough_status status = http_get(&fetch->repo->http, &request, &fetch->answer);
        if (status == BOUGH_OK && fetch->total != SIZE_UNKNOWN && fetch->n_bytes < fetch->total) {
            status = FAIL(BOUGH_ENETWORK, "it ended after %" PRIu64 " of %" PRIu64 " bytes",
                          fetch->n_bytes, fetch->total);
            fetch->answer.worth_retrying = true;
        }
        if (to_file && fetch->answer.code == 416) { /* it has become shorter than our part */
            TRY(cut_to(fetch, 0));
            fetch->answer.worth_retrying = true;
        }
        if (fetch->n_bytes > furthest) furthest = fetch->n_bytes, n_retries = 0;
        if (status == BOUGH_OK || !fetch->answer.worth_retrying || n_retries == MAX_RETRIES)
            return status;
        TRY(pause_before_retry(fetch, n_retries));
    }
}

/* Says what the bare cause of a network failure was about, and what may help. */
static bough_status explain(const struct fetch *fetch, bough_status status)
{
    if (status != BOUGH_ENETWORK) return status;
    const struct repo *repo = fetch->repo;
    long code = fetch->answer.code;
    error_set("%s: cannot download %s from %s: %s", repo->name, fetch->item,
              repo->http.endpoint.text, bough_last_error());
    if (code != 401 && code != 403 && code != 404)
        return FAIL(status, "%s%s", bough_last_error(),
                    fetch->path && fetch->n_bytes ? "; the next pull goes on from here" : "");

    /* The hub answers 401 for a name that doesn't exist too, so as not to reveal private ones. */
    error_set("%s. %s", bough_last_error(),
              fetch->path ? "The file is missing or closed to you"
                          : "Check the name, which is not a local path either");
    if (!repo->token.text)
        return FAIL(BOUGH_ENOTFOUND,
                    "%s; if the model is gated or private, set HF_TOKEN or run `hf auth login`",
                    bough_last_error());
    if (fetch->answer.went_elsewhere)
        return FAIL(BOUGH_ENOTFOUND, "%s; the hub led to another host, which is not sent the token",
                    bough_last_error());
    return FAIL(BOUGH_ENOTFOUND,
                "%s; check that the token in %s is valid, and for a gated model that its account "
                "has accepted the terms",
                bough_last_error(), repo->token.source.text);
}

static bough_status read_page(struct repo *repo, const struct fetch *fetch)
{
    json_t *page;
    TRY(parse_json(fetch->page, fetch->n_bytes, JSON_DECODE_INT_AS_REAL, NULL, &page));
    bough_status status = json_is_array(page)
                              ? BOUGH_OK
                              : FAIL(BOUGH_ENETWORK, "the answer is not a hub's JSON listing");
    for (size_t i = 0; status == BOUGH_OK && i < json_array_size(page); i++) {
        const json_t *entry = json_array_get(page, i);
        if (field_is(entry, "type", "directory")) continue;
        struct listed_file file;
        if (!whole_number(field(entry, "size"), MAX_EXACT_INTEGER, &file.size))
            file.size = SIZE_UNKNOWN;
        /* The hub shows stars for the hash of a gated file. */
        const char *sha256 = text_of(field(field(entry, "lfs"), "oid"));
        file.version_is_sha256 = strspn(sha256, "0123456789abcdefABCDEF") == SHA256_DIGITS;
        snprintf(file.version, sizeof file.version, "%s",
                 file.version_is_sha256 ? sha256 : text_of(field(entry, "oid")));
        status = listing_add(&repo->listing, text_of(field(entry, "path")), &file);
    }
    json_decref(page);
    return status;
}

static void note_commit(struct repo *repo, const struct http_answer *answer)
{
    if (!repo->commit[0]) memcpy(repo->commit, answer->commit, sizeof repo->commit);
}

static bough_status read_pages(struct repo *repo, struct fetch *fetch)
{
    struct path url;
    TRY(path_format(&url, "%sapi/models/%s/tree/main?recursive=true", repo->http.endpoint.text,
                    repo->name));
    for (int n = 0; n < MAX_PAGES; n++) {
        TRY(fetch_url(fetch, url.text));
        TRY(read_page(repo, fetch));
        note_commit(repo, &fetch->answer);
        url = fetch->answer.next_page;
        if (!url.text[0]) return BOUGH_OK;
    }
    return FAIL(BOUGH_ENETWORK, "it has more than %d pages", MAX_PAGES);
}

bough_status repo_open(struct repo *repo, const char *name, const bough_pull_options *options)
{
    *repo = (struct repo){.name = name, .options = options};
    if (environment_flag("HF_HUB_OFFLINE"))
        return FAIL(BOUGH_ENOTFOUND, "%s: the cache lacks it, and HF_HUB_OFFLINE is set", name);
    TRY(environment_token(options, &repo->token));
    TRY(http_open(&repo->http, environment_endpoint(options), repo->token.text));
    struct fetch fetch = {.repo = repo, .item = "the list of files", .total = SIZE_UNKNOWN};
    bough_status status = explain(&fetch, read_pages(repo, &fetch));
    bough_free(fetch.page);
    return status;
}

void repo_close(struct repo *repo)
{
    http_close(&repo->http);
    bough_free(repo->token.text);
    listing_clear(&repo->listing);
}

static bough_status fetch_revision(struct fetch *fetch, const char *revision)
{
    struct path file, url;
    TRY(http_escape_path(fetch->item, &file));
    TRY(path_format(&url, "%s%s/resolve/%s/%s", fetch->repo->http.endpoint.text, fetch->repo->name,
                    revision, file.text));
    return fetch_url(fetch, url.text);
}

static bough_status fetch_rest(struct fetch *fetch)
{
    if (fetch->n_bytes == fetch->total) return BOUGH_OK;
    struct repo *repo = fetch->repo;
    bough_status status = fetch_revision(fetch, repo->commit[0] ? repo->commit : "main");
    /* A mirror may name a commit and yet serve only main. */
    if (repo->commit[0] && fetch->answer.code == 404) status = fetch_revision(fetch, "main");
    note_commit(repo, &fetch->answer);
    return status;
}

static bough_status hash_chunks(struct fetch *fetch, EVP_MD_CTX *context, char *chunk)
{
    for (uint64_t at = 0; at < fetch->n_bytes; at += HASH_CHUNK_BYTES) {
        size_t n_bytes = MIN(fetch->n_bytes - at, HASH_CHUNK_BYTES);
        TRY(report_fetch(fetch));
        TRY(file_read_at(fetch->fd, fetch->path, at, chunk, n_bytes));
        EVP_DigestUpdate(context, chunk, n_bytes);
    }
    return BOUGH_OK;
}

static bough_status check_hash(struct fetch *fetch, const struct listed_file *file, bool *matches)
{
    *matches = true;
    if (!file->version_is_sha256) return BOUGH_OK;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    char *chunk = mem_alloc(HASH_CHUNK_BYTES, 1);
    bough_status status = context && chunk && EVP_DigestInit(context, EVP_sha256())
                              ? hash_chunks(fetch, context, chunk)
                              : FAIL_NO_MEMORY();
    unsigned char digest[SHA256_DIGITS / 2] = {0};
    if (status == BOUGH_OK) EVP_DigestFinal(context, digest, NULL);
    EVP_MD_CTX_free(context);
    if (status != BOUGH_OK) ERR_clear_error(); /* or the thread's next use of TLS would find it */
    bough_free(chunk);

    char digits[SHA256_DIGITS + 1];
    for (size_t i = 0; i < sizeof digest; i++) snprintf(digits + 2 * i, 3, "%02x", digest[i]);
    *matches = strcasecmp(digits, file->version) == 0;
    return status;
}

static bough_status fetch_and_check(struct fetch *fetch, const struct listed_file *file)
{
    off_t n_kept = lseek(fetch->fd, 0, SEEK_END);
    TRY(cut_to(fetch, n_kept > 0 && (uint64_t)n_kept <= file->size ? (uint64_t)n_kept : 0));
    /* A wrong hash may be the fault of the part that was kept, so that gets a second try. */
    for (int n_tries = fetch->n_bytes > 0 ? 2 : 1; n_tries > 0; n_tries--) {
        TRY(report_fetch(fetch));
        TRY(fetch_rest(fetch));
        bool matches;
        TRY(check_hash(fetch, file, &matches));
        if (matches) return report_fetch(fetch);
        TRY(cut_to(fetch, 0));
    }
    return FAIL(BOUGH_ENETWORK, "its SHA-256 is not the one that the hub lists");
}

bough_status repo_download(struct repo *repo, const char *file_name, const char *path)
{
    const struct listed_file *file = listing_find(&repo->listing, file_name);
    if (!file) return FAIL(BOUGH_ENOTFOUND, "%s lacks the file %s", repo->name, file_name);
    if (is_file(path)) return BOUGH_OK;

    struct path part;
    TRY(path_format(&part, "%s.part", path));
    struct fetch fetch = {.repo = repo, .item = file->path, .total = file->size, .path = part.text};
    fetch.fd = open(part.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fetch.fd < 0) return FAIL_FILE("create", part.text);
    bough_status status = explain(&fetch, fetch_and_check(&fetch, file));
    close(fetch.fd);
    TRY(status);
    return file_publish(part.text, path);
}
