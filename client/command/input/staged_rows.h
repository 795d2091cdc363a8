/* Rows that have been checked, as they wait in a spool for the types of their columns to be chosen.
 *
 * A row is its head, its coordinates, and then a cell for the id, the expiry and each field that the file had by then.
 */
#pragma once

#include "base/spool.h"
#include "input/table.h"

typedef struct staged_head {
    uint32_t number; /* of the row in the file, from 0 */
    uint32_t place;
    uint16_t field_count;
    bool has_id, has_expiry;
    bool narrow; /* the coordinates are stored as floats, which hold them exactly */
} staged_head;

static inline void stage_point(spool *spool, staged_head head, const double *point, size_t dimension) {
    head.narrow = true;
    for (size_t axis = 0; axis < dimension; axis++) head.narrow &= (float)point[axis] == point[axis];
    char *room = spool_extend(spool, sizeof head + dimension * (head.narrow ? sizeof(float) : sizeof(double)));
    room = mempcpy(room, &head, sizeof head);
    if (!head.narrow) memcpy(room, point, dimension * sizeof(double));
    for (size_t axis = 0; head.narrow && axis < dimension; axis++)
        room = mempcpy(room, &(float){(float)point[axis]}, sizeof(float));
}

/* Each of these moves *at past what it reads. */
static inline staged_head unstage_point(const char **at, double *point, size_t dimension) {
    staged_head head;
    memcpy(&head, *at, sizeof head);
    const char *stored = *at + sizeof head;
    if (!head.narrow) memcpy(point, stored, dimension * sizeof(double));
    for (size_t axis = 0; head.narrow && axis < dimension; axis++) {
        float narrow;
        memcpy(&narrow, stored + axis * sizeof narrow, sizeof narrow);
        point[axis] = narrow;
    }
    *at = stored + dimension * (head.narrow ? sizeof(float) : sizeof(double));
    return head;
}

/* A text has at most 65,535 bytes. */
static inline void stage_cell(spool *spool, const cell *cell) {
    *spool_extend(spool, 1) = (char)cell->kind;
    if (cell_has_text(cell)) {
        spool_write(spool, &(uint16_t){(uint16_t)cell->text.size}, sizeof(uint16_t));
        spool_write(spool, cell->text.bytes, cell->text.size);
    } else if (cell->kind != CELL_ABSENT) {
        spool_write(spool, &cell->unsigned_integer, sizeof cell->unsigned_integer);
    }
}

/* The cell's text, if any, points into the spool. */
static inline cell unstage_cell(const char **at) {
    cell cell = {(cell_kind)(uint8_t)(*at)[0]};
    ++*at;
    if (cell_has_text(&cell)) {
        uint16_t size;
        memcpy(&size, *at, sizeof size);
        cell.text = (text){*at + sizeof size, size};
        *at += sizeof size + size;
    } else if (cell.kind != CELL_ABSENT) {
        memcpy(&cell.unsigned_integer, *at, sizeof cell.unsigned_integer);
        *at += sizeof cell.unsigned_integer;
    }
    return cell;
}
