#include "output/printer.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/column_names.h"
#include "input/numeral.h"
#include "json_string.h"

/* A table is held back for this many rows, to learn how wide its columns are. */
enum { HELD_ROWS = 200, BUFFER_BYTES = 1 << 18 };

enum { FIRST_PROPERTY = 3 /* in GeoJSON, after the id and the point */ };

typedef struct printer_column {
    char *name;
    size_t width;
    bool numeric;
} printer_column;

struct printer {
    format format;
    bool terminal, started, has_rows;
    printer_column *columns;
    size_t column_count, column_capacity, at;
    text *held;
    size_t held_count, held_capacity;
    bytes buffer; /* Output not yet handed to stdout; its capacity is at least BUFFER_BYTES. Tables bypass it. */
};

format format_from_options(const arguments *arguments, format last) {
    static const char *const names[] = {"table", "csv", "json", "geojson", "npy"};
    const char *name = option_value(arguments, OPTION_FORMAT);
    if (name == NULL) return isatty(STDOUT_FILENO) ? FORMAT_TABLE : FORMAT_CSV;
    if (strcmp(name, "jsonl") == 0) return FORMAT_JSON;
    for (format each = FORMAT_TABLE; each <= last && each < COUNT_OF(names); each++)
        if (strcmp(name, names[each]) == 0) return each;
    usage_error("--format takes table, csv%s, not '%s'", last == FORMAT_JSON ? " or json" : ", json, geojson or npy",
                name);
}

printer *printer_of_format(format format) {
    printer *made = allocate(1, sizeof *made);
    if (!bytes_resize(&made->buffer, BUFFER_BYTES)) fail("out of memory");
    made->format = format;
    made->terminal = isatty(STDOUT_FILENO);
    return made;
}

printer *printer_new(const arguments *arguments) {
    return printer_of_format(format_from_options(arguments, FORMAT_JSON));
}

bool printer_is_table(const printer *printer) {
    return printer->format == FORMAT_TABLE;
}

bool printer_is_terminal(const printer *printer) {
    return printer->terminal;
}

static bool has_column(const printer *printer, const char *name) {
    for (size_t i = 0; i < printer->column_count; i++)
        if (strcmp(printer->columns[i].name, name) == 0) return true;
    return false;
}

bool printer_takes_columns(const printer *printer) {
    return !printer->started || printer->format == FORMAT_JSON || printer->format == FORMAT_TABLE;
}

/* A field may be called `distance` or `lat`, and must not shadow the real one. */
void printer_add_column(printer *printer, const char *name) {
    assert(printer_takes_columns(printer) && printer->at == 0 && printer->held_count == 0);
    printer->started = false;
    char *unique = copy_text(znear_client_text_of(name));
    while (has_column(printer, unique)) {
        char *taken = unique;
        unique = format_text(FIELD_PREFIX "%s", taken);
        free(taken);
    }
    printer->columns =
        grow_array(printer->columns, &printer->column_capacity, printer->column_count + 1, sizeof(printer_column));
    printer->columns[printer->column_count++] =
        (printer_column){unique, write_printable(NULL, znear_client_text_of(unique))};
}

void printer_widen_column(printer *printer, size_t width, bool numeric) {
    printer_column *column = &printer->columns[printer->column_count - 1];
    column->width = MAX(column->width, width);
    column->numeric = numeric;
}

/* ---- The buffer ---- */

void printer_flush(printer *printer) {
    fwrite_unlocked(printer->buffer.data, 1, printer->buffer.size, stdout);
    printer->buffer.size = 0;
    if (ferror_unlocked(stdout)) fail("cannot write the output: %s", strerror(errno));
}

/* Returns the end of the buffer, with room for a number after it. */
static inline char *room(printer *printer) {
    if (printer->buffer.size > BUFFER_BYTES - 2 * DIGITS_ROOM) printer_flush(printer);
    return (char *)printer->buffer.data + printer->buffer.size;
}

static inline void put_byte(printer *printer, char byte) {
    *room(printer) = byte;
    printer->buffer.size++;
}

static void put_string(printer *printer, const char *string) {
    while (*string != '\0') put_byte(printer, *string++);
}

/* ---- Text ---- */

