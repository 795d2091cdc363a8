#include "http/origin_check.h"

#include <arpa/inet.h>
#include <strings.h>

#include "address.h"

/* NULL unless the text starts so, in either case. */
static const char *after(const char *text, const char *prefix) {
    return text != NULL && strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Looks nothing up: what a name resolves to is the very thing that cannot be trusted. */
static bool names_loopback(const char *name) {
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, name, &four.sin_addr) == 1) return address_is_loopback((struct sockaddr *)&four);
    if (inet_pton(AF_INET6, name, &six.sin6_addr) == 1) return address_is_loopback((struct sockaddr *)&six);
    return strcasecmp(name, "localhost") == 0;
}

bool host_is_loopback(const char *host, error *error) {
    address parsed;
    return (host != NULL && address_parse(host, strlen(host), &parsed) && names_loopback(parsed.host)) ||
           FAIL(error, FORBIDDEN,
                "without --token-file, the Host header must be localhost or a loopback address, not '%.100s'",
                host != NULL ? host : "");
}

static bool is_own_origin(origin_headers headers, bool tls) {
    const char *authority = after(headers.origin, "https://"); /* also without TLS, behind a proxy that has it */
    if (authority == NULL && !tls) authority = after(headers.origin, "http://");
    return authority != NULL && headers.host != NULL && strcasecmp(authority, headers.host) == 0;
}

/* Images, scripts and links send no Origin, but do say where they are from. */
bool comes_from_own_origin(origin_headers headers, bool tls, error *error) {
    const char *site = headers.fetch_site;
    return ((headers.origin == NULL || is_own_origin(headers, tls)) &&
            (site == NULL || strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0)) ||
           FAIL(error, FORBIDDEN, "pages of other origins may not use this server");
}

bool type_is_json(const char *content_type) {
    const char *rest = after(content_type, "application/json");
    if (rest != NULL) rest += strspn(rest, " \t");
    return rest != NULL && (*rest == '\0' || *rest == ';');
}
