#include "bytes.h"

bool bytes_grow(bytes *bytes, size_t more) {
    size_t capacity = bytes->capacity + bytes->capacity / 2 + 256;
    if (capacity <= bytes->size + more) capacity = bytes->size + more + 1;
    uint8_t *data = bytes->failed || more > SIZE_MAX / 4 ? NULL : realloc(bytes->data, capacity);
    bytes->failed = data == NULL;
    if (data != NULL) bytes->data = data, bytes->capacity = capacity;
    return data != NULL;
}

void bytes_drop_front(bytes *bytes, size_t size) {
    bytes->size -= size;
    if (size > 0 && bytes->size > 0) memmove(bytes->data, bytes->data + size, bytes->size);
}

void bytes_release(bytes *bytes) {
    free(bytes->data);
    *bytes = (struct bytes){0};
}
