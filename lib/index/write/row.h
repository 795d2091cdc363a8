/* One row of a validated change: its conditions, and the record that it makes. */
#pragma once

#include "index/write/validate.h"

/* One change, resolved against the fields. */
typedef struct resolved_change {
    znear_view *view;
    const schema *schema;
    const znear_change *change;
    const filter *where;
    int64_t now;
    uint64_t first_id;                 /* for rows without ids */
    int newer;                         /* the change's column that must have grown, or NO_COLUMN */
    bool has_text;                     /* some column of the change is text */
    int16_t targets[ZNEAR_MAX_FIELDS]; /* the field for each of the change's columns; may be NO_COLUMN */
    column_list columns;               /* the targets that are fields */
} resolved_change;

/* Sets all but the view, the schema, the filter and the time. */
INLINE void change_resolve(resolved_change *self, const znear_change *change, uint64_t first_id) {
    const field_list *fields = self->view->fields;
    self->change = change;
    self->first_id = first_id;
    self->newer = NO_COLUMN;
    self->has_text = false;
    self->columns.count = 0;
    for (size_t given = 0; given < change->column_count; given++) {
        int target = field_find(fields, change->columns[given].name);
        self->targets[given] = (int16_t)target;
        if (text_equal(change->columns[given].name, change->if_newer)) self->newer = (int)given;
        if (target == NO_COLUMN) continue;
        self->columns.numbers[self->columns.count++] = (uint8_t)target;
        self->has_text |= field_type(fields, target) == ZNEAR_TEXT;
    }
}

INLINE void outcome_count(znear_outcome *outcome, znear_fate row_status) {
    ++*(row_status == ZNEAR_APPLIED   ? &outcome->applied
        : row_status == ZNEAR_SKIPPED ? &outcome->skipped
                                      : &outcome->missing);
}

INLINE id_key row_id(const resolved_change *self, size_t row) {
    if (!change_lacks_ids(self->change)) return id_key_of(self->schema, self->change->ids, row);
    uint64_t id = self->first_id + row;
    return id_key_of(self->schema, (znear_ids){.numbers = &id}, 0);
}

INLINE cell row_number(const resolved_change *self, size_t given, size_t row) {
    const znear_column *column = &self->change->columns[given];
    if (column->type == ZNEAR_DOUBLE) return cell_of_double(column->doubles[row]);
    return cell_as(field_type(self->view->fields, self->targets[given]), ZNEAR_INT, column->ints[row]);
}

/* `new` has its field's type. `old` may be from before that widened. */
INLINE bool number_is_greater(value new, value old) {
    if (new.type == ZNEAR_INT) return new.cell > old.cell;
    return cell_double(new.cell) > cell_double(cell_as(ZNEAR_DOUBLE, old.type, old.cell));
}

static inline bool row_is_newer(const resolved_change *self, size_t row, point_ref stored) {
    const znear_column *column = &self->change->columns[self->newer];
    if (!column_has(column, row)) return false;
    int target = self->targets[self->newer];
    value old = stored != NULL ? ref_value(view_values(self->view, stored), target) : (value){0};
    if (old.type == ZNEAR_NULL) return true;
    if (old.type == ZNEAR_TEXT) return text_compare(column->texts[row], view_text(self->view, target, &old.cell)) > 0;
    value new = {row_number(self, self->newer, row), .type = (uint8_t)field_type(self->view->fields, target)};
    return number_is_greater(new, old);
}

/* An index of single precision rounds the position, as it would to store it. */
static inline bool row_is_at(const resolved_change *self, size_t row, point_ref stored) {
    const schema *schema = self->schema;
    const double *wanted = self->change->if_at + row * schema->dimension, *held = ref_point(stored, schema->width);
    bool rounds = schema->single && !space_can_widen(view_space(self->view));
    for (int axis = 0; axis < schema->dimension; axis++) {
        double coordinate = schema->single ? ((const single *)held)[axis] : held[axis];
        if (coordinate != (rounds ? (float)wanted[axis] : wanted[axis])) return false;
    }
    return true;
}

/* `stored` is NULL if no live point has the row's id. */
INLINE znear_fate row_check_conditions(const resolved_change *self, size_t row, point_ref stored) {
    if (stored == NULL && !znear_action_inserts(self->change->action)) return ZNEAR_MISSING;
    if (stored != NULL && self->change->if_absent) return ZNEAR_SKIPPED;
    if (self->where->count > 0 && (stored == NULL || !filter_passes(self->where, stored))) return ZNEAR_SKIPPED;
    if (UNLIKELY(self->change->if_at != NULL) && stored != NULL && !row_is_at(self, row, stored)) return ZNEAR_SKIPPED;
    return self->newer == NO_COLUMN || row_is_newer(self, row, stored) ? ZNEAR_APPLIED : ZNEAR_SKIPPED;
}

