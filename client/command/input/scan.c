#include "input/scan.h"

#include <float.h>
#include <math.h>
#include <time.h>

#include "base/column_names.h"
#include "base/index_kind.h"
#include "input/detect.h"
#include "input/seen_ids.h"
#include "input/spellings.h"
#include "input/staged_rows.h"

/* ---- The roles of columns ----
 *
 * Gives each column that is neither a coordinate nor the id its part: the expiry, a field with a name, or none. */

enum { MAX_NAME_BYTES = 64 };

/* Returns a valid field name: cut to MAX_NAME_BYTES, with spaces for control characters. */
static char *tidy_name(const char *name) {
    size_t size = strnlen(name, MAX_NAME_BYTES);
    while (size > 0 && (name[size] & 0xc0) == 0x80) size--;
    char *tidy = copy_text((text){name, size});
    for (char *at = tidy; *at != '\0'; at++)
        if ((uint8_t)*at < ' ' || *at == 0x7f) *at = ' ';
    return tidy;
}

static char *name_field(const input_table *table, size_t column, purpose purpose) {
    const char *name = table->columns[column].name;
    if (*name == '\0') return format_text("column%zu", column + 1);
    if (purpose == FOR_JOINING) return format_text("%s", name);
    name = field_of_column(name);
    return strcmp(name, "id") == 0 ? format_text(SHADOWED_PREFIX "id") : tidy_name(name);
}

static bool has_column(const input_table *table, const char *name) {
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(field_of_column(table->columns[i].name), name) == 0) return true;
    return false;
}

/* The declared field with this name, or one that differs only in letter case and has no column of its own. */
static const znear_client_field *find_declared(const input_table *table, const znear_client_config *config,
                                               const char *name) {
    const znear_client_field *found = config_field(config, name);
    for (size_t i = 0; found == NULL && i < config->field_count; i++)
        if (name_is(znear_client_text_of(name), config->fields[i].name) && !has_column(table, config->fields[i].name))
            found = &config->fields[i];
    return found;
}

static void add_field(file_scan *scan, const scan_request *request, size_t column) {
    const input_table *table = &scan->table;
    char *name = name_field(table, column, request->purpose);
    const znear_client_field *declared =
        request->purpose == FOR_LOADING ? find_declared(table, &request->destination.config, name) : NULL;
    field_plan *plan = &scan->fields[scan->field_count++];
    *plan = (field_plan){column,
                         {.type = table->columns[column].type},
                         declared != NULL,
                         .is_verbatim = request->purpose == FOR_JOINING};
    if (declared != NULL) {
        plan->field = *declared;
        plan->is_stated = config_field(&request->destination.stated, declared->name) != NULL;
        memcpy(name, declared->name, strlen(name));
    }
    plan->field.name = name;
}

/* A cell with a whole point is joined as it is written. */
static bool has_role(const file_scan *scan, size_t column, purpose purpose) {
    bool is_joined_whole = purpose == FOR_JOINING && scan->points.packed.packing != PACKING_NONE;
    return column == scan->id_column || (!is_joined_whole && is_coordinate_column(&scan->points, column));
}

