#include "bytes.h"

#include <assert.h>

#include "allocator.h"

allocator proto_allocator = {realloc, free};

bool bytes_resize(bytes *bytes, size_t capacity) {
    uint8_t *data = proto_allocator.resize(bytes->data, capacity);
    if (data == NULL) return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool bytes_grow(bytes *bytes, size_t more) {
    size_t capacity = bytes->capacity + bytes->capacity / 2 + 256;
    if (capacity <= bytes->size + more) capacity = bytes->size + more + 1;
    bytes->failed = bytes->failed || more > SIZE_MAX / 4 || !bytes_resize(bytes, capacity);
    return !bytes->failed;
}

void bytes_drop_front(bytes *bytes, size_t size) {
    assert(size <= bytes->size);
    bytes->size -= size;
    if (size > 0 && bytes->size > 0) memmove(bytes->data, bytes->data + size, bytes->size);
}

void bytes_release(bytes *bytes) {
    proto_allocator.release(bytes->data);
    *bytes = (struct bytes){0};
}
