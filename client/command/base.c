#include "base.h"

#include <stdarg.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "progress.h"

size_t write_printable(FILE *file, text text) {
    size_t width = 0;
    for (size_t at = 0, length; at < text.size; at += length) {
        wchar_t character = 0;
        length = mbrtowc(&character, text.bytes + at, text.size - at, &(mbstate_t){0});
        if (length >= 1 && length <= 4 && character >= ' ' && (character < 0x7f || character >= 0xa0)) {
            if (file != NULL) fwrite(text.bytes + at, 1, length, file);
            width += (size_t)abs(wcwidth(character));
        } else {
            if (file != NULL) fprintf(file, "\\x%02x", (unsigned char)text.bytes[at]);
            length = 1;
            width += 4;
        }
    }
    return width;
}

__attribute__((format(printf, 2, 0))) static void report(const char *prefix, const char *format, va_list arguments) {
    char line[2048];
    vsnprintf(line, sizeof line, format, arguments);
    fflush(stdout);
    progress_clear();
    fputs(prefix, stderr);
    write_printable(stderr, znear_client_text_of(line));
    fputc('\n', stderr);
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report("", format, arguments);
    va_end(arguments);
}

void quit(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report("znear: ", format, arguments);
    va_end(arguments);
    fflush(stderr);
    _exit(status);
}

void must(znear_client_status status) {
    if (status != ZNEAR_CLIENT_OK) fail("%s", znear_client_error());
}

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

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool stores_floats(const znear_client_config *config, size_t dimension) {
    if (config->kind != NULL && strcmp(config->kind, "auto") != 0)
        return strcmp(config->kind, "forest") == 0 || strcmp(config->kind, "kmeans") == 0;
    return dimension > MAX_MORTON_DIMENSION &&
           (config->metric == ZNEAR_CLIENT_L2 || config->metric == ZNEAR_CLIENT_COSINE);
}
