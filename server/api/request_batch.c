#include "api/request_batch.h"

#include "api/operations.h"
#include "floats.h"

/* ---- Forming ---- */

static bool is_one_point(const Znear__Points *points) {
    enum { LOW_DIMENSION = 16 };

    size_t size = coordinate_count(points);
    return size == 0 ? points->n_lat == 1 && points->n_lon == 1
                     : size <= LOW_DIMENSION && points->n_lat + points->n_lon == 0 &&
                           (points->dimension == 0 || points->dimension == size);
}

/* Nothing in it would come out differently in a batch. */
static bool is_plain_query(const Znear__Nearest *query) {
    return query->points != NULL && is_one_point(query->points) && query->k <= BATCH_NEIGHBOURS && !query->paged &&
           query->after.len == 0 && query->origin_case == ZNEAR__NEAREST__ORIGIN__NOT_SET &&
           (query->select == NULL || !(query->select->stats || query->select->blocks));
}

/* A row with no id takes the next one only if it is applied, which a batch cannot know beforehand. */
static bool is_one_row(const Znear__Write *write) {
    const Znear__Change *change = write->n_changes == 1 ? write->changes[0] : NULL;
    if (change == NULL || change->action == ZNEAR__CHANGE__ACTION__DELETE_WHERE || change->regions != NULL ||
        change->if_at != NULL)
        return false;
    if (change->points != NULL && !is_one_point(change->points)) return false;
    size_t ids = change->n_ids + change->n_text_ids;
    return ids == 1 || (ids == 0 && change->action != ZNEAR__CHANGE__ACTION__UPSERT && change->points != NULL &&
                        change->where == NULL && change->if_newer.len == 0);
}

size_t batch_limit(const Znear__Request *leader, bool across_shards) {
    if (operation_of(leader->op_case)->batching != BATCHED_QUERIES) return BATCH_WRITES;
    if (!across_shards) return BATCH_QUERIES;
    size_t most_rows = (size_t)BATCH_QUERIES * BATCH_NEIGHBOURS;
    return MIN(most_rows / MAX(leader->nearest->k, 1), BATCH_QUERIES_ACROSS_SHARDS);
}

bool batch_form(request_batch *batch, const Znear__Request *leader, const frame *first, size_t size, size_t most,
                arena *arena) {
    batching batching = operation_of(leader->op_case)->batching;
    bool queries = batching == BATCHED_QUERIES;
    const uint8_t *input = first->body + first->body_size;
    if (size == 0 || most < 2 || batching == NOT_BATCHED ||
        !(queries ? is_plain_query(leader->nearest) : is_one_row(leader->write)) ||
        !template_make(&batch->pattern, first))
        return false;
    size_t placeholders = (size_t)batch->pattern.placeholder_count;
    most = MIN(most, 2 + 2 * size / first->size);
    batch->bindings = ARENA_ARRAY(arena, binding, most * placeholders);
    if (batch->bindings == NULL || !template_match(&batch->pattern, first, batch->bindings)) return false;
    batch->sinks = NULL;
    batch->bytes_behind = 0;
    for (batch->count = 1; batch->count < most; batch->count++) {
        frame next;
        size_t at = batch->bytes_behind;
        if (frame_find(input + at, size - at, TEMPLATE_BYTES, &next) != FRAME_WHOLE ||
            !template_match(&batch->pattern, &next, batch->bindings + batch->count * placeholders))
            break;
        batch->bytes_behind += next.size;
    }
    return batch->count > 1;
}

/* ---- Forming without frames ---- */

enum { POINT_PLACEHOLDERS = 2 };

bool batch_filters_are_alike(const Znear__Filter *a, const Znear__Filter *b) {
    if (a == NULL || b == NULL) return a == b;
    if (a->n_parameters != b->n_parameters ||
        compare_names(text_of_binary(a->expression), text_of_binary(b->expression)) != 0)
        return false;
    for (size_t i = 0; i < a->n_parameters; i++)
        if (a->parameters[i]->value_case != b->parameters[i]->value_case ||
            a->parameters[i]->value_case == ZNEAR__VALUE__VALUE_LIST)
            return false;
    return true;
}

