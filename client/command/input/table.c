#include "input/table.h"

#include <errno.h>
#include <stdarg.h>

size_t table_read(table *table, void *buffer, size_t size) {
    size_t got = fread(buffer, 1, size, table->file);
    if (ferror(table->file)) fail("cannot read %s: %s", table->path, strerror(errno));
    return got;
}

/* A pipe cannot be read twice, so it is copied to a file that can. */
static void spool(table *table) {
    FILE *copy = tmpfile();
    char buffer[1 << 16];
    for (size_t size; copy != NULL && (size = table_read(table, buffer, sizeof buffer)) > 0;)
        fwrite(buffer, 1, size, copy);
    if (copy == NULL || fflush(copy) != 0 || ferror(copy))
        fail("cannot keep a copy of %s: %s", table->path, strerror(errno));
    table->file = copy;
}

table table_open(const char *path) {
    bool piped = strcmp(path, "-") == 0;
    table opened = {.path = piped ? "standard input" : path, .file = piped ? stdin : fopen(path, "re")};
    if (opened.file == NULL) fail("cannot read %s: %s", path, strerror(errno));
    if (piped || fseek(opened.file, 0, SEEK_SET) != 0) spool(&opened);
    char magic[6] = {0};
    rewind(opened.file);
    if (table_read(&opened, magic, sizeof magic) == 0) fail("%s is empty", opened.path);
    (memcmp(magic, "\x93NUMPY", sizeof magic) == 0 ? npy_open : csv_open)(&opened);
    return opened;
}

void table_fail(const table *table, size_t place, size_t column, const char *format, ...) {
    char cause[512], where[100] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (column != SIZE_MAX && table->names != NULL)
        snprintf(where, sizeof where, ", column %s", table->names[column]);
    else if (column != SIZE_MAX)
        snprintf(where, sizeof where, ", column %zu", column + 1);
    fail("%s, %s %zu%s: %s", table->path, table->place_name, place, where, cause);
}
