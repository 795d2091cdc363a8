#include "arguments/command_line.h"

#include <assert.h>
#include <math.h>

#include "base/values.h"

static const struct {
    const char *spelling, *values, *help;
} specs[] = {

#define X(constant, spelling, values, help) {spelling, values, help},
    OPTIONS(X)
#undef X
};

_Static_assert(COUNT_OF(specs) <= 8 * sizeof(option_set), "an option_set has a bit for each option");

static const option_set REPEATABLE =
    WITH(FIELD) | WITH(DROP_FIELD) | WITH(RENAME_FIELD) | WITH(UNSET) | WITH(NULL_TEXT) | BINDING;

option first_option(option_set set) {
    assert(set != 0);
    option first = 0;
    while (!(set >> first & 1)) first++;
    return first;
}

const char *option_spelling(option option) {
    return specs[option].spelling;
}

void options_print_help(option_set set) {
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        if (set >> i & 1)
            printf("  %s %-*s %s\n", specs[i].spelling, 22 - (int)strlen(specs[i].spelling), specs[i].values,
                   specs[i].help);
}

static bool is_option(const char *word) {
    return word[0] == '-' && word[1] != '\0' && word[1] != '.' && (word[1] < '0' || word[1] > '9');
}

/* Sets *attached to the value in --name=value or -k5, or NULL. */
static option find_option(const char *word, const char **attached) {
    if (strcmp(word, "-h") == 0) word = "--help";
    size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
    *attached = word[length] == '\0' ? NULL : word + length + (word[length] == '=');
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        if (strlen(specs[i].spelling) == length && strncmp(word, specs[i].spelling, length) == 0) return (option)i;
    usage_error("there is no option %s; see `znear help`, or put -- before a word that starts with a dash", word);
}

/* Reads the option in words[0], and returns how many further words were its values. */
static int read_option(arguments *arguments, char **words, int available) {
    given_option given = {0};
    given.option = find_option(words[0], &given.values[0]);
    const char *names = specs[given.option].values;
    int wanted = *names == '\0' ? 0 : strchr(names, ' ') != NULL ? 2 : 1, attached = given.values[0] != NULL;
    if (attached > wanted) usage_error("%s takes no value", option_spelling(given.option));
    if (wanted - attached >= available) usage_error("%s needs %s", option_spelling(given.option), names);
    for (int i = attached; i < wanted; i++) given.values[i] = words[1 + i - attached];
    option_set bit = (option_set)1 << given.option;
    if (arguments->present & bit & ~REPEATABLE) usage_error("%s is given twice", option_spelling(given.option));
    arguments->present |= bit;
    arguments->options[arguments->option_count++] = given;
    return wanted - attached;
}

arguments arguments_read(int argc, char **argv) {
    arguments read = {.words = allocate(argc, sizeof(char *)), .options = allocate(argc, sizeof(given_option))};
    bool options_ended = false;
    for (int at = 1; at < argc; at++) {
        if (!options_ended && strcmp(argv[at], "--") == 0)
            options_ended = true;
        else if (!options_ended && strcmp(argv[at], "--version") == 0)
            read.words[read.word_count++] = "version";
        else if (!options_ended && is_option(argv[at]))
            at += read_option(&read, argv + at, argc - at);
        else
            read.words[read.word_count++] = argv[at];
    }
    return read;
}

const given_option *option_given(const arguments *arguments, option option) {
    for (size_t i = 0; i < arguments->option_count; i++)
        if (arguments->options[i].option == option) return &arguments->options[i];
    return NULL;
}

const char *option_value(const arguments *arguments, option option) {
    const given_option *given = option_given(arguments, option);
    return given != NULL ? given->values[0] : NULL;
}

void options_exclude(const arguments *arguments, option_set set) {
    option_set given = arguments->present & set, rest = given & (given - 1);
    if (rest != 0)
        usage_error("%s and %s do not go together", option_spelling(first_option(given)),
                    option_spelling(first_option(rest)));
}

void options_require(const arguments *arguments, option_set set, option needed) {
    option_set given = arguments->present & set;
    if (given != 0 && option_given(arguments, needed) == NULL)
        usage_error("%s goes with %s", option_spelling(first_option(given)), option_spelling(needed));
}

uint64_t option_count(const arguments *arguments, option option, uint64_t fallback) {
    const char *value = option_value(arguments, option);
    uint64_t count = fallback;
    if (value != NULL && (!read_id(znear_client_text_of(value), &count) || count == 0))
        usage_error("%s takes a whole number from 1 up, not '%s'", option_spelling(option), value);
    return count;
}

typedef struct unit {
    const char *name;
    double factor;
} unit;

/* `units` ends with a NULL name. */
static double read_quantity(const arguments *arguments, option option, const unit *units, const char *wanted) {
    const char *value = option_value(arguments, option);
    size_t size = strlen(value);
    for (double number; units->name != NULL; units++) {
        size_t digits = size - strlen(units->name);
        if (digits <= size && strcmp(value + digits, units->name) == 0 && read_double((text){value, digits}, &number) &&
            number >= 0)
            return number * units->factor;
    }
    usage_error("%s takes %s, not '%s'", option_spelling(option), wanted, value);
}

double option_number(const arguments *arguments, option option, double fallback) {
    static const unit none[] = {{"", 1}, {NULL}};
    return option_given(arguments, option) != NULL ? read_quantity(arguments, option, none, "a number from 0 up")
                                                   : fallback;
}

double option_share(const arguments *arguments, option option) {
    double share = option_number(arguments, option, 0);
    if (option_given(arguments, option) != NULL && (share == 0 || share > 1))
        usage_error("%s takes a number above 0 and at most 1, not '%s'", option_spelling(option),
                    option_value(arguments, option));
    return share;
}

double option_distance(const arguments *arguments, option option, znear_client_metric metric) {
    static const unit lengths[] = {{"", 1}, {"m", 1}, {"km", 1000}, {"mi", 1609.344}, {"ft", 0.3048}, {NULL}};
    if (metric == ZNEAR_CLIENT_GEO)
        return read_quantity(arguments, option, lengths, "metres, or a distance like 5km, 2mi or 100ft");
    if (metric != ZNEAR_CLIENT_DOT) return option_number(arguments, option, 0);
    const char *value = option_value(arguments, option);
    double distance;
    if (!read_double(znear_client_text_of(value), &distance))
        usage_error("%s takes a number, not '%s'", option_spelling(option), value);
    return distance;
}

uint64_t option_milliseconds(const arguments *arguments, option option) {
    static const unit times[] = {{"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}, {NULL}};
    double time = read_quantity(arguments, option, times, "a time like 500ms, 30s, 10m, 2h or 7d");
    if (time < 1 || time > 1e15) usage_error("%s takes a time from 1ms up", option_spelling(option));
    return (uint64_t)llround(time);
}
