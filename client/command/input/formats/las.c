/* LAS up to 1.4: a header, records that describe the survey, and then a record of one size for each point. All numbers
 * are little-endian. Point formats 0 to 5 start with the same 20 bytes, and 6 to 10 with the same 30. */
#include <math.h>

#include "input/formats/readers.h"
#include "input/formats/scalar.h"

/* Offsets in the header. Those from WAVEFORMS_AT came with 1.3, and those from EXTENDED_AT with 1.4. */
enum {
    ENCODING_AT = 6,
    MINOR_VERSION_AT = 25,
    POINTS_AT = 96,
    FORMAT_AT = 104,
    RECORD_SIZE_AT = 105,
    LEGACY_COUNT_AT = 107,
    SCALES_AT = 131,
    OFFSETS_AT = 155,
    BOUNDS_AT = 179,
    WAVEFORMS_AT = 227,
    EXTENDED_AT = 235,
    EXTENDED_COUNT_AT = 243,
    COUNT_AT = 247,
};

enum { COMPRESSED_BITS = 0xc0, EXTERNAL_WAVEFORMS_BIT = 4, AXES = 3 };

static const uint8_t HEADER_SIZES[] = {227, 227, 227, 235, 255}; /* by minor version, as far as they are read */
static const uint8_t RECORD_SIZES[] = {20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67};

#define IN(format) (1 << (format))

enum { OLD = IN(6) - IN(0), NEW = IN(11) - IN(6) };

typedef struct attribute {
    const char *name;
    uint16_t formats; /* a bit for each point format that has it here */
    uint8_t at;
    scalar_type type;
    uint8_t first_bit, bits; /* with 0 bits, the whole number */
    double scale;            /* 0 if it has none */
} attribute;

static const attribute ATTRIBUTES[] = {
    {"intensity", OLD | NEW, 12, {'u', 2}},
    {"return_number", OLD, 14, {'u', 1}, 0, 3},
    {"return_number", NEW, 14, {'u', 1}, 0, 4},
    {"number_of_returns", OLD, 14, {'u', 1}, 3, 3},
    {"number_of_returns", NEW, 14, {'u', 1}, 4, 4},
    {"classification", OLD, 15, {'u', 1}, 0, 5},
    {"classification", NEW, 16, {'u', 1}},
    {"withheld", OLD, 15, {'u', 1}, 7, 1},
    {"withheld", NEW, 15, {'u', 1}, 2, 1},
    {"scan_angle", OLD, 16, {'i', 1}, .scale = 1},
    {"scan_angle", NEW, 18, {'i', 2}, .scale = 0.006},
    {"user_data", OLD | NEW, 17, {'u', 1}},
    {"point_source_id", OLD, 18, {'u', 2}},
    {"point_source_id", NEW, 20, {'u', 2}},
    {"gps_time", IN(1) | IN(3) | IN(4) | IN(5), 20, {'f', 8}},
    {"gps_time", NEW, 22, {'f', 8}},
    {"red", IN(2), 20, {'u', 2}},
    {"green", IN(2), 22, {'u', 2}},
    {"blue", IN(2), 24, {'u', 2}},
    {"red", IN(3) | IN(5), 28, {'u', 2}},
    {"green", IN(3) | IN(5), 30, {'u', 2}},
    {"blue", IN(3) | IN(5), 32, {'u', 2}},
    {"red", IN(7) | IN(8) | IN(10), 30, {'u', 2}},
    {"green", IN(7) | IN(8) | IN(10), 32, {'u', 2}},
    {"blue", IN(7) | IN(8) | IN(10), 34, {'u', 2}},
    {"nir", IN(8) | IN(10), 36, {'u', 2}},
};

typedef struct las_reader {
    double scales[AXES], offsets[AXES];
    attribute attributes[COUNT_OF(ATTRIBUTES)]; /* one for each column after the axes */
    size_t record_size;
    uint64_t count, rows;
    bool has_trailer; /* waveforms or extended records follow the points */
} las_reader;

static uint64_t read_unsigned(const char *bytes, uint8_t size) {
    return scalar_read((scalar_type){'u', size}, bytes).unsigned_integer;
}

static double read_real(const char *bytes, size_t index) {
    return scalar_read((scalar_type){'f', 8}, bytes + 8 * index).real;
}

static cell read_attribute(const attribute *attribute, const char *record) {
    cell value = scalar_read(attribute->type, record + attribute->at);
    if (attribute->bits != 0) value.integer = value.integer >> attribute->first_bit & ((1 << attribute->bits) - 1);
    return attribute->scale != 0 ? (cell){CELL_REAL, .real = (double)value.integer * attribute->scale} : value;
}

static read_result read_row(input_table *table) {
    las_reader *self = table->reader;
    if (self->rows == self->count) return self->has_trailer ? READ_END : table_expect_last_byte(table, "points");
    table->place = self->rows++;
    const char *record = source_take(&table->source, self->record_size);
    if (record == NULL) return table_cut_short(table);
    for (size_t axis = 0; axis < AXES; axis++) {
        double steps = (double)scalar_read((scalar_type){'i', 4}, record + 4 * axis).integer;
        table->cells[axis] = (cell){CELL_REAL, .real = steps * self->scales[axis] + self->offsets[axis]};
    }
    for (size_t column = AXES; column < table->column_count; column++)
        table->cells[column] = read_attribute(&self->attributes[column - AXES], record);
    return READ_ROW;
}

