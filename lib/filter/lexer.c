#include "filter/lexer.h"

#include <locale.h>
#include <pthread.h>
#include <stdio.h>

#include "filter/filter.h"

enum { EXCERPT_BYTES = 24, CAUSE_BYTES = 400 };

static bool is_continuation(char c) {
    return ((uint8_t)c & 0xc0) == 0x80;
}

znear_status lexer_locate_error(const lexer *lexer, size_t start, znear_status status) {
    const char *bytes = lexer->source.bytes;
    char cause[CAUSE_BYTES];
    snprintf(cause, sizeof cause, "%s", znear_error());
    if (start == lexer->source.size) return FAIL(status, "filter, at its end: %s", cause);
    size_t column = 1, end = start;
    for (size_t at = 0; at < start; at++) column += !is_continuation(bytes[at]);
    while (end < lexer->source.size && (uint8_t)bytes[end] >= ' ' &&
           (end - start < EXCERPT_BYTES || is_continuation(bytes[end])))
        end++;
    return FAIL(status, "filter, column %zu, at `%.*s`: %s", column, (int)(end - start), bytes + start, cause);
}

static znear_status refuse(const lexer *lexer, const char *cause) {
    return lexer_locate_error(lexer, lexer->token.start, FAIL(ZNEAR_EINVAL, "%s", cause));
}

/* The byte `ahead` of the current one, or 0 past the end. */
static char peek(const lexer *lexer, size_t ahead) {
    return lexer->at + ahead < lexer->source.size ? lexer->source.bytes[lexer->at + ahead] : '\0';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_word(char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || is_digit(c) || c == '_' || (uint8_t)c >= 0x80;
}

static bool skip(lexer *lexer, char c) {
    bool found = peek(lexer, 0) == c;
    lexer->at += found;
    return found;
}

/* Reads digits, and saturates far above 64 bits. */
static long double read_digits(lexer *lexer) {
    long double value = 0;
    for (; is_digit(peek(lexer, 0)); lexer->at++) value = MIN(value, 1e30L) * 10 + (peek(lexer, 0) - '0');
    return value;
}

static locale_t c_locale;

static void open_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* The host program's locale may use a decimal comma. */
static znear_status read_real(lexer *lexer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_c_locale);
    size_t size = lexer->at - lexer->token.start;
    TRY(buffer_reserve(&lexer->scratch, size + 1, 1));
    char *digits = memcpy(lexer->scratch.data, lexer->source.bytes + lexer->token.start, size), *end;
    digits[size] = '\0';
    lexer->token.number = strtod_l(digits, &end, c_locale);
    return end == digits + size ? ZNEAR_OK : refuse(lexer, "this is not a number");
}

static znear_status read_number(lexer *lexer) {
    lexer->token.kind = TOKEN_NUMBER;
    bool negative = skip(lexer, '-');
    if (!negative) skip(lexer, '+');
    bool whole = is_digit(peek(lexer, 0));
    long double magnitude = read_digits(lexer);
    for (char c, last = 0; c = peek(lexer, 0), is_word(c) || c == '.' || ((c == '-' || c == '+') && last == 'e');) {
        whole = false;
        last = (char)(c | 0x20);
        lexer->at++;
    }
    lexer->token.number = negative ? -magnitude : magnitude;
    return whole && magnitude < 0x1p64L ? ZNEAR_OK : read_real(lexer);
}

/* A doubled quote stands for one. */
static znear_status read_quoted(lexer *lexer, char quote, token_kind kind) {
    TRY(buffer_reserve(&lexer->scratch, lexer->source.size, 1));
    char *text = lexer->scratch.data;
    size_t size = 0;
    for (lexer->at++; !skip(lexer, quote) || peek(lexer, 0) == quote;) {
        if (lexer->at == lexer->source.size) return refuse(lexer, "this quote is never closed");
        text[size++] = lexer->source.bytes[lexer->at++];
    }
    lexer->token.kind = kind;
    lexer->token.text = (znear_text){text, size};
    return ZNEAR_OK;
}

static znear_status read_comparison(lexer *lexer) {
    int accepted;
    if (skip(lexer, '<'))
        accepted = COMPARES_LESS | (skip(lexer, '=') ? COMPARES_EQUAL : skip(lexer, '>') ? COMPARES_GREATER : 0);
    else if (skip(lexer, '>'))
        accepted = COMPARES_GREATER | (skip(lexer, '=') ? COMPARES_EQUAL : 0);
    else if (skip(lexer, '=')) {
        skip(lexer, '=');
        accepted = COMPARES_EQUAL;
    } else if (skip(lexer, '!') && skip(lexer, '='))
        accepted = COMPARES_LESS | COMPARES_GREATER;
    else
        return refuse(lexer, "unexpected character; the operators are =, !=, <, <=, >, >=, and, or, not, in and is");
    lexer->token.kind = TOKEN_COMPARISON;
    lexer->token.accepted = accepted;
    return ZNEAR_OK;
}

znear_status lexer_next(lexer *lexer) {
    while (skip(lexer, ' ') || skip(lexer, '\t') || skip(lexer, '\n') || skip(lexer, '\r')) continue;
    token *token = &lexer->token;
    token->start = lexer->at;
    char c = peek(lexer, 0);
    if (is_digit(c) || c == '-' || c == '+' || c == '.') return read_number(lexer);
    if (c == '\'') return read_quoted(lexer, c, TOKEN_TEXT);
    if (c == '"') return read_quoted(lexer, c, TOKEN_QUOTED_NAME);
    if (is_word(c)) {
        while (is_word(peek(lexer, 0))) lexer->at++;
        token->kind = TOKEN_WORD;
        token->text = (znear_text){lexer->source.bytes + token->start, lexer->at - token->start};
    } else if (skip(lexer, '$')) {
        token->kind = TOKEN_PARAMETER;
        token->number = read_digits(lexer);
    } else if (c == '(' || c == ')' || c == ',') {
        token->kind = c == '(' ? TOKEN_OPEN : c == ')' ? TOKEN_CLOSE : TOKEN_COMMA;
        lexer->at++;
    } else if (lexer->at == lexer->source.size) {
        token->kind = TOKEN_END;
    } else {
        return read_comparison(lexer);
    }
    return ZNEAR_OK;
}
