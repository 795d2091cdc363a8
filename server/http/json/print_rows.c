#include "http/json/print_rows.h"

#include "api/zone_regions.h"
#include "http/json/print.h"
#include "region_json.h"

static void print_point(bytes *out, const row_set *rows, const double *points, size_t row) {
    size_t dimension = rows->shape.dimension;
    print_raw(out, "[");
    for (size_t axis = 0; axis < dimension; axis++) print_double(out, points[row * dimension + axis]);
    print_close(out, "],");
}

static bool has_value(const znear_column *column, size_t row) {
    return column->type != ZNEAR_NULL && (column->absent == NULL || column->absent[row] == 0);
}

static void print_value(bytes *out, const znear_column *column, size_t row) {
    if (!has_value(column, row))
        print_raw(out, "null,");
    else if (column->type == ZNEAR_INT)
        print_int(out, column->ints[row]);
    else if (column->type == ZNEAR_DOUBLE)
        print_double(out, column->doubles[row]);
    else
        print_text(out, binary_of_text(column->texts[row]));
}

void print_id_at(bytes *out, znear_ids ids, size_t at) {
    if (ids.numbers != NULL)
        print_id(out, ids.numbers[at]);
    else
        print_text(out, binary_of_text(ids.texts[at]));
}

void print_row(bytes *out, const row_set *rows, size_t row) {
    const znear_results *results = rows->results;
    PRINT_KEY(out, "id");
    print_id_at(out, (znear_ids){results->ids, results->text_ids}, row);
    if (results->distances != NULL) {
        PRINT_KEY(out, "distance");
        print_double(out, results->distances[row]);
    }
    if (results->points != NULL) {
        PRINT_KEY(out, "point");
        print_point(out, rows, results->points, row);
    }
    if (results->regions != NULL) {
        one_region region = region_for_wire(&results->regions[row]);
        PRINT_KEY(out, "region");
        region_json_write(out, &region, rows->shape.dimension, rows->shape.geo);
        print_raw(out, ",");
    }
    if (results->expires_at != NULL) {
        PRINT_KEY(out, "expires_at");
        print_int(out, results->expires_at[row]);
    }
    if (results->column_count == 0) return;
    print_raw(out, "\"fields\":{");
    for (size_t i = 0; i < results->column_count; i++)
        if (has_value(&results->columns[i], row)) {
            print_key(out, binary_of_text(results->columns[i].name));
            print_value(out, &results->columns[i], row);
        }
    print_close(out, "},");
}

static void print_blocks(bytes *out, const row_set *rows) {
    const znear_results *results = rows->results;
    print_raw(out, "\"blocks\":[");
    for (size_t i = 0; i < results->block_count; i++) {
        print_raw(out, "{\"low\":");
        print_point(out, rows, results->block_lows, i);
        PRINT_KEY(out, "high");
        print_point(out, rows, results->block_highs, i);
        print_close(out, "},");
    }
    print_close(out, "],");
}

static void print_guarantee_and_stats(bytes *out, const row_set *rows) {
    const znear_results *results = rows->results;
    print_raw(out, "\"guarantee\":{\"kind\":");
    print_enum(out, &znear__rows__guarantee__descriptor, results->guarantee);
    if (results->guarantee != ZNEAR_EXACT) PRINT_MEMBER(out, print_double, results, bound);
    print_close(out, "},");
    if (!rows->shape.stats) return;
    print_raw(out, "\"stats\":{");
    PRINT_MEMBER(out, print_unsigned, results, blocks_examined);
    PRINT_MEMBER(out, print_unsigned, results, points_examined);
    PRINT_MEMBER(out, print_unsigned, results, exact_path);
    print_close(out, "},");
}

static void print_results(bytes *out, const row_set *rows, size_t first, size_t count) {
    print_raw(out, "\"results\":[");
    for (size_t row = first; row < first + count && out->size <= rows->most_bytes; row++) {
        print_raw(out, "{");
        print_row(out, rows, row);
        print_close(out, "},");
    }
    print_close(out, "],");
}

