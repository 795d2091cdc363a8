#include "input/detect.h"

#include "input/formats/readers.h"
#include "input/redis_url.h"

enum { SNIFF_BYTES = 1 << 16 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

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
    if (!starts_with(start.bytes, "ply")) return false;
    char next = start.bytes[3 + strspn(start.bytes + 3, " \t")];
    return next == '\r' || next == '\n';
}

/* A table may start with those letters too, but has no 1 where LAS has its major version. */
static bool is_las(text start) {
    return starts_with(start.bytes, "LASF") && start.size > 24 && start.bytes[24] == 1;
}

static bool open_text(input_table *table, text start) {
    if (starts_with(start.bytes, "\xff\xfe") || starts_with(start.bytes, "\xfe\xff"))
        return file_error(table, "this is not UTF-8; try --encoding UTF-16");
    size_t first_line = strcspn(start.bytes, "\r\n");
    if (first_line < start.size && start.bytes[first_line] == '\0')
        return file_error(table, "this is neither UTF-8 text nor a binary format that znear knows; for text, see "
                                 "--encoding");
    return is_json(table, start) ? json_open(table) : delimited_open(table, 0);
}

static bool open_reader(input_table *table) {
    text start = source_peek(&table->source, SNIFF_BYTES);
    if (start.size == 0) return file_error(table, "it is empty");
    if (ogr_recognise(table)) return ogr_open(table);
    if (starts_with(start.bytes, BYTE_ORDER_MARK)) {
        source_take(&table->source, strlen(BYTE_ORDER_MARK));
        start = source_peek(&table->source, 0);
    }
    if (table->options.polygons != NULL && !is_json(table, start)) return file_error(table, NOT_POLYGONS);
    if (starts_with(start.bytes, "\x93NUMPY")) return npy_open(table);
    if (is_las(start)) return las_open(table);
    if (is_ply(start)) return ply_open(table);
    if (pcd_recognise(start) || table_has_extension(table, ".pcd")) return pcd_open(table);
    if (!refuse_other_formats(table, start)) return false;
    char item = table_has_extension(table, ".fvecs")   ? 'f'
                : table_has_extension(table, ".bvecs") ? 'b'
                : table_has_extension(table, ".ivecs") ? 'i'
                                                       : vecs_recognise(start);
    return item != 0 ? vecs_open(table, item) : open_text(table, start);
}

bool open_table(input_table *table, const table_options *options) {
    *table = (struct input_table){.options = *options,
                                  .name = options->name != NULL ? options->name : options->path,
                                  .cells = allocate(MAX_COLUMNS, sizeof(cell)),
                                  .place_name = "line"};
    if (is_redis_url(options->path)) {
        table->source = (input_source){.descriptor = -1, .ended = true};
        return redis_open(table) && (options->polygons == NULL || file_error(table, NOT_POLYGONS));
    }
    bool opened = source_open(&table->source, options->path, options->encoding) && open_reader(table);
    return table_check_source(table) && opened;
}
