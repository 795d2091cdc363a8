#include "resp/parser.h"

#include <ctype.h>

#include "resp/words.h"

static resp_parse_state malformed(resp_parsed *parsed, const char *fault) {
    parsed->fault = fault;
    return RESP_MALFORMED;
}

static size_t word_count(const resp_parser *self) {
    return self->words.size / sizeof(znear_text);
}

static resp_parse_state finish(resp_parser *self, size_t size, resp_parsed *parsed) {
    *parsed = (resp_parsed){(const znear_text *)self->words.data, word_count(self), size};
    self->expected = 0;
    self->parsed = 0;
    return self->words.failed ? RESP_TOO_LARGE : RESP_WHOLE;
}

/* ---- Arrays ---- */

/* Reads a line such as "$12", whose first byte has been checked, and moves *at past it. */
static inline resp_parse_state read_length(const char **at, const char *end, size_t *length) {
    enum { MOST_DIGITS = 12 };

    const char *first = *at + 1;
    const char *digit = first;
    size_t number = 0;
    for (; digit < end && digit - first < MOST_DIGITS && *digit >= '0' && *digit <= '9'; digit++)
        number = number * 10 + (size_t)(*digit - '0');
    if (digit == end || (digit + 1 == end && *digit == '\r')) return RESP_PARTIAL;
    if (digit == first || digit[0] != '\r' || digit[1] != '\n') return RESP_MALFORMED;
    *at = digit + 2;
    *length = number;
    return RESP_WHOLE;
}

static void follow_move(resp_parser *self, const char *input) {
    znear_text *words = (znear_text *)self->words.data;
    for (size_t i = 0; self->start != (uintptr_t)input && i < word_count(self); i++)
        words[i].bytes = input + ((uintptr_t)words[i].bytes - self->start);
    self->start = (uintptr_t)input;
}

static resp_parse_state parse_array(resp_parser *self, const char *input, size_t size, size_t most_bytes,
                                    resp_parsed *parsed) {
    const char *end = input + size;
    const char *at = input + self->parsed;
    if (self->expected == 0) {
        resp_parse_state state = read_length(&at, end, &self->expected);
        if (state != RESP_WHOLE) return state == RESP_PARTIAL ? state : malformed(parsed, "invalid multibulk length");
        if (self->expected > MIN(RESP_MAX_WORDS, most_bytes / strlen("$0\r\n\r\n"))) return RESP_TOO_LARGE;
        self->words.size = 0;
    }
    follow_move(self, input);
    for (size_t left = self->expected - word_count(self); left > 0; left--) {
        size_t length;
        self->parsed = (size_t)(at - input);
        if (at == end) return RESP_PARTIAL;
        if (*at != '$') return malformed(parsed, "expected '$'");
        resp_parse_state state = read_length(&at, end, &length);
        if (state != RESP_WHOLE) return state == RESP_PARTIAL ? state : malformed(parsed, "invalid bulk length");
        if ((size_t)(at - input) + length + 2 > most_bytes) return RESP_TOO_LARGE;
        if (length + 2 > (size_t)(end - at)) return RESP_PARTIAL;
        if (at[length] != '\r' || at[length + 1] != '\n') return malformed(parsed, "a bulk string lacks its line end");
        bytes_append(&self->words, &(znear_text){at, length}, sizeof(znear_text));
        if (self->words.failed) return RESP_TOO_LARGE;
        at += length + 2;
    }
    return finish(self, (size_t)(at - input), parsed);
}

/* ---- Inline commands ---- */

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

/* Reads one character of a word in quotes. In single quotes, only the quote can be escaped. */
static char read_quoted(char **at, const char *end, char quote) {
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
    char *first = (*at)++;
    if (*first != '\\' || *at == end || (quote == '\'' && first[1] != quote)) return *first;
    if (first[1] == 'x' && end - first >= 4 && isxdigit((uint8_t)first[2]) && isxdigit((uint8_t)first[3])) {
        *at = first + 4;
        return (char)(hex_value(first[2]) * 16 + hex_value(first[3]));
    }
    (*at)++;
    const char *letter = strchr(letters, first[1]); /* The line has no NUL. */
    return *(letter != NULL ? &meanings[letter - letters] : &first[1]);
}

/* False unless any quote is closed, and ends the word. */
static bool read_word(char **at, const char *end, znear_text *word) {
    char *start = *at;
    while (*at < end && !is_blank(**at) && **at != '"' && **at != '\'') (*at)++;
    char *out = *at;
    if (*at < end && !is_blank(**at)) {
        char quote = *(*at)++;
        while (*at < end && **at != quote) *out++ = read_quoted(at, end, quote);
        if (*at == end) return false;
        (*at)++;
    }
    *word = (znear_text){start, (size_t)(out - start)};
    return *at == end || is_blank(**at);
}

/* A web page can make a browser send a request here, with commands in its headers or body. Those follow the request
 * line, which ends in the version. A header is refused too, in case something has come between. */
static bool is_http(const char *line, size_t size) {
    const char *space = memrchr(line, ' ', size);
    if (space != NULL && line + size - space > 5 && memcmp(space, " HTTP/", 6) == 0) return true;
    return size >= 5 && (word_is((znear_text){line, 5}, "post ") || word_is((znear_text){line, 5}, "host:"));
}

static resp_parse_state parse_inline(resp_parser *self, char *input, size_t size, size_t most_bytes,
                                     resp_parsed *parsed) {
    for (; self->parsed < size && input[self->parsed] != '\n'; self->parsed++) {
        char c = input[self->parsed];
        if ((uint8_t)c < ' ' && !is_blank(c)) return malformed(parsed, "a control character in an inline request");
        if (self->parsed == RESP_MAX_INLINE_BYTES) return malformed(parsed, "too big inline request");
        if (self->parsed == most_bytes) return RESP_TOO_LARGE;
    }
    if (self->parsed == size) return RESP_PARTIAL;
    const char *end = input + self->parsed;
    self->words.size = 0;
    if (is_http(input, self->parsed)) return malformed(parsed, "this port speaks the Redis protocol, not HTTP");
    for (char *at = input; at < end;) {
        znear_text word;
        if (is_blank(*at))
            at++;
        else if (read_word(&at, end, &word))
            bytes_append(&self->words, &word, sizeof word);
        else
            return malformed(parsed, "unbalanced quotes in request");
    }
    return finish(self, self->parsed + 1, parsed);
}

resp_parse_state resp_parse(resp_parser *self, char *input, size_t size, size_t most_bytes, resp_parsed *parsed) {
    if (size == 0) return RESP_PARTIAL;
    return *input == '*' ? parse_array(self, input, size, most_bytes, parsed)
                         : parse_inline(self, input, size, most_bytes, parsed);
}
