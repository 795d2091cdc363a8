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

/* Tells the user of each guess about the file that they may not expect. */
static void note_choices(const file_scan *found) {
    const input_table *table = &found->table;
    if (table->title_rows > 0)
        note("Passed over %zu line%s above the header.", table->title_rows, plural(table->title_rows));
    if (table->may_have_header) note("The first row, 0, 1, ..., is taken as a point. If it is a header, remove it.");
    if (found->unused_columns > 0)
        note("Left out %zu columns, which are too many to be fields.", found->unused_columns);
    for (const field_plan *plan = found->fields; plan != found->fields + found->field_count; plan++) {
        const sample_cell *word = &plan->first_word;
        if (plan->declared || !word->seen) continue;
        text written = znear_client_text_of(word->text);
        bool is_code = read_double(written, &(double){0});
        const char *hint = decimal_hint(written, table->options.decimal);
        if (!is_code && (2 * plan->numbers > plan->values || *hint != '\0'))
            note("Column %s is text, since line %zu has '%s'%s.", plan->field.name, word->place, word->text, hint);
    }
    if (found->skipped > 0)
        note("Skipped %zu bad row%s%s.", found->skipped, plural(found->skipped),
             found->skipped > NAMED_SKIPS ? ", of which the first 100 are named above" : "");
}

const file_scan *read_file(const arguments *arguments, const char *path, destination destination, purpose purpose) {
    scan_request request = {
        .file = {path, option_value(arguments, OPTION_ENCODING), strcmp(path, "-") == 0 ? "standard input" : NULL,
                 option_value(arguments, OPTION_ID), option_value(arguments, OPTION_COORDS), decimal_option(arguments)},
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
