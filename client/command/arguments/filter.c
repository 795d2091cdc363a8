#include "arguments/filter.h"

#include "base/progress.h"
#include "base/values.h"
#include "input/source.h"

/* The number that the word reads as, or else its text. */
static znear_client_value number_or_text(text word) {
    znear_client_value value = {ZNEAR_CLIENT_TEXT, .text = word};
    uint64_t id;
    if (read_id(word, &id) && id > INT64_MAX) return (znear_client_value){ZNEAR_CLIENT_UINT, .unsigned_integer = id};
    if (word.size > 0) read_value(word, type_of_text(word), &value);
    return value;
}

/* The lines of a file that are not empty. */
static text *read_lines(const char *path, size_t *count) {
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    text *lines = NULL;
    size_t capacity = 0;
    input_source file;
    *count = 0;
    if (!source_open(&file, path, NULL)) fail("cannot read %s: %s", name, file.error);
    if (starts_with(source_peek(&file, strlen(BYTE_ORDER_MARK)).bytes, BYTE_ORDER_MARK))
        source_take(&file, strlen(BYTE_ORDER_MARK));
    for (text line; source_line(&file, &line);) {
        if (line.size == 0) continue;
        if (!is_utf8(line)) fail("line %zu of %s is not UTF-8", file.lines, name);
        lines = grow_array(lines, &capacity, *count + 1, sizeof *lines);
        lines[(*count)++] = (text){copy_text(line), line.size};
    }
    if (file.error[0] != '\0') fail("cannot read %s: %s", name, file.error);
    source_close(&file);
    progress_clear();
    return lines;
}

/* The type that holds every line: text unless all are numbers, and double if any of those has a fraction. */
static znear_client_type type_of_lines(const text *lines, size_t count) {
    znear_client_type widest = ZNEAR_CLIENT_INT;
    for (size_t i = 0; i < count; i++) {
        znear_client_type type = number_or_text(trimmed(lines[i])).type;
        if (type == ZNEAR_CLIENT_TEXT) return type;
        if (type == ZNEAR_CLIENT_DOUBLE || widest == ZNEAR_CLIENT_INT) widest = type;
    }
    return widest;
}

/* Reads a number as an item of an array of that type. False if it would not stay exact. */
static bool read_member(text word, znear_client_type type, void *array, size_t position) {
    if (type == ZNEAR_CLIENT_INT) return read_int(word, (int64_t *)array + position);
    if (type == ZNEAR_CLIENT_UINT) return read_id(word, (uint64_t *)array + position);
    znear_client_value value;
    bool exact = read_value(word, ZNEAR_CLIENT_DOUBLE, &value);
    ((double *)array)[position] = value.real;
    return exact;
}

static znear_client_value read_list(const char *path, bool as_text) {
    znear_client_value_list *list = allocate(1, sizeof *list);
    list->texts = read_lines(path, &list->count);
    list->type = as_text ? ZNEAR_CLIENT_TEXT : type_of_lines(list->texts, list->count);
    if (list->type == ZNEAR_CLIENT_TEXT) return (znear_client_value){ZNEAR_CLIENT_LIST, .list = list};
    void *numbers = allocate(list->count, sizeof(uint64_t));
    for (size_t i = 0; i < list->count; i++)
        if (!read_member(trimmed(list->texts[i]), list->type, numbers, i))
            fail("%.*s cannot be in one list with %s", TEXT_ARGS(list->texts[i]),
                 list->type == ZNEAR_CLIENT_UINT ? "integers from 2^63" : "fractions, since no double holds it");
    if (list->type == ZNEAR_CLIENT_INT) list->ints = numbers;
    if (list->type == ZNEAR_CLIENT_UINT) list->uints = numbers;
    if (list->type == ZNEAR_CLIENT_DOUBLE) list->doubles = numbers;
    return (znear_client_value){ZNEAR_CLIENT_LIST, .list = list};
}

/* A second reader would find standard input empty, and `not in` an empty list matches everything. */
static void refuse_shared_input(const arguments *arguments) {
    size_t readers = 0;
    for (size_t i = 0; i < arguments->option_count; i++) {
        const given_option *given = &arguments->options[i];
        if (given->option == OPTION_PARAM_LIST || given->option == OPTION_PARAM_TEXT_LIST ||
            given->option == OPTION_QUERIES)
            readers += strcmp(given->values[0], "-") == 0;
    }
    if (readers > 1) usage_error("only one option can read standard input");
}

/* The filter that a parameter at this position belongs to. With --zones-where there may be two, and then it is the
 * last one before it, or else --where. */
static option owner_of_parameter(const arguments *arguments, size_t position, option sole) {
    if (!(arguments->present & WITH(ZONES_WHERE))) return sole;
    if (!(arguments->present & WITH(WHERE))) return OPTION_ZONES_WHERE;
    while (position-- > 0) {
        option before = arguments->options[position].option;
        if (before == OPTION_WHERE || before == OPTION_ZONES_WHERE) return before;
    }
    return OPTION_WHERE;
}

znear_client_filter parse_filter(const arguments *arguments, option option) {
    const char *expression = option_value(arguments, option);
    /* An empty one is most likely an unset shell variable, and would match everything. */
    if (expression != NULL && *expression == '\0') usage_error("%s is empty", option_spelling(option));
    if (expression == NULL && (arguments->present & BINDING) && !(arguments->present & WITH(ZONES_WHERE)))
        usage_error("a parameter needs %s", option_spelling(option));
    refuse_shared_input(arguments);
    znear_client_value *values = allocate(arguments->option_count, sizeof *values);
    size_t count = 0;
    for (size_t i = 0; i < arguments->option_count; i++) {
        if (owner_of_parameter(arguments, i, option) != option) continue;
        const char *word = arguments->options[i].values[0];
        switch (arguments->options[i].option) {
        case OPTION_PARAM: values[count++] = number_or_text(znear_client_text_of(word)); break;
        case OPTION_PARAM_TEXT:
            values[count++] = (znear_client_value){ZNEAR_CLIENT_TEXT, .text = znear_client_text_of(word)};
            break;
        case OPTION_PARAM_LIST: values[count++] = read_list(word, false); break;
        case OPTION_PARAM_TEXT_LIST: values[count++] = read_list(word, true); break;
        default: break;
        }
    }
    return (znear_client_filter){expression, values, count};
}
