#include "hub/http.h"

#include "base/alloc.h"
#include "base/util.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_REDIRECTS = 10, MAX_IGNORED_BYTES = 1 << 20, MAX_REASON_BYTES = 240 };
enum { STALL_SECONDS = 60, MAX_STALL_SECONDS = 3600 };

struct transfer {
    CURL *curl;
    const struct http_request *request;
    bool started;
    uint64_t at;
    bough_status status; /* of a callback */
};

static const char *header(CURL *curl, const char *name)
{
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : "";
}

static long response_code(CURL *curl)
{
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static bough_status start_body(struct transfer *transfer)
{
    transfer->started = true;
    if (response_code(transfer->curl) != 206) return BOUGH_OK;
    const char *range = header(transfer->curl, "Content-Range");
    transfer->at = starts_with(range, "bytes ") ? strtoull(range + strlen("bytes "), NULL, 10)
                                                : transfer->request->offset;
    if (transfer->at <= transfer->request->offset) return BOUGH_OK;
    return FAIL(BOUGH_ENETWORK, "the server sent another part of the file than was asked for");
}

static size_t on_bytes(char *bytes, size_t size, size_t n_bytes, void *user)
{
    (void)size; /* always 1 */
    struct transfer *transfer = user;
    const struct http_request *request = transfer->request;
    if (response_code(transfer->curl) / 100 != 2) {
        /* The text is of no use, but libcurl tells where a redirect leads only after its end. */
        transfer->at += n_bytes;
        return transfer->at <= MAX_IGNORED_BYTES ? n_bytes : 0;
    }
    if (!transfer->started) transfer->status = start_body(transfer);
    if (transfer->status == BOUGH_OK)
        transfer->status = request->receive(request->user, transfer->at, bytes, n_bytes);
    transfer->at += n_bytes;
    return transfer->status == BOUGH_OK ? n_bytes : 0;
}

static int on_progress(void *user, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    struct transfer *transfer = user;
    if (transfer->status == BOUGH_OK)
        transfer->status = transfer->request->poll(transfer->request->user);
    return transfer->status != BOUGH_OK;
}

/* The hub's own client reads this variable too. */
static long stall_seconds(void)
{
    const char *text = getenv("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 && seconds <= MAX_STALL_SECONDS ? seconds : STALL_SECONDS;
}

/* The libcurl in a wheel names a file of the machine that built it. Gives this machine's in place
 * of one that is not there, or else NULL. */
static const char *system_bundle(CURL *curl)
{
    static const char *const files[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* openSUSE */
    };
    char *built_in = NULL;
    curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in);
    if (!built_in || access(built_in, R_OK) == 0) return NULL;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (access(files[i], R_OK) == 0) return files[i];
    return NULL;
}

/* libcurl copies the text. */
static bough_status set_text(CURL *curl, CURLoption option, const char *text)
{
    return curl_easy_setopt(curl, option, text) == CURLE_OUT_OF_MEMORY ? FAIL_NO_MEMORY()
                                                                       : BOUGH_OK;
}

/* The curl program reads these variables, but the library doesn't. */
static bough_status set_certificates(CURL *curl)
{
    const char *bundle = getenv("CURL_CA_BUNDLE"), *folder = getenv("SSL_CERT_DIR");
    if (bundle && *bundle)
        folder = NULL;
    else
        bundle = getenv("SSL_CERT_FILE");
    if (!bundle || !*bundle) bundle = system_bundle(curl);
    if (bundle) TRY(set_text(curl, CURLOPT_CAINFO, bundle));
    return folder && *folder ? set_text(curl, CURLOPT_CAPATH, folder) : BOUGH_OK;
}

static bough_status set_token(struct http *http, const char *token)
{
    char *line = mem_printf("Authorization: Bearer %s", token);
    if (line) http->authorization = curl_slist_append(NULL, line);
    bough_free(line);
    return http->authorization ? BOUGH_OK : FAIL_NO_MEMORY();
}

/* "scheme://host:port", by the parser that requests go through. Empty for what is no URL. */
static bough_status read_origin(const char *url, struct path *origin)
{
    char *scheme = NULL, *host = NULL, *port = NULL;
    errno = 0;
    CURLU *parts = curl_url();
    CURLUcode result = parts ? curl_url_set(parts, CURLUPART_URL, url, 0) : CURLUE_OUT_OF_MEMORY;
    if (result == CURLUE_OK) result = curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0);
    if (result == CURLUE_OK) result = curl_url_get(parts, CURLUPART_HOST, &host, 0);
    if (result == CURLUE_OK)
        result = curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    origin->text[0] = '\0';
    bough_status status = BOUGH_OK;
    if (result == CURLUE_OK)
        status = path_format(origin, "%s://%s:%s", scheme, host, port);
    else if (result == CURLUE_OUT_OF_MEMORY || errno == ENOMEM)
        status = FAIL_NO_MEMORY();
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return status;
}

/* NOLINTNEXTLINE(readability-function-size): it counts the lines of libcurl's macros */
bough_status http_open(struct http *http, const char *endpoint, const char *token)
{
    *http = (struct http){0};
    TRY(read_origin(endpoint, &http->origin));
    if (!http->origin.text[0] ||
        (!starts_with(endpoint, "https://") && !starts_with(endpoint, "http://")))
        return FAIL(BOUGH_EINVAL, "the endpoint (HF_ENDPOINT) '%s' is not an http or https URL",
                    endpoint);
    TRY(path_format(&http->endpoint, "%s%s", endpoint, ends_with(endpoint, "/") ? "" : "/"));
    if (token) TRY(set_token(http, token));

    errno = 0;
    CURL *curl = http->curl = curl_easy_init();
    if (!curl && errno == ENOMEM) return FAIL_NO_MEMORY();
    if (!curl) return FAIL(BOUGH_ENETWORK, "libcurl could not be started");
    TRY(set_text(curl, CURLOPT_USERAGENT, "bough/" BOUGH_VERSION));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR,
                     starts_with(endpoint, "https:") ? "https" : "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, stall_seconds());
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds());
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return set_certificates(curl);
}

