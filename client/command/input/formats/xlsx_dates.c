/* GDAL counts an .xlsx's days from 1900, whatever the workbook says, and does not show what it says. So the start of
 * that part is taken from the zip archive here, by the local header that comes before each member. */
#include "input/formats/readers.h"
#include "input/formats/scalar.h"

/* Offsets in a local header. */
enum { METHOD_AT = 8, NAME_SIZE_AT = 26, EXTRA_SIZE_AT = 28, NAME_AT = 30 };

enum { START_BYTES = 1 << 16 };

static const char SIGNATURE[] = "PK\3\4", PART[] = "xl/workbook.xml";

static size_t read_uint16(const char *bytes) {
    return scalar_read((scalar_type){'u', 2}, bytes).unsigned_integer;
}

/* Leaves the source at the part's data. */
static bool find_part(input_source *source, bool *is_deflated) {
    size_t size = NAME_AT + strlen(PART);
    for (text header; (header = source_peek(source, size)).size >= size; source_take(source, 1)) {
        if (memcmp(header.bytes, SIGNATURE, strlen(SIGNATURE)) != 0 ||
            read_uint16(header.bytes + NAME_SIZE_AT) != strlen(PART) || !starts_with(header.bytes + NAME_AT, PART))
            continue;
        *is_deflated = read_uint16(header.bytes + METHOD_AT) == Z_DEFLATED;
        return source_take(source, size + read_uint16(header.bytes + EXTRA_SIZE_AT)) != NULL;
    }
    return false;
}

/* The first START_BYTES, or as many as there are before the end or any damage, which GDAL reports. They are yours. */
static char *inflate_start(text deflated) {
    char *start = allocate(START_BYTES + 1, 1);
    z_stream stream = {.next_in = (unsigned char *)deflated.bytes,
                       .avail_in = (unsigned)deflated.size,
                       .next_out = (unsigned char *)start,
                       .avail_out = START_BYTES};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("out of memory");
    inflate(&stream, Z_SYNC_FLUSH);
    inflateEnd(&stream);
    return start;
}

static bool sets_1904(const char *xml) {
    static const char attribute[] = "date1904";
    const char *value = strstr(xml, attribute);
    if (value == NULL) return false;
    value += strlen(attribute);
    value += strspn(value, " =\"'");
    return starts_with(value, "1") || starts_with(value, "true");
}

bool xlsx_check_dates(input_table *table) {
    bool is_deflated = false;
    if (!find_part(&table->source, &is_deflated))
        return file_error(table, "it is no workbook, since it has no %s", PART);
    text data = source_peek(&table->source, START_BYTES);
    char *xml = is_deflated ? inflate_start(data) : copy_text(data);
    bool is_1904 = sets_1904(xml);
    free(xml);
    return !is_1904 || file_error(table, "it uses the 1904 date system, whose dates GDAL would put four years early; "
                                         "save the sheet as CSV");
}
