#include "input/table.h"

#include <stdarg.h>

#include "base/column_names.h"
#include "base/values.h"

bool table_has_extension(const input_table *table, const char *extension) {
    text path = znear_client_text_of(table->name);
    size_t size = strlen(extension);
    if (path.size >= 3 && name_is((text){path.bytes + path.size - 3, 3}, ".gz")) path.size -= 3;
    return path.size >= size && name_is((text){path.bytes + path.size - size, size}, extension);
}

bool table_check_source(input_table *table) {
    return table->source.error[0] == '\0' || file_error(table, "%s", table->source.error);
}

void table_forget_columns(input_table *table) {
    while (table->column_count > 0) free(table->columns[--table->column_count].name);
}

void table_close(input_table *table) {
    if (table->release != NULL) table->release(table->reader);
    free(table->reader);
    table_forget_columns(table);
    free(table->columns);
    free(table->cells);
    source_close(&table->source);
}

static bool is_spelled(const cell *cell, text wanted) {
    double number;
    if (cell_has_text(cell)) return text_equals(cell->text, wanted);
    return cell->kind != CELL_ABSENT && read_double(wanted, &number) && number == cell_number(cell);
}

static void clear_nulls(input_table *table) {
    for (size_t i = 0; i < table->options.null_count; i++)
        for (cell *cell = table->cells; cell != table->cells + table->column_count; cell++)
            if (is_spelled(cell, table->options.nulls[i])) *cell = (struct cell){CELL_ABSENT};
}

read_result table_read(input_table *table) {
    read_result result = table->read(table);
    /* A reader may stop before the end, where gzip keeps its checksum. */
    while (result == READ_END && !table->source.ended) {
        table->source.at = table->source.end;
        source_peek(&table->source, 1);
    }
    if (result == READ_ROW) clear_nulls(table);
    return table_check_source(table) ? result : READ_ERROR;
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

read_result table_cut_short(input_table *table) {
    row_error(table, NO_COLUMN, "the file is cut short%s", table->declares_size ? ", or its header is wrong" : "");
    return READ_ERROR;
}

read_result table_expect_last_line(input_table *table, const char *rows) {
    for (const char *byte; (byte = source_take(&table->source, 1)) != NULL;)
        if (*byte != '\0' && strchr(" \t\r\n", *byte) == NULL) {
            file_error(table, "it has more %s than its header says", rows);
            return READ_ERROR;
        }
    return READ_END;
}

read_result table_expect_last_byte(input_table *table, const char *rows) {
    text rest = source_peek(&table->source, 3);
    if (rest.size == 0 || name_is(rest, "\n") || name_is(rest, "\r\n")) return READ_END;
    file_error(table, "it has more %s than its header says, or they have more bytes each", rows);
    return READ_ERROR;
}

bool table_check_size(input_table *table) {
    char error[sizeof table->error];
    memcpy(error, table->error, sizeof error);
    for (read_result result; table->declares_size && (result = table_read(table)) != READ_END;)
        if (result == READ_ERROR) return false;
    memcpy(table->error, error, sizeof error);
    return true;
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
