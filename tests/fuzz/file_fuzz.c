/* Any bytes as a file with the extension FUZZED_EXTENSION. The last byte chooses the options. Whatever the scan
 * accepts must come out as rows that a server would take. */
#include <locale.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "input/batch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : report_failure(#condition))

__attribute__((noreturn)) static void report_failure(const char *condition) {
    fprintf(stderr, "failed: %s\n", condition);
    abort();
}

static void ignore(const char *error, size_t count) {
    require(*error != '\0' && count > 0);
}

static scan_request choose_request(uint8_t choice) {
    static const znear_client_field fields[] = {
        {"n", ZNEAR_CLIENT_INT}, {"d", ZNEAR_CLIENT_DOUBLE}, {"t", ZNEAR_CLIENT_TEXT}};
    static const text nulls[] = {{"4", 1}, {"", 0}};
    static const table_options options[] = {
        {0},
        {.decimal = '.'},
        {.decimal = ','},
        {.encoding = "UTF-16"},
        {.encoding = "SHIFT_JIS"},
        {.coords = "2-3", .id = "1"},
        {.coords = "d,n", .id = "t"},
        {.id = "none", .ignores_quotes = true, .nulls = nulls, .null_count = COUNT_OF(nulls)}};
    bool exists = choice & 8;
    size_t dimension = choice & 64 ? 3 : 0;
    return (scan_request){
        .file = options[choice % COUNT_OF(options)],
        .destination = {{.dimension = dimension, .fields = fields, .field_count = exists ? COUNT_OF(fields) : 0},
                        !exists && dimension == 0,
                        !exists},
        .purpose = choice & 16 ? FOR_JOINING : FOR_LOADING,
        .skip = choice & 32 ? ignore : NULL,
    };
}

static void check_rows(const znear_client_change *rows) {
    for (size_t i = 0; i < rows->points.count * rows->points.dimension; i++)
        require(fabs(rows->points.values[i]) <= 1e150);
    for (size_t row = 0; row < rows->points.count; row++) {
        require(rows->ids.texts == NULL || (rows->ids.texts[row].size - 1 < 256 && is_utf8(rows->ids.texts[row])));
        require(rows->expires_at == NULL || rows->expires_at[row] >= 0);
        for (const znear_client_column *column = rows->columns; column != rows->columns + rows->column_count;
             column++) {
            require(column->doubles == NULL || isfinite(column->doubles[row]));
            require(column->texts == NULL || is_utf8(column->texts[row]));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int file = -1;
    if (file < 0) require((file = memfd_create("input", 0)) >= 0 && setlocale(LC_CTYPE, "C.UTF-8") != NULL);
    if (size == 0) return 0;
    require(ftruncate(file, 0) == 0 && pwrite(file, data, size - 1, 0) == (ssize_t)size - 1);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    scan_request request = choose_request(data[size - 1]);
    request.file.path = path;
    request.file.name = "input" FUZZED_EXTENSION;

    static file_scan found;
    if (scan_file(&found, &request)) {
        row_batch batch = batch_new(&found, 3, 1000);
        size_t rows = 0;
        for (size_t offset = 0; batch_fill(&batch, &offset); rows += batch.rows.points.count) check_rows(&batch.rows);
        require(rows == found.rows);
        for (size_t i = 0; i < batch.rows.column_count; i++)
            require(is_utf8(znear_client_text_of(batch.rows.columns[i].name)));
        batch_release(&batch);
    } else {
        require(found.table.error[0] != '\0');
    }
    file_scan_release(&found);
    found = (file_scan){0}; /* or a leak would stay in reach */
    return 0;
}
