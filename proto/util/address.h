/* HOST:PORT, as both ends spell it. An IPv6 host goes in brackets, and the port defaults to 7411. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct address {
    char host[256], port[6];
} address;

bool address_parse(const char *text, size_t size, address *parsed);

/* Returns what getaddrinfo() does. Release *found with freeaddrinfo(). */
int address_resolve(const address *address, struct addrinfo **found);

bool address_is_loopback(const struct sockaddr *resolved);
