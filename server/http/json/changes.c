/* The translators of writes. JSON has rows, and the protocol has columns. */
#include "http/json/large_integers.h"
#include "http/json/parts.h"

#define ACTION(name) ZNEAR__CHANGE__ACTION__##name

typedef struct row {
    argument id, point, expiry, region, if_at;
    json_t *fields;
} row;

static row read_row(translation *self, json_t *object, argument id) {
    reader *reader = &self->reader;
    row row = {id, take(reader, object, "point"), take(reader, object, "expires_at"), take(reader, object, "region")};
    row.if_at = take(reader, object, "if_at");
    row.fields = as_object(take(reader, object, "fields"));
    return row;
}

/* The path names the only row, or else the body has a list. */
static row *read_rows(translation *self, size_t *count) {
    reader *reader = &self->reader;
    if (self->path_id.value != NULL) {
        row *only = NEW_ARRAY(reader, row, *count = 1);
        *only = read_row(self, self->arguments, self->path_id);
        return only;
    }
    argument list = as_list(given(self, "rows"));
    if (list.value == NULL) REJECT(reader, INVALID, "`rows` is missing");
    row *rows = NEW_ARRAY(reader, row, *count = size_of(list));
    for (size_t i = 0; i < *count; i++) {
        json_t *object = json_array_get(list.value, i);
        if (!json_is_object(object)) REJECT(reader, INVALID, "row %zu is not an object", i);
        rows[i] = read_row(self, object, take(reader, object, "id"));
        refuse_leftovers(reader, object);
    }
    return rows;
}

static znear_type type_of_column(reader *reader, const char *name, const row *rows, size_t count) {
    const int64_t exact = INT64_C(1) << 53;
    bool ints = false, large_ints = false, doubles = false, texts = false;
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_object_get(rows[i].fields, name);
        if (is_large_integer(value))
            REJECT(reader, INVALID, "field '%.64s' takes a number from 2^63 only with an exponent", name);
        if (value != NULL && !json_is_null(value) && !json_is_number(value) && !json_is_string(value))
            REJECT(reader, INVALID, "field '%.64s' takes a number, a text or null", name);
        ints |= json_is_integer(value);
        doubles |= json_is_real(value);
        texts |= json_is_string(value);
        large_ints |= json_integer_value(value) > exact || json_integer_value(value) < -exact;
    }
    if (texts && (ints || doubles)) REJECT(reader, INVALID, "field '%.64s' has both texts and numbers", name);
    if (doubles && large_ints)
        REJECT(reader, INVALID, "field '%.64s' has both fractions and integers too large for a double", name);
    return texts ? ZNEAR_TEXT : doubles ? ZNEAR_DOUBLE : ints ? ZNEAR_INT : ZNEAR_NULL;
}

static Znear__Column *read_column(translation *self, const char *name, const row *rows, size_t count) {
    reader *reader = &self->reader;
    Znear__Column *column = NEW_MESSAGE(self, column);
    column->name = reader_copy(&self->reader, (znear_text){name, strlen(name)});
    znear_type type = type_of_column(reader, name, rows, count);
    if (type == ZNEAR_NULL) return column;
    if (type == ZNEAR_INT) column->ints = NEW_ARRAY(reader, int64_t, column->n_ints = count);
    if (type == ZNEAR_DOUBLE) column->doubles = NEW_ARRAY(reader, double, column->n_doubles = count);
    if (type == ZNEAR_TEXT) column->texts = NEW_ARRAY(reader, ProtobufCBinaryData, column->n_texts = count);
    column->absent.data = NEW_ARRAY(reader, uint8_t, count);
    for (size_t i = 0; i < count; i++) {
        argument cell = {reader, name, json_object_get(rows[i].fields, name)};
        if (cell.value == NULL || json_is_null(cell.value)) {
            column->absent.data[i] = 1;
            column->absent.len = count;
        } else if (type == ZNEAR_INT)
            column->ints[i] = json_integer_value(cell.value);
        else if (type == ZNEAR_DOUBLE)
            column->doubles[i] = as_double(cell);
        else
            column->texts[i] = as_text(cell);
    }
    return column;
}