void print_search(bytes *out, const row_set *rows, form form) {
    const znear_results *results = rows->results;
    if (form.batch) {
        print_raw(out, "\"queries\":[");
        for (size_t query = 0, first = 0; query < results->query_count; first += results->counts[query++]) {
            print_raw(out, "{");
            print_results(out, rows, first, results->counts[query]);
            print_close(out, "},");
        }
        print_close(out, "],");
    } else {
        print_results(out, rows, 0, results->count);
    }
    if (results->after.size > 0) {
        PRINT_KEY(out, "after");
        print_text(out, binary_of_text(results->after));
    }
    if (results->block_count > 0) print_blocks(out, rows);
    print_guarantee_and_stats(out, rows);
}

static void print_total(bytes *out, const znear_results *results, size_t region) {
    PRINT_KEY(out, "count");
    print_unsigned(out, results->counts[region]);
    if (results->column_count == 0) return;
    PRINT_KEY(out, "value");
    print_value(out, &results->columns[0], region);
}

/* A list for each row of a grid: of its counts, or else of its values in `totals`. */
static void print_cells(bytes *out, const znear_results *results, const znear_column *totals, size_t columns) {
    print_raw(out, "[");
    for (size_t first = 0; first < results->query_count; first += columns) {
        print_raw(out, "[");
        for (size_t cell = first; cell < first + columns; cell++)
            totals != NULL ? print_value(out, totals, cell) : print_unsigned(out, results->counts[cell]);
        print_close(out, "],");
    }
    print_close(out, "],");
}

static void print_grid(bytes *out, const row_set *rows, size_t columns) {
    PRINT_KEY(out, "counts");
    print_cells(out, rows->results, NULL, columns);
    if (rows->results->column_count > 0) {
        PRINT_KEY(out, "values");
        print_cells(out, rows->results, rows->results->columns, columns);
    }
    print_guarantee_and_stats(out, rows);
}

void print_totals(bytes *out, const row_set *rows, form form) {
    const znear_results *results = rows->results;
    if (form.grid_columns > 0) return print_grid(out, rows, form.grid_columns);
    if (form.batch) print_raw(out, "\"totals\":[");
    for (size_t region = 0; region < results->query_count; region++) {
        if (form.batch) print_raw(out, "{");
        print_total(out, results, region);
        if (form.batch) print_close(out, "},");
    }
    if (form.batch) print_close(out, "],");
    print_guarantee_and_stats(out, rows);
}

void print_lines(bytes *out, const row_set *rows, bool more, json_answer *answer) {
    const znear_results *results = rows->results;
    if (results->block_count > 0) {
        print_raw(out, "{");
        print_blocks(out, rows);
        print_close(out, "}\n");
    }
    size_t row = 0;
    for (; answer->form.zone_totals && row < results->query_count; row++) {
        print_raw(out, "{\"zone\":");
        print_id_at(out, results->sources, row);
        print_total(out, results, row);
        print_close(out, "}\n");
    }
    for (size_t query = 0; !answer->form.zone_totals && query < results->query_count; query++) {
        for (size_t end = row + results->counts[query]; row < end; row++) {
            print_raw(out, "{");
            if (answer->form.batch) {
                PRINT_KEY(out, "query");
                print_unsigned(out, results->first_query + query);
            }
            if (results->sources.numbers != NULL || results->sources.texts != NULL) {
                print_raw(out, answer->form.by_zone ? "\"zone\":" : "\"source\":");
                print_id_at(out, results->sources, query);
            }
            print_row(out, rows, row);
            print_close(out, "}\n");
        }
    }
    answer->rows += row;
    if (more) return;
    print_raw(out, "{\"end\":true,\"count\":");
    print_unsigned(out, answer->rows);
    print_guarantee_and_stats(out, rows);
    print_close(out, "}\n");
}
