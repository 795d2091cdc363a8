#include "input/table.h"

#include <stdarg.h>

#include "base/column_names.h"

enum { SNIFF_BYTES = 1 << 16 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static bool begins(text start, const char *magic) {
    return start.size >= strlen(magic) && memcmp(start.bytes, magic, strlen(magic)) == 0;
}

bool table_has_extension(const input_table *table, const char *extension) {
    text path = znear_client_text_of(table->name);
    size_t size = strlen(extension);
    if (path.size >= 3 && name_is((text){path.bytes + path.size - 3, 3}, ".gz")) path.size -= 3;
    return path.size >= size && name_is((text){path.bytes + path.size - size, size}, extension);
}

/* The extension counts first, since the header of a text table may start with a bracket too. */
static bool is_json(const input_table *table, text start) {
    static const char *const json[] = {".json", ".jsonl", ".ndjson", ".geojson", ".geojsonl", ".geojsons"};
    for (size_t i = 0; i < COUNT_OF(json); i++)
        if (table_has_extension(table, json[i])) return true;
    if (table_has_extension(table, ".csv") || table_has_extension(table, ".tsv")) return false;
    const char *first = start.bytes + strspn(start.bytes, " \t\r\n\x1e");
    if (*first == '[') first += 1 + strspn(first + 1, " \t\r\n");
    return *first == '{' || *first == ']';
}

static bool is_ply(text start) {
    const char *first = start.bytes + (begins(start, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    if (!starts_with(first, "ply")) return false;
    first += 3 + strspn(first + 3, " \t");
    return *first == '\r' || *first == '\n';
}

static bool open_text(input_table *table, text start) {
    if (begins(start, BYTE_ORDER_MARK)) {
        source_take(&table->source, 3);
        start = source_peek(&table->source, 0);
    }
    if (begins(start, "\xff\xfe") || begins(start, "\xfe\xff"))
        return file_error(table, "this is not UTF-8; try --encoding UTF-16");
    if (begins(start, "PK\3\4") || begins(start, "\xd0\xcf\x11\xe0"))
        return file_error(table, "this is a workbook or an archive; save the table as CSV, or unpack it");
    size_t first_line = strcspn(start.bytes, "\r\n");
    if (first_line < start.size && start.bytes[first_line] == '\0')
        return file_error(table,
                          "this is neither UTF-8 text nor .npy, PLY, .fvecs or .bvecs; for text, see --encoding");
    return is_json(table, start) ? json_open(table) : delimited_open(table);
}

static bool open_reader(input_table *table) {
    text start = source_peek(&table->source, SNIFF_BYTES);
    if (start.size == 0) return file_error(table, "it is empty");
    if (begins(start, "\x93NUMPY")) return npy_open(table);
    if (is_ply(start)) return ply_open(table);
    char item = table_has_extension(table, ".fvecs")   ? 'f'
                : table_has_extension(table, ".bvecs") ? 'b'
                : table_has_extension(table, ".ivecs") ? 'i'
                                                       : vecs_recognise(start);
    return item != 0 ? vecs_open(table, item) : open_text(table, start);
}

/* An error of the source replaces the reader's own, which was only caused by the missing bytes. */
static bool check_source(input_table *table) {
    return table->source.error[0] == '\0' || file_error(table, "%s", table->source.error);
}

bool table_open(input_table *table, const table_options *options) {
    *table = (struct input_table){.options = *options,
                                  .name = options->name != NULL ? options->name : options->path,
                                  .cells = allocate(MAX_COLUMNS, sizeof(cell)),
                                  .place_name = "line"};
    bool opened = source_open(&table->source, options->path, options->encoding) && open_reader(table);
    return check_source(table) && opened;
}

void table_close(input_table *table) {
    if (table->release != NULL) table->release(table->reader);
    free(table->reader);
    for (size_t i = 0; i < table->column_count; i++) free(table->columns[i].name);
    free(table->columns);
    free(table->cells);
    source_close(&table->source);
}

read_result table_read(input_table *table) {
    read_result result = table->read(table);
    /* A reader may stop before the end, where gzip keeps its checksum. */
    while (result == READ_END && !table->source.ended) {
        table->source.at = table->source.end;
        source_peek(&table->source, 1);
    }
    return check_source(table) ? result : READ_ERROR;
}

size_t table_find(const input_table *table, text name) {
    for (size_t i = 0; i < table->column_count; i++)
        if (name_is(name, table->columns[i].name)) return i;
    return NO_COLUMN;
}

bool table_add_column(input_table *table, text name, znear_client_type type) {
    if (table->column_count == MAX_COLUMNS) return file_error(table, "it has over %d columns", MAX_COLUMNS);
    table->columns = grow_array(table->columns, &table->column_capacity, table->column_count + 1, sizeof(table_column));
    table->columns[table->column_count++] = (table_column){copy_text(name), type};
    return true;
}

__attribute__((format(printf, 3, 0))) static void set_client_error(input_table *table, const char *where,
                                                                   const char *format, va_list arguments) {
    size_t size = (size_t)snprintf(table->error, sizeof table->error, "%.300s%s: ", table->name, where);
    vsnprintf(table->error + size, sizeof table->error - size, format, arguments);
}

bool file_error(input_table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_client_error(table, "", format, arguments);
    va_end(arguments);
    return false;
}

bool row_error(input_table *table, size_t column, const char *format, ...) {
    char where[160];
    size_t size = (size_t)snprintf(where, sizeof where, ", %s %zu", table->place_name, table->place);
    if (column < table->column_count && table->columns[column].name[0] != '\0')
        snprintf(where + size, sizeof where - size, ", column %.64s", table->columns[column].name);
    else if (column != NO_COLUMN)
        snprintf(where + size, sizeof where - size, ", column %zu", column + 1);
    va_list arguments;
    va_start(arguments, format);
    set_client_error(table, where, format, arguments);
    va_end(arguments);
    return false;
}
