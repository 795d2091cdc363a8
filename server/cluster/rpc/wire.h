/* Packing and unpacking the messages of rpc.proto.
 *
 * A header takes a slot of fixed size: one byte of length, the packed message, and zeros. So it can be filled in after
 * the body has been written behind it, and the body stays aligned to 8. */
#pragma once

#include <nats/nats.h>

#include "bytes.h"
#include "rpc.pb-c.h"

enum { RPC_VERSION = 1, RPC_HEADER_BYTES = 56 };

#define RPC(name) ZNEAR__RPC__METHOD__##name
#define ORDER(name) ZNEAR__RPC__ORDER__ACTION__##name

typedef Znear__Rpc__Method rpc_method;
typedef Znear__Rpc__Discover rpc_discover;
typedef Znear__Rpc__Discovered rpc_discovered;
typedef Znear__Rpc__Fragment rpc_fragment;
typedef Znear__Rpc__Mark rpc_mark;
typedef Znear__Rpc__Request rpc_request;
typedef Znear__Rpc__Response rpc_response;
typedef Znear__Rpc__Received rpc_received;
typedef Znear__Rpc__Result rpc_result;
typedef Znear__Rpc__Segment rpc_segment;
typedef Znear__Rpc__Order rpc_order;

typedef struct rpc_header {
    uint8_t size;
    uint8_t packed[RPC_HEADER_BYTES - 1];
} rpc_header;

/* Borrowed from the message. */
static inline bytes rpc_data_of(const natsMsg *message) {
    return (bytes){(uint8_t *)natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message)};
}

/* Sets the message's descriptor, so the message needs no __INIT. */
rpc_header rpc_pack(const ProtobufCMessageDescriptor *type, ProtobufCMessage *message);

/* False, leaving the message as it was, if the data is malformed or has a field that this release does not know. */
bool rpc_unpack(const ProtobufCMessageDescriptor *type, const void *data, size_t size, ProtobufCMessage *message);

/* Unpacks the header at the front of `whole`, and points *body at the rest. Fails as rpc_unpack() does. */
bool rpc_open(const ProtobufCMessageDescriptor *type, bytes whole, ProtobufCMessage *message, bytes *body);
