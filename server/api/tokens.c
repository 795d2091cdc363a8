#include "api/tokens.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "catalog/catalog.h"

enum { MIN_TOKEN_BYTES = 16, MAX_TOKEN_BYTES = 512, MAX_FILE_BYTES = 1 << 20 };

typedef struct token_line {
    credential credential;
    size_t number;
    grant *grant;
} token_line;

/* What follows a token on its line. Each has NULL bytes if it is not given. */
typedef struct settings {
    znear_text mode, label, patterns;
} settings;

void grant_release(grant *grant) {
    if (grant != NULL && atomic_fetch_sub(&grant->holders, 1) == 1) free(grant);
}

static void release_lines(bytes *lines) {
    token_line *each = (token_line *)lines->data;
    for (size_t i = 0; i < lines->size / sizeof *each; i++) grant_release(each[i].grant);
    bytes_release(lines);
}

credential credential_of(znear_text token) {
    credential made;
    SHA256((const uint8_t *)token.bytes, token.size, made.digest);
    return made;
}

/* ---- Reading the file. No message quotes it, since any word of it may be a secret. ---- */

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

static bool take_prefix(znear_text *word, const char *prefix) {
    size_t size = strlen(prefix);
    if (word->size < size || memcmp(word->bytes, prefix, size) != 0) return false;
    *word = (znear_text){word->bytes + size, word->size - size};
    return true;
}

/* Leaves the setting's value in `word`. NULL if it is no setting. */
static znear_text *setting_for(settings *given, znear_text *word) {
    if (is_word(*word, "read-only") || is_word(*word, "read-write")) return &given->mode;
    if (take_prefix(word, "name=")) return &given->label;
    return take_prefix(word, "indexes=") ? &given->patterns : NULL;
}

static bool is_name(znear_text text) {
    error ignored;
    return index_name_check(text, &ignored);
}

static bool are_patterns(znear_text rest) {
    while (rest.bytes != NULL) {
        znear_text pattern = name_patterns_next(&rest);
        if (!is_word(pattern, "*") && !is_name(name_pattern_stem(pattern))) return false;
    }
    return true;
}

static bool parse_settings(const char *at, const char *end, size_t number, settings *given, error *error) {
    for (znear_text word; (word = next_word(&at, end)).size > 0;) {
        znear_text *setting = setting_for(given, &word);
        if (setting == NULL || setting->bytes != NULL)
            return FAIL(error, INVALID,
                        "line %zu: only `read-only` or `read-write`, `name=LABEL` and `indexes=PATTERN,...` may "
                        "follow a token, each once and with no spaces inside",
                        number);
        *setting = word;
    }
    if (given->label.bytes != NULL && (given->label.size > MAX_LABEL_BYTES || !is_name(given->label)))
        return FAIL(error, INVALID, "line %zu: a name is 1 to %d letters, digits and _ - . : characters", number,
                    MAX_LABEL_BYTES);
    return are_patterns(given->patterns) ||
           FAIL(error, INVALID,
                "line %zu: `indexes=` takes names with commas and no spaces between them; each may end in *", number);
}

/* NULL if memory ran out. */
static grant *grant_new(const settings *given, size_t number) {
    grant *made = calloc(1, sizeof *made + given->patterns.size);
    if (made == NULL) return NULL;
    made->holders = 1;
    made->rights = is_word(given->mode, "read-only") ? RIGHTS_READ : RIGHTS_WRITE;
    if (given->label.size > 0)
        memcpy(made->label, given->label.bytes, given->label.size);
    else
        snprintf(made->label, sizeof made->label, "line %zu", number);
    made->patterns_size = given->patterns.size;
    if (given->patterns.size > 0) memcpy(made->patterns, given->patterns.bytes, given->patterns.size);
    return made;
}