bool batch_begin_queries(request_batch *batch, const Znear__Filter *where, size_t most, arena *arena) {
    request_template *pattern = &batch->pattern;
    size_t count = POINT_PLACEHOLDERS + (where != NULL ? where->n_parameters : 0);
    if (count > TEMPLATE_PLACEHOLDERS) return false;
    pattern->placeholder_count = (int)count;
    pattern->placeholders[0] = (placeholder){PLACEHOLDER_LAT};
    pattern->placeholders[1] = (placeholder){PLACEHOLDER_LON};
    for (int i = POINT_PLACEHOLDERS; i < pattern->placeholder_count; i++)
        pattern->placeholders[i] = (placeholder){PLACEHOLDER_PARAMETER, i - POINT_PLACEHOLDERS};
    batch->count = 0;
    batch->sinks = NULL;
    batch->bindings = ARENA_ARRAY(arena, binding, most * count);
    return batch->bindings != NULL;
}

void batch_add_query(request_batch *batch, const double *lat, const double *lon, const Znear__Filter *where) {
    binding *next = batch->bindings + batch->count++ * (size_t)batch->pattern.placeholder_count;
    *next++ = (binding){(const uint8_t *)lat, sizeof *lat};
    *next++ = (binding){(const uint8_t *)lon, sizeof *lon};
    for (size_t i = 0; where != NULL && i < where->n_parameters; i++) {
        const Znear__Value *value = where->parameters[i];
        *next++ = value->value_case == ZNEAR__VALUE__VALUE_TEXT
                      ? (binding){value->text.data, value->text.len}
                      : (binding){(const uint8_t *)&value->integer, sizeof value->integer}; /* or any other number */
    }
}

/* ---- Gathering the values ---- */

/* One placeholder's bindings, request after request. */
typedef struct binding_series {
    const binding *first; /* NULL if there is no such placeholder */
    size_t stride;
} binding_series;

static binding_series series_of(const request_batch *batch, placeholder_role role, size_t index) {
    int place = template_find(&batch->pattern, role, (int)index);
    return (binding_series){place >= 0 ? batch->bindings + place : NULL, (size_t)batch->pattern.placeholder_count};
}

static const binding *series_at(binding_series values, size_t which) {
    return values.first + which * values.stride;
}

uint64_t batch_request_id(const request_batch *batch, size_t which) {
    binding_series ids = series_of(batch, PLACEHOLDER_REQUEST_ID, 0);
    return ids.first != NULL ? series_at(ids, which)->size : 0;
}

/* These return NULL if there is no such placeholder, or with arena->failed. */

static void *gather_words(const request_batch *batch, arena *arena, binding_series values) {
    uint64_t *words = values.first != NULL ? ARENA_ARRAY(arena, uint64_t, batch->count) : NULL;
    for (size_t i = 0; words != NULL && i < batch->count; i++)
        memcpy(&words[i], series_at(values, i)->bytes, sizeof *words);
    return words;
}

static znear_text text_of_binding(const binding *text) {
    return (znear_text){(const char *)text->bytes, text->size};
}

static const znear_text *gather_texts(const request_batch *batch, arena *arena, binding_series values) {
    znear_text *texts = values.first != NULL ? ARENA_ARRAY(arena, znear_text, batch->count) : NULL;
    for (size_t i = 0; texts != NULL && i < batch->count; i++) texts[i] = text_of_binding(series_at(values, i));
    return texts;
}

static const double *gather_points(const request_batch *batch, const decoder *decoder) {
    size_t dimension = decoder->dimension;
    double *points = dimension > 0 ? ARENA_ARRAY(decoder->arena, double, batch->count *dimension) : NULL;
    binding_series lat = series_of(batch, PLACEHOLDER_LAT, 0), lon = series_of(batch, PLACEHOLDER_LON, 0);
    binding_series coordinates = series_of(batch, PLACEHOLDER_COORDINATES, 0);
    binding_series floats = series_of(batch, PLACEHOLDER_FLOATS, 0);
    bool has_floats = floats.first != NULL && floats.first->size > 0;
    for (size_t i = 0; points != NULL && i < batch->count; i++) {
        if (decoder->geo) {
            memcpy(&points[2 * i], series_at(lat, i)->bytes, sizeof *points);
            memcpy(&points[2 * i + 1], series_at(lon, i)->bytes, sizeof *points);
        } else if (has_floats) {
            doubles_from_floats(&points[i * dimension], series_at(floats, i)->bytes, dimension);
        } else {
            memcpy(&points[i * dimension], series_at(coordinates, i)->bytes, dimension * sizeof *points);
        }
    }
    return points;
}

