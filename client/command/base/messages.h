/* Notes and fatal errors on standard error. The command is a short-lived program, so a failure ends it on the spot;
 * only the readers of files report theirs instead. */
#pragma once

#include "base/text.h"

enum { EXIT_USAGE = 2 };

/* Prints a line on standard error, with control characters escaped. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Prints a line as note() does, and exits with the status. */
__attribute__((noreturn, format(printf, 2, 3))) void quit(int status, const char *format, ...);

#define fail(...) quit(EXIT_FAILURE, __VA_ARGS__)
#define usage_error(...) quit(EXIT_USAGE, __VA_ARGS__)

/* Fails with the client's error unless the call succeeded. */
void must(znear_client_status status);

/* Writes text with control characters and bad UTF-8 as escapes. Returns its width; a NULL file only measures. */
size_t write_printable(FILE *file, text text);
