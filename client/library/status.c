#include "status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char sentence[ERROR_BYTES];

const char *znear_client_error(void) {
    return sentence;
}

void set_error(const char *format, ...) {
    char made[ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made, sizeof made, format, arguments);
    va_end(arguments);
    memcpy(sentence, made, sizeof sentence);
}
