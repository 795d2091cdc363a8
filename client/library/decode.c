#include "decode.h"

#include "zones.h"

_Static_assert((int)ZNEAR__ERROR__CODE__OUTCOME_UNKNOWN == ZNEAR_CLIENT_OUTCOME_UNKNOWN,
               "statuses are the wire's codes");

static const char *string_of(ProtobufCBinaryData binary) {
    return binary.len > 0 ? (const char *)binary.data : "";
}

static const znear_client_text *decode_texts(const ProtobufCBinaryData *given, size_t count, arena *arena) {
    znear_client_text *texts = count > 0 ? ARENA_ARRAY(arena, znear_client_text, count) : NULL;
    for (size_t i = 0; texts != NULL && i < count; i++)
        texts[i] = (znear_client_text){string_of(given[i]), given[i].len};
    return texts;
}

static bool none_or(size_t length, size_t rows) {
    return length == 0 || length == rows;
}

static bool decode_column(const Znear__Column *given, size_t rows, arena *arena, znear_client_column *column) {
    *column = (znear_client_column){string_of(given->name), given->ints, given->doubles,
                                    decode_texts(given->texts, given->n_texts, arena),
                                    given->absent.len > 0 ? given->absent.data : NULL};
    return none_or(given->n_ints, rows) && none_or(given->n_doubles, rows) && none_or(given->n_texts, rows) &&
           given->n_ints + given->n_doubles + given->n_texts == rows && none_or(given->absent.len, rows);
}

/* Rows are `grouped` by query, except those of events. */
static bool decode_rows(const Znear__Rows *rows, bool grouped, arena *arena, znear_client_reply *reply) {
    size_t count = rows->n_ids + rows->n_text_ids, counted = 0;
    for (size_t i = 0; i < rows->n_counts; i++) counted += rows->counts[i];
    bool totals = grouped && count == 0 &&
                  (counted > 0 || (rows->n_columns == 1 && rows->columns[0]->n_ints + rows->columns[0]->n_doubles > 0));
    point_list points;
    bool valid = points_unpack(arena, rows->points, &points) && none_or(points.count, count) &&
                 none_or(rows->n_ids, count) && none_or(rows->n_distances, count) &&
                 none_or(rows->n_expires_at, count) && (totals || !grouped || counted == count) &&
                 none_or(rows->n_sources + rows->n_text_sources, rows->n_counts) &&
                 none_or(rows->n_sources, rows->n_counts);

    znear_client_column *columns =
        rows->n_columns > 0 ? ARENA_ARRAY(arena, znear_client_column, rows->n_columns) : NULL;
    for (size_t i = 0; columns != NULL && i < rows->n_columns; i++)
        valid &= decode_column(rows->columns[i], totals ? rows->n_counts : count, arena, &columns[i]);
    valid &= decode_row_regions(rows->regions, count, arena, &reply->regions);
    reply->count = count;
    reply->ids = rows->ids;
    reply->text_ids = decode_texts(rows->text_ids, rows->n_text_ids, arena);
    reply->distances = rows->distances;
    reply->expires_at = rows->expires_at;
    reply->points = (znear_client_points){points.values, points.count, points.dimension, points.geo};
    reply->columns = columns;
    reply->column_count = rows->n_columns;
    reply->counts = rows->counts;
    reply->first_query = rows->first_query;
    reply->query_count = rows->n_counts;
    reply->sources = (znear_client_ids){rows->sources, decode_texts(rows->text_sources, rows->n_text_sources, arena),
                                        rows->n_sources + rows->n_text_sources};
    reply->after = rows->after.len > 0 ? string_of(rows->after) : NULL;
    reply->blocks_examined = rows->blocks_examined;
    reply->points_examined = rows->points_examined;
    reply->exact_path = rows->exact_path;
    reply->guarantee = (znear_client_guarantee)rows->guarantee;
    reply->bound = rows->bound;
    return valid;
}

static bool decode_events(const Znear__Events *events, arena *arena, znear_client_reply *reply) {
    if (events->rows != NULL && !decode_rows(events->rows, false, arena, reply)) return false;
    size_t count = reply->count;
    bool valid = events->n_kinds == count && none_or(events->n_causes, count) && none_or(events->n_zones, count) &&
                 none_or(events->n_text_zones, count);
    for (size_t i = 0; i < events->n_kinds; i++) valid &= (unsigned)events->kinds[i] <= ZNEAR_CLIENT_MOVE;
    for (size_t i = 0; i < events->n_causes; i++) valid &= (unsigned)events->causes[i] <= ZNEAR_CLIENT_DISPLACED;
    return valid;
}

