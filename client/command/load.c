/* `znear load`: surveys a file, makes the index if need be, and sends the rows in batches. */
#include "input/survey.h"
#include "values.h"

enum { BATCH_ROWS = 1 << 17, BATCH_TEXT_BYTES = 8 << 20, BATCH_CELLS = 1 << 21 };

/* Rows on their way to the server. */
typedef struct batch {
    const target *target;
    const survey *survey;
    size_t count, capacity, sent;
    double *points;
    uint64_t *ids;
    text *text_ids;
    int64_t *expiry;
    znear_client_column *columns;
    char *text; /* never moves, so that texts can point into it */
    size_t text_size;
} batch;

static batch batch_new(const target *target, const survey *survey) {
    enum { MAX_ROW_TEXT = 65536 };

    size_t rows = MIN(MIN(survey->rows, BATCH_ROWS), BATCH_CELLS / (survey->field_count + 1) + 1);
    batch made = {target,
                  survey,
                  .capacity = rows,
                  .points = allocate(rows * survey->points.dimension, sizeof(double)),
                  .columns = allocate(survey->field_count, sizeof(znear_client_column)),
                  .text = allocate(BATCH_TEXT_BYTES + (survey->field_count + 1) * MAX_ROW_TEXT, 1)};
    if (survey->id_column != NO_COLUMN && survey->text_ids) made.text_ids = allocate(rows, sizeof(text));
    if (survey->id_column != NO_COLUMN && !survey->text_ids) made.ids = allocate(rows, sizeof(uint64_t));
    if (survey->expiry_column != NO_COLUMN) made.expiry = allocate(rows, sizeof(int64_t));
    for (size_t i = 0; i < survey->field_count; i++) {
        const znear_client_field *field = &survey->fields[i].field;
        znear_client_column *column = &made.columns[i];
        *column = (znear_client_column){field->name, .absent = allocate(rows, 1)};
        if (field->type == ZNEAR_CLIENT_INT) column->ints = allocate(rows, sizeof(int64_t));
        if (field->type == ZNEAR_CLIENT_DOUBLE) column->doubles = allocate(rows, sizeof(double));
        if (field->type == ZNEAR_CLIENT_TEXT) column->texts = allocate(rows, sizeof(text));
    }
    return made;
}

static void send_batch(batch *batch) {
    const survey *survey = batch->survey;
    znear_client_change change = {
        .ids = {batch->ids, batch->text_ids, survey->id_column != NO_COLUMN ? batch->count : 0},
        .points = {batch->points, batch->count, survey->points.dimension, survey->points.geo},
        .columns = batch->columns,
        .column_count = survey->field_count,
        .expires_at = batch->expiry,
    };
    size_t done;
    if (znear_client_bulk(batch->target->client, batch->target->name, &change, &done) != ZNEAR_CLIENT_OK)
        fail("stopped after loading the first %zu of %zu rows: %s", batch->sent + done, survey->rows,
             znear_client_error());
    batch->sent += done;
    batch->count = batch->text_size = 0;
}

static text keep_text(batch *batch, text value) {
    if (value.size > UINT16_MAX) fail("%s changed while it was being loaded", batch->survey->points.table->path);
    batch->text_size += value.size;
    return (text){memcpy(batch->text + batch->text_size - value.size, value.bytes, value.size), value.size};
}

static void add_row(void *context, const row *row) {
    batch *batch = context;
    const survey *survey = batch->survey;
    size_t at = batch->count++;
    read_point(&survey->points, row, batch->points + at * survey->points.dimension);
    if (batch->ids != NULL) read_id(row->cells[survey->id_column], &batch->ids[at]);
    if (batch->text_ids != NULL) batch->text_ids[at] = keep_text(batch, row->cells[survey->id_column]);
    if (batch->expiry != NULL) batch->expiry[at] = read_expiry(survey, row);
    for (size_t i = 0; i < survey->field_count; i++) {
        const znear_client_column *column = &batch->columns[i];
        znear_client_value value = read_field(survey->points.table, row, &survey->fields[i]);
        ((uint8_t *)column->absent)[at] = value.type == ZNEAR_CLIENT_NULL;
        if (column->ints != NULL) ((int64_t *)column->ints)[at] = value.integer;
        if (column->doubles != NULL) ((double *)column->doubles)[at] = value.real;
        if (column->texts != NULL) ((text *)column->texts)[at] = keep_text(batch, value.text);
    }
    if (batch->count >= batch->capacity || batch->text_size > BATCH_TEXT_BYTES) send_batch(batch);
}