static void read_columns(translation *self, const row *rows, size_t count, Znear__Change *change) {
    json_t *names = json_object();
    for (size_t i = 0; i < count; i++)
        if (rows[i].fields != NULL) json_object_update_missing(names, rows[i].fields);
    if (json_object_size(names) > ZNEAR_MAX_FIELDS)
        REJECT(&self->reader, LIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
    change->columns = NEW_ARRAY(&self->reader, Znear__Column *, json_object_size(names));
    for (void *each = json_object_iter(names); each != NULL; each = json_object_iter_next(names, each))
        change->columns[change->n_columns++] = read_column(self, json_object_iter_key(each), rows, count);
}

/* A change like the model, with these rows. Either all of them have an id or none has, and so for points, regions and
 * `if_at`. */
static Znear__Change *read_change(translation *self, const Znear__Change *model, const row *rows, size_t count) {
    reader *reader = &self->reader;
    Znear__Change *change = NEW_MESSAGE(self, change);
    *change = *model;
    argument ids = {reader, "id", json_array()}, points = {reader, "point", json_array()};
    argument regions = {reader, "region", json_array()}, positions = {reader, "if_at", json_array()};
    change->expires_at = NEW_ARRAY(reader, int64_t, count);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].id.value != NULL) json_array_append(ids.value, rows[i].id.value);
        if (rows[i].point.value != NULL) json_array_append(points.value, rows[i].point.value);
        if (rows[i].region.value != NULL) json_array_append(regions.value, rows[i].region.value);
        if (rows[i].if_at.value != NULL) json_array_append(positions.value, rows[i].if_at.value);
        if (rows[i].expiry.value != NULL) change->n_expires_at = count;
        change->expires_at[i] = (int64_t)as_count(rows[i].expiry);
    }
    id_lists lists = read_ids(self, ids);
    SET_IDS(change, lists);
    change->points = read_points(self, points);
    if (size_of(positions) > 0) change->if_at = read_points(self, positions);
    change->regions = read_zone_regions(self, regions);
    read_columns(self, rows, count, change);
    return change;
}

static Znear__Change read_conditions(translation *self, Znear__Change__Action action) {
    Znear__Change model = ZNEAR__CHANGE__INIT;
    model.action = action;
    model.ttl_ms = as_count(given(self, "ttl_ms"));
    model.if_absent = as_bool(given(self, "if_absent"));
    model.if_newer = as_text(given(self, "if_newer"));
    model.where = read_filter(self);
    return model;
}

static Znear__Write *begin_write(translation *self, size_t most_changes) {
    Znear__Write *write = self->request.write = NEW_MESSAGE(self, write);
    write->changes = NEW_ARRAY(&self->reader, Znear__Change *, most_changes);
    argument identity = given(self, "if_identity");
    if (identity.value != NULL) write->if_identity = as_id(identity);
    return write;
}

static void add_put(translation *self, Znear__Write *write) {
    size_t count;
    const row *rows = read_rows(self, &count);
    bool new_ids = count > 0 && rows[0].id.value == NULL;
    self->form.new_ids |= new_ids;
    for (size_t i = 0; i < count; i++) {
        if ((self->zones ? rows[i].region : rows[i].point).value == NULL)
            REJECT(&self->reader, INVALID, "row %zu: `%s` is missing", i, self->zones ? "region" : "point");
        if ((rows[i].id.value == NULL) != new_ids)
            REJECT(&self->reader, INVALID, "row %zu: either every row has an id, or none has", i);
    }
    Znear__Change model = read_conditions(self, ACTION(PUT));
    write->changes[write->n_changes++] = read_change(self, &model, rows, count);
}

static bool set_the_same(const row *a, const row *b) {
    bool same = (a->point.value == NULL) == (b->point.value == NULL) &&
                (a->region.value == NULL) == (b->region.value == NULL) &&
                (a->if_at.value == NULL) == (b->if_at.value == NULL) &&
                (a->expiry.value == NULL) == (b->expiry.value == NULL) &&
                json_object_size(a->fields) == json_object_size(b->fields);
    for (void *each = json_object_iter(a->fields); same && each != NULL; each = json_object_iter_next(a->fields, each))
        same = json_object_get(b->fields, json_object_iter_key(each)) != NULL;
    return same;
}

