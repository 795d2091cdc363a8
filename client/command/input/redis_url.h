/* redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]/KEY, and rediss:// for TLS. */
#pragma once

#include "base/memory.h"

/* Its texts are its own, and end in a NUL. */
typedef struct redis_url {
    bool tls;
    char *host;
    int port;
    text user, password; /* empty if they are not given */
    text database, key;
    char *shown; /* the URL without its user and password, for messages */
} redis_url;

bool is_redis_url(const char *path);

/* Returns what is wrong with it, in words that quote none of it, or NULL. Release it in either case. */
const char *redis_url_parse(const char *given, redis_url *url);

void redis_url_release(redis_url *url);
