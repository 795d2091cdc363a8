#include "address.h"

#include <stdlib.h>
#include <string.h>

bool address_parse(const char *text, size_t size, address *parsed) {
    *parsed = (address){.port = "7411"};
    const char *end = text + size, *host = text, *host_end, *rest;
    if (size > 0 && *text == '[') {
        if ((host_end = memchr(++host, ']', size - 1)) == NULL) return false;
        rest = host_end + 1;
    } else {
        host_end = memchr(text, ':', size);
        rest = host_end = host_end != NULL ? host_end : end;
    }
    if (host_end == host || (size_t)(host_end - host) >= sizeof parsed->host) return false;
    memcpy(parsed->host, host, host_end - host);
    if (rest == end) return true;
    size_t digits = (size_t)(end - rest) - 1;
    if (*rest != ':' || digits == 0 || digits >= sizeof parsed->port) return false;
    memset(parsed->port, 0, sizeof parsed->port);
    memcpy(parsed->port, rest + 1, digits);
    return strspn(parsed->port, "0123456789") == digits && strtol(parsed->port, NULL, 10) <= 65535;
}

bool address_parse_any(const char *text, size_t size, address *parsed) {
    static const char scheme[] = "unix:";
    const size_t skipped = strlen(scheme);
    if (address_parse(text, size, parsed)) return true;
    if (size <= skipped || size - skipped >= sizeof parsed->file.sun_path || memcmp(text, scheme, skipped) != 0)
        return false;
    *parsed = (address){.host = "localhost", .file.sun_family = AF_UNIX};
    memcpy(parsed->file.sun_path, text + skipped, size - skipped);
    return true;
}

int address_resolve(const address *address, struct addrinfo **found) {
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    return getaddrinfo(address->host, address->port, &hints, found);
}

bool address_is_loopback(const struct sockaddr *resolved) {
    if (resolved->sa_family == AF_UNIX) return true;
    if (resolved->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)resolved)->sin_addr.s_addr) >> 24 == 127;
    const struct in6_addr *host = &((const struct sockaddr_in6 *)resolved)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(host) || (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[12] == 127);
}
