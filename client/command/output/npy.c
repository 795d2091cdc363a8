#include "output/npy.h"

#include <math.h>
#include <wchar.h>

#include "base/column_names.h"
#include "input/staged_rows.h"
#include "output/listing.h"

enum { HEADER_ALIGNMENT = 64, DROP_PAGES_ROWS = 1 << 14 };

#define OWN_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

typedef struct npy_member {
    char *name;
    char kind;    /* u, i, f or U */
    size_t width; /* of text, in characters */
    bool masked;  /* a column of bools follows it; a double that is absent is NaN instead */
} npy_member;

struct npy_writer {
    const target_index *target;
    npy_member *members; /* the id, the fields, and any expiry */
    size_t member_count, field_count, rows;
    spool staged;
};

npy_writer *npy_writer_new(const target_index *target) {
    npy_writer *made = allocate(1, sizeof *made);
    made->target = target;
    return made;
}

/* The fields are those of the first reply, which may be more than the index had a moment earlier. */
static void start(npy_writer *self, const znear_client_reply *first) {
    const znear_client_index *index = &self->target->index;
    self->field_count = first != NULL ? first->column_count : index->config.field_count;
    self->members = allocate(self->field_count + 2, sizeof(npy_member));
    self->members[self->member_count++] = (npy_member){"id", index->config.text_ids ? 'U' : 'u', 1};
    for (size_t i = 0; i < self->field_count; i++) {
        const char *name = first != NULL ? first->columns[i].name : index->config.fields[i].name;
        znear_client_type type = first != NULL ? column_type(&first->columns[i]) : index->config.fields[i].type;
        self->members[self->member_count++] = (npy_member){column_of_field(name, self->target->geo),
                                                           type == ZNEAR_CLIENT_INT      ? 'i'
                                                           : type == ZNEAR_CLIENT_DOUBLE ? 'f'
                                                                                         : 'U',
                                                           1};
    }
    if (index->expiring) self->members[self->member_count++] = (npy_member){EXPIRY_NAME, 'i'};
}

static void stage(npy_writer *self, npy_member *member, cell cell) {
    member->masked |= cell.kind == CELL_ABSENT && member->kind != 'f';
    if (cell.kind == CELL_TEXT) {
        size_t width = 0;
        for (size_t i = 0; i < cell.text.size; i++) width += (cell.text.bytes[i] & 0xc0) != 0x80;
        member->width = MAX(member->width, width);
        if (width > 0 && cell.text.bytes[cell.text.size - 1] == '\0')
            fail("a text in %s ends with a NUL, which .npy cannot hold; use --format json", member->name);
    }
    stage_cell(&self->staged, &cell);
}

static cell cell_of_field(const znear_client_column *column, size_t row) {
    if (column->absent != NULL && column->absent[row]) return (cell){CELL_ABSENT};
    if (column->ints != NULL) return (cell){CELL_INT, .integer = column->ints[row]};
    return column->doubles != NULL ? (cell){CELL_REAL, .real = column->doubles[row]}
                                   : (cell){CELL_TEXT, .text = column->texts[row]};
}

void npy_writer_add(npy_writer *self, const znear_client_reply *reply) {
    if (self->members == NULL) start(self, reply);
    const znear_client_index *index = &self->target->index;
    require_details(self->target, reply, self->field_count, index->expiring);
    size_t dimension = reply->points.dimension;
    for (size_t row = 0; row < reply->count; row++, self->rows++) {
        npy_member *member = self->members;
        stage_point(&self->staged, (staged_head){0}, reply->points.values + row * dimension, dimension);
        stage(self, member++,
              reply->ids != NULL ? (cell){CELL_UINT, .unsigned_integer = reply->ids[row]}
                                 : (cell){CELL_TEXT, .text = reply->text_ids[row]});
        for (size_t i = 0; i < self->field_count; i++) stage(self, member++, cell_of_field(&reply->columns[i], row));
        if (index->expiring) stage(self, member, (cell){CELL_INT, .integer = reply->expires_at[row]});
    }
}