/* A gap in a column would unset its field, so only rows that set the same things can share a change. */
static void add_update(translation *self, Znear__Write *write) {
    size_t count;
    const row *rows = read_rows(self, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].id.value == NULL) REJECT(&self->reader, INVALID, "row %zu: `id` is missing", i);
    Znear__Change model = read_conditions(self, as_bool(given(self, "upsert")) ? ACTION(UPSERT) : ACTION(UPDATE));
    size_t before = write->n_changes;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && set_the_same(&rows[end], &rows[first])) end++;
        write->changes[write->n_changes++] = read_change(self, &model, rows + first, end - first);
    }
    /* Every change repeats the filter, and merely measuring so many copies of a long list would take minutes. */
    if (model.where != NULL)
        self->filter_bytes += protobuf_c_message_get_packed_size(&model.where->base) * (write->n_changes - before);
    if (self->filter_bytes > MAX_FRAME_BYTES)
        REJECT(&self->reader, LIMIT, "the request would make a frame of more than %d bytes", MAX_FRAME_BYTES);
}

static void add_delete(translation *self, Znear__Write *write) {
    Znear__Change *change = NEW_MESSAGE(self, change);
    write->changes[write->n_changes++] = change;
    change->where = read_filter(self);
    argument list = self->path_id.value != NULL ? list_of_one(self->path_id) : given(self, "ids");
    if (list.value != NULL) {
        id_lists ids = read_ids(self, list);
        change->action = ACTION(DELETE);
        SET_IDS(change, ids);
        return;
    }
    const Znear__Regions *regions = change->regions = read_regions(self);
    change->action = ACTION(DELETE_WHERE);
    if ((change->where == NULL || change->where->expression.len == 0) &&
        (regions == NULL || (regions->centres == NULL && regions->lows == NULL && regions->polygons == NULL)))
        REJECT(&self->reader, INVALID, "say what to delete, with `ids`, a region or `where`");
}

/* The most changes of the protocol that these arguments can become: an update may need one for each row. */
static size_t most_changes(const json_t *arguments) {
    return MAX(json_array_size(json_object_get(arguments, "rows")), 1);
}

void translate_put(translation *self) {
    add_put(self, begin_write(self, 1));
}

void translate_update(translation *self) {
    self->form.must_apply = self->path_id.value != NULL;
    add_update(self, begin_write(self, most_changes(self->arguments)));
}

void translate_delete(translation *self) {
    add_delete(self, begin_write(self, 1));
}

static void add_change(translation *self, Znear__Write *write) {
    static const char *const actions[] = {"put", "update", "delete", NULL};
    static void (*const adders[])(translation *, Znear__Write *) = {add_put, add_update, add_delete};
    if (!json_is_object(self->arguments)) REJECT(&self->reader, INVALID, "it is not an object");
    argument action = given(self, "action");
    if (action.value == NULL) REJECT(&self->reader, INVALID, "`action` is missing");
    adders[as_choice(action, actions)](self, write);
    refuse_leftovers(&self->reader, self->arguments);
}

/* Each change has the arguments of the request that would make it alone. */
void translate_write(translation *self) {
    argument changes = as_list(given(self, "changes"));
    if (changes.value == NULL) REJECT(&self->reader, INVALID, "`changes` is missing");
    size_t most = 0;
    for (size_t i = 0; i < size_of(changes); i++) most += most_changes(item_of(changes, i).value);
    Znear__Write *write = begin_write(self, most);
    json_t *outer = self->arguments;
    self->in_change = true;
    for (self->change = 0; self->change < size_of(changes); self->change++) {
        self->arguments = item_of(changes, self->change).value;
        add_change(self, write);
    }
    self->in_change = false;
    self->arguments = outer;
}

/* `fields` selects, as in any search, so the values are under `set`. */
void translate_claim(translation *self) {
    Znear__Claim *claim = self->request.claim = NEW_MESSAGE(self, claim);
    row values = {.expiry = given(self, "expires_at"), .fields = as_object(given(self, "set"))};
    const Znear__Change *change = read_change(self, &(Znear__Change)ZNEAR__CHANGE__INIT, &values, 1);
    claim->query = read_search(self, list_of_one(given(self, "point")));
    claim->n_columns = change->n_columns;
    claim->columns = change->columns;
    claim->ttl_ms = as_count(given(self, "ttl_ms"));
    claim->n_expires_at = change->n_expires_at;
    claim->expires_at = change->expires_at;
}
