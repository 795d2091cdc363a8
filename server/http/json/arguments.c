#include "http/json/arguments.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/json_memory.h"
#include "digits.h"
#include "http/json/large_integers.h"

/* ---- Memory ---- */

static void *allocate(reader *reader, arena *arena, size_t size) {
    void *memory = arena_allocate(arena, MAX(size, 1));
    if (memory == NULL && arena->lacked_memory) REJECT(reader, NO_MEMORY, NO_MEMORY_MESSAGE);
    if (memory == NULL) REJECT(reader, LIMIT, "the request takes too much memory to decode");
    return memory;
}

static void *allocate_for_jansson(void *context, size_t size) {
    reader *reader = context;
    return allocate(reader, reader->tree, size);
}

bool reader_run(reader *reader, void (*read)(void *context), void *context) {
    json_memory_use(allocate_for_jansson, reader);
    if (setjmp(reader->refusal) != 0) return false;
    read(context);
    return true;
}

void *reader_allocate(reader *reader, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX / 2;
    return memset(allocate(reader, reader->arena, total), 0, total);
}

ProtobufCBinaryData reader_copy(reader *reader, znear_text text) {
    if (text.size == 0) return binary_of_string("");
    return binary_of(memcpy(allocate(reader, reader->arena, text.size), text.bytes, text.size), text.size);
}

