/* HOST:PORT and unix:PATH, as both ends spell them. An IPv6 host goes in brackets, and the port defaults to 7411. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/un.h>

#define ADDRESS_FORMS "HOST:PORT, or unix:PATH with a path of 1 to 107 bytes"

typedef struct address {
    char host[256], port[6];
    struct sockaddr_un file; /* all zero unless the address is unix:PATH */
} address;

/* Takes HOST:PORT alone. */
bool address_parse(const char *text, size_t size, address *parsed);

/* Takes either form. `unix:7411` is a host and a port. The host of a path is "localhost", for TLS to check. */
bool address_parse_any(const char *text, size_t size, address *parsed);

static inline bool address_is_unix(const address *address) {
    return address->file.sun_family == AF_UNIX;
}

/* Returns what getaddrinfo() does. Release *found with freeaddrinfo(). */
int address_resolve(const address *address, struct addrinfo **found);

bool address_is_loopback(const struct sockaddr *resolved);
