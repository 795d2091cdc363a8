#include "output/printer.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "values.h"

typedef enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON } format;

typedef enum cell_type { CELL_ABSENT, CELL_TEXT, CELL_NUMBER, CELL_ID } cell_type;

/* A table is held back for this many rows, to learn how wide its columns are. */
enum { HELD_ROWS = 200 };

typedef struct column {
    char *name;
    size_t width;
    bool numeric;
} column;

struct printer {
    format format;
    bool terminal, started;
    column *columns;
    size_t column_count, column_capacity, at;
    text *held;
    size_t held_count, held_capacity;
};

printer *printer_new(const arguments *arguments) {
    static const char *const names[] = {"table", "csv", "json"};
    printer *made = allocate(1, sizeof *made);
    made->terminal = isatty(STDOUT_FILENO);
    const char *name = option_value(arguments, OPTION_FORMAT);
    if (name == NULL) name = made->terminal ? "table" : "csv";
    for (made->format = FORMAT_TABLE; made->format <= FORMAT_JSON; made->format++)
        if (strcmp(name, names[made->format]) == 0) return made;
    misuse("--format takes table, csv or json, not '%s'", name);
}

bool printer_is_table(const printer *printer) {
    return printer->format == FORMAT_TABLE;
}

static bool has_column(const printer *printer, const char *name) {
    for (size_t i = 0; i < printer->column_count; i++)
        if (strcmp(printer->columns[i].name, name) == 0) return true;
    return false;
}

/* A field may be called `distance` or `lat`, and must not shadow the real one. */
void printer_add_column(printer *printer, const char *name) {
    char *unique = copy_text(znear_client_text_of(name));
    while (has_column(printer, unique))
        if (asprintf(&unique, "field.%s", unique) < 0) fail("out of memory");
    printer->columns = reserve(printer->columns, &printer->column_capacity, printer->column_count + 1, sizeof(column));
    printer->columns[printer->column_count++] = (column){unique, write_printable(NULL, znear_client_text_of(unique))};
}

static void write_text(text value) {
    fwrite_unlocked(value.bytes, 1, value.size, stdout);
}

static void write_csv_text(const printer *printer, text value) {
    bool quoted = value.size == 0 || value.bytes[0] == ' ' || value.bytes[value.size - 1] == ' ';
    for (size_t i = 0; i < value.size && !quoted; i++) quoted = strchr("\",;\t\r\n", value.bytes[i]) != NULL;
    if (quoted) putchar_unlocked('"');
    if (looks_like_formula(value)) putchar_unlocked('\'');
    while (value.size > 0) {
        const char *quote = memchr(value.bytes, '"', value.size);
        text run = {value.bytes, quote != NULL ? (size_t)(quote - value.bytes) + 1 : value.size};
        if (printer->terminal)
            write_printable(stdout, run);
        else
            write_text(run);
        if (quote != NULL) putchar_unlocked('"');
        value.bytes += run.size, value.size -= run.size;
    }
    if (quoted) putchar_unlocked('"');
}

static void write_json_text(text value) {
    putchar_unlocked('"');
    for (const uint8_t *at = (const uint8_t *)value.bytes, *end = at + value.size; at < end; at++) {
        bool high_control = *at == 0xc2 && at + 1 < end && at[1] < 0xa0;
        if (*at == '"' || *at == '\\') putchar_unlocked('\\');
        if (*at < ' ' || *at == 0x7f || high_control)
            printf("\\u%04x", *(at += high_control));
        else
            putchar_unlocked(*at);
    }
    putchar_unlocked('"');
}

static void write_table_cell(const printer *printer, size_t at, text value) {
    const column *column = &printer->columns[at];
    bool last = at + 1 == printer->column_count;
    size_t width = write_printable(NULL, value);
    int padding = width < column->width ? (int)(column->width - width) : 0;
    if (column->numeric) printf("%*s", padding, "");
    write_printable(stdout, value);
    printf("%*s", last ? 0 : column->numeric ? 2 : padding + 2, last ? "\n" : "");
}