static void describe_member(FILE *header, const char *prefix, const char *name, char kind, size_t size) {
    fprintf(header, "('%s", prefix);
    for (; *name != '\0'; name++) fprintf(header, "%s%c", *name == '\'' || *name == '\\' ? "\\" : "", *name);
    fprintf(header, "', '%c%c%zu'), ", kind == 'b' ? '|' : OWN_ORDER, kind, size);
}

static void describe_members(const npy_writer *self, FILE *header) {
    for (const npy_member *member = self->members; member != self->members + self->member_count; member++) {
        describe_member(header, "", member->name, member->kind, member->kind == 'U' ? member->width : 8);
        if (member->masked) describe_member(header, ABSENT_PREFIX, member->name, 'b', 1);
        if (member != self->members) continue;
        for (size_t axis = 0; self->target->geo && axis < 2; axis++)
            describe_member(header, "", axis_name(axis, true), 'f', 8);
        if (!self->target->geo)
            fprintf(header, "('x', '%cf8', (%zu,)), ", OWN_ORDER, self->target->index.config.dimension);
    }
}

/* Version 1 is the one that every reader knows, and version 3 the one that allows UTF-8. */
static void write_header(const npy_writer *self) {
    char *dict;
    size_t size;
    FILE *header = open_memstream(&dict, &size);
    if (header == NULL) fail("out of memory");
    fputs("{'descr': [", header);
    describe_members(self, header);
    fprintf(header, "], 'fortran_order': False, 'shape': (%zu,), }", self->rows);
    if (fclose(header) != 0) fail("out of memory");
    bool plain = size < UINT16_MAX - HEADER_ALIGNMENT;
    for (size_t i = 0; i < size; i++) plain &= (uint8_t)dict[i] < 0x80;
    size_t length_bytes = plain ? 2 : 4, before = 8 + length_bytes,
           length = roundup(before + size + 1, HEADER_ALIGNMENT) - before;
    printf("\x93NUMPY%c%c", plain ? 1 : 3, 0);
    fwrite(&(uint32_t){htole32((uint32_t)length)}, 1, length_bytes, stdout);
    printf("%-*s\n", (int)length - 1, dict);
    free(dict);
}

static void write_text(text value, size_t width) {
    for (size_t at = 0; width > 0; width--) {
        wchar_t character = 0;
        size_t length = at < value.size ? mbrtowc(&character, value.bytes + at, value.size - at, &(mbstate_t){0}) : 0;
        at += length >= 1 && length <= 4 ? length : 1;
        fwrite_unlocked(&character, sizeof character, 1, stdout);
    }
}

static void write_member(const npy_member *member, cell cell) {
    bool absent = cell.kind == CELL_ABSENT;
    if (absent && member->kind == 'f') cell.real = NAN;
    if (member->kind == 'U')
        write_text(cell.kind == CELL_TEXT ? cell.text : (text){"", 0}, member->width);
    else
        fwrite_unlocked(&cell.unsigned_integer, sizeof cell.unsigned_integer, 1, stdout);
    if (member->masked) putchar_unlocked(absent);
}

void npy_writer_finish(npy_writer *self) {
    if (self->members == NULL) start(self, NULL);
    if (!spool_finish(&self->staged)) fail("%s", spool_error(&self->staged));
    write_header(self);
    size_t dimension = self->target->index.config.dimension;
    double *point = allocate(dimension, sizeof *point);
    const char *at = self->staged.bytes;
    for (size_t row = 0; row < self->rows && !ferror_unlocked(stdout); row++) {
        if (row % DROP_PAGES_ROWS == 0) spool_drop_pages(&self->staged);
        unstage_point(&at, point, dimension);
        write_member(self->members, unstage_cell(&at));
        fwrite_unlocked(point, sizeof *point, dimension, stdout);
        for (size_t i = 1; i < self->member_count; i++) write_member(&self->members[i], unstage_cell(&at));
    }
    free(point);
    spool_release(&self->staged);
}