void http_close(struct http *http)
{
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->authorization);
}

static bough_status read_headers(CURL *curl, struct http_answer *answer)
{
    const char *commit = header(curl, "X-Repo-Commit");
    if (strlen(commit) == COMMIT_DIGITS && strspn(commit, "0123456789abcdef") == COMMIT_DIGITS)
        memcpy(answer->commit, commit, sizeof answer->commit);

    /* Link: <URL>; rel="prev", <URL>; rel="next" */
    const char *links = header(curl, "Link"), *next = strstr(links, "rel=\"next\"");
    const char *url = next ? memrchr(links, '<', (size_t)(next - links)) : NULL;
    if (!url) return BOUGH_OK;
    return path_format(&answer->next_page, "%.*s", (int)strcspn(url + 1, ">"), url + 1);
}

/* The hub gives its own limits as  RateLimit: "api";r=LEFT;t=SECONDS  on every answer. */
static long wait_asked_for(CURL *curl, long code)
{
    const char *spent = strstr(header(curl, "RateLimit"), "r=0;");
    const char *reset = spent && code == 429 ? strstr(spent, "t=") : NULL;
    return strtol(reset ? reset + strlen("t=") : header(curl, "Retry-After"), NULL, 10);
}

static bough_status fail_with_code(CURL *curl, struct http_answer *answer)
{
    long code = answer->code;
    answer->worth_retrying = code >= 500 || code == 429 || code == 408;
    answer->wait_seconds = answer->worth_retrying ? wait_asked_for(curl, code) : 0;
    /* The hub's reason, as far as it is safe to print. */
    const char *reason = header(curl, "X-Error-Message");
    int length = 0;
    while (length < MAX_REASON_BYTES && reason[length] >= ' ' && reason[length] < '\x7f') length++;
    if (length == 0) return FAIL(BOUGH_ENETWORK, "HTTP status %ld", code);
    return FAIL(BOUGH_ENETWORK, "HTTP status %ld (%.*s)", code, length, reason);
}

static bool is_break(CURLcode result)
{
    return result == CURLE_PARTIAL_FILE || result == CURLE_RECV_ERROR ||
           result == CURLE_SEND_ERROR || result == CURLE_GOT_NOTHING || result == CURLE_HTTP2 ||
           result == CURLE_HTTP2_STREAM || result == CURLE_OPERATION_TIMEDOUT;
}

/* One request. A redirect counts as a success. */
/* NOLINTNEXTLINE(readability-function-size): it counts the lines of libcurl's macros */
static bough_status perform(struct http *http, const struct http_request *request, const char *url,
                            struct http_answer *answer)
{
    CURL *curl = http->curl;
    struct transfer transfer = {.curl = curl, .request = request};
    char range[32], cause[CURL_ERROR_SIZE] = "";
    snprintf(range, sizeof range, "%" PRIu64 "-", request->offset);
    TRY(set_text(curl, CURLOPT_URL, url));
    TRY(set_text(curl, CURLOPT_RANGE, request->offset ? range : NULL));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, answer->went_elsewhere ? NULL : http->authorization);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);

    TRY(transfer.status);
    if (result == CURLE_OUT_OF_MEMORY) return FAIL_NO_MEMORY();
    long code = answer->code = response_code(curl);
    if (code >= 400) return fail_with_code(curl, answer);
    if (result == CURLE_OK || code >= 300) return read_headers(curl, answer);
    curl_off_t request_sent_us = 0;
    curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &request_sent_us);
    answer->worth_retrying = is_break(result) && request_sent_us > 0;
    return FAIL(BOUGH_ENETWORK, "%s", *cause ? cause : curl_easy_strerror(result));
}

/* Redirects are followed here, for the headers of each. And libcurl would send the token again if
 * another host led back, to a path of that host's choosing. */
bough_status http_get(struct http *http, const struct http_request *request,
                      struct http_answer *answer)
{
    *answer = (struct http_answer){0};
    const char *url = request->url;
    for (int n = 0; n <= MAX_REDIRECTS; n++) {
        struct path origin;
        TRY(read_origin(url, &origin));
        if (strcasecmp(origin.text, http->origin.text) != 0) answer->went_elsewhere = true;
        TRY(perform(http, request, url, answer));
        if (answer->code < 300) return BOUGH_OK;
        char *location = NULL;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &location);
        if (!location) return FAIL(BOUGH_ENETWORK, "HTTP status %ld", answer->code);
        url = location; /* copied by CURLOPT_URL before the next request frees it */
    }
    return FAIL(BOUGH_ENETWORK, "more than %d redirects", MAX_REDIRECTS);
}

bough_status http_escape_path(const char *path, struct path *escaped)
{
    escaped->text[0] = '\0';
    for (const char *part = path; *part;) {
        size_t length = strcspn(part, "/");
        char *encoded = curl_easy_escape(NULL, part, (int)length);
        if (!encoded) return FAIL_NO_MEMORY();
        struct path before = *escaped;
        bough_status status =
            path_format(escaped, "%s%s%s", before.text, encoded, part[length] ? "/" : "");
        curl_free(encoded);
        TRY(status);
        part += length + (part[length] == '/');
    }
    return BOUGH_OK;
}
