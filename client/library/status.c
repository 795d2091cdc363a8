#include "status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_BYTES];

const char *znear_client_error(void) {
    return last_error;
}

void set_client_error(const char *format, ...) {
    char made[ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made, sizeof made, format, arguments);
    va_end(arguments);
    memcpy(last_error, made, sizeof last_error);
}