/* What row_make_record() draws on. */
INLINE arena_cost row_text_cost(const resolved_change *self, size_t row, const id_key *id) {
    arena_cost cost = {.fixed = text_cost(id->text)};
    for (size_t given = 0; self->has_text && given < self->change->column_count; given++) {
        const znear_column *column = &self->change->columns[given];
        if (column->type == ZNEAR_TEXT && column_has(column, row)) cost.fixed += text_cost(column->texts[row]);
    }
    return cost;
}

/* The long texts that a write replaces, to be retired once it is through. */
typedef struct replaced_texts {
    int count;
    cell cells[ZNEAR_MAX_FIELDS];
} replaced_texts;

INLINE void note_replaced(replaced_texts *old_texts, value replaced) {
    if (replaced.type == ZNEAR_TEXT && cell_is_long(replaced.cell))
        old_texts->cells[old_texts->count++] = replaced.cell;
}

INLINE void retire_texts(znear_view *view, const replaced_texts *old_texts) {
    for (int i = 0; i < old_texts->count; i++) cell_retire_text(&view->store->context.arena, old_texts->cells[i]);
}

/* A long text that is as it was keeps its object. */
INLINE cell row_text(const resolved_change *self, int target, znear_text text, value old, replaced_texts *old_texts) {
    if (old.type == ZNEAR_TEXT && cell_is_long(old.cell) && text_equal(cell_text(&old.cell), text)) return old.cell;
    note_replaced(old_texts, old);
    return view_store_text(self->view, target, text);
}

INLINE void row_add_fields(const resolved_change *self, size_t row, point_ref values, record *made,
                           replaced_texts *old_texts) {
    for (size_t given = 0; given < self->change->column_count; given++) {
        const znear_column *column = &self->change->columns[given];
        int target = self->targets[given];
        if (target == NO_COLUMN) continue;
        value new = {.column = (uint8_t)target, .type = (uint8_t)field_type(self->view->fields, target)};
        value old = values != NULL && new.type == ZNEAR_TEXT ? ref_value(values, target) : (value){0};
        if (!column_has(column, row)) {
            note_replaced(old_texts, old);
            new.type = ZNEAR_NULL;
        } else if (new.type == ZNEAR_TEXT) {
            new.cell = row_text(self, target, column->texts[row], old, old_texts);
        } else {
            new.cell = row_number(self, given, row);
            if (new.type == ZNEAR_INT) view_note_int(self->view, target, new.cell);
        }
        if (new.type != ZNEAR_NULL || values != NULL) made->values[made->count++] = new;
    }
}

INLINE void row_add_expiry(const resolved_change *self, size_t row, point_ref stored, record *made) {
    const znear_change *change = self->change;
    if (!change_sets_expiry(change)) return;
    cell time = change->expires_at != NULL ? change->expires_at[row] : self->now + change->ttl_ms;
    if (time != 0 || stored != NULL)
        made->values[made->count++] = (value){time, EXPIRY_COLUMN, time != 0 ? ZNEAR_INT : ZNEAR_NULL};
}

/* A put replaces a point whole, and so does an upsert of one that has expired. */
INLINE void unset_the_rest(point_ref values, record *made, replaced_texts *old_texts) {
    if (page_column_count(ref_page(values)) == 0) return;
    value old[MAX_COLUMNS];
    for (int i = 0, count = ref_read_values(values, old); i < count; i++) {
        if (record_value(made, old[i].column) != NULL) continue;
        made->values[made->count++] = (value){.column = old[i].column};
        note_replaced(old_texts, old[i]);
    }
}

/* Makes the whole record of a new point, or the change to a stored one. A zone's region is left out. */
INLINE void row_make_record(const resolved_change *self, size_t row, const id_key *id, point_ref stored, record *made,
                            replaced_texts *old_texts) {
    const schema *schema = self->schema;
    const znear_change *change = self->change;
    znear_view *view = self->view;
    made->count = old_texts->count = 0;
    made->id = stored != NULL     ? *ref_id(stored, schema->width)
               : schema->text_ids ? view_store_id(view, id)
                                  : id->fingerprint;
    if (change->points != NULL)
        point_pack(schema, change->points + row * schema->dimension, made->point);
    else if (stored != NULL)
        copy_words(made->point, ref_point(stored, schema->width), schema->width);
    point_ref values = view_values(view, stored);
    row_add_fields(self, row, values, made, old_texts);
    row_add_expiry(self, row, stored, made);
    view->count += stored == NULL;
    if (!schema->text_ids) view->next_id = id_after(view->next_id, (uint64_t)made->id);
}