static bool parse_line(const char *at, const char *end, size_t number, bytes *lines, error *error) {
    znear_text token = next_word(&at, end);
    settings given = {0};
    if (token.size == 0 || token.bytes[0] == '#') return true;
    if (token.size < MIN_TOKEN_BYTES || token.size > MAX_TOKEN_BYTES)
        return FAIL(error, INVALID, "line %zu: a token has %d to %d characters; `openssl rand -hex 16` makes one",
                    number, MIN_TOKEN_BYTES, MAX_TOKEN_BYTES);
    if (setting_for(&given, &(znear_text){token.bytes, token.size}) != NULL) /* Else anyone could guess the token. */
        return FAIL(error, INVALID, "line %zu: the token must come first, and its settings on the same line", number);
    if (!parse_settings(at, end, number, &given, error)) return false;
    token_line line = {credential_of(token), number, grant_new(&given, number)};
    if (line.grant != NULL) bytes_append(lines, &line, sizeof line);
    if (lines->failed) grant_release(line.grant);
    return (line.grant != NULL && !lines->failed) || FAIL_MEMORY(error);
}

static int compare_lines(const void *left, const void *right) {
    return memcmp(&((const token_line *)left)->credential, &((const token_line *)right)->credential,
                  sizeof(credential));
}

static bool allow_the_same(const grant *a, const grant *b) {
    return a->rights == b->rights && grants_cover_the_same(a, b);
}

static bool check_repeats(bytes *lines, error *error) {
    token_line *first = (token_line *)lines->data;
    size_t count = lines->size / sizeof *first;
    qsort(first, count, sizeof *first, compare_lines);
    for (const token_line *a = first, *b = first + 1; b < first + count; a++, b++)
        if (compare_lines(a, b) == 0 && !allow_the_same(a->grant, b->grant))
            return FAIL(error, INVALID, "lines %zu and %zu give one token different rights", MIN(a->number, b->number),
                        MAX(a->number, b->number));
    return true;
}

bool tokens_parse(tokens *tokens, const char *text, size_t size, error *error) {
    const char *end = text + size;
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    bytes lines = {0};
    bool good = true;
    for (size_t number = 1; good && text < end; number++) {
        const char *line_end = memchr(text, '\n', (size_t)(end - text));
        good = parse_line(text, line_end != NULL ? line_end : end, number, &lines, error);
        text = line_end != NULL ? line_end + 1 : end;
    }
    good = good && (lines.size > 0 || FAIL(error, INVALID, "it holds no token")) && check_repeats(&lines, error);
    if (good) {
        pthread_mutex_lock(&tokens->lock);
        bytes old = tokens->lines;
        tokens->lines = lines;
        tokens->generation++;
        lines = old;
        pthread_mutex_unlock(&tokens->lock);
    }
    release_lines(&lines);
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
    release_lines(&tokens->lines);
}

/* ---- Looking up ---- */

bool grants_cover_the_same(const grant *a, const grant *b) {
    return a->patterns_size == b->patterns_size && memcmp(a->patterns, b->patterns, a->patterns_size) == 0;
}

rights tokens_look_up(tokens *tokens, const credential *credential, grant **held) {
    if (!tokens->required) return RIGHTS_WRITE;
    size_t found = 0; /* one more than the place of the last line that matches */
    pthread_mutex_lock(&tokens->lock);
    const token_line *lines = (const token_line *)tokens->lines.data;
    for (size_t i = 0; i < tokens->lines.size / sizeof *lines; i++) {
        size_t matches = -(size_t)(CRYPTO_memcmp(&lines[i].credential, credential, sizeof *credential) == 0);
        found = (found & ~matches) | ((i + 1) & matches);
    }
    grant *grant = found > 0 ? lines[found - 1].grant : NULL;
    if (grant != NULL) grant->holders++;
    pthread_mutex_unlock(&tokens->lock);
    grant_release(*held);
    *held = grant;
    return grant != NULL ? grant->rights : RIGHTS_NONE;
}
