/* The translator of a filter and its parameters.
 *
 * Answers give an integer id as a string, so a string that is compared with such an id is read as one. To know which
 * parameters those are, the expression is skimmed here. Judging it is left to the engine. */
#include <ctype.h>
#include <strings.h>

#include "http/json/large_integers.h"
#include "http/json/parts.h"

/* ---- Finding the parameters that are compared with `id` ---- */

static bool is_in_word(char c) {
    return isalnum((uint8_t)c) || c == '_' || (uint8_t)c >= 0x80;
}

/* The size of the quoted text, word or parameter that `rest` starts with; 1 for anything else. */
static size_t token_size(znear_text rest) {
    char first = rest.bytes[0];
    size_t size = 1;
    if (first == '\'' || first == '"') {
        const char *close = memchr(rest.bytes + 1, first, rest.size - 1);
        return close != NULL ? (size_t)(close - rest.bytes) + 1 : rest.size;
    }
    while (first == '$' && size < rest.size && isdigit((uint8_t)rest.bytes[size])) size++;
    while (is_in_word(first) && size < rest.size && is_in_word(rest.bytes[size])) size++;
    return size;
}

static bool is_keyword(znear_text token, const char *keyword) {
    return token.size == strlen(keyword) && strncasecmp(token.bytes, keyword, token.size) == 0;
}

static bool is_exactly(znear_text token, const char *text) {
    return token.size == strlen(text) && memcmp(token.bytes, text, token.size) == 0;
}

/* 0 unless the token is one of $1 to $count. */
static size_t parameter_number(znear_text token, size_t count) {
    size_t number = 0;
    for (size_t i = 1; token.bytes[0] == '$' && i < token.size && number <= count; i++)
        number = 10 * number + (size_t)(token.bytes[i] - '0');
    return number <= count ? number : 0;
}

/* Sets is_id[n - 1] if a test on `id` has $n. A test starts with a name, and runs to the next `and` or `or`. */
static void find_id_parameters(znear_text rest, bool *is_id, size_t count) {
    bool in_test = false;
    bool tests_id = false;
    while (rest.size > 0) {
        znear_text token = {rest.bytes, token_size(rest)};
        rest = (znear_text){rest.bytes + token.size, rest.size - token.size};
        if (in_test) {
            size_t number = parameter_number(token, count);
            if (tests_id && number > 0) is_id[number - 1] = true;
            in_test = !is_keyword(token, "and") && !is_keyword(token, "or");
        } else if (token.bytes[0] == '"' || (is_in_word(token.bytes[0]) && !is_keyword(token, "not"))) {
            in_test = true;
            tests_id = is_exactly(token, "id") || is_exactly(token, "\"id\"");
        }
    }
}

/* ---- Lists ---- */

typedef struct member_types {
    bool texts, fractions, negative_integers, large_integers;
    bool numbers; /* of any of those types, or other integers */
} member_types;

static member_types types_in(argument list) {
    member_types types = {0};
    for (size_t i = 0; i < size_of(list); i++) {
        const json_t *member = item_of(list, i).value;
        bool number = json_is_number(member) || is_large_integer(member);
        if (!number && !json_is_string(member))
            REJECT(list.reader, INVALID, "a list in `%s` takes numbers or texts", list.name);
        types.numbers |= number;
        types.texts |= json_is_string(member);
        types.fractions |= json_is_real(member);
        types.negative_integers |= json_integer_value(member) < 0;
        types.large_integers |= is_large_integer(member);
    }
    return types;
}

static double as_exact_double(argument member) {
    if (json_is_real(member.value)) return json_real_value(member.value);
    __int128 whole = json_integer_value(member.value);
    if (is_large_integer(member.value)) whole = large_integer_value(member.value);
    double nearest = (double)whole;
    if ((__int128)nearest != whole)
        REJECT(member.reader, INVALID, "a list in `%s` has both fractions and integers too large for a double",
               member.name);
    return nearest;
}