/* The fields come in the file's order, and then those that only --field names. */
static void create_index(const target *target, const survey *survey, znear_client_config config) {
    znear_client_field *fields = allocate(survey->field_count + config.field_count, sizeof *fields);
    znear_client_config made = config;
    made.fields = fields, made.field_count = 0;
    for (size_t i = 0; i < survey->field_count; i++)
        if (survey->fields[i].field.type != ZNEAR_CLIENT_NULL) fields[made.field_count++] = survey->fields[i].field;
    for (size_t i = 0; i < config.field_count; i++)
        if (config_field(&made, config.fields[i].name) == NULL) fields[made.field_count++] = config.fields[i];
    made.dimension = survey->points.dimension, made.text_ids = survey->text_ids;
    if (survey->points.geo) made.metric = ZNEAR_CLIENT_GEO;
    must(znear_client_create(target->client, target->name, &made, NULL));

    char list[1024] = "";
    for (size_t i = 0, size = 0; i < made.field_count && size < sizeof list; i++)
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s:%s", i == 0 ? "; fields " : " ", fields[i].name,
                                 type_name(fields[i].type));
    note("Created '%s': %s; %s%s.", target->name, describe_space(&made),
         survey->id_column == NO_COLUMN ? "ids count the rows from 0"
         : made.text_ids                ? "text ids"
                                        : "int ids",
         list);
}

/* Options that describe the index must agree with the one that exists. New fields may be declared. */
static znear_client_config merge_options(const arguments *arguments, const target *target,
                                         const znear_client_config *given) {
    znear_client_config config = target->index.config;
    uint64_t present = arguments->present;
    bool differs =
        ((present & (WITH(GEO) | WITH(METRIC))) && (given->metric != config.metric || given->p != config.p)) ||
        ((present & WITH(DIM)) && (target->geo || given->dimension != config.dimension)) ||
        ((present & WITH(IDS)) && given->text_ids != config.text_ids) ||
        ((present & WITH(KIND)) && strcmp(given->kind, config.kind) != 0);
    znear_client_field *fields = allocate(config.field_count + given->field_count, sizeof *fields);
    config.fields = memcpy(fields, config.fields, config.field_count * sizeof *fields);
    for (const znear_client_field *field = given->fields; field != given->fields + given->field_count; field++) {
        const znear_client_field *known = config_field(&config, field->name);
        differs |= known != NULL ? known->type != field->type || field->indexed > known->indexed : field->indexed;
        if (known == NULL) fields[config.field_count++] = *field;
    }
    if (differs)
        fail("'%s' exists, and is not as the options describe; see `znear info %s`", target->name, target->name);
    return config;
}

int run_load(const arguments *arguments) {
    double start = seconds_now();
    znear_client_config config = config_from_options(arguments);
    target target;
    bool exists = find_target(arguments, &target);
    if (exists) config = merge_options(arguments, &target, &config);
    table table = table_open(arguments->words[1]);
    survey survey = survey_table(&table, arguments, &config, exists);
    if (survey.id_column == NO_COLUMN && target.index.points > 0 && !(arguments->present & WITH(APPEND)))
        fail("%s has no ids, and '%s' already has points; --append adds the rows as new ones", table.path, target.name);
    if (!exists) create_index(&target, &survey, config);

    batch batch = batch_new(&target, &survey);
    table.visit(&table, add_row, &batch);
    if (batch.count > 0) send_batch(&batch);
    note("Loaded %zu point%s in %.2f s.", batch.sent, batch.sent == 1 ? "" : "s", seconds_now() - start);
    return 0;
}
