#include "grpc/headers.h"

#include <openssl/evp.h>

#include "digits.h"

#define GRPC_TYPE "application/grpc"

/* nghttp2 does not copy these. */
#define FIXED_HEADER(name, value)                                                                                      \
    {                                                                                                                  \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1,                                    \
            NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE                                               \
    }

/* Clients commonly take 8 KiB of trailers. */
enum { MESSAGE_BYTES = sizeof((error *)NULL)->message, DETAILS_BYTES = 3 << 10 };

/* ---- Requests ---- */

static grpc_method method_at(znear_text path) {
    static const char *const paths[] = {
        [METHOD_CALL] = "/znear.Znear/Call",
        [METHOD_STREAM] = "/znear.Znear/Stream",
        [METHOD_SESSION] = "/znear.Znear/Session",
        [METHOD_HEALTH_CHECK] = "/grpc.health.v1.Health/Check",
        [METHOD_HEALTH_WATCH] = "/grpc.health.v1.Health/Watch",
    };
    for (size_t method = METHOD_CALL; method < COUNT_OF(paths); method++)
        if (header_is(path, paths[method])) return (grpc_method)method;
    return METHOD_UNKNOWN;
}

/* A web page cannot send these types to another origin without leave, which is never given. */
static bool names_grpc(znear_text type) {
    type.size = strcspn(type.bytes, "; ");
    return header_is(type, GRPC_TYPE) || header_is(type, GRPC_TYPE "+proto");
}

/* The specification has up to eight digits before the unit, and grpc-js may send nine. The result is rounded up. */
static int64_t parse_timeout(znear_text text) {
    enum { MOST_DIGITS = 9 };

    static const char units[] = "numSMH";
    static const int64_t unit_us[] = {0, 1, 1000, 1000000, 60000000, 3600000000};
    uint64_t count;
    size_t digits = strspn(text.bytes, "0123456789");
    const char *unit = digits + 1 == text.size ? strchr(units, text.bytes[digits]) : NULL;
    if (unit == NULL || *unit == '\0' || digits == 0 || digits > MOST_DIGITS ||
        !digits_to_unsigned(text.bytes, digits, &count))
        return -1;
    int64_t timeout_us = *unit == 'n' ? ((int64_t)count + 999) / 1000 : (int64_t)count * unit_us[unit - units];
    return MAX(timeout_us, 1);
}

void request_headers_take(request_headers *headers, znear_text name, znear_text value) {
    if (header_is(name, ":path"))
        headers->method = method_at(value);
    else if (header_is(name, ":method"))
        headers->is_post = header_is(value, "POST");
    else if (header_is(name, "content-type"))
        headers->is_grpc = names_grpc(value);
    else if (header_is(name, "grpc-timeout"))
        headers->timeout_us = parse_timeout(value);
}

/* ---- Responses ---- */

static const nghttp2_nv response_headers[] = {
    FIXED_HEADER(":status", "200"),
    FIXED_HEADER("content-type", GRPC_TYPE),
    FIXED_HEADER("grpc-accept-encoding", "identity"),
};

static nghttp2_nv header_of(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

/* Clients send a call again after UNAVAILABLE, so a write that may have been applied must not get that. */
static const char *status_of(Znear__Error__Code code) {
    switch (code) {
    case CODE(CANCELLED): return "1";
    case CODE(INVALID): return "3"; /* INVALID_ARGUMENT */
    case CODE(TIMEOUT): return "4"; /* DEADLINE_EXCEEDED */
    case CODE(NOT_FOUND): return "5";
    case CODE(EXISTS): return "6";    /* ALREADY_EXISTS */
    case CODE(FORBIDDEN): return "7"; /* PERMISSION_DENIED */
    case CODE(LIMIT):
    case CODE(NO_MEMORY): return "8";    /* RESOURCE_EXHAUSTED */
    case CODE(UNSUPPORTED): return "12"; /* UNIMPLEMENTED */
    case CODE(UNAVAILABLE): return "14";
    case CODE(UNAUTHENTICATED): return "16";
    default: return "2"; /* UNKNOWN */
    }
}

/* `out` has room for three times the text, and a NUL. HTTP/2 allows no space at either end of a value. */
static void percent_encode(const uint8_t *text, size_t size, char *out) {
    static const char hex[] = "0123456789ABCDEF";
    for (size_t i = 0; i < size; i++) {
        bool is_inner_space = text[i] == ' ' && i > 0 && i + 1 < size;
        if (is_inner_space || (text[i] > ' ' && text[i] <= '~' && text[i] != '%')) {
            *out++ = (char)text[i];
        } else {
            *out++ = '%';
            *out++ = hex[text[i] >> 4];
            *out++ = hex[text[i] & 15];
        }
    }
    *out = '\0';
}

/* Lists of rows that do not fit are left out, which leaves the outcome of every row unknown. */
static void encode_details(Znear__Error failure, char *out) {
    uint8_t packed[DETAILS_BYTES];
    if (znear__error__get_packed_size(&failure) > sizeof packed) {
        failure.n_unapplied_rows = 0;
        failure.n_unknown_rows = 0;
    }
    EVP_EncodeBlock((uint8_t *)out, packed, (int)znear__error__pack(&failure, packed));
}

bool submit_response(nghttp2_session *http2, int32_t stream, const nghttp2_data_provider *replies) {
    return nghttp2_submit_response(http2, stream, response_headers, COUNT_OF(response_headers), replies) == 0;
}

bool submit_status(nghttp2_session *http2, int32_t stream, bool is_begun, const Znear__Error *failure) {
    char message[3 * MESSAGE_BYTES + 1], details[DETAILS_BYTES / 3 * 4 + 1];
    nghttp2_nv headers[COUNT_OF(response_headers) + 3];
    size_t count = is_begun ? 0 : COUNT_OF(response_headers);
    memcpy(headers, response_headers, count * sizeof *headers);
    headers[count++] = header_of("grpc-status", failure != NULL ? status_of(failure->code) : "0");
    if (failure != NULL) {
        Znear__Error bounded = *failure;
        bounded.message.len = MIN(failure->message.len, (size_t)MESSAGE_BYTES);
        percent_encode(bounded.message.data, bounded.message.len, message);
        encode_details(bounded, details);
        headers[count++] = header_of("grpc-message", message);
        headers[count++] = header_of("znear-error-bin", details);
    }
    return (is_begun ? nghttp2_submit_trailer(http2, stream, headers, count)
                     : nghttp2_submit_response(http2, stream, headers, count, NULL)) == 0;
}

bool submit_http_refusal(nghttp2_session *http2, int32_t stream, const request_headers *headers) {
    const nghttp2_nv refusal[] = {
        header_of(":status", headers->is_post ? "415" : "405"),
        FIXED_HEADER("allow", "POST"),
        FIXED_HEADER("grpc-message", "this port speaks gRPC, with the content type " GRPC_TYPE),
    };
    return nghttp2_submit_response(http2, stream, refusal, COUNT_OF(refusal), NULL) == 0;
}
