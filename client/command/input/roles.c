#include "input/roles.h"

#include "names.h"

enum { MAX_NAME_BYTES = 64 };

/* As a field's name must be: on one line, and short. */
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

/* In another letter case too, unless that field has a column of its own. */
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
    *plan = (field_plan){column, {.type = table->columns[column].type}, declared != NULL};
    if (declared != NULL) {
        plan->field = *declared;
        memcpy(name, declared->name, strlen(name));
    }
    plan->field.name = name;
}

static bool has_role(const file_scan *scan, size_t column) {
    bool taken = column == scan->id_column;
    for (size_t axis = 0; axis < scan->points.dimension; axis++) taken |= column == scan->points.columns[axis];
    return taken;
}

bool assign_roles(file_scan *scan, const scan_request *request, size_t first) {
    input_table *table = &scan->table;
    bool loading = request->purpose == FOR_LOADING;
    if (request->purpose == FOR_POINTS) return true;
    size_t others = table->column_count - scan->points.dimension;
    if (table->headless && others > MAX_FIELDS) {
        scan->unused_columns = others - (scan->id_column != NO_COLUMN);
        return true;
    }
    size_t capacity = scan->field_count;
    scan->fields =
        grow_array(scan->fields, &capacity, scan->field_count + table->column_count - first, sizeof(field_plan));
    for (size_t column = first; column < table->column_count; column++) {
        text name = znear_client_text_of(table->columns[column].name);
        if (has_role(scan, column)) continue;
        if (loading && first > 0 && scan->id_column == NO_COLUMN && table->options.id == NULL && name_is(name, "id"))
            return row_error(table, column, "this row has an id, but the first has none; --id none numbers them all");
        if (loading && scan->expiry_column == NO_COLUMN && is_expiry_column(table, &request->destination, column))
            scan->expiry_column = column;
        else
            add_field(scan, request, column);
    }
    /* Each row costs as much as there are fields, so a file that keeps adding them is stopped here. */
    return first == 0 || !loading || scan->field_count <= MAX_FIELDS || check_field_names(scan, request);
}

bool check_field_names(file_scan *scan, const scan_request *request) {
    const znear_client_config *config = &request->destination.config;
    size_t total = config->field_count;
    for (size_t i = 0; i < scan->field_count; i++) {
        field_plan *plan = &scan->fields[i];
        plan->is_padding = scan->table.columns[plan->column].name[0] == '\0' && plan->values == 0;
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
