#include "input/formats/json_text.h"

#include "base/values.h"

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_punctuation(char c) {
    return c == ',' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}';
}

/* Takes a string, a mark of punctuation, or a bare word such as a number. It is empty at the end. */
static text take_token(text *json) {
    const char *start = json->bytes, *end = start + json->size;
    while (start < end && is_blank(*start)) start++;
    const char *at = start + (start < end);
    if (start < end && *start == '"') {
        while (at < end && *at != '"') at += *at == '\\' && at + 1 < end ? 2 : 1;
        at += at < end;
    } else if (start < end && !is_punctuation(*start)) {
        while (at < end && !is_punctuation(*at) && !is_blank(*at) && *at != '"') at++;
    }
    *json = (text){at, (size_t)(end - at)};
    return (text){start, (size_t)(at - start)};
}

static bool is_huge_integer(text token) {
    size_t first = token.bytes[0] == '-', end = first;
    while (end < token.size && is_digit(token.bytes[end])) end++;
    return end == token.size && end > first && token.bytes[first] != '0' && !read_int(token, &(int64_t){0});
}

bool json_mask_numbers(char *json, size_t size) {
    bool found = false;
    for (text rest = {json, size}, token; (token = take_token(&rest)).size > 0;) {
        if (!is_huge_integer(token) && !read_non_finite(token, &(double){0})) continue;
        char *mask = memset(json + (token.bytes - json), ' ', token.size);
        mask[0] = '[';
        mask[1] = ']';
        found = true;
    }
    return found;
}

static text take_value(text *json) {
    text first = take_token(json);
    size_t depth = 0;
    for (text token = first; token.size > 0; token = take_token(json)) {
        depth += token.bytes[0] == '[' || token.bytes[0] == '{';
        depth -= token.bytes[0] == ']' || token.bytes[0] == '}';
        if (depth == 0) break;
    }
    return (text){first.bytes, (size_t)(json->bytes - first.bytes)};
}

text json_member_text(json_members *members, size_t number) {
    enum { TOKENS_BEFORE_VALUE = 3 /* a brace or a comma, the name, and a colon */ };

    text value = {"", 0};
    for (; members->passed <= number; members->passed++) {
        for (size_t i = 0; i < TOKENS_BEFORE_VALUE; i++) take_token(&members->rest);
        value = take_value(&members->rest);
    }
    return value;
}

text json_compact(text value, char *room) {
    char *end = room;
    for (text token; (token = take_token(&value)).size > 0;) end = mempcpy(end, token.bytes, token.size);
    return (text){room, (size_t)(end - room)};
}
