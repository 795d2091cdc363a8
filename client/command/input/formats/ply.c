/* PLY: a header that lists elements and their properties, then the elements, as text or binary. The vertices are the
 * rows. Faces and other elements are read too, since only their end shows that the header fits the data. */
#include "base/column_names.h"
#include "base/values.h"
#include "input/formats/readers.h"
#include "input/formats/scalar.h"

enum { MAX_WORDS = 5, MAX_PROPERTIES = 2 * MAX_COLUMNS };

typedef struct property {
    scalar_type type;
    scalar_type length_type; /* with a size of 0 unless the property is a list */
} property;

typedef struct element {
    uint64_t count;
    size_t first_property, property_count;
} element;

typedef struct ply_reader {
    bool has_format, ascii, big_endian;
    element *elements;
    size_t element_count, element_capacity;
    property *properties;
    size_t property_count, property_capacity;
    size_t vertices; /* the number of their element, or SIZE_MAX before it */
    bool wraps;      /* the first vertex took several lines, as RealSense cameras write them, so the others may */
    uint64_t rows;
} ply_reader;

/* ---- The header ---- */

static bool read_type(const ply_reader *self, text name, scalar_type *type) {
    static const struct {
        const char *old_name, *name;
        scalar_type type;
    } types[] = {{"char", "int8", {'i', 1}},     {"uchar", "uint8", {'u', 1}},   {"short", "int16", {'i', 2}},
                 {"ushort", "uint16", {'u', 2}}, {"int", "int32", {'i', 4}},     {"uint", "uint32", {'u', 4}},
                 {"int64", "int64", {'i', 8}},   {"uint64", "uint64", {'u', 8}}, {"float", "float32", {'f', 4}},
                 {"double", "float64", {'f', 8}}};

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (name_is(name, types[i].old_name) || name_is(name, types[i].name)) {
            *type = types[i].type;
            type->big_endian = self->big_endian;
            return true;
        }
    return false;
}

static bool take_format(ply_reader *self, text name) {
    self->ascii = name_is(name, "ascii");
    self->big_endian = name_is(name, "binary_big_endian");
    return self->has_format = self->ascii || self->big_endian || name_is(name, "binary_little_endian");
}

static bool take_element(ply_reader *self, text name, text count) {
    if (self->vertices == SIZE_MAX && name_is(name, "vertex")) self->vertices = self->element_count;
    self->elements = grow_array(self->elements, &self->element_capacity, self->element_count + 1, sizeof(element));
    element *added = &self->elements[self->element_count++];
    *added = (element){.first_property = self->property_count};
    /* A writer that fills the count in afterwards pads it with zeros. */
    while (count.size > 1 && count.bytes[0] == '0') {
        count.bytes++;
        count.size--;
    }
    return self->has_format && read_id(count, &added->count);
}

static bool take_property(input_table *table, const text *words) {
    ply_reader *self = table->reader;
    property added = {0};
    bool is_list = name_is(words[1], "list");
    text name = words[is_list ? 4 : 2];
    if (self->element_count == 0 || self->property_count == MAX_PROPERTIES || name.size == 0 || !is_utf8(name) ||
        !read_type(self, words[is_list ? 3 : 1], &added.type) ||
        (is_list && (!read_type(self, words[2], &added.length_type) || added.length_type.kind == 'f')))
        return false;
    self->properties = grow_array(self->properties, &self->property_capacity, self->property_count + 1, sizeof added);
    self->properties[self->property_count++] = added;
    self->elements[self->element_count - 1].property_count++;
    bool is_of_vertex = self->vertices == self->element_count - 1;
    if (is_of_vertex && is_list) note("%s: the list %.*s is left out.", table->name, TEXT_ARGS(name));
    return !is_of_vertex || is_list || table_add_column(table, name, scalar_field_type(added.type));
}

static bool read_header(input_table *table) {
    ply_reader *self = table->reader;
    text line;
    source_line(&table->source, &line);
    while (source_line(&table->source, &line)) {
        table->place = table->source.lines;
        text words[MAX_WORDS], rest = line;
        for (size_t i = 0; i < MAX_WORDS; i++) words[i] = take_word(&rest);
        if (name_is(words[0], "end_header"))
            return table->column_count > 0 || file_error(table, "its PLY header lists no vertices");
        bool understood = name_is(words[0], "format")    ? !self->has_format && take_format(self, words[1])
                          : name_is(words[0], "element") ? take_element(self, words[1], words[2])
                          : name_is(words[0], "property")
                              ? take_property(table, words)
                              : words[0].size == 0 || name_is(words[0], "comment") || name_is(words[0], "obj_info");
        if (!understood) return row_error(table, NO_COLUMN, "'%.*s' does not belong in a PLY header", TEXT_ARGS(line));
    }
    return file_error(table, "its PLY header has no end_header");
}

