#include "base/memory.h"
#include "bytes.h"

#include <stdarg.h>

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (memory == NULL) fail("out of memory");
    return memory;
}

void *grow_array(void *array, size_t *capacity, size_t count, size_t size) {
    if (count <= *capacity && array != NULL) return array;
    bytes memory = {.data = array, .capacity = *capacity * size};
    size_t needed;
    if (__builtin_mul_overflow(count, size, &needed) || !bytes_grow(&memory, needed)) fail("out of memory");
    *capacity = memory.capacity / size;
    return memory.data;
}

char *copy_text(text text) {
    char *copy = allocate(text.size, 1);
    return text.size > 0 ? memcpy(copy, text.bytes, text.size) : copy;
}

char *format_text(const char *format, ...) {
    char *made;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&made, format, arguments);
    va_end(arguments);
    if (size < 0) fail("out of memory");
    return made;
}
