/* Keeps other sites that are open in the user's browser from reading and writing. */
#pragma once

#include "base/base.h"

/* Headers; NULL where they are missing. */
typedef struct origin_headers {
    const char *host, *origin, *fetch_site;
} origin_headers;

/* Whoever owns a name can point it at this machine, and their page then shares an origin with this server. A token
 * stops that page; where there are none, the name must. */
bool host_is_loopback(const char *host, error *error);

/* Refuses what a browser marks as sent for a page of another origin. */
bool comes_from_own_origin(origin_headers headers, bool tls, error *error);

/* A page cannot send this type to another origin without leave, which is never given. */
bool type_is_json(const char *content_type);
