/* A connection to Redis. hiredis connects, and writes and reads the protocol. Debian's build of it has no TLS, so the
 * bytes are carried here. */
#pragma once

#include <hiredis.h>
#include <openssl/ssl.h>

#include "input/redis_url.h"

/* Starts as {0}. */
typedef struct redis_connection {
    redisContext *context;
    redisReader *reader;
    SSL *tls;
    char error[400];
} redis_connection;

/* Connects, gives the password, and selects the database. Close it even if this fails. */
bool redis_connect(redis_connection *connection, const redis_url *url);
void redis_close(redis_connection *connection);

/* The reply is yours; release it with freeReplyObject(). NULL if the connection failed, or the reply is an error. */
redisReply *redis_call(redis_connection *connection, const text *words, size_t count);
