#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>

enum { ERROR_BYTES = 512 };

static _Thread_local char error_sentence[ERROR_BYTES];

const char *znear_error(void) {
    return error_sentence;
}

const char *znear_version(void) {
    return ZNEAR_VERSION;
}

void set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error_sentence, sizeof error_sentence, format, arguments);
    va_end(arguments);
}

void locate_error(const char *noun, size_t number) {
    char cause[ERROR_BYTES];
    memcpy(cause, error_sentence, sizeof cause);
    set_error("%s %zu: %s", noun, number, cause);
}

znear_status buffer_grow(buffer *buffer, size_t bytes) {
    size_t capacity = MAX(bytes, 2 * buffer->capacity);
    void *data = znear_realloc(buffer->data, capacity);
    if (data == NULL) return FAIL_MEMORY();
    buffer->data = data;
    buffer->capacity = capacity;
    return ZNEAR_OK;
}