static void fill_parameter(znear_value *value, const binding *given) {
    if (value->type == ZNEAR_INT) memcpy(&value->integer, given->bytes, sizeof value->integer);
    if (value->type == ZNEAR_UINT) memcpy(&value->unsigned_integer, given->bytes, sizeof value->unsigned_integer);
    if (value->type == ZNEAR_DOUBLE) memcpy(&value->real, given->bytes, sizeof value->real);
    if (value->type == ZNEAR_TEXT) value->text = text_of_binding(given);
}

/* Each request's parameters in turn. Lists and nulls are the same in all. */
static const znear_value *gather_parameters(const request_batch *batch, arena *arena, const znear_filter *first) {
    size_t each = first->parameter_count;
    znear_value *values = ARENA_ARRAY(arena, znear_value, batch->count * each);
    for (size_t index = 0; values != NULL && index < each; index++) {
        binding_series given = series_of(batch, PLACEHOLDER_PARAMETER, index);
        for (size_t i = 0; i < batch->count; i++) {
            values[i * each + index] = first->parameters[index];
            if (given.first != NULL) fill_parameter(&values[i * each + index], series_at(given, i));
        }
    }
    return values;
}

/* The end of the run of requests, from `first` on, that have the same parameters and the same time to live. */
static size_t end_of_run(const request_batch *batch, size_t first) {
    size_t placeholders = (size_t)batch->pattern.placeholder_count;
    const binding *own = batch->bindings + first * placeholders;
    for (size_t end = first + 1; end < batch->count; end++)
        for (size_t place = 0; place < placeholders; place++) {
            placeholder_role role = batch->pattern.placeholders[place].role;
            const binding *other = &batch->bindings[end * placeholders + place];
            if (role != PLACEHOLDER_TTL && role != PLACEHOLDER_PARAMETER) continue;
            if (other->size != own[place].size) return end;
            if (role == PLACEHOLDER_PARAMETER && memcmp(other->bytes, own[place].bytes, other->size) != 0) return end;
        }
    return batch->count;
}

static bool had_room(const decoder *decoder) {
    return !decoder->arena->failed || FAIL_MEMORY(decoder->error);
}

bool batch_widen_query(const request_batch *batch, decoder *decoder, znear_query *query, const double **points) {
    *points = gather_points(batch, decoder);
    query->parameters_per_point = end_of_run(batch, 0) < batch->count;
    if (query->parameters_per_point) query->where.parameters = gather_parameters(batch, decoder->arena, &query->where);
    return had_room(decoder);
}

static Znear__Value parameter_message(Znear__Value first, const znear_value *own) {
    if (own->type == ZNEAR_INT) first.integer = own->integer;
    if (own->type == ZNEAR_UINT) first.unsigned_integer = own->unsigned_integer;
    if (own->type == ZNEAR_DOUBLE) first.real = own->real;
    if (own->type == ZNEAR_TEXT) first.text = binary_of_text(own->text);
    return first;
}

static Znear__Filter *widen_filter(const Znear__Filter *first, const znear_value *values, size_t requests,
                                   arena *arena) {
    size_t each = first->n_parameters, count = requests * each;
    Znear__Filter *filter = arena_copy(arena, first, sizeof *first);
    Znear__Value *messages = ARENA_ARRAY(arena, Znear__Value, count);
    Znear__Value **parameters = ARENA_ARRAY(arena, Znear__Value *, count);
    if (arena->failed) return NULL;
    for (size_t i = 0; i < count; i++) {
        messages[i] = parameter_message(*first->parameters[i % each], &values[i]);
        parameters[i] = &messages[i];
    }
    filter->parameters = parameters;
    filter->n_parameters = count;
    return filter;
}

