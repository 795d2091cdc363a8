#include "arguments/input_file.h"

#include "base/progress.h"

enum { NAMED_SKIPS = 100 };

static void name_skipped_row(const char *error, size_t count) {
    if (count <= NAMED_SKIPS) note("Skipped %s", error);
}

static char decimal_option(const arguments *arguments) {
    const char *given = option_value(arguments, OPTION_DECIMAL);
    if (given == NULL) return 0;
    if (strcmp(given, "point") == 0 || strcmp(given, ".") == 0) return '.';
    if (strcmp(given, "comma") == 0 || strcmp(given, ",") == 0) return ',';
    usage_error("--decimal takes point or comma, not '%s'", given);
}

static bool ignores_quotes(const arguments *arguments) {
    const char *given = option_value(arguments, OPTION_QUOTE);
    if (given != NULL && strcmp(given, "none") != 0) usage_error("--quote takes none, not '%s'", given);
    return given != NULL;
}

static table_options file_options(const arguments *arguments, const char *path) {
    text *nulls = allocate(arguments->option_count, sizeof *nulls);
    size_t null_count = 0;
    for (size_t i = 0; i < arguments->option_count; i++)
        if (arguments->options[i].option == OPTION_NULL_TEXT)
            nulls[null_count++] = znear_client_text_of(arguments->options[i].values[0]);
    return (table_options){.path = path,
                           .encoding = option_value(arguments, OPTION_ENCODING),
                           .name = strcmp(path, "-") == 0 ? "standard input" : NULL,
                           .id = option_value(arguments, OPTION_ID),
                           .coords = option_value(arguments, OPTION_COORDS),
                           .decimal = decimal_option(arguments),
                           .ignores_quotes = ignores_quotes(arguments),
                           .nulls = nulls,
                           .null_count = null_count};
}

/* ---- Each guess about the file that the user may not expect ---- */

static void note_layout(const input_table *table) {
    if (table->title_rows > 0)
        note("Passed over %zu line%s above the header.", table->title_rows, plural(table->title_rows));
    if (table->may_have_header) note("The first row, 0, 1, ..., is taken as a point. If it is a header, remove it.");
    if (table->unnamed_columns > 0)
        note("The header is not as wide as the rows, so only the coordinates keep their names.");
    if (table->suspect_line > 0)
        note("A quote on line %zu joins lines that look like rows. If no cell is meant to be quoted, use --quote none.",
             table->suspect_line);
}

static void note_keys(const file_scan *found) {
    const input_table *table = &found->table;
    const point_plan *points = &found->points;
    const char *first = table->columns[points->columns[0]].name;
    if (points->is_guess && points->packed.packing == PACKING_NONE)
        note("The coordinates are %s and %s.", first, table->columns[points->columns[1]].name);
    else if (points->is_guess)
        note("The coordinates are in %s%s.", first, points->geo ? ", longitude first" : "");
    if (found->total.sign != TOTAL_NONE)
        note("Line %zu has the sums of the coordinates above it, and is taken as a point. If it is a total, remove it.",
             found->total.place);
    if (found->first_text_id.seen && 2 * found->integer_ids > found->rows)
        note("The ids are text, since %s %zu has '%s'.", table->place_name, found->first_text_id.place,
             found->first_text_id.text);
}

static void note_field(const input_table *table, const field_plan *plan) {
    const char *name = plan->field.name;
    if (plan->nulls > 0 && plan->field.type != ZNEAR_CLIENT_TEXT)
        note("Column %s has no value in %zu row%s, such as %s %zu with '%s'.", name, plan->nulls, plural(plan->nulls),
             table->place_name, plan->first_null.place, plan->first_null.text);
    const sample_cell *word = &plan->first_word;
    if (plan->declared || plan->is_verbatim || !word->seen) return;
    text written = znear_client_text_of(word->text);
    bool is_code = read_double(written, &(double){0});
    const char *hint = decimal_hint(written, table->options.decimal);
    if (plan->twin_place > 0)
        note("Column %s is text, since line %zu has '%s', which line %zu writes otherwise; for numbers, use --field "
             "%s:double.",
             name, word->place, word->text, plan->twin_place, name);
    else if (!is_code && (2 * plan->numbers > plan->values || *hint != '\0'))
        note("Column %s is text, since line %zu has '%s'%s.", name, word->place, word->text,
             *hint != '\0' ? hint : "; if that means no value, name it with --null");
}

static void note_choices(const file_scan *found) {
    note_layout(&found->table);
    note_keys(found);
    if (found->unused_columns > 0)
        note("Left out %zu columns, which are too many to be fields.", found->unused_columns);
    for (size_t i = 0; i < found->field_count; i++) note_field(&found->table, &found->fields[i]);
    if (found->skipped > 0)
        note("Skipped %zu bad row%s%s.", found->skipped, plural(found->skipped),
             found->skipped > NAMED_SKIPS ? ", of which the first 100 are named above" : "");
}

const file_scan *read_file(const arguments *arguments, const char *path, destination destination, purpose purpose) {
    scan_request request = {
        .file = file_options(arguments, path),
        .destination = destination,
        .purpose = purpose,
        .skip = arguments->present & WITH(SKIP_BAD) ? name_skipped_row : NULL,
    };
    file_scan *found = allocate(1, sizeof *found);
    if (!scan_file(found, &request))
        quit(found->points.is_usage_error ? EXIT_USAGE : EXIT_FAILURE, "%s%s", found->table.error,
             found->error_is_in_one_row ? " (--skip-bad leaves out bad rows)" : "");
    progress_clear();
    note_choices(found);
    return found;
}