void *reader_message(reader *reader, const ProtobufCMessageDescriptor *type) {
    void *message = allocate(reader, reader->arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

/* ---- Bodies and URLs ---- */

static json_t *parse(reader *reader, znear_text text, const char *what) {
    json_error_t complaint;
    json_t *large = large_integers_remove(reader, &text);
    json_t *value =
        json_loadb(text.size > 0 ? text.bytes : "", text.size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &complaint);
    if (value == NULL)
        REJECT(reader, INVALID, "%s cannot be read as JSON: %s, at byte %d", what, complaint.text, complaint.position);
    if (large != NULL) large_integers_restore(value, large);
    return value;
}

json_t *read_body(reader *reader, znear_text body) {
    json_t *object = parse(reader, body, "the body");
    if (!json_is_object(object)) REJECT(reader, INVALID, "the body must be a JSON object");
    return object;
}

static int hex_digit(reader *reader, znear_text text, size_t at) {
    int digit = at < text.size ? tolower((uint8_t)text.bytes[at]) : 0;
    if (!isxdigit(digit)) REJECT(reader, INVALID, "in a URL, %% must be followed by two hexadecimal digits");
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

znear_text read_escaped(reader *reader, znear_text escaped, bool plus_is_space) {
    char *plain = allocate(reader, reader->arena, escaped.size);
    size_t size = 0;
    for (size_t at = 0; at < escaped.size; at++) {
        char next = escaped.bytes[at];
        if (next == '+' && plus_is_space)
            next = ' ';
        else if (next == '%') {
            next = (char)(hex_digit(reader, escaped, at + 1) * 16 + hex_digit(reader, escaped, at + 2));
            at += 2;
        }
        plain[size++] = next;
    }
    return (znear_text){plain, size};
}

/* Cuts off and returns what precedes the separator. After the last piece, rest->bytes is NULL. */
static znear_text next_piece(znear_text *rest, char separator) {
    znear_text piece = *rest;
    const char *found = memchr(piece.bytes, separator, piece.size);
    if (found != NULL) piece.size = (size_t)(found - piece.bytes);
    *rest = found != NULL ? (znear_text){found + 1, rest->size - piece.size - 1} : (znear_text){0};
    return piece;
}

/* Its texts may not be UTF-8, which the handlers check as they do for the binary protocol. */
json_t *read_query(reader *reader, znear_text query) {
    json_t *object = json_object();
    reader->from_url = true;
    while (query.size > 0) {
        znear_text rest = next_piece(&query, '&');
        if (rest.size == 0) continue;
        znear_text name = read_escaped(reader, next_piece(&rest, '='), true);
        znear_text value = read_escaped(reader, rest, true);
        if (json_object_getn(object, name.bytes, name.size) != NULL)
            REJECT(reader, INVALID, "`%.*s` is given twice", TEXT_ARGS(name));
        json_object_setn_new_nocheck(object, name.bytes, name.size, json_stringn_nocheck(value.bytes, value.size));
    }
    return object;
}

argument take(reader *reader, json_t *object, const char *name) {
    json_t *value = json_object_size(object) > 0 ? json_incref(json_object_get(object, name)) : NULL;
    if (value != NULL) json_object_del(object, name);
    return (argument){reader, name, value};
}

void refuse_leftovers(reader *reader, json_t *object) {
    if (json_object_size(object) > 0)
        REJECT(reader, INVALID, "`%.64s` is not an argument here", json_object_iter_key(json_object_iter(object)));
}

/* ---- Values ---- */

static _Noreturn void refuse_type(argument argument, const char *wanted) {
    REJECT(argument.reader, INVALID, "`%s` takes %s", argument.name, wanted);
}

static znear_text text_in(argument argument) {
    return (znear_text){json_string_value(argument.value), json_string_length(argument.value)};
}

static bool is_url_text(argument argument) {
    return argument.reader->from_url && json_is_string(argument.value);
}

bool as_bool(argument argument) {
    if (is_url_text(argument)) return as_choice(argument, (const char *[]){"false", "true", NULL});
    if (argument.value != NULL && !json_is_boolean(argument.value)) refuse_type(argument, "true or false");
    return json_is_true(argument.value);
}

double as_double(argument argument) {
    if (is_large_integer(argument.value)) refuse_type(argument, "a number from 2^63 only with an exponent");
    double value = json_number_value(argument.value);
    znear_text text = text_in(argument);
    if (is_url_text(argument) ? !digits_to_double(text.bytes, text.size, &value)
                              : argument.value != NULL && !json_is_number(argument.value))
        refuse_type(argument, "numbers");
    return value;
}

static uint64_t whole_number(argument argument, bool may_be_text, uint64_t most) {
    znear_text text = text_in(argument);
    uint64_t value = (uint64_t)json_integer_value(argument.value);
    bool good = may_be_text && text.bytes != NULL
                    ? digits_to_unsigned(text.bytes, text.size, &value)
                    : argument.value == NULL || (json_is_integer(argument.value) && value <= INT64_MAX);
    if (!good || value > most)
        REJECT(argument.reader, INVALID, "`%s` takes a whole number from 0 to %" PRIu64, argument.name, most);
    return value;
}

uint64_t as_count(argument argument) {
    return whole_number(argument, argument.reader->from_url, INT64_MAX);
}

uint32_t as_small_count(argument argument) {
    return (uint32_t)whole_number(argument, argument.reader->from_url, UINT32_MAX);
}

uint64_t as_id(argument argument) {
    if (is_large_integer(argument.value)) return large_integer_value(argument.value);
    return whole_number(argument, true, UINT64_MAX);
}

ProtobufCBinaryData as_text(argument argument) {
    if (argument.value != NULL && !json_is_string(argument.value)) refuse_type(argument, "text");
    return reader_copy(argument.reader, text_in(argument));
}

json_t *as_object(argument argument) {
    if (argument.value != NULL && !json_is_object(argument.value)) refuse_type(argument, "an object");
    return argument.value;
}

size_t as_choice(argument argument, const char *const *words) {
    if (argument.value == NULL) return 0;
    znear_text text = text_in(argument);
    for (size_t i = 0; text.bytes != NULL && words[i] != NULL; i++)
        if (strlen(words[i]) == text.size && strcasecmp(words[i], text.bytes) == 0) return i;
    char wanted[200] = "one of:";
    for (size_t i = 0, size; words[i] != NULL && (size = strlen(wanted)) < sizeof wanted; i++)
        snprintf(wanted + size, sizeof wanted - size, " %s", words[i]);
    for (char *at = wanted; *at != '\0'; at++) *at = (char)tolower(*at);
    refuse_type(argument, wanted);
}

int as_enum(argument argument, const ProtobufCEnumDescriptor *type) {
    const char **words = NEW_ARRAY(argument.reader, const char *, type->n_values + 1);
    for (size_t i = 0; i < type->n_values; i++) words[i] = type->values[i].name;
    return type->values[as_choice(argument, words)].value;
}

argument as_list(argument argument) {
    if (is_url_text(argument)) {
        znear_text rest = text_in(argument);
        argument.value = json_array();
        for (bool any = rest.size > 0; any && rest.bytes != NULL;) {
            znear_text piece = next_piece(&rest, ',');
            json_array_append_new(argument.value, json_stringn_nocheck(piece.bytes, piece.size));
        }
    }
    if (argument.value != NULL && !json_is_array(argument.value)) refuse_type(argument, "a list");
    return argument;
}

argument as_typed_list(argument argument) {
    if (is_url_text(argument)) argument.value = parse(argument.reader, text_in(argument), argument.name);
    return as_list(argument);
}
