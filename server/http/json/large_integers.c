#include "http/json/large_integers.h"

#include <ctype.h>

enum { LARGE_INTEGER_TYPE = JSON_NULL + 1, FEWEST_DIGITS = 19 };

typedef struct large_integer {
    json_t json;
    uint64_t value;
    size_t position; /* among all the numbers in the text, from 0 */
} large_integer;

bool is_large_integer(const json_t *value) {
    return value != NULL && (int)value->type == LARGE_INTEGER_TYPE;
}

uint64_t large_integer_value(const json_t *value) {
    return ((const large_integer *)value)->value;
}

static json_t *large_integer_new(reader *reader, uint64_t value, size_t position) {
    large_integer *made = NEW_ARRAY(reader, large_integer, 1);
    made->json.type = (json_type)LARGE_INTEGER_TYPE;
    made->json.refcount = SIZE_MAX; /* Jansson neither counts nor frees such a value. */
    made->value = value;
    made->position = position;
    return &made->json;
}

static size_t string_end(znear_text json, size_t quote) {
    size_t at = quote + 1;
    while (at < json.size && json.bytes[at] != '"') at += json.bytes[at] == '\\' ? 2 : 1;
    return at + 1;
}

static bool is_in_number(char c) {
    return isdigit((uint8_t)c) || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E';
}

static bool read_large(znear_text number, uint64_t *value) {
    if (number.size < FEWEST_DIGITS || number.bytes[0] == '0') return false;
    *value = 0;
    for (size_t i = 0; i < number.size; i++)
        if (!isdigit((uint8_t)number.bytes[i]) || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, number.bytes[i] - '0', value))
            return false;
    return *value > INT64_MAX;
}

json_t *large_integers_remove(reader *reader, znear_text *json) {
    const znear_text text = *json;
    json_t *removed = NULL;
    char *copy = NULL;
    size_t numbers = 0;
    for (size_t at = 0; at < text.size;) {
        char first = text.bytes[at];
        if (first != '-' && !isdigit((uint8_t)first)) {
            at = first == '"' ? string_end(text, at) : at + 1;
            continue;
        }
        size_t start = at;
        while (at < text.size && is_in_number(text.bytes[at])) at++;
        size_t position = numbers++;
        uint64_t value;
        if (!read_large((znear_text){text.bytes + start, at - start}, &value)) continue;
        if (copy == NULL) {
            copy = memcpy(NEW_ARRAY(reader, char, text.size), text.bytes, text.size);
            json->bytes = copy;
            removed = json_array();
        }
        memset(copy + start, ' ', at - start);
        copy[start] = '0';
        json_array_append_new(removed, large_integer_new(reader, value, position));
    }
    return removed;
}

typedef struct restoring {
    const json_t *removed;
    size_t restored;
    size_t numbers; /* passed so far */
} restoring;

/* Returns what belongs in the value's place. Jansson keeps an object's members in the order of the text, and bounds
 * the depth of the tree. */
static json_t *restore(restoring *self, json_t *value) {
    if (json_is_number(value)) {
        large_integer *next = (large_integer *)json_array_get(self->removed, self->restored);
        size_t position = self->numbers++;
        if (next == NULL || next->position != position) return value;
        self->restored++;
        return &next->json;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set(value, i, restore(self, json_array_get(value, i)));
    for (void *each = json_object_iter(value); each != NULL; each = json_object_iter_next(value, each))
        json_object_iter_set(value, each, restore(self, json_object_iter_value(each)));
    return value;
}

void large_integers_restore(json_t *root, const json_t *removed) {
    restore(&(restoring){removed}, root);
}
