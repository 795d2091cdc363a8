#include "input/survey.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "values.h"

enum { MAX_ID_BYTES = 256, MAX_TEXT_BYTES = 65535 };

/* An id, by a hash wide enough to stand for it. */
typedef struct sighting {
    uint64_t hash;
    uint32_t more_hash, place;
} sighting;

typedef struct surveyor {
    survey found;
    bool ids_settled;
    sighting *sightings;
    size_t capacity;
    uint64_t last_id;
    bool ids_rise; /* so none can repeat */
} surveyor;

znear_client_value read_field(const table *table, const row *row, const field_plan *plan) {
    char room[64];
    text cell = row->cells[plan->column];
    znear_client_value value;
    bool numeric = plan->field.type != ZNEAR_CLIENT_TEXT;
    if (!read_value(numeric && table->decimal_commas ? with_decimal_point(cell, room) : cell, plan->field.type, &value))
        table_fail(table, row->place, plan->column, "the field is %s, and cannot take '%.*s'",
                   type_name(plan->field.type), TEXT_ARGS(cell));
    value.text = cell;
    return value;
}

int64_t read_expiry(const survey *survey, const row *row) {
    text cell = row->cells[survey->expiry_column];
    int64_t time = 0;
    /* Seconds taken for milliseconds would expire every point on arrival. */
    if (cell.size > 0 && (!read_int(cell, &time) || (time != 0 && time < INT64_C(100000000000))))
        table_fail(
            survey->points.table, row->place, survey->expiry_column,
            "'%.*s' is not a time in milliseconds since 1970; to load it as a field, add --field expires_at:TYPE",
            TEXT_ARGS(cell));
    return time;
}

static void survey_id(surveyor *self, const row *row) {
    survey *found = &self->found;
    const table *table = found->points.table;
    text id = row->cells[found->id_column];
    if (id.size == 0 || id.size > MAX_ID_BYTES)
        table_fail(table, row->place, found->id_column, "an id has 1 to %d bytes", MAX_ID_BYTES);
    uint64_t number;
    bool integer = read_id(id, &number);
    if (!integer && self->ids_settled && !found->text_ids)
        table_fail(table, row->place, found->id_column, "the index has integer ids, and '%.*s' is not one",
                   TEXT_ARGS(id));
    found->text_ids |= !integer;
    self->ids_rise &= integer && (found->rows == 0 || number > self->last_id);
    self->last_id = number;
    XXH128_hash_t hash = XXH3_128bits(id.bytes, id.size);
    self->sightings = reserve(self->sightings, &self->capacity, found->rows + 1, sizeof(sighting));
    self->sightings[found->rows] = (sighting){hash.low64, (uint32_t)hash.high64, (uint32_t)row->place};
}

static void survey_field(const table *table, const row *row, field_plan *plan) {
    char room[64];
    text cell = row->cells[plan->column];
    if (cell.size > MAX_TEXT_BYTES)
        table_fail(table, row->place, plan->column, "a field has at most %d bytes", MAX_TEXT_BYTES);
    if (plan->field.type == ZNEAR_CLIENT_TEXT) return;
    if (table->decimal_commas) cell = with_decimal_point(cell, room);
    znear_client_type type = plan->declared ? read_field(table, row, plan).type : type_of_text(cell);
    plan->has_large_int |=
        type == ZNEAR_CLIENT_INT && cell.size > 15 && !read_value(cell, ZNEAR_CLIENT_DOUBLE, &(znear_client_value){0});
    plan->field.type = MAX(plan->field.type, type);
    if (plan->field.type != ZNEAR_CLIENT_DOUBLE || !plan->has_large_int) return;
    if (plan->declared)
        table_fail(table, row->place, plan->column, "the column mixes fractions with integers too large for a double");
    plan->field.type = ZNEAR_CLIENT_TEXT;
}

static void survey_row(void *context, const row *row) {
    surveyor *self = context;
    survey *found = &self->found;
    double point[MAX_DIMENSION];
    read_point(&found->points, row, point);
    if (found->id_column != NO_COLUMN) survey_id(self, row);
    if (found->expiry_column != NO_COLUMN) read_expiry(found, row);
    for (size_t i = 0; i < found->field_count; i++) survey_field(found->points.table, row, &found->fields[i]);
    found->rows++;
}

static int compare_sightings(const void *left, const void *right) {
    const sighting *a = left, *b = right;
    if (a->hash != b->hash) return a->hash < b->hash ? -1 : 1;
    if (a->more_hash != b->more_hash) return a->more_hash < b->more_hash ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

/* The later row would silently replace the earlier. */
static void refuse_repeated_ids(const surveyor *self) {
    const survey *found = &self->found;
    if (self->sightings == NULL || self->ids_rise) return;
    qsort(self->sightings, found->rows, sizeof(sighting), compare_sightings);
    const sighting *first = NULL;
    for (const sighting *at = self->sightings + 1; at < self->sightings + found->rows; at++)
        if (at->hash == at[-1].hash && at->more_hash == at[-1].more_hash && (first == NULL || at->place < first->place))
            first = at;
    if (first != NULL)
        table_fail(found->points.table, first->place, found->id_column, "this id is also on line %u", first[-1].place);
}

static bool has_role(const survey *found, size_t column) {
    bool taken = column == found->id_column || column == found->expiry_column;
    for (size_t axis = 0; axis < found->points.dimension; axis++) taken |= column == found->points.columns[axis];
    return taken;
}

static void plan_fields(survey *found, const znear_client_config *config) {
    const table *table = found->points.table;
    found->fields = allocate(table->column_count, sizeof *found->fields);
    for (size_t column = 0; table->names != NULL && column < table->column_count; column++) {
        if (has_role(found, column)) continue;
        const char *name = table->names[column];
        char *made;
        if (*name == '\0' || strcmp(name, "id") == 0) /* Neither can name a field. */
            name = asprintf(&made, "column%zu", column + 1) >= 0 ? made : name;
        const znear_client_field *declared = config_field(config, name);
        for (size_t i = 0; i < found->field_count; i++)
            if (strcmp(found->fields[i].field.name, name) == 0) fail("%s has two columns named %s", table->path, name);
        found->fields[found->field_count++] =
            (field_plan){column, declared != NULL ? *declared : (znear_client_field){name}, declared != NULL};
    }
}

survey survey_table(table *table, const arguments *arguments, const znear_client_config *config, bool exists) {
    const char *id = option_value(arguments, OPTION_ID);
    surveyor self = {.ids_settled = exists || (arguments->present & WITH(IDS)), .ids_rise = true};
    survey *found = &self.found;
    found->points = plan_points(table, arguments, config, exists);
    found->text_ids = config->text_ids;
    found->id_column = id != NULL ? table_require(table, id) : table_find(table, "id");
    found->expiry_column = config_field(config, "expires_at") == NULL ? table_find(table, "expires_at") : NO_COLUMN;
    if (id != NULL && strcmp(table->place_name, "row") == 0)
        misuse("a .npy file has only coordinates, so it takes no --id");
    if (found->id_column == NO_COLUMN && found->text_ids)
        fail("%s has no column named id; name one with --id", table->path);
    plan_fields(found, config);
    table->visit(table, survey_row, &self);
    refuse_repeated_ids(&self);
    free(self.sightings);
    return *found;
}