bool batch_widen_message(const request_batch *batch, decoder *decoder, Znear__Nearest *query,
                         bool *parameters_per_point) {
    znear_query decoded = {0};
    const double *points;
    if (!decode_points(decoder, query->points, &points, &(size_t){0}) ||
        !decode_filter(decoder, query->where, &decoded.where) || !batch_widen_query(batch, decoder, &decoded, &points))
        return false;
    query->points = points_pack(decoder->arena, points, batch->count, decoder->dimension, decoder->geo);
    *parameters_per_point = decoded.parameters_per_point;
    if (decoded.parameters_per_point)
        query->where = widen_filter(query->where, decoded.where.parameters, batch->count, decoder->arena);
    return had_room(decoder);
}

static const znear_column *gather_columns(const request_batch *batch, arena *arena, const znear_change *first) {
    znear_column *columns = ARENA_ARRAY(arena, znear_column, first->column_count);
    for (size_t i = 0; columns != NULL && i < first->column_count; i++) {
        znear_column *column = &columns[i];
        binding_series values = series_of(batch, PLACEHOLDER_COLUMN, i);
        *column = first->columns[i];
        if (column->type == ZNEAR_INT) column->ints = gather_words(batch, arena, values);
        if (column->type == ZNEAR_DOUBLE) column->doubles = gather_words(batch, arena, values);
        if (column->type == ZNEAR_TEXT) column->texts = gather_texts(batch, arena, values);
        uint8_t *absent = column->absent != NULL ? ARENA_ARRAY(arena, uint8_t, batch->count) : NULL;
        if (absent != NULL) column->absent = memset(absent, *column->absent, batch->count);
    }
    return columns;
}

/* A change has one time to live and one set of parameters, so each run of requests that agree in those gets its own. */
bool batch_widen_write(const request_batch *batch, decoder *decoder, mutation *write) {
    arena *arena = decoder->arena;
    znear_change all = write->changes[0];
    if (all.ids.numbers != NULL) all.ids.numbers = gather_words(batch, arena, series_of(batch, PLACEHOLDER_ID, 0));
    if (all.expires_at != NULL) all.expires_at = gather_words(batch, arena, series_of(batch, PLACEHOLDER_EXPIRY, 0));
    all.ids.texts = gather_texts(batch, arena, series_of(batch, PLACEHOLDER_TEXT_ID, 0));
    all.points = gather_points(batch, decoder);
    all.columns = gather_columns(batch, arena, &all);
    const znear_value *parameters = gather_parameters(batch, arena, &all.where);
    binding_series ttls = series_of(batch, PLACEHOLDER_TTL, 0);

    write->changes = ARENA_ARRAY(arena, znear_change, end_of_run(batch, 0) < batch->count ? batch->count : 1);
    write->change_count = 0;
    write->separate_rows = true;
    for (size_t first = 0, end; first < batch->count && !arena->failed; first = end) {
        znear_change *run = &write->changes[write->change_count++];
        end = end_of_run(batch, first);
        change_slice(&all, decoder->dimension, first, end - first, arena, run);
        run->where.parameters = parameters + first * all.where.parameter_count;
        if (ttls.first != NULL) run->ttl_ms = (int64_t)MIN(series_at(ttls, first)->size, (uint64_t)INT64_MAX);
    }
    return had_room(decoder);
}

/* ---- Replying ---- */

static const reply_sink *sink_for(const call *call, size_t query) {
    return call->batch->sinks != NULL ? call->batch->sinks[query] : call->sink;
}

bool batch_reply(call *call, const znear_results *results, row_shape shape) {
    const request_batch *batch = call->batch;
    binding_series ids = series_of(batch, PLACEHOLDER_REQUEST_ID, 0);
    size_t starts[BATCH_QUERIES_ACROSS_SHARDS];
    row_span span = {.query_count = 1};
    for (; span.first_query < batch->count; span.first_query++) {
        size_t query = span.first_query;
        reply_target to = {sink_for(call, query), ids.first != NULL ? series_at(ids, query)->size : 0};
        starts[query] = to.sink->out->size;
        span.first_row += span.row_count;
        span.row_count = results->counts[query];
        if (to.sink->format->write_rows(to, results, span, shape, &call->error)) continue;
        while (query-- > 0) sink_for(call, query)->out->size = starts[query];
        return false;
    }
    return true;
}
