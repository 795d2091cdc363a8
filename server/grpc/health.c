#include "grpc/health.h"

#include "varint.h"

enum {
    SERVICE_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    STATUS_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_VARINT,
};

bool health_knows_service(const bytes *request) {
    static const char service[] = "znear.Znear";
    frame found;
    uint64_t length;
    if (frame_find(request->data, request->size, request->size, &found) != FRAME_WHOLE) return false;
    if (found.body_size == 0 || found.body[0] != SERVICE_TAG) return true;
    size_t head = 1 + varint_read(found.body + 1, found.body_size - 1, &length);
    if (head == 1 || length > found.body_size - head) return false;
    return length == 0 || (length == strlen(service) && memcmp(found.body + head, service, length) == 0);
}

void health_write(health health, bytes *out) {
    const uint8_t response[] = {2, STATUS_TAG, (uint8_t)health};
    bytes_append(out, response, sizeof response);
}
