/* PCD, of the Point Cloud Library: a text header that lists the fields, then the points, as lines or packed records. */
#include "base/column_names.h"
#include "base/values.h"
#include "input/formats/readers.h"
#include "input/formats/scalar.h"

/* The lines of a header. DATA is its last. */
enum { VERSION, FIELDS, SIZE, TYPE, COUNT, WIDTH, HEIGHT, VIEWPOINT, POINTS, DATA, ENTRY_COUNT };

static const char *const ENTRY_NAMES[ENTRY_COUNT] = {"VERSION", "FIELDS", "SIZE",      "TYPE",   "COUNT",
                                                     "WIDTH",   "HEIGHT", "VIEWPOINT", "POINTS", "DATA"};

/* One number of a point. */
typedef struct pcd_item {
    scalar_type type;
    size_t offset;
    uint8_t columns; /* 0 for padding, and 3 or 4 for a colour, which packs a byte for each */
} pcd_item;

typedef struct pcd_reader {
    char *entries[ENTRY_COUNT]; /* what follows each name, or NULL */
    pcd_item items[MAX_COLUMNS];
    size_t item_count, record_size, header_size;
    uint64_t count, rows;
    bool ascii;
} pcd_reader;

/* Takes the first word off the line. Returns the entry that it names, or ENTRY_COUNT. */
static size_t take_entry_name(text *line) {
    text word = take_word(line);
    size_t entry = 0;
    while (entry < ENTRY_COUNT && !text_equals(word, znear_client_text_of(ENTRY_NAMES[entry]))) entry++;
    return entry;
}

static bool is_comment(text line) {
    line = trimmed(line);
    return line.size == 0 || line.bytes[0] == '#';
}

/* Two lines of a header, since a table's first column may have any name. */
bool pcd_recognise(text start) {
    size_t found = 0;
    for (const char *at = start.bytes; *at != '\0' && found < 2; at += strspn(at, "\r\n")) {
        text line = {at, strcspn(at, "\r\n")};
        at += line.size;
        if (is_comment(line)) continue;
        if (take_entry_name(&line) == ENTRY_COUNT) break;
        found++;
    }
    return found == 2;
}

/* ---- The header ---- */

static bool read_entries(input_table *table, pcd_reader *self) {
    for (text line; self->entries[DATA] == NULL;) {
        if (!source_line(&table->source, &line)) return file_error(table, "its PCD header has no DATA line");
        self->header_size += line.size + 1;
        if (is_comment(line)) continue;
        table->place = table->source.lines;
        text rest = line;
        size_t entry = take_entry_name(&rest);
        if (entry == ENTRY_COUNT || self->entries[entry] != NULL || !is_utf8(rest))
            return row_error(table, NO_COLUMN, "'%.*s' does not belong in a PCD header", TEXT_ARGS(line));
        self->entries[entry] = copy_text(trimmed(rest));
    }
    return true;
}

static text entry_text(const pcd_reader *self, size_t entry) {
    return znear_client_text_of(self->entries[entry] != NULL ? self->entries[entry] : "");
}

static bool read_type(text kind, text size, scalar_type *type) {
    uint64_t bytes;
    if (kind.size != 1 || !read_id(size, &bytes) || (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8))
        return false;
    *type = (scalar_type){(char)(kind.bytes[0] | 0x20), (uint8_t)bytes};
    return type->kind == 'i' || type->kind == 'u' || (type->kind == 'f' && bytes > 1);
}

/* A field of several numbers gives the columns name0, name1, ... */
static bool add_field(input_table *table, text name, scalar_type type, uint64_t count) {
    static const char *const channels[] = {"red", "green", "blue", "alpha"};
    pcd_reader *self = table->reader;
    if (count > MAX_COLUMNS - self->item_count) return file_error(table, "it has over %d columns", MAX_COLUMNS);
    bool is_colour = count == 1 && type.size == 4 && (name_is(name, "rgb") || name_is(name, "rgba"));
    uint8_t columns = is_colour ? (uint8_t)name.size : !name_is(name, "_");
    bool added = true;
    for (size_t i = 0; i < count && added; i++) {
        self->items[self->item_count++] = (pcd_item){type, self->record_size, columns};
        self->record_size += type.size;
        if (columns != 1) continue;
        char *numbered = format_text("%.*s%zu", (int)name.size, name.bytes, i);
        added = table_add_column(table, count > 1 ? znear_client_text_of(numbered) : name, scalar_field_type(type));
        free(numbered);
    }
    for (size_t i = 0; is_colour && i < MIN(columns, COUNT_OF(channels)) && added; i++)
        added = table_add_column(table, znear_client_text_of(channels[i]), ZNEAR_CLIENT_INT);
    return added;
}

static bool add_fields(input_table *table, const pcd_reader *self) {
    text names = entry_text(self, FIELDS), sizes = entry_text(self, SIZE);
    text kinds = entry_text(self, TYPE), counts = entry_text(self, COUNT);
    for (text name; (name = take_word(&names)).size > 0;) {
        scalar_type type;
        uint64_t count = 1;
        if (!read_type(take_word(&kinds), take_word(&sizes), &type) ||
            (self->entries[COUNT] != NULL && !read_id(take_word(&counts), &count)))
            return file_error(table, "its PCD header has no valid SIZE, TYPE and COUNT for %.*s", TEXT_ARGS(name));
        if (!add_field(table, name, type, count)) return false;
    }
    return (table->column_count > 0 && sizes.size + kinds.size + counts.size == 0) ||
           file_error(table, "its PCD header has too few FIELDS");
}

