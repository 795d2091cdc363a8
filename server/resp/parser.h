/* Commands as Redis's clients send them: an array of bulk strings, or an inline line of words. */
#pragma once

#include "base/base.h"

enum { RESP_MAX_INLINE_BYTES = 64 << 10, RESP_MAX_WORDS = 2 * MAX_ROWS };

/* Starts as {0}. It remembers how far it got in a command that has not all come, so that no byte is read twice. */
typedef struct resp_parser {
    bytes words;     /* znear_text */
    size_t expected; /* words of the array under way; 0 if there is none */
    size_t parsed;   /* bytes of the command under way */
    uintptr_t start; /* where that command was at the last call */
} resp_parser;

typedef enum resp_parse_state { RESP_PARTIAL, RESP_WHOLE, RESP_MALFORMED, RESP_TOO_LARGE } resp_parse_state;

typedef struct resp_parsed {
    const znear_text *words; /* valid until the next call; their bytes are in the input */
    size_t count;            /* 0 for an empty line or array */
    size_t size;             /* in the input */
    const char *fault;       /* with RESP_MALFORMED */
} resp_parsed;

/* Reads the command at the start of `input`. After RESP_PARTIAL, call again with the same bytes and more, which may
 * have moved. An inline command's quotes and escapes are resolved in place, so a whole one must not be read again.
 * An HTTP request's first line is malformed, and so are the first bytes of TLS. */
resp_parse_state resp_parse(resp_parser *parser, char *input, size_t size, size_t most_bytes, resp_parsed *parsed);