static bool decode_index(const Znear__Index *given, arena *arena, znear_client_index *index) {
    const Znear__Config *config = given->config;
    znear_client_field *fields = config != NULL ? ARENA_ARRAY(arena, znear_client_field, config->n_fields) : NULL;
    if (fields == NULL) return false;
    for (size_t i = 0; i < config->n_fields; i++) {
        const Znear__Field *field = config->fields[i];
        fields[i] = (znear_client_field){string_of(field->name), (znear_client_type)field->type, field->indexed};
    }
    *index =
        (znear_client_index){.name = string_of(given->name),
                             .config = {config->dimension, (znear_client_metric)config->metric, config->p,
                                        string_of(config->kind), config->text_ids, fields, config->n_fields,
                                        .precision = (znear_client_precision)config->precision, .zones = config->zones},
                             .points = given->points,
                             .bytes = given->bytes,
                             .expiring = given->expiring,
                             .method = string_of(given->method),
                             .factor = given->factor,
                             .recall = given->recall,
                             .pending = given->pending,
                             .rebuilding = given->rebuilding,
                             .trainings = given->trainings,
                             .coordinate_bytes = given->coordinate_bytes,
                             .recall_asked = given->recall_asked,
                             .audited = given->audited};
    const Znear__Tuning *tuning = config->tuning;
    if (tuning != NULL)
        index->config.tuning = (znear_client_tuning){tuning->eps, tuning->facets, tuning->trees,
                                                     (znear_client_variant)tuning->variant, tuning->recall};
    const Znear__PolytopeInfo *polytope = given->polytope;
    if (polytope != NULL)
        index->polytope = (znear_client_polytope_info){polytope->halfspaces, polytope->eps, polytope->facets,
                                                       polytope->depth, polytope->leaves};
    return true;
}

static bool decode_indexes(const Znear__Indexes *given, arena *arena, znear_client_reply *reply) {
    znear_client_index *indexes = ARENA_ARRAY(arena, znear_client_index, given->n_indexes);
    for (size_t i = 0; indexes != NULL && i < given->n_indexes; i++)
        if (!decode_index(given->indexes[i], arena, &indexes[i])) return false;
    reply->indexes = indexes;
    reply->index_count = given->n_indexes;
    return true;
}

static bool decode_result(const Znear__Reply *given, arena *arena, znear_client_reply *reply) {
    const Znear__Written *written = given->written;
    switch (given->result_case) {
    case ZNEAR__REPLY__RESULT_ROWS: return decode_rows(given->rows, true, arena, reply);
    case ZNEAR__REPLY__RESULT_EVENTS: return decode_events(given->events, arena, reply);
    case ZNEAR__REPLY__RESULT_INDEXES: return decode_indexes(given->indexes, arena, reply);
    case ZNEAR__REPLY__RESULT_DATA:
        reply->data = (znear_client_text){string_of(given->data), given->data.len};
        return true;
    case ZNEAR__REPLY__RESULT_MEMBERSHIP:
        reply->count = given->membership->inside.len;
        reply->inside = given->membership->inside.data;
        return true;
    case ZNEAR__REPLY__RESULT_EXITS:
        reply->count = given->exits->n_distances;
        reply->distances = given->exits->distances;
        reply->halfspaces = given->exits->halfspaces;
        return given->exits->n_halfspaces == reply->count;
    case ZNEAR__REPLY__RESULT_WRITTEN:
        reply->applied = written->applied;
        reply->first_id = written->first_id;
        reply->skipped_rows = written->skipped_rows;
        reply->skipped = written->n_skipped_rows;
        reply->missing_rows = written->missing_rows;
        reply->missing = written->n_missing_rows;
        return true;
    default: return given->result_case != ZNEAR__REPLY__RESULT__NOT_SET;
    }
}

status reply_decode(const frame *frame, decoded_reply *held, bool *malformed) {
    const Znear__Reply *given = frame_unpack(frame, &znear__reply__descriptor, &held->arena);
    held->reply = (znear_client_reply){.request = frame_id(frame)};
    held->more = given != NULL && given->more;
    held->events = given != NULL && given->result_case == ZNEAR__REPLY__RESULT_EVENTS ? given->events : NULL;
    held->arena.budget = SIZE_MAX;
    *malformed = given == NULL || !decode_result(given, &held->arena, &held->reply) || held->arena.failed;
    if (*malformed) {
        held->reply = (znear_client_reply){.request = frame_id(frame)};
        return held->arena.failed ? FAIL_MEMORY()
                                  : FAIL(UNSUPPORTED, "the server's reply makes no sense; is it a zneard?");
    }
    held->not_ready = given->result_case == ZNEAR__REPLY__RESULT_ERROR && given->error->not_ready;
    if (given->result_case != ZNEAR__REPLY__RESULT_ERROR) return ZNEAR_CLIENT_OK;
    set_client_error("%s", string_of(given->error->message));
    int code = given->error->code;
    return code >= ZNEAR_CLIENT_INVALID && code <= ZNEAR_CLIENT_OUTCOME_UNKNOWN ? (status)code
                                                                                : ZNEAR_CLIENT_UNSUPPORTED;
}