/* A writer that fills a count in afterwards pads it with zeros. */
static bool read_count(const pcd_reader *self, size_t entry, uint64_t *count) {
    text digits = entry_text(self, entry);
    return digits_to_unsigned(digits.bytes, digits.size, count);
}

static bool count_points(input_table *table, pcd_reader *self) {
    uint64_t width, height;
    return read_count(self, POINTS, &self->count) ||
           (read_count(self, WIDTH, &width) && read_count(self, HEIGHT, &height) &&
            !__builtin_mul_overflow(width, height, &self->count)) ||
           file_error(table, "its PCD header has no number of POINTS");
}

/* ---- The points ---- */

/* Returns the cell after those that it fills. A colour is 0xAARRGGBB. */
static cell *store_item(const pcd_item *item, cell value, cell *cells) {
    static const uint8_t shifts[] = {16, 8, 0, 24};
    if (item->columns == 1) *cells = value;
    for (size_t i = 0; item->columns > 1 && i < MIN(item->columns, COUNT_OF(shifts)); i++)
        cells[i] = (cell){CELL_INT, .unsigned_integer = value.unsigned_integer >> shifts[i] & 0xff};
    return cells + item->columns;
}

static scalar_type stored_type(const pcd_item *item) {
    return item->columns > 1 ? (scalar_type){'u', 4} : item->type;
}

static read_result read_binary(input_table *table, const pcd_reader *self) {
    const char *record = source_take(&table->source, self->record_size);
    if (record == NULL) return table_cut_short(table);
    cell *cells = table->cells;
    for (const pcd_item *item = self->items; item != self->items + self->item_count; item++)
        cells = store_item(item, scalar_read(stored_type(item), record + item->offset), cells);
    return READ_ROW;
}

/* A colour is written as an integer, or as the float that has the same bits. */
static bool parse_item(const pcd_item *item, text word, cell *value) {
    if (!scalar_parse(stored_type(item), word, value)) return false;
    if (item->columns <= 1 || value->kind != CELL_REAL) return true;
    uint32_t bits;
    memcpy(&bits, &(float){(float)value->real}, sizeof bits);
    value->unsigned_integer = bits;
    return true;
}

static read_result read_ascii(input_table *table, const pcd_reader *self) {
    text line;
    if (!source_filled_line(&table->source, &line)) return table_cut_short(table);
    table->place = table->source.lines;
    cell *cells = table->cells;
    size_t taken = 0;
    for (text word; taken < self->item_count && (word = take_word(&line)).size > 0; taken++) {
        cell value;
        if (!parse_item(&self->items[taken], word, &value)) {
            row_error(table, (size_t)(cells - table->cells), "'%.*s' is not a number", TEXT_ARGS(word));
            return READ_BAD_ROW;
        }
        cells = store_item(&self->items[taken], value, cells);
    }
    if (taken == self->item_count && line.size == 0) return READ_ROW;
    row_error(table, NO_COLUMN, "this point has %s values than the header lists", line.size > 0 ? "more" : "fewer");
    return READ_BAD_ROW;
}

/* PCL may leave a whole page for the header, and what the header does not take of it follows the points as zeros. */
static read_result read_to_end(input_table *table, const pcd_reader *self) {
    enum { SMALLEST_PAGE = 4096, LARGEST_PAGE = 65536 };

    if (self->ascii) return table_expect_last_line(table, "points");
    text rest = source_peek(&table->source, LARGEST_PAGE);
    bool is_padding = rest.size < LARGEST_PAGE && (self->header_size + rest.size) % SMALLEST_PAGE == 0;
    for (size_t i = 0; i < rest.size && is_padding; i++) is_padding = rest.bytes[i] == '\0';
    return is_padding ? READ_END : table_expect_last_byte(table, "points");
}

static read_result read_row(input_table *table) {
    pcd_reader *self = table->reader;
    if (self->rows == self->count) return read_to_end(table, self);
    if (!self->ascii) table->place = self->rows;
    self->rows++;
    return (self->ascii ? read_ascii : read_binary)(table, self);
}

static void release(void *reader) {
    pcd_reader *self = reader;
    for (size_t entry = 0; entry < ENTRY_COUNT; entry++) free(self->entries[entry]);
}

bool pcd_open(input_table *table) {
    pcd_reader *self = table->reader = allocate(1, sizeof *self);
    table->read = read_row;
    table->release = release;
    if (!read_entries(table, self) || !add_fields(table, self) || !count_points(table, self)) return false;
    text data = entry_text(self, DATA);
    self->ascii = name_is(data, "ascii");
    table->declares_size = !self->ascii;
    if (!self->ascii) table->place_name = "row";
    if (name_is(data, "binary_compressed"))
        return file_error(table, "this is compressed PCD, so convert it: pcl_convert_pcd_ascii_binary FILE out.pcd 1");
    return self->ascii || name_is(data, "binary") || file_error(table, "PCD has no DATA '%.*s'", TEXT_ARGS(data));
}
