#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <wchar.h>

#include "base/base.h"

enum { TEXT_BYTES = 1024 };

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static level least_level = LEVEL_INFO;
static bool as_json;

bool log_set_level(const char *name) {
    for (size_t i = 0; name != NULL && i < COUNT_OF(level_names); i++)
        if (strcmp(name, level_names[i]) == 0) {
            least_level = (level)i;
            return true;
        }
    return name == NULL;
}

bool log_set_format(const char *name) {
    as_json = name != NULL && strcmp(name, "json") == 0;
    return as_json || name == NULL || strcmp(name, "text") == 0;
}

bool log_is_enabled(level level) {
    return level >= least_level;
}

void make_printable(char *text) {
    for (size_t at = 0, size = strlen(text); at < size;) {
        wchar_t character;
        size_t length = mbrtowc(&character, text + at, size - at, &(mbstate_t){0});
        if (length > 4 || character < ' ' || (character >= 0x7f && character < 0xa0) || character > 0x10ffff)
            text[at++] = '?';
        else
            at += length;
    }
}

/* Messages quote what clients sent, which must end neither the line nor the string that it is in. */
static void put_text(FILE *line, const char *text, bool quoted) {
    char printable[TEXT_BYTES];
    snprintf(printable, sizeof printable, "%s", text);
    make_printable(printable);
    if (quoted) fputc('"', line);
    for (const char *at = printable; *at != '\0'; at++) {
        if (quoted && (*at == '"' || *at == '\\')) fputc('\\', line);
        fputc(*at, line);
    }
    if (quoted) fputc('"', line);
}

void log_with(level level, const char *message, const detail *details, size_t count) {
    char buffer[8 * TEXT_BYTES], stamp[32];
    FILE *line = log_is_enabled(level) ? fmemopen(buffer, sizeof buffer, "w") : NULL;
    if (line == NULL) return;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    fprintf(line, as_json ? "{\"time\":\"%s\",\"level\":\"%s\",\"message\":" : "%s %s: ", stamp, level_names[level]);
    put_text(line, message, as_json);
    for (const detail *each = details; count-- > 0; each++) {
        fprintf(line, as_json ? ",\"%s\":" : " %s=", each->name);
        if (each->text != NULL)
            put_text(line, each->text, true);
        else
            fprintf(line, "%" PRId64, each->number);
    }
    if (as_json) fputc('}', line);
    fclose(line);
    fprintf(stderr, "%s\n", buffer); /* In one piece, whatever other threads log. */
}

void log_at(level level, const char *format, ...) {
    char message[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_with(level, message, NULL, 0);
}

bool log_quota_take(log_quota *quota) {
    enum { LINES_PER_SECOND = 10 };

    int64_t now = time(NULL);
    if (atomic_exchange(&quota->second, now) != now) quota->lines = 0;
    return quota->lines++ < LINES_PER_SECOND;
}
