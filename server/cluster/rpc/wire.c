#include "cluster/rpc/wire.h"

#include <assert.h>
#include <stddef.h>

static_assert(sizeof(rpc_header) == RPC_HEADER_BYTES && RPC_HEADER_BYTES % 8 == 0, "bodies must stay aligned");

rpc_header rpc_pack(const ProtobufCMessageDescriptor *type, ProtobufCMessage *message) {
    rpc_header header = {0};
    *message = (ProtobufCMessage){.descriptor = type};
    assert(protobuf_c_message_get_packed_size(message) <= sizeof header.packed);
    header.size = (uint8_t)protobuf_c_message_pack(message, header.packed);
    return header;
}

/* A message of scalars takes one allocation, for its struct. Only an unknown field needs a second, which is refused. */
static void *allocate_once(void *context, size_t size) {
    void **unused_room = context;
    void *room = size <= 2 * (size_t)RPC_HEADER_BYTES ? *unused_room : NULL;
    *unused_room = NULL;
    return room;
}

static void free_nothing(void *context, void *memory) {
    (void)context;
    (void)memory;
}

bool rpc_unpack(const ProtobufCMessageDescriptor *type, const void *data, size_t size, ProtobufCMessage *message) {
    _Alignas(max_align_t) uint8_t room[2 * RPC_HEADER_BYTES];
    void *unused_room = room;
    ProtobufCAllocator allocator = {allocate_once, free_nothing, &unused_room};
    assert(type->sizeof_message <= sizeof room);
    const ProtobufCMessage *unpacked = protobuf_c_message_unpack(type, &allocator, size, data);
    if (unpacked == NULL || unpacked->n_unknown_fields > 0) return false;
    memcpy(message, unpacked, type->sizeof_message);
    return true;
}

bool rpc_open(const ProtobufCMessageDescriptor *type, bytes whole, ProtobufCMessage *message, bytes *body) {
    if (whole.size < RPC_HEADER_BYTES || whole.data[0] >= RPC_HEADER_BYTES) return false;
    *body = (bytes){whole.data + RPC_HEADER_BYTES, whole.size - RPC_HEADER_BYTES};
    return rpc_unpack(type, whole.data + 1, whole.data[0], message);
}
