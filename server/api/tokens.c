#include "api/tokens.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>

enum { MIN_TOKEN_BYTES = 16, MAX_TOKEN_BYTES = 512, MAX_FILE_BYTES = 1 << 20 };

typedef struct grant {
    credential credential;
    uint8_t rights;
} grant;

credential credential_of(znear_text token) {
    credential made;
    SHA256((const uint8_t *)token.bytes, token.size, made.digest);
    return made;
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static znear_text next_word(const char **at, const char *end) {
    while (*at < end && is_blank(**at)) ++*at;
    const char *start = *at;
    while (*at < end && !is_blank(**at)) ++*at;
    return (znear_text){start, (size_t)(*at - start)};
}

static bool is_word(znear_text text, const char *word) {
    return text.size == strlen(word) && memcmp(text.bytes, word, text.size) == 0;
}

/* No message quotes the line, since any word of it may be a secret. */
static bool parse_line(const char *at, const char *end, size_t number, bytes *grants, error *error) {
    znear_text token = next_word(&at, end), mode = next_word(&at, end);
    if (token.size == 0 || token.bytes[0] == '#') return true;
    if (token.size < MIN_TOKEN_BYTES || token.size > MAX_TOKEN_BYTES)
        return FAIL(error, INVALID, "line %zu: a token has %d to %d characters; `openssl rand -hex 16` makes one",
                    number, MIN_TOKEN_BYTES, MAX_TOKEN_BYTES);
    bool read_only = is_word(mode, "read-only");
    if ((mode.size > 0 && !read_only && !is_word(mode, "read-write")) || next_word(&at, end).size > 0)
        return FAIL(error, INVALID, "line %zu: only `read-only` or `read-write` may follow a token", number);
    bytes_append(grants, &(grant){credential_of(token), read_only ? RIGHTS_READ : RIGHTS_WRITE}, sizeof(grant));
    return !grants->failed || FAIL_MEMORY(error);
}

bool tokens_parse(tokens *tokens, const char *text, size_t size, error *error) {
    const char *end = text + size;
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    bytes grants = {0};
    bool good = true;
    for (size_t number = 1; good && text < end; number++) {
        const char *line_end = memchr(text, '\n', (size_t)(end - text));
        good = parse_line(text, line_end != NULL ? line_end : end, number, &grants, error);
        text = line_end != NULL ? line_end + 1 : end;
    }
    good = good && (grants.size > 0 || FAIL(error, INVALID, "it holds no token"));
    if (good) {
        pthread_mutex_lock(&tokens->lock);
        bytes old = tokens->grants;
        tokens->grants = grants;
        tokens->generation++;
        grants = old;
        pthread_mutex_unlock(&tokens->lock);
    }
    bytes_release(&grants);
    return good;
}

bool tokens_load(tokens *tokens, const char *path, error *error) {
    FILE *file = fopen(path, "re");
    if (file == NULL) return FAIL(error, INVALID, "%s", strerror(errno));
    char *text = malloc(MAX_FILE_BYTES);
    size_t size = text != NULL ? fread(text, 1, MAX_FILE_BYTES, file) : 0;
    bool good = text == NULL             ? FAIL_MEMORY(error)
                : ferror(file)           ? FAIL(error, INVALID, "%s", strerror(errno))
                : size == MAX_FILE_BYTES ? FAIL(error, INVALID, "it is a megabyte or more")
                                         : tokens_parse(tokens, text, size, error);
    if (text != NULL) explicit_bzero(text, size);
    free(text);
    fclose(file);
    return good;
}

void tokens_destroy(tokens *tokens) {
    bytes_release(&tokens->grants);
}

rights tokens_rights(tokens *tokens, const credential *credential) {
    if (!tokens->required) return RIGHTS_WRITE;
    unsigned found = 0; /* a bit for each level of rights */
    pthread_mutex_lock(&tokens->lock);
    const grant *grants = (const grant *)tokens->grants.data;
    for (size_t i = 0; i < tokens->grants.size / sizeof *grants; i++)
        found |= (unsigned)(CRYPTO_memcmp(&grants[i].credential, credential, sizeof *credential) == 0)
                 << grants[i].rights;
    pthread_mutex_unlock(&tokens->lock);
    return found >> RIGHTS_WRITE ? RIGHTS_WRITE : found != 0 ? RIGHTS_READ : RIGHTS_NONE;
}
