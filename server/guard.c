#include "guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool is_loopback4(const struct in_addr *address)
{
    return ntohl(address->s_addr) >> 24 == 127;
}

bool guard_init(struct guard *guard, const struct server_options *options,
                const struct sockaddr *address)
{
    guard->options = options;
    guard->is_loopback =
        address->sa_family == AF_INET
            ? is_loopback4(&((const struct sockaddr_in *)address)->sin_addr)
            : IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    const char *key = options->api_key;
    return !key || SHA256((const unsigned char *)key, strlen(key), guard->key_digest);
}

static bool is_listed(const char *name, const char *const *names, size_t n_names)
{
    for (size_t i = 0; i < n_names; i++)
        if (strcmp(names[i], "*") == 0 || strcasecmp(names[i], name) == 0) return true;
    return false;
}

static bool names_loopback(const char *name)
{
    struct in_addr address4;
    struct in6_addr address6;
    if (inet_pton(AF_INET, name, &address4) == 1) return is_loopback4(&address4);
    if (inet_pton(AF_INET6, name, &address6) == 1) return IN6_IS_ADDR_LOOPBACK(&address6);
    const char *dot = strrchr(name, '.');
    return strcasecmp(dot ? dot + 1 : name, "localhost") == 0; /* never in the DNS: RFC 6761 */
}

bool guard_allows_host(const struct guard *guard, const char *host)
{
    const struct server_options *options = guard->options;
    if (!host || (!guard->is_loopback && options->n_hosts == 0)) return true;
    char name[256];
    bool bracketed = host[0] == '[';
    size_t length = strcspn(host + bracketed, bracketed ? "]" : ":");
    if (length >= sizeof name) return false;
    snprintf(name, sizeof name, "%.*s", (int)length, host + bracketed);
    return names_loopback(name) || strcasecmp(name, options->host) == 0 ||
           is_listed(name, options->hosts, options->n_hosts);
}

bool guard_allows_origin(const struct guard *guard, const char *origin, const char *host)
{
    if (!origin) return true;
    const char *authority = strstr(origin, "://"); /* the scheme is https behind a proxy */
    if (authority && host && strcasecmp(authority + 3, host) == 0) return true;
    return is_listed(origin, guard->options->origins, guard->options->n_origins);
}

/* Digests are compared, so that the time tells nothing of the key's length either. */
bool guard_allows_key(const struct guard *guard, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    if (!guard->options->api_key) return true;
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) return false;
    const char *key = authorization + strlen(scheme);
    key += strspn(key, " ");
    unsigned char digest[SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)key, strlen(key), digest) &&
           CRYPTO_memcmp(digest, guard->key_digest, sizeof digest) == 0;
}
