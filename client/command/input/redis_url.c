#include "input/redis_url.h"

#include <ctype.h>
#include <strings.h>

#include "digits.h"

enum { DEFAULT_PORT = 6379 };

/* NULL if it has none of the schemes. */
static const char *skip_scheme(const char *path, bool *tls) {
    static const char *const schemes[] = {"redis://", "rediss://", "valkey://", "valkeys://"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        *tls = i % 2 == 1;
        if (strncasecmp(path, schemes[i], strlen(schemes[i])) == 0) return path + strlen(schemes[i]);
    }
    return NULL;
}

bool is_redis_url(const char *path) {
    return skip_scheme(path, &(bool){0}) != NULL;
}

/* A percent sign without two hex digits stands for itself. */
static text unescape(const char *at, const char *end) {
    char *plain = allocate((size_t)(end - at) + 1, 1);
    size_t size = 0;
    while (at < end) {
        bool is_escape = *at == '%' && end - at >= 3 && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
        plain[size++] = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 3 : 1;
    }
    return (text){plain, size};
}

/* As redis-cli has it, a lone word is the password. */
static void parse_credentials(const char *start, const char *end, redis_url *url) {
    const char *colon = memchr(start, ':', (size_t)(end - start));
    if (colon != NULL) url->user = unescape(start, colon);
    url->password = unescape(colon != NULL ? colon + 1 : start, end);
}

static bool parse_host(const char *start, const char *end, redis_url *url) {
    bool in_brackets = *start == '[';
    const char *host_end = memchr(start, in_brackets ? ']' : ':', (size_t)(end - start));
    if (host_end == NULL && in_brackets) return false;
    if (host_end == NULL) host_end = end;
    url->host = copy_text((text){start + in_brackets, (size_t)(host_end - start) - in_brackets});
    const char *rest = host_end + in_brackets;
    uint64_t port = DEFAULT_PORT;
    if (rest < end && (*rest != ':' || !digits_to_unsigned(rest + 1, (size_t)(end - rest) - 1, &port))) return false;
    url->port = (int)port;
    return *url->host != '\0' && port > 0 && port <= UINT16_MAX;
}

const char *redis_url_parse(const char *given, redis_url *url) {
    static const char FORM[] = "it must be redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]/KEY";
    *url = (redis_url){0};
    const char *start = skip_scheme(given, &url->tls);
    const char *slash = strchr(start, '/');
    if (slash == NULL) return FORM;
    if (strpbrk(slash, "@?") != NULL) return "write a / in the password as %2F, and @ and ? in the key as %40 and %3F";
    const char *at_sign = memrchr(start, '@', (size_t)(slash - start));
    const char *host = at_sign != NULL ? at_sign + 1 : start;
    if (at_sign != NULL) parse_credentials(start, at_sign, url);
    if (!parse_host(host, slash, url)) return FORM;

    const char *key = slash + 1;
    size_t digits = strspn(key, "0123456789");
    if (digits > 0 && key[digits] == '/') {
        url->database = unescape(key, key + digits);
        key += digits + 1;
    }
    url->key = unescape(key, key + strlen(key));
    url->shown = format_text("%.*s%s", (int)(start - given), given, host);
    return url->key.size > 0 ? NULL : FORM;
}

void redis_url_release(redis_url *url) {
    free(url->host);
    free((char *)url->user.bytes);
    free((char *)url->password.bytes);
    free((char *)url->database.bytes);
    free((char *)url->key.bytes);
    free(url->shown);
}
