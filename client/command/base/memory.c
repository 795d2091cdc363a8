#include "base/memory.h"

#include <stdarg.h>

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (memory == NULL) fail("out of memory");
    return memory;
}

void *grow_array(void *array, size_t *capacity, size_t count, size_t size) {
    if (count <= *capacity && array != NULL) return array;
    *capacity = MAX(count, 2 * *capacity) + 1;
    array = reallocarray(array, *capacity, size);
    if (array == NULL) fail("out of memory");
    return array;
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
