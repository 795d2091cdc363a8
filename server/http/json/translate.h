/* From a method, a URL and a body to a decoded request. Nothing here knows of sockets or of libmicrohttpd. */
#pragma once

#include "catalog/catalog.h"
#include "http/json/json_sink.h"

/* Bits, so that a route can have several. None has HEAD, to which libmicrohttpd 0.9.75 sends a stream's last chunk. */
typedef enum method { GET = 1, POST = 2, PUT = 4, PATCH = 8, DELETE = 16, HEAD = 32 } method;

enum { WITH_BODY = POST | PUT | PATCH };

/* 0 for any other. */
method method_named(const char *name);

/* Borrows its texts, which are still percent-encoded. */
typedef struct api_request {
    method method;
    const struct route *route;
    znear_text name, id, query;
    znear_text body, token;
    znear_text patterns;     /* of the indexes that the token covers */
    bool wants_event_stream; /* as a browser's EventSource does */
    bool looked_up;          /* the server has said that the name exists */
} api_request;

enum { ALLOWED_ROOM = 40 };

/* Sets the route for the request's method, and what the path names. If there is none, `allowed` has the methods that
 * the path does have. */
bool route_find(api_request *request, znear_text path, char allowed[static ALLOWED_ROOM]);

size_t route_operation(const api_request *request);
bool route_writes(const api_request *request);

/* A browser's EventSource can set no header, so a watch by GET may have its token under this name in the URL. */
#define URL_TOKEN_NAME "access_token"
bool route_takes_url_token(const api_request *request);

typedef struct translated {
    const Znear__Request *request;
    size_t size; /* as protobuf */
    form form;
} translated;

/* The request lives in `arena` alone. The budgets of that and of `scratch` bound the memory taken.
 *
 * A catalog that lacks the index may only be behind, and whether it is, the session knows. So the request is then a
 * lookup, with the layout AS_NOTHING; if that succeeds, set `looked_up` and translate again. */
bool translate(const api_request *request, catalog *catalog, arena *arena, struct arena *scratch,
               translated *translated, error *error);
