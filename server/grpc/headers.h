/* What gRPC puts in HTTP/2's headers and trailers. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/base.h"

typedef enum grpc_method {
    METHOD_UNKNOWN,
    METHOD_CALL,
    METHOD_STREAM,
    METHOD_SESSION,
    METHOD_HEALTH_CHECK,
    METHOD_HEALTH_WATCH,
} grpc_method;

/* Starts as {0}. */
typedef struct request_headers {
    grpc_method method;
    int64_t timeout_us; /* 0 for none, and negative if it is malformed */
    bool is_post, is_grpc;
} request_headers;

static inline bool header_is(znear_text text, const char *wanted) {
    return text.size == strlen(wanted) && memcmp(text.bytes, wanted, text.size) == 0;
}

/* Ignores a header that it does not know. The value has a NUL after it. */
void request_headers_take(request_headers *headers, znear_text name, znear_text value);

/* These queue frames on a stream, and return false if memory ran out. */

/* The headers that come before replies. */
bool submit_response(nghttp2_session *http2, int32_t stream, const nghttp2_data_provider *replies);

/* Ends a response with a status: OK, unless there is a `failure`. `is_begun` says whether its headers were submitted.
 */
bool submit_status(nghttp2_session *http2, int32_t stream, bool is_begun, const Znear__Error *failure);

/* The whole response to a request that is not gRPC's. */
bool submit_http_refusal(nghttp2_session *http2, int32_t stream, const request_headers *headers);