static void add_columns(input_table *table, size_t format) {
    las_reader *self = table->reader;
    for (size_t axis = 0; axis < AXES; axis++) table_add_column(table, (text){&"xyz"[axis], 1}, ZNEAR_CLIENT_DOUBLE);
    for (const attribute *each = ATTRIBUTES; each != ATTRIBUTES + COUNT_OF(ATTRIBUTES); each++) {
        if (!(each->formats & IN(format))) continue;
        self->attributes[table->column_count - AXES] = *each;
        table_add_column(table, znear_client_text_of(each->name),
                         each->scale != 0 ? ZNEAR_CLIENT_DOUBLE : scalar_field_type(each->type));
    }
}

/* No scanner resolves a micrometre, so such steps within the bounds of the globe are degrees. */
static bool seems_in_degrees(const las_reader *self, const char *header) {
    bool on_globe = true;
    for (size_t i = 0; i < 4; i++) on_globe &= fabs(read_real(header + BOUNDS_AT, i)) <= (i < 2 ? 180 : 90);
    return on_globe && self->scales[0] < 1e-6 && self->scales[2] >= 1e-4;
}

/* The header says where a trailer starts, which must be where the points end. */
static bool check_trailer(input_table *table, const char *header, size_t minor_version) {
    las_reader *self = table->reader;
    bool has_records = minor_version >= 4 && read_unsigned(header + EXTENDED_COUNT_AT, 4) != 0;
    bool may_have_waveforms = minor_version >= 3 && !(header[ENCODING_AT] & EXTERNAL_WAVEFORMS_BIT);
    uint64_t start = has_records ? read_unsigned(header + EXTENDED_AT, 8) : UINT64_MAX;
    uint64_t waveforms = may_have_waveforms ? read_unsigned(header + WAVEFORMS_AT, 8) : 0;
    if (waveforms != 0) start = MIN(start, waveforms);
    self->has_trailer = has_records || waveforms != 0;
    return !self->has_trailer || start == read_unsigned(header + POINTS_AT, 4) + self->count * self->record_size ||
           file_error(table, "by its header, its points do not end where the records after them start");
}

static bool read_header(input_table *table, const char *header, size_t minor_version) {
    las_reader *self = table->reader;
    size_t format = read_unsigned(header + FORMAT_AT, 1);
    if (format & COMPRESSED_BITS)
        return file_error(table, "this is LAZ, so convert it: pdal translate FILE.laz out.las "
                                 "--writers.las.forward=all");
    if (format >= COUNT_OF(RECORD_SIZES)) return file_error(table, "LAS has no point format %zu", format);
    self->record_size = read_unsigned(header + RECORD_SIZE_AT, 2);
    if (self->record_size < RECORD_SIZES[format])
        return file_error(table, "its points have %zu bytes, too few for LAS format %zu", self->record_size, format);
    for (size_t axis = 0; axis < AXES; axis++) {
        self->scales[axis] = read_real(header + SCALES_AT, axis);
        self->offsets[axis] = read_real(header + OFFSETS_AT, axis);
        if (!isnormal(self->scales[axis])) return file_error(table, "its LAS header has no scale for %c", "xyz"[axis]);
    }
    if (minor_version >= 4) self->count = read_unsigned(header + COUNT_AT, 8);
    if (self->count == 0) self->count = read_unsigned(header + LEGACY_COUNT_AT, 4);
    if (!check_trailer(table, header, minor_version)) return false;
    if (self->record_size > RECORD_SIZES[format])
        note("%s: the %zu extra bytes of each point are left out.", table->name,
             self->record_size - RECORD_SIZES[format]);
    if (table->options.space == SPACE_OPEN && table->options.coords == NULL && seems_in_degrees(self, header))
        return file_error(table,
                          "x and y seem to be degrees; --geo --coords y,x loads them so, and --dim 3 as they are");
    add_columns(table, format);
    return true;
}

bool las_open(input_table *table) {
    table->reader = allocate(1, sizeof(las_reader));
    table->read = read_row;
    table->place_name = "row";
    table->declares_size = true;
    text header = source_peek(&table->source, UINT8_MAX);
    size_t minor_version = header.size > MINOR_VERSION_AT ? (uint8_t)header.bytes[MINOR_VERSION_AT] : 0;
    if (minor_version >= COUNT_OF(HEADER_SIZES))
        return file_error(table, "this is LAS 1.%zu, and only versions up to 1.4 are read", minor_version);
    size_t header_size = HEADER_SIZES[minor_version];
    size_t start = header.size >= header_size ? read_unsigned(header.bytes + POINTS_AT, 4) : 0;
    if (start < header_size) return file_error(table, "its LAS header is damaged");
    if (!read_header(table, header.bytes, minor_version)) return false;
    for (size_t step; (step = MIN(start, UINT16_MAX)) > 0; start -= step)
        if (source_take(&table->source, step) == NULL) return file_error(table, "the file is cut short");
    return true;
}