static void start(printer *printer) {
    printer->started = true;
    for (size_t at = 0; at < printer->column_count; at++) {
        text name = znear_client_text_of(printer->columns[at].name);
        if (printer->format == FORMAT_TABLE) write_table_cell(printer, at, name);
        if (printer->format == FORMAT_CSV)
            write_csv_text(printer, name), putchar(at + 1 < printer->column_count ? ',' : '\n');
    }
    for (size_t i = 0, at = 0; i < printer->held_count; i++, at = at + 1 < printer->column_count ? at + 1 : 0)
        write_table_cell(printer, at, printer->held[i]);
}

static void hold_cell(printer *printer, size_t at, cell_type type, text value) {
    column *column = &printer->columns[at];
    column->width = MAX(column->width, write_printable(NULL, value));
    column->numeric |= type >= CELL_NUMBER;
    printer->held = reserve(printer->held, &printer->held_capacity, printer->held_count + 1, sizeof(text));
    printer->held[printer->held_count++] = (text){copy_text(value), value.size};
    if (printer->held_count == HELD_ROWS * printer->column_count) start(printer);
}

static void print_cell(printer *printer, cell_type type, text value) {
    size_t at = printer->at;
    bool last = at + 1 == printer->column_count;
    printer->at = last ? 0 : at + 1;
    if (printer->format == FORMAT_TABLE && !printer->started) {
        hold_cell(printer, at, type, value);
    } else if (printer->format == FORMAT_TABLE) {
        write_table_cell(printer, at, value);
    } else if (printer->format == FORMAT_CSV) {
        if (!printer->started) start(printer);
        type == CELL_TEXT ? write_csv_text(printer, value) : write_text(value);
        putchar_unlocked(last ? '\n' : ',');
    } else {
        putchar_unlocked(at == 0 ? '{' : ',');
        write_json_text(znear_client_text_of(printer->columns[at].name));
        putchar_unlocked(':');
        (type == CELL_TEXT || type == CELL_ID ? write_json_text
                                              : write_text)(type == CELL_ABSENT ? znear_client_text_of("null") : value);
        if (last) fputs("}\n", stdout);
    }
    if (last && ferror_unlocked(stdout)) fail("cannot write the output: %s", strerror(errno));
}

void printer_finish(printer *printer) {
    if (!printer->started) start(printer);
}

void print_absent(printer *printer) {
    print_cell(printer, CELL_ABSENT, znear_client_text_of(""));
}

void print_text(printer *printer, text value) {
    print_cell(printer, CELL_TEXT, value);
}

void print_int(printer *printer, int64_t value) {
    char digits[32];
    print_cell(printer, CELL_NUMBER, (text){digits, (size_t)sprintf(digits, "%" PRId64, value)});
}

void print_id(printer *printer, uint64_t value) {
    char digits[32];
    print_cell(printer, CELL_ID, (text){digits, (size_t)sprintf(digits, "%" PRIu64, value)});
}

text format_double(double value, char digits[32]) {
    for (int precision = 15;; precision++) {
        int size = snprintf(digits, 32, "%.*g", precision, value);
        if (precision == 17 || strtod(digits, NULL) == value) return (text){digits, (size_t)size};
    }
}

void print_double(printer *printer, double value) {
    char digits[32];
    print_cell(printer, CELL_NUMBER, format_double(value, digits));
}

void print_rounded(printer *printer, double value, int decimals) {
    char digits[400];
    if (printer->format != FORMAT_TABLE)
        print_double(printer, value);
    else
        print_cell(printer, CELL_NUMBER,
                   (text){digits, (size_t)(decimals < 0 ? sprintf(digits, "%.6g", value)
                                                        : sprintf(digits, "%.*f", decimals, value))});
}