/* ---- Elements. Each reader fills `cells` with the properties that are no lists, unless it is NULL. ---- */

static read_result read_binary(input_table *table, const element *element, cell *cells) {
    const property *each = ((ply_reader *)table->reader)->properties + element->first_property;
    for (size_t i = 0; i < element->property_count; i++, each++) {
        bool is_list = each->length_type.size > 0;
        scalar_type type = is_list ? each->length_type : each->type;
        const char *bytes = source_take(&table->source, type.size);
        if (bytes == NULL) return table_cut_short(table);
        cell value = scalar_read(type, bytes);
        if (!is_list && cells != NULL) *cells++ = value;
        if (is_list && (value.unsigned_integer > MAX_ROW_BYTES / 8 ||
                        !source_take(&table->source, value.unsigned_integer * each->type.size)))
            return table_cut_short(table);
    }
    return READ_ROW;
}

static text take_value(input_table *table, text *line) {
    ply_reader *self = table->reader;
    text word = take_word(line);
    if (word.size > 0 || (self->rows > 1 && !self->wraps) || !source_filled_line(&table->source, line)) return word;
    self->wraps = true;
    return take_word(line);
}

/* Where vertices take several lines, a bad one hides where the next starts. */
static read_result bad_vertex(const ply_reader *self) {
    return self->wraps ? READ_ERROR : READ_BAD_ROW;
}

static read_result read_ascii(input_table *table, const element *element, cell *cells) {
    const ply_reader *self = table->reader;
    text line;
    if (!source_filled_line(&table->source, &line)) return table_cut_short(table);
    table->place = table->source.lines;
    if (cells == NULL) return READ_ROW;
    const property *each = self->properties + element->first_property;
    bool complete = true;
    for (size_t i = 0, column = 0; i < element->property_count && complete; i++, each++) {
        text word = take_value(table, &line);
        uint64_t length = 0;
        complete = each->length_type.size > 0 ? read_id(word, &length) : word.size > 0;
        for (; complete && length > 0; length--) complete = take_value(table, &line).size > 0;
        if (!complete || each->length_type.size > 0) continue;
        if (!scalar_parse(each->type, word, &cells[column])) {
            row_error(table, column, "'%.*s' is not a number", TEXT_ARGS(word));
            return bad_vertex(self);
        }
        column++;
    }
    if (complete && trimmed(line).size == 0) return READ_ROW;
    row_error(table, NO_COLUMN, "this vertex has %s values than the header lists",
              complete && !self->wraps ? "more" : "fewer");
    return bad_vertex(self);
}

static read_result read_element(input_table *table, const element *element, cell *cells) {
    return (((ply_reader *)table->reader)->ascii ? read_ascii : read_binary)(table, element, cells);
}

static bool skip_elements(input_table *table, size_t first, size_t end) {
    const ply_reader *self = table->reader;
    for (const element *each = self->elements + first; each != self->elements + end; each++)
        for (uint64_t left = each->count; left > 0 && each->property_count > 0; left--)
            if (read_element(table, each, NULL) != READ_ROW) return false;
    return true;
}

static read_result read_to_end(input_table *table) {
    const ply_reader *self = table->reader;
    if (!skip_elements(table, self->vertices + 1, self->element_count)) return READ_ERROR;
    const char *rows = self->element_count == 1 ? "vertices" : "vertices or other elements";
    return (self->ascii ? table_expect_last_line : table_expect_last_byte)(table, rows);
}

static read_result read_row(input_table *table) {
    ply_reader *self = table->reader;
    const element *vertices = &self->elements[self->vertices];
    if (self->rows == vertices->count) return read_to_end(table);
    if (!self->ascii) table->place = self->rows;
    self->rows++;
    return read_element(table, vertices, table->cells);
}

static void release(void *reader) {
    ply_reader *self = reader;
    free(self->elements);
    free(self->properties);
}

bool ply_open(input_table *table) {
    ply_reader *self = table->reader = allocate(1, sizeof *self);
    table->read = read_row;
    table->release = release;
    self->vertices = SIZE_MAX;
    if (!read_header(table)) return false;
    table->declares_size = !self->ascii;
    if (!self->ascii) {
        table->place_name = "row";
        table->place = 0;
    }
    return skip_elements(table, 0, self->vertices);
}
