/* The token in an `authorization` header, as the HTTP and gRPC ports take it. */
#pragma once

#include <strings.h>

#include "base/base.h"

/* Empty unless the header is of the Bearer scheme. It may be NULL. */
static inline znear_text bearer_token(const char *authorization) {
    static const char scheme[] = "Bearer ";
    if (authorization == NULL || strncasecmp(authorization, scheme, strlen(scheme)) != 0) return (znear_text){"", 0};
    const char *token = authorization + strlen(scheme);
    token += strspn(token, " ");
    size_t size = strlen(token);
    while (size > 0 && (token[size - 1] == ' ' || token[size - 1] == '\t')) size--;
    return (znear_text){token, size};
}