static void put_csv_text(printer *printer, text value, bool quoted, bool guarded) {
    quoted |= value.size == 0 || value.bytes[0] == ' ' || value.bytes[value.size - 1] == ' ';
    for (size_t i = 0; i < value.size && !quoted; i++) {
        char c = value.bytes[i];
        quoted = c == '"' || c == ',' || c == ';' || c == '\t' || c == '\r' || c == '\n' || c == '\0';
    }
    if (quoted) put_byte(printer, '"');
    if (guarded && looks_like_formula(value)) put_byte(printer, '\'');
    while (value.size > 0) {
        const char *quote = memchr(value.bytes, '"', value.size);
        text run = {value.bytes, quote != NULL ? (size_t)(quote - value.bytes) + 1 : value.size};
        if (printer->terminal) {
            printer_flush(printer);
            write_printable(stdout, run);
        }
        for (size_t i = 0; i < run.size && !printer->terminal; i++) put_byte(printer, run.bytes[i]);
        if (quote != NULL) put_byte(printer, '"');
        value.bytes += run.size;
        value.size -= run.size;
    }
    if (quoted) put_byte(printer, '"');
}

static void put_json_text(printer *printer, text value) {
    json_string_append(&printer->buffer, (const uint8_t *)value.bytes, value.size, JSON_ESCAPE_ALL_CONTROLS);
    if (printer->buffer.failed) fail("out of memory");
}

/* ---- Tables ---- */

static void write_table_cell(const printer *printer, size_t at, text value) {
    const printer_column *column = &printer->columns[at];
    bool last = at + 1 == printer->column_count;
    size_t width = write_printable(NULL, value);
    int padding = width < column->width ? (int)(column->width - width) : 0;
    if (column->numeric) printf("%*s", padding, "");
    write_printable(stdout, value);
    printf("%*s", last ? 0 : column->numeric ? 2 : padding + 2, last ? "\n" : "");
}

static void start(printer *printer) {
    printer->started = true;
    if (printer->format == FORMAT_GEOJSON) put_string(printer, "{\"type\":\"FeatureCollection\",\"features\":[");
    for (size_t at = 0; at < printer->column_count; at++) {
        text name = znear_client_text_of(printer->columns[at].name);
        if (printer->format == FORMAT_TABLE) write_table_cell(printer, at, name);
        if (printer->format == FORMAT_CSV) {
            put_csv_text(printer, name, false, true);
            put_byte(printer, at + 1 < printer->column_count ? ',' : '\n');
        }
    }
    for (size_t i = 0, at = 0; i < printer->held_count; i++, at = at + 1 < printer->column_count ? at + 1 : 0) {
        write_table_cell(printer, at, printer->held[i]);
        free((char *)printer->held[i].bytes);
    }
    printer->held_count = 0;
}

static void print_table_cell(printer *printer, text value, bool numeric) {
    size_t at = printer->at;
    printer->at = at + 1 < printer->column_count ? at + 1 : 0;
    if (printer->started) {
        write_table_cell(printer, at, value);
        return;
    }
    printer_column *column = &printer->columns[at];
    column->width = MAX(column->width, write_printable(NULL, value));
    column->numeric |= numeric;
    printer->held = grow_array(printer->held, &printer->held_capacity, printer->held_count + 1, sizeof(text));
    printer->held[printer->held_count++] = (text){copy_text(value), value.size};
    if (printer->held_count == HELD_ROWS * printer->column_count) start(printer);
}

/* ---- What lies around a cell in the other formats ---- */

static void open_json_cell(printer *printer) {
    static const char *const feature[] = {
        "\n{\"type\":\"Feature\",\"id\":", ",\"geometry\":{\"type\":\"Point\",\"coordinates\":[", ",",
        "]},\"properties\":{"};
    size_t at = printer->at;
    if (printer->format == FORMAT_GEOJSON && at <= FIRST_PROPERTY) {
        if (at == 0 && printer->has_rows) put_byte(printer, ',');
        put_string(printer, feature[at]);
        printer->has_rows = true;
        if (at < FIRST_PROPERTY) return;
    } else {
        put_byte(printer, at == 0 ? '{' : ',');
    }
    put_json_text(printer, znear_client_text_of(printer->columns[at].name));
    put_byte(printer, ':');
}

static inline void open_cell(printer *printer) {
    if (!printer->started) start(printer);
    if (printer->format != FORMAT_CSV) open_json_cell(printer);
}

