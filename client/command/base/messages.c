#include "base/messages.h"

#include <stdarg.h>
#include <unistd.h>
#include <wchar.h>

#include "base/progress.h"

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
