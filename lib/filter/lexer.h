/* Cuts a filter expression into tokens. */
#pragma once

#include "base/base.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_WORD,        /* a keyword or a field's name */
    TOKEN_QUOTED_NAME, /* "unit price" */
    TOKEN_TEXT,        /* 'it''s' */
    TOKEN_NUMBER,
    TOKEN_PARAMETER, /* $1 */
    TOKEN_COMPARISON,
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_COMMA,
} token_kind;

typedef struct token {
    token_kind kind;
    size_t start;       /* in the source */
    znear_text text;    /* without quotes; valid until the next token */
    long double number; /* the value of a number, or the position of a parameter */
    int accepted;       /* of a comparison: the COMPARES_ bits that pass */
} token;

typedef struct lexer {
    znear_text source;
    size_t at;
    token token;
    buffer scratch; /* free its data when done */
} lexer;

/* Moves lexer->token on. */
znear_status lexer_next(lexer *lexer);

/* Adds to the current error sentence where in the source it applies, and returns `status`. */
znear_status lexer_locate_error(const lexer *lexer, size_t start, znear_status status);