static inline void close_cell(printer *printer) {
    assert(printer->at < printer->column_count);
    bool last = ++printer->at == printer->column_count;
    if (last) printer->at = 0;
    if (printer->format == FORMAT_CSV)
        put_byte(printer, last ? '\n' : ',');
    else if (last)
        put_string(printer, printer->format == FORMAT_JSON           ? "}\n"
                            : printer->column_count > FIRST_PROPERTY ? "}}"
                                                                     : "]},\"properties\":{}}");
}

void printer_finish(printer *printer) {
    if (!printer->started) start(printer);
    if (printer->format == FORMAT_GEOJSON) put_string(printer, "\n]}\n");
    printer_flush(printer);
}

/* ---- Cells. A number is written where it will stay. ---- */

static inline char *open_number(printer *printer) {
    if (printer->format != FORMAT_TABLE) open_cell(printer);
    return room(printer);
}

static inline void close_number(printer *printer, text digits) {
    if (printer->format == FORMAT_TABLE) {
        print_table_cell(printer, digits, true);
        return;
    }
    printer->buffer.size += digits.size;
    close_cell(printer);
}

static void print_text_cell(printer *printer, text value, bool quoted) {
    if (printer->format == FORMAT_TABLE) {
        print_table_cell(printer, value, false);
        return;
    }
    open_cell(printer);
    printer->format == FORMAT_CSV ? put_csv_text(printer, value, quoted, true) : put_json_text(printer, value);
    close_cell(printer);
}

void print_absent(printer *printer) {
    if (printer->format == FORMAT_TABLE) {
        print_table_cell(printer, znear_client_text_of(""), false);
        return;
    }
    open_cell(printer);
    if (printer->format != FORMAT_CSV) put_string(printer, "null");
    close_cell(printer);
}

void print_text(printer *printer, text value) {
    print_text_cell(printer, value, false);
}

static bool reads_as_text(text value) {
    char room[NUMERAL_ROOM];
    return type_of_text(plain_numeral(value, 0, room)) == ZNEAR_CLIENT_TEXT;
}

void print_as_written(printer *printer, text value) {
    char room[NUMERAL_ROOM];
    bool is_number = read_double(plain_numeral(value, 0, room), &(double){0});
    if (!is_number || printer->format >= FORMAT_JSON) {
        print_text(printer, value);
    } else if (printer->format == FORMAT_TABLE) {
        print_table_cell(printer, value, true);
    } else {
        open_cell(printer);
        put_csv_text(printer, value, false, false);
        close_cell(printer);
    }
}

void print_text_as_such(printer *printer, text value) {
    print_text_cell(printer, value, !reads_as_text(value));
}

void print_text_id(printer *printer, text value) {
    bool is_digits = read_id(value, &(uint64_t){0});
    print_text_cell(printer, value, is_digits || !reads_as_text(value));
    if (is_digits && printer->format >= FORMAT_JSON) put_string(printer, ",\"" ID_TYPE_NAME "\":\"text\"");
}

void print_int(printer *printer, int64_t value) {
    close_number(printer, format_int(value, open_number(printer)));
}

void print_id(printer *printer, uint64_t value) {
    char digits[DIGITS_ROOM];
    if (printer->format >= FORMAT_JSON)
        print_text(printer, format_unsigned(value, digits));
    else
        close_number(printer, format_unsigned(value, open_number(printer)));
}

void print_double_with_point(printer *printer, double value) {
    char *digits = open_number(printer);
    size_t size = format_double(value, digits).size;
    if (memchr(digits, '.', size) == NULL && memchr(digits, 'e', size) == NULL) {
        digits[size++] = '.';
        digits[size++] = '0';
    }
    close_number(printer, (text){digits, size});
}

void print_double(printer *printer, double value) {
    /* Readers of JSON take -0 for an integer, and lose its sign. */
    if (printer->format >= FORMAT_JSON && value == 0 && signbit(value))
        print_double_with_point(printer, value);
    else
        close_number(printer, format_double(value, open_number(printer)));
}

void print_rounded(printer *printer, double value, int decimals) {
    char digits[400];
    if (printer->format != FORMAT_TABLE)
        print_double(printer, value);
    else
        print_table_cell(printer,
                         (text){digits, (size_t)(decimals < 0 ? sprintf(digits, "%.6g", value)
                                                              : sprintf(digits, "%.*f", decimals, value))},
                         true);
}

void print_point(printer *printer, const double *point, size_t dimension) {
    bool longitude_first = printer->format == FORMAT_GEOJSON;
    for (size_t axis = 0; axis < dimension; axis++)
        print_double(printer, point[longitude_first ? dimension - 1 - axis : axis]);
}
