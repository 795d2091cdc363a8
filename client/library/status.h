/* Returning an error status together with a message for the caller. */
#pragma once

#include "znear_client.h"

typedef znear_client_status status;

__attribute__((cold, format(printf, 1, 2))) void set_client_error(const char *format, ...);

/* Sets the message of znear_client_error(), and yields the named status. Arguments may quote the previous message. */
#define FAIL(name, ...) (set_client_error(__VA_ARGS__), ZNEAR_CLIENT_##name)
#define FAIL_MEMORY() FAIL(NO_MEMORY, "out of memory")

/* Returns from the calling function unless `call` succeeds. Only for functions with nothing to clean up. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        status tried = (call);                                                                                         \
        if (tried != ZNEAR_CLIENT_OK) return tried;                                                                    \
    } while (0)

enum { ERROR_BYTES = 768 };
