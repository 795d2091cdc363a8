/* The arguments of a request, from its body or its URL, as typed values.
 *
 * All memory comes from two arenas, Jansson's too. So a refusal, or the end of the budget, has nothing to clean up and
 * leaves by longjmp(); Jansson, which overlooks a failed allocation while it scans a string, never sees one. */
#pragma once

#include <jansson.h>
#include <setjmp.h>

#include "base/base.h"

typedef struct reader {
    arena *arena; /* for the request, which refers to nothing outside it */
    arena *tree;  /* for Jansson's values */
    error *error;
    bool from_url; /* every value is a string, and lists are separated by commas */
    jmp_buf refusal;
} reader;

/* Calls read(), and returns false if that was refused. Only within it may the functions below be used. */
bool reader_run(reader *reader, void (*read)(void *context), void *context);

#define REJECT(reader, code, ...) (set_error((reader)->error, CODE(code), __VA_ARGS__), longjmp((reader)->refusal, 1))

/* Zeroed. */
void *reader_allocate(reader *reader, size_t count, size_t size);
#define NEW_ARRAY(reader, type, count) ((type *)reader_allocate(reader, count, sizeof(type)))

ProtobufCBinaryData reader_copy(reader *reader, znear_text text);

/* A message with nothing set. */
void *reader_message(reader *reader, const ProtobufCMessageDescriptor *type);

/* Each returns an object. */
json_t *read_body(reader *reader, znear_text body);
json_t *read_query(reader *reader, znear_text query);

/* Undoes percent-encoding. */
znear_text read_escaped(reader *reader, znear_text escaped, bool plus_is_space);

/* A value, and what to call it in a refusal. */
typedef struct argument {
    reader *reader;
    const char *name;
    json_t *value; /* NULL if it was not given; it then reads as zero, or as empty */
} argument;

/* Removes the member, so that what is left in the end is what nobody knows. */
argument take(reader *reader, json_t *object, const char *name);
void refuse_leftovers(reader *reader, json_t *object);

bool as_bool(argument argument);
double as_double(argument argument);
uint64_t as_count(argument argument);
uint32_t as_small_count(argument argument);
ProtobufCBinaryData as_text(argument argument);
json_t *as_object(argument argument);

/* A whole number of up to 64 bits, or a string of its digits. */
uint64_t as_id(argument argument);

/* By the name of its value, in either case. */
int as_enum(argument argument, const ProtobufCEnumDescriptor *type);

/* The position of the text among the words, which end with NULL. */
size_t as_choice(argument argument, const char *const *words);

/* For item_of() and size_of(). In a URL, a typed list is written as JSON. */
argument as_list(argument argument);
argument as_typed_list(argument argument);

static inline size_t size_of(argument list) {
    return json_array_size(list.value);
}

static inline argument item_of(argument list, size_t position) {
    return (argument){list.reader, list.name, json_array_get(list.value, position)};
}