static Znear__ValueList *read_list(translation *self, argument given, bool of_ids) {
    reader *reader = &self->reader;
    Znear__ValueList *list = NEW_MESSAGE(self, value_list);
    member_types types = types_in(given);
    size_t count = size_of(given);
    if (types.texts && !of_ids) {
        if (types.numbers) REJECT(reader, INVALID, "a list in `%s` has both texts and numbers", given.name);
        list->n_texts = count;
        list->texts = read_texts(given);
    } else if (types.fractions && !types.texts) {
        list->n_doubles = count;
        list->doubles = NEW_ARRAY(reader, double, count);
        for (size_t i = 0; i < count; i++) list->doubles[i] = as_exact_double(item_of(given, i));
    } else if (types.texts || types.large_integers) {
        if (types.large_integers && types.negative_integers)
            REJECT(reader, INVALID, "a list in `%s` has both negative integers and integers from 2^63", given.name);
        list->n_uints = count;
        list->uints = NEW_ARRAY(reader, uint64_t, count);
        for (size_t i = 0; i < count; i++) list->uints[i] = as_id(item_of(given, i));
    } else {
        list->n_ints = count;
        list->ints = NEW_ARRAY(reader, int64_t, count);
        for (size_t i = 0; i < count; i++) list->ints[i] = json_integer_value(item_of(given, i).value);
    }
    return list;
}

/* ---- Filters ---- */

static Znear__Value *read_parameter(translation *self, argument given, bool is_id) {
    Znear__Value *value = NEW_MESSAGE(self, value);
    if (is_large_integer(given.value) || (is_id && json_is_string(given.value))) {
        value->value_case = ZNEAR__VALUE__VALUE_UNSIGNED_INTEGER;
        value->unsigned_integer = as_id(given);
    } else if (json_is_integer(given.value)) {
        value->value_case = ZNEAR__VALUE__VALUE_INTEGER;
        value->integer = json_integer_value(given.value);
    } else if (json_is_real(given.value)) {
        value->value_case = ZNEAR__VALUE__VALUE_REAL;
        value->real = as_double(given);
    } else if (json_is_string(given.value)) {
        value->value_case = ZNEAR__VALUE__VALUE_TEXT;
        value->text = as_text(given);
    } else if (json_is_array(given.value)) {
        value->value_case = ZNEAR__VALUE__VALUE_LIST;
        value->list = read_list(self, given, is_id);
    } else if (!json_is_null(given.value)) {
        REJECT(&self->reader, INVALID, "`%s` takes numbers, texts, lists and null", given.name);
    }
    return value;
}

static Znear__Filter *filter_of(translation *self, argument where, argument parameters, bool int_ids) {
    if (where.value == NULL && parameters.value == NULL) return NULL;
    size_t count = size_of(parameters);
    Znear__Filter *filter = NEW_MESSAGE(self, filter);
    filter->expression = as_text(where);
    filter->n_parameters = count;
    filter->parameters = NEW_ARRAY(&self->reader, Znear__Value *, count);
    bool *is_id = NEW_ARRAY(&self->reader, bool, count);
    if (count > 0 && int_ids) find_id_parameters(text_of_binary(filter->expression), is_id, count);
    for (size_t i = 0; i < count; i++) filter->parameters[i] = read_parameter(self, item_of(parameters, i), is_id[i]);
    return filter;
}

Znear__Filter *read_filter(translation *self) {
    return filter_of(self, given(self, "where"), as_typed_list(given(self, "parameters")), !self->text_ids);
}

/* The ids are those of the set. If there is no such set, that is for the handler to say. */
Znear__Filter *read_zones_filter(translation *self, znear_text set) {
    argument parameters = as_typed_list(given(self, "zones_parameters"));
    znear_config config = {0};
    bool int_ids = parameters.value != NULL && find_config(self, set, &config, &(error){0}) && !config.text_ids;
    return filter_of(self, given(self, "zones_where"), parameters, int_ids);
}
