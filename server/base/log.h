/* The daemon's messages, on standard error: one line each, with the time and a level, as text or as JSON. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum level { LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR } level;

/* Before there are threads. NULL keeps the default. Each returns false for a name it does not know. */
bool log_set_level(const char *name);
bool log_set_format(const char *name);

bool log_is_enabled(level level);

/* Something for a program to read from a message: `text` or, if that is NULL, `number`. */
typedef struct detail {
    const char *name, *text;
    int64_t number;
} detail;

void log_with(level level, const char *message, const detail *details, size_t count);

__attribute__((format(printf, 2, 3))) void log_at(level level, const char *format, ...);

#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)

/* Keeps one sort of message to a few lines a second. Starts as {0}. */
typedef struct log_quota {
    _Atomic int64_t second, lines;
} log_quota;

bool log_quota_take(log_quota *quota);

/* Replaces control characters and whatever is not UTF-8. main() has set a UTF-8 locale. */
void make_printable(char *text);