/* After the last row: marks the columns that were only padding, and fails if the index cannot take the rest. */
static bool check_field_names(file_scan *scan, const scan_request *request) {
    const znear_client_config *config = &request->destination.config;
    size_t total = config->field_count;
    for (size_t i = 0; i < scan->field_count; i++) {
        field_plan *plan = &scan->fields[i];
        plan->is_padding = scan->table.columns[plan->column].name[0] == '\0' && plan->values + plan->nulls == 0;
        if (plan->is_padding || request->purpose != FOR_LOADING) continue;
        total += !plan->declared;
        if (total > MAX_FIELDS)
            return file_error(&scan->table, "an index has at most %d fields, and column %s is one too many", MAX_FIELDS,
                              plan->field.name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (!scan->fields[earlier].is_padding && strcmp(scan->fields[earlier].field.name, plan->field.name) == 0)
                return file_error(&scan->table, "columns %zu and %zu are both named %s",
                                  scan->fields[earlier].column + 1, plan->column + 1, plan->field.name);
    }
    return true;
}

/* Whether the column, had the first row had it, might have been among the coordinates. */
static bool is_late_axis(const file_scan *scan, text name) {
    const input_table *table = &scan->table;
    return table->rows_name_columns && table->options.coords == NULL && table->options.dimension == 0 &&
           !scan->points.geo && is_axis_name(name);
}

/* Gives roles to the columns from `first` on. Fails with the table's error. */
static bool assign_roles(file_scan *scan, const scan_request *request, size_t first) {
    input_table *table = &scan->table;
    bool loading = request->purpose == FOR_LOADING;
    if (request->purpose == FOR_POINTS) return true;
    size_t others = table->column_count - (scan->points.packed.packing != PACKING_NONE ? 1 : scan->points.dimension);
    if (table->headless && others > MAX_FIELDS) {
        scan->unused_columns = others - (scan->id_column != NO_COLUMN);
        return true;
    }
    size_t capacity = scan->field_count;
    scan->fields =
        grow_array(scan->fields, &capacity, scan->field_count + table->column_count - first, sizeof(field_plan));
    for (size_t column = first; column < table->column_count; column++) {
        text name = znear_client_text_of(table->columns[column].name);
        if (has_role(scan, column, request->purpose)) continue;
        if (loading && first > 0 && scan->id_column == NO_COLUMN && table->options.id == NULL && name_is(name, "id"))
            return row_error(table, column, "this row has an id, but the first has none; --id none numbers them all");
        if (first > 0 && is_late_axis(scan, name))
            return row_error(table, column, "the first row lacks this axis; name the coordinates with --coords");
        if (loading && scan->expiry_column == NO_COLUMN && is_expiry_column(table, &request->destination, column))
            scan->expiry_column = column;
        else
            add_field(scan, request, column);
    }
    /* Each row costs as much as there are fields, so a file that keeps adding them is stopped here. */
    return first == 0 || !loading || scan->field_count <= MAX_FIELDS || check_field_names(scan, request);
}

/* ---- The state of a scan ---- */

enum { MAX_ID_BYTES = 256 };

static const double MAX_COORDINATE = 1e150;
static const int64_t EARLIEST_EXPIRY = 100000000000; /* Seconds taken for milliseconds would expire every point. */

typedef struct scanner {
    file_scan *found;
    input_table *table;
    const scan_request *request;
    size_t planned_columns;
    double bounds[2]; /* the largest size of the first coordinate, and of the others */
    bool floats;      /* the index rounds coordinates to floats */
    int64_t now;

    seen_ids seen_ids;
    decimal_marks *axis_marks;
    bool has_quoted_coordinate, has_quoted_id, has_written_id;
    bool has_rewritten_coordinate; /* until then none has a comma, so an axis that showed a point has no more to show */

    /* The latest row. Nothing above changes until all of it has been checked. */
    double point[MAX_DIMENSION];
    cell id, expiry;
    const cell *written_id; /* the id's cell if it reads like 12.0, kept in case the ids turn out to be text */
    type_evidence evidence[MAX_COLUMNS];
} scanner;

/* ---- Checking a row ---- */

static bool read_written_coordinate(scanner *self, size_t column, double *value) {
    input_table *table = self->table;
    const cell *cell = &table->cells[column];
    char room[NUMERAL_ROOM], decimal = cell->kind == CELL_TEXT ? '.' : table->options.decimal;
    if (cell->kind == CELL_ABSENT || cell->text.size == 0) return row_error(table, column, "the coordinate is missing");
    if (decimal != ',' && read_double(cell->text, value)) return true;
    if (cell->kind == CELL_TEXT) return row_error(table, column, "'%.*s' is not a number", TEXT_ARGS(cell->text));
    self->has_rewritten_coordinate = true;
    return read_double(plain_numeral(trimmed(cell->text), decimal, room), value) ||
           row_error(table, column, "'%.*s' is not a number%s", TEXT_ARGS(cell->text),
                     decimal_hint(cell->text, decimal));
}

static bool read_packed_coordinates(scanner *self) {
    const point_plan *plan = &self->found->points;
    input_table *table = self->table;
    size_t column = plan->columns[0];
    const cell *cell = &table->cells[column];
    if (cell->kind == CELL_ABSENT) return row_error(table, column, "the point is missing");
    text written = cell_has_text(cell) ? cell->text : znear_client_text_of("a number");
    packed_point packed = read_packed_point(written, self->point, plan->dimension);
    if (packed.packing != plan->packed.packing)
        return row_error(table, column, "'%.*s' is not a %s", TEXT_ARGS(written),
                         plan->packed.packing == PACKING_WKT ? "POINT with coordinates" : "list of numbers");
    if (packed.count != plan->packed.count)
        return row_error(table, column, "this point has %zu numbers, but the first has %zu", packed.count,
                         plan->packed.count);
    if (!plan->geo) return true;
    double longitude = self->point[0];
    self->point[0] = self->point[1];
    self->point[1] = longitude;
    return (!packed.has_own_crs && fabs(self->point[0]) <= 90 && fabs(longitude) <= 180) ||
           row_error(table, column,
                     "'%.*s' is not a longitude and a latitude; if the points are projected, --dim 2 "
                     "loads them as x,y",
                     TEXT_ARGS(written));
}

static bool read_coordinates(scanner *self) {
    const point_plan *plan = &self->found->points;
    if (plan->packed.packing != PACKING_NONE) return read_packed_coordinates(self);
    for (size_t axis = 0; axis < plan->dimension; axis++) {
        const cell *cell = &self->table->cells[plan->columns[axis]];
        if (cell->kind >= CELL_INT)
            self->point[axis] = cell_number(cell);
        else if (!read_written_coordinate(self, plan->columns[axis], &self->point[axis]))
            return false;
    }
    return true;
}

static bool check_point(scanner *self) {
    const point_plan *plan = &self->found->points;
    if (!read_coordinates(self)) return false;
    bool zero = true;
    for (size_t axis = 0; axis < plan->dimension; axis++) {
        const double *value = &self->point[axis], bound = self->bounds[axis > 0];
        if (!(fabs(*value) <= bound))
            return row_error(self->table, plan->columns[axis], "%s %.15g is not within ±%g",
                             !plan->geo  ? "coordinate"
                             : axis == 0 ? "latitude"
                                         : "longitude",
                             *value, bound);
        zero &= self->floats ? (float)*value == 0 : *value == 0;
    }
    return !zero || self->request->destination.config.metric != ZNEAR_CLIENT_COSINE ||
           row_error(self->table, NO_COLUMN, "a zero vector has no cosine distance");
}

/* Leaves a CELL_UINT for whatever an integer id would print as, and else a CELL_TEXT. */
static bool check_id(scanner *self, char room[DIGITS_ROOM]) {
    size_t column = self->found->id_column;
    const cell *given = &self->table->cells[column];
    znear_client_value value = {.text = given->text};
    if (!cell_has_text(given)) value_of_cell(given, ZNEAR_CLIENT_TEXT, 0, room, &value);
    if (given->kind == CELL_REAL && fabs(given->real) < 0x1p53 && given->real == floor(given->real))
        value.text = format_int((int64_t)given->real, room);
    self->id.kind = CELL_UINT;
    self->written_id = NULL;
    if (read_id(value.text, &self->id.unsigned_integer)) return true;
    /* Among words, 1.0 is not 1; but once one such id was seen as a number, all must be, or a repeat would be missed.
     */
    if (given->kind == CELL_UNQUOTED && (!self->found->text_ids || self->has_written_id) &&
        read_id_with_point(value.text, &self->id.unsigned_integer)) {
        self->written_id = given;
        return true;
    }
    self->id = (cell){CELL_TEXT, .text = value.text};
    if (value.text.size == 0) return row_error(self->table, column, "the id is missing");
    if (value.text.size > MAX_ID_BYTES)
        return row_error(self->table, column, "an id has at most %d bytes", MAX_ID_BYTES);
    const destination *destination = &self->request->destination;
    return destination->ids_are_open || destination->config.text_ids ||
           row_error(self->table, column, "the index has integer ids, and '%.*s' is not one", TEXT_ARGS(value.text));
}

static bool check_expiry(scanner *self) {
    size_t column = self->found->expiry_column;
    const cell *given = &self->table->cells[column];
    char room[DIGITS_ROOM];
    znear_client_value time;
    bool read = value_of_cell(given, ZNEAR_CLIENT_INT, self->table->options.decimal, room, &time);
    self->expiry = (cell){CELL_INT, .integer = time.integer};
    if (read && time.type != ZNEAR_CLIENT_DOUBLE && (time.integer == 0 || time.integer >= EARLIEST_EXPIRY)) return true;
    value_of_cell(given, ZNEAR_CLIENT_TEXT, 0, room, &time);
    return row_error(self->table, column,
                     "'%.*s' is not a time in milliseconds since 1970; to load it as a field, add --field %s:TYPE",
                     TEXT_ARGS(time.text), self->table->columns[column].name);
}

/* The id is checked last, since that records it as seen. */
static bool check_row(scanner *self, char id_room[DIGITS_ROOM]) {
    const file_scan *found = self->found;
    input_table *table = self->table;
    if (!check_point(self) || (found->expiry_column != NO_COLUMN && !check_expiry(self))) return false;
    for (size_t i = 0; i < found->field_count; i++)
        if (!field_check(table, &found->fields[i], &self->evidence[i])) return false;
    size_t first;
    return found->id_column == NO_COLUMN ||
           (check_id(self, id_room) &&
            (seen_ids_add(&self->seen_ids, &self->id, table->place, &first) ||
             row_error(table, found->id_column, "this id is also on %s %zu; --id names another column, or none",
                       table->place_name, first)));
}

/* ---- Keeping a row ---- */

static void count_coordinates(scanner *self) {
    const point_plan *plan = &self->found->points;
    for (size_t axis = 0; axis < plan->dimension; axis++) {
        const cell *cell = &self->table->cells[plan->columns[axis]];
        self->has_quoted_coordinate |= cell->kind == CELL_QUOTED;
        if (self->axis_marks[axis].first[MARK_POINT].seen && !self->has_rewritten_coordinate) continue;
        decimal_mark mark = mark_of(trimmed(cell->text));
        /* Degrees never reach 1000, so the mark must be a decimal one. */
        if (plan->geo && mark >= MARK_AMBIGUOUS_POINT) mark = mark == MARK_AMBIGUOUS_POINT ? MARK_POINT : MARK_COMMA;
        sample_cell_keep(&self->axis_marks[axis].first[mark], self->table->place, cell->text);
    }
}

static void keep_row(scanner *self) {
    file_scan *found = self->found;
    const input_table *table = self->table;
    staged_head head = {(uint32_t)(found->rows + found->skipped), (uint32_t)table->place, (uint16_t)found->field_count,
                        found->id_column != NO_COLUMN, found->expiry_column != NO_COLUMN};
    stage_point(&found->staged, head, self->point, found->points.dimension);
    if (table->separator != 0 && found->points.packed.packing == PACKING_NONE) {
        if (table->options.decimal == 0) count_coordinates(self);
        total_watch_add(&found->total, table, self->point, found->points.dimension);
    }
    if (head.has_id) {
        stage_cell(&found->staged, self->written_id != NULL ? self->written_id : &self->id);
        found->text_ids |= self->id.kind == CELL_TEXT;
        found->integer_ids += self->id.kind == CELL_UINT;
        if (self->id.kind == CELL_TEXT) sample_cell_keep(&found->first_text_id, table->place, self->id.text);
        self->has_written_id |= self->written_id != NULL;
        self->has_quoted_id |= table->cells[found->id_column].kind == CELL_QUOTED;
    }
    if (head.has_expiry) {
        stage_cell(&found->staged, &self->expiry);
        found->expired += self->expiry.integer != 0 && self->expiry.integer <= self->now;
    }
    for (size_t i = 0; i < found->field_count; i++) {
        stage_cell(&found->staged, &table->cells[found->fields[i].column]);
        field_add_evidence(table, &found->fields[i], self->evidence[i]);
    }
    found->rows++;
}

/* ---- The whole file ---- */

/* `latest` is what the latest read gave. */
static bool plan_first_columns(scanner *self, read_result latest) {
    file_scan *found = self->found;
    const destination *destination = &self->request->destination;
    bool loading = self->request->purpose == FOR_LOADING;
    if ((loading && !plan_id(self->table, &found->id_column)) ||
        !plan_points(self->table, destination, found->id_column, latest == READ_ROW, &found->points))
        return false;
    if (loading && latest != READ_END && found->id_column == NO_COLUMN && destination->config.text_ids)
        return file_error(self->table, "it has no column named id; name one with --id");
    self->floats = rounds_to_floats(&destination->config, found->points.dimension);
    double bound = self->floats ? FLT_MAX : MAX_COORDINATE;
    self->bounds[0] = found->points.geo ? 90 : bound;
    self->bounds[1] = found->points.geo ? 180 : bound;
    self->axis_marks = allocate(found->points.dimension, sizeof(decimal_marks));
    return true;
}

static bool plan_columns(scanner *self, read_result latest) {
    size_t first = self->planned_columns;
    if (first > 0 && first == self->table->column_count) return true;
    if (first == 0 && !plan_first_columns(self, latest)) return false;
    self->planned_columns = self->table->column_count;
    return assign_roles(self->found, self->request, first);
}

static bool read_rows(scanner *self) {
    file_scan *found = self->found;
    for (read_result result; (result = table_read(self->table)) != READ_END;) {
        char id_room[DIGITS_ROOM];
        bool knows_columns = result == READ_ROW || self->table->separator != 0;
        if (result == READ_ERROR) return false;
        if (knows_columns && !plan_columns(self, result)) {
            if (!self->table->is_undecided) return false;
            self->table->is_undecided = false;
            if (self->table->rows_name_columns) table_forget_columns(self->table);
            result = READ_BAD_ROW;
        }
        if (found->rows + found->skipped == INT32_MAX) return file_error(self->table, "it has too many rows");
        if (found->staged.error != 0) break;
        if (result == READ_ROW && check_row(self, id_room))
            keep_row(self);
        else if (self->request->skip != NULL)
            self->request->skip(self->table->error, ++found->skipped);
        else {
            found->error_is_in_one_row = table_check_size(self->table); /* A wrong header makes good rows look bad. */
            return false;
        }
    }
    if (!spool_finish(&found->staged)) return file_error(self->table, "%s", spool_error(&found->staged));
    if (found->rows == 0 && found->skipped > 0) return file_error(self->table, "every row is bad");
    return self->table->column_count > 0 ? plan_columns(self, READ_END) : file_error(self->table, "it has no rows");
}

static bool check_not_total(file_scan *found) {
    if (found->total.sign != TOTAL_LABELLED) return true;
    found->table.place = found->total.place;
    return row_error(&found->table, NO_COLUMN, "this row is the total of those above it, and no point; remove it");
}

static bool refuse_ambiguous(input_table *table, size_t column, const decimal_marks *own, const decimal_marks *all) {
    const sample_cell *ambiguous = marks_find_ambiguous(own, all, table->separator == ';');
    if (ambiguous == NULL) return true;
    table->place = ambiguous->place;
    return row_error(table, column,
                     "'%s' may be a fraction or thousands; say which with --decimal point or --decimal comma",
                     ambiguous->text);
}

static bool choose_types(scanner *self) {
    file_scan *found = self->found;
    input_table *table = self->table;
    found->quotes_mean_text = table->bare_header && !self->has_quoted_coordinate && table->options.decimal == 0;
    if (self->request->destination.ids_are_open && found->id_column != NO_COLUMN)
        found->text_ids |= table->columns[found->id_column].type == ZNEAR_CLIENT_TEXT ||
                           (found->quotes_mean_text && self->has_quoted_id);

    decimal_marks coordinates = {0};
    for (size_t axis = 0; axis < found->points.dimension; axis++) marks_merge(&coordinates, &self->axis_marks[axis]);
    decimal_marks all = coordinates;
    for (field_plan *plan = found->fields; plan != found->fields + found->field_count; plan++) {
        field_choose_type(plan, &coordinates, found->quotes_mean_text);
        if (plan->field.type == ZNEAR_CLIENT_DOUBLE && plan->forms.differ && find_second_spelling(found, plan))
            plan->field.type = ZNEAR_CLIENT_TEXT;
        if (plan->field.type != ZNEAR_CLIENT_TEXT) marks_merge(&all, &plan->marks);
    }
    for (size_t axis = 0; axis < found->points.dimension; axis++)
        if (!refuse_ambiguous(table, found->points.columns[axis], &self->axis_marks[axis], &all)) return false;
    for (const field_plan *plan = found->fields; plan != found->fields + found->field_count; plan++)
        if (plan->field.type != ZNEAR_CLIENT_TEXT && !refuse_ambiguous(table, plan->column, &plan->marks, &all))
            return false;
    return true;
}

bool scan_file(file_scan *scan, const scan_request *request) {
    *scan = (struct file_scan){.id_column = NO_COLUMN,
                               .expiry_column = NO_COLUMN,
                               .fields = allocate(0, 1),
                               .text_ids = request->destination.config.text_ids};
    scanner *self = allocate(1, sizeof *self);
    self->found = scan;
    self->table = &scan->table;
    self->request = request;
    self->now = (int64_t)time(NULL) * 1000;
    const destination *destination = &request->destination;
    table_options file = request->file;
    file.space = destination->config.metric == ZNEAR_CLIENT_GEO ? SPACE_GEO
                 : destination->space_is_open                   ? SPACE_OPEN
                                                                : SPACE_FLAT;
    file.dimension = destination->config.dimension;
    file.polygons = destination->polygons;
    bool good = open_table(&scan->table, &file) && read_rows(self) && check_not_total(scan) && choose_types(self) &&
                check_field_names(scan, request);
    seen_ids_release(&self->seen_ids);
    free(self->axis_marks);
    free(self);
    return good;
}

void file_scan_release(file_scan *scan) {
    for (size_t i = 0; i < scan->field_count; i++) free((char *)scan->fields[i].field.name);
    free(scan->fields);
    spool_release(&scan->staged);
    table_close(&scan->table);
}
