#include "api/reply.h"

#include <stdio.h>

#define RESULT(name) ZNEAR__REPLY__RESULT_##name

bool reply_message(reply_target to, Znear__Reply *reply, error *error) {
    reply->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&znear__reply__descriptor);
    reply->id = to.id;
    reply->more = to.more;
    return to.sink->format->write_message(to, reply, error);
}

/* For a reply that the limits on requests keep far below the largest size. */
static void send_reply(reply_target to, Znear__Reply *reply) {
    error unused;
    reply_message(to, reply, &unused);
}

static void send_error(reply_target to, const error *error, Znear__Error wire) {
    wire.code = error->code;
    wire.not_ready = error->not_ready;
    wire.message = binary_of_string(error->message);
    send_reply(to, &(Znear__Reply){.result_case = RESULT(ERROR), .error = &wire});
}

void reply_error(reply_target to, const error *error) {
    send_error(to, error, (Znear__Error)ZNEAR__ERROR__INIT);
}

void reply_done(reply_target to) {
    send_reply(to, &(Znear__Reply){.result_case = RESULT(DONE), .done = &(Znear__Empty)ZNEAR__EMPTY__INIT});
}

void reply_data(reply_target to, const bytes *data) {
    send_reply(to, &(Znear__Reply){.result_case = RESULT(DATA), .data = binary_of(data->data, data->size)});
}

void reply_membership(reply_target to, const uint8_t *inside, size_t count) {
    Znear__Membership membership = ZNEAR__MEMBERSHIP__INIT;
    membership.inside = binary_of(inside, count);
    send_reply(to, &(Znear__Reply){.result_case = RESULT(MEMBERSHIP), .membership = &membership});
}

void reply_exits(reply_target to, const double *distances, const uint32_t *halfspaces, size_t count) {
    Znear__Exits exits = ZNEAR__EXITS__INIT;
    exits.n_distances = exits.n_halfspaces = count;
    exits.distances = (double *)distances;
    exits.halfspaces = (uint32_t *)halfspaces;
    send_reply(to, &(Znear__Reply){.result_case = RESULT(EXITS), .exits = &exits});
}

void reply_welcome(reply_target to, bool durable, bool read_only) {
    enum { MOST_KINDS = 16 };

    char kinds[MOST_KINDS][32];
    ProtobufCBinaryData features[MOST_KINDS + 5] = {binary_of_string(durable ? "durable" : "memory-only"),
                                                    binary_of_string("polytopes"), binary_of_string("zones"),
                                                    binary_of_string("rename")};
    size_t count = 4;
    for (size_t i = 0; i < MOST_KINDS && znear_kind_name(i) != NULL; i++) {
        snprintf(kinds[i], sizeof kinds[i], "kind:%s", znear_kind_name(i));
        features[count++] = binary_of_string(kinds[i]);
    }
    if (read_only) features[count++] = binary_of_string("read-only");
    Znear__Welcome welcome = ZNEAR__WELCOME__INIT;
    welcome.protocol = PROTOCOL_VERSION;
    welcome.version = binary_of_string(znear_version());
    welcome.features = features;
    welcome.n_features = count;
    welcome.max_frame_bytes = MAX_FRAME_BYTES;
    welcome.max_rows = MAX_ROWS;
    send_reply(to, &(Znear__Reply){.result_case = RESULT(WELCOME), .welcome = &welcome});
}

static uint32_t *rows_with_status(const job *job, uint8_t fate, size_t count, arena *arena) {
    uint32_t *rows = count > 0 ? ARENA_ARRAY(arena, uint32_t, count) : NULL;
    for (uint32_t row = 0, found = 0; rows != NULL && found < count; row++)
        if (job->outcome.fates[row] == fate) rows[found++] = row;
    return rows;
}

static const error no_memory = {CODE(NO_MEMORY), NO_MEMORY_MESSAGE};

const error *job_row_error(const job *job, size_t row) {
    if (job->row_errors != NULL && job->row_errors[row].code != CODE(UNSPECIFIED)) return &job->row_errors[row];
    return !job->refused ? NULL : job->error != NULL ? job->error : &no_memory;
}

/* Answers the run of requests from `first` on whose rows were simply applied, if the sink has a fast way. Returns how
 * many it answered. */
static size_t reply_applied_run(const reply_sink *sink, const job *job, size_t first) {
    if (job->gives_ids || sink->format->write_applied == NULL) return 0;
    size_t end = first;
    while (end < job->rows && job_row_error(job, end) == NULL && job->outcome.fates[end] == ZNEAR_APPLIED) end++;
    if (end > first) sink->format->write_applied(sink, job->request_ids + first, end - first);
    return end - first;
}

static void reply_separate_rows(const reply_sink *sink, const job *job) {
    uint64_t next_id = job->outcome.first_id;
    for (size_t row = 0; row < job->rows; row++) {
        row += reply_applied_run(sink, job, row);
        if (row == job->rows) break;
        reply_target to = {.sink = sink, .id = job->request_ids[row]};
        const error *refusal = job_row_error(job, row);
        if (refusal != NULL) {
            reply_error(to, refusal);
            continue;
        }
        uint8_t fate = job->outcome.fates[row];
        uint64_t own_id = job->gives_ids ? next_id++ : 0;
        Znear__Written written = ZNEAR__WRITTEN__INIT;
        written.applied = fate == ZNEAR_APPLIED;
        written.first_id = own_id;
        written.n_skipped_rows = fate == ZNEAR_SKIPPED;
        written.n_missing_rows = fate == ZNEAR_MISSING;
        written.skipped_rows = written.missing_rows = &(uint32_t){0};
        send_reply(to, &(Znear__Reply){.result_case = RESULT(WRITTEN), .written = &written});
    }
}

void reply_claimed(reply_target to, const znear_results *claimed, row_shape shape) {
    static const error too_large = {CODE(OUTCOME_UNKNOWN),
                                    "the points were claimed, but the answer is too large to send"};
    if (!reply_rows(to, claimed, shape, &(error){0})) reply_error(to, &too_large);
}

void reply_job(const reply_sink *sink, const job *job, arena *arena) {
    reply_target to = {.sink = sink, .id = job->request_id};
    if (job->request_ids != NULL) {
        reply_separate_rows(sink, job);
    } else if (job->refused) {
        static const error partial = {CODE(OUTCOME_UNKNOWN), "the write took effect in part"};
        arena_reset(arena, SIZE_MAX);
        Znear__Error wire = ZNEAR__ERROR__INIT;
        wire.unapplied_rows = rows_with_status(job, ROW_UNAPPLIED, wire.n_unapplied_rows = job->unapplied_rows, arena);
        wire.unknown_rows = rows_with_status(job, ROW_UNKNOWN, wire.n_unknown_rows = job->unknown_rows, arena);
        const error *unstated = job->unapplied_rows + job->unknown_rows > 0 ? &partial : &no_memory;
        sink->out->failed |= arena->failed;
        if (!arena->failed) send_error(to, job->error != NULL ? job->error : unstated, wire);
    } else if (job->point_claim != NULL) {
        const point_claim *claim = job->point_claim;
        reply_claimed(to, &claim->claimed, (row_shape){claim->dimension, claim->geo, claim->stats, claim->floats});
    } else if (job->type != MUTATION_WRITE) {
        reply_done(to);
    } else {
        arena_reset(arena, SIZE_MAX);
        Znear__Written written = ZNEAR__WRITTEN__INIT;
        written.applied = job->outcome.applied;
        written.first_id = job->outcome.first_id;
        written.skipped_rows =
            rows_with_status(job, ZNEAR_SKIPPED, written.n_skipped_rows = job->outcome.skipped, arena);
        written.missing_rows =
            rows_with_status(job, ZNEAR_MISSING, written.n_missing_rows = job->outcome.missing, arena);
        sink->out->failed |= arena->failed; /* The write stands, so an error would be a lie. */
        if (!arena->failed) send_reply(to, &(Znear__Reply){.result_case = RESULT(WRITTEN), .written = &written});
    }
}

static void encode_config(const znear_config *config, Znear__Config *encoded, arena *arena) {
    *encoded = (Znear__Config)ZNEAR__CONFIG__INIT;
    encoded->dimension = (uint32_t)config->dimension;
    encoded->metric = (Znear__Config__Metric)config->metric;
    encoded->p = config->p;
    encoded->kind = binary_of_string(config->kind);
    encoded->text_ids = config->text_ids;
    encoded->zones = config->zones;
    encoded->precision = (Znear__Config__Precision)config->precision;
    encoded->n_fields = config->field_count;
    encoded->fields = ARENA_ARRAY(arena, Znear__Field *, config->field_count);
    Znear__Field *fields = ARENA_ARRAY(arena, Znear__Field, config->field_count);
    for (size_t i = 0; !arena->failed && i < config->field_count; i++) {
        Znear__Field *field = encoded->fields[i] = &fields[i];
        *field = (Znear__Field)ZNEAR__FIELD__INIT;
        field->name = binary_of_text(config->fields[i].name);
        field->type = (Znear__Type)config->fields[i].type;
        field->indexed = config->fields[i].indexed;
    }
}

static Znear__Tuning *encode_tuning(const znear_tuning *tuning, arena *arena) {
    Znear__Tuning encoded = ZNEAR__TUNING__INIT;
    encoded.eps = tuning->eps;
    encoded.facets = (uint32_t)tuning->facets;
    encoded.trees = (uint32_t)tuning->trees;
    encoded.variant = (Znear__Tuning__Variant)tuning->variant;
    encoded.recall = tuning->recall;
    return arena_copy(arena, &encoded, sizeof encoded);
}

static bool encode_index(const znear_view *view, Znear__Index *index, workspace *workspace, error *error) {
    znear_info info;
    znear_describe(view, &info);
    if (!check_status(znear_total(view, &(znear_range){0}, ZNEAR_COUNT, (znear_text){0}, &workspace->results), error))
        return false;
    index->points = workspace->results.counts[0];
    index->bytes = info.bytes;
    index->expiring = info.expiring;
    index->pending = info.pending;
    index->rebuilding = info.rebuilding;
    index->trainings = info.trainings;
    index->next_id = info.config.next_id;
    index->coordinate_bytes = info.config.stores_doubles ? sizeof(double) : sizeof(float);
    encode_config(&info.config, index->config, &workspace->arena);
    index->config->tuning = encode_tuning(&info.config.tuning, &workspace->arena);
    znear_method *method = ARENA_ARRAY(&workspace->arena, znear_method, 1);
    if (method == NULL) return FAIL_MEMORY(error);
    znear_explain(view, method);
    index->method = binary_of_string(method->text);
    index->factor = method->factor;
    index->recall = method->recall;
    index->recall_asked = method->recall_asked;
    index->audited = method->audited;
    return true;
}

static void encode_polytope(const znear_polytope *polytope, Znear__Index *index, arena *arena) {
    znear_polytope_info info;
    znear_polytope_describe(polytope, &info);
    index->bytes = info.bytes;
    encode_config(&(znear_config){.dimension = info.config.dimension, .kind = "polytope"}, index->config, arena);
    Znear__PolytopeInfo *encoded = index->polytope = ARENA_ARRAY(arena, Znear__PolytopeInfo, 1);
    if (encoded == NULL) return;
    *encoded = (Znear__PolytopeInfo)ZNEAR__POLYTOPE_INFO__INIT;
    encoded->halfspaces = info.config.count;
    encoded->eps = info.config.eps;
    encoded->facets = (uint32_t)info.config.facets;
    encoded->leaves = info.leaves;
    encoded->depth = (uint32_t)info.depth;
}

bool reply_indexes(reply_target to, const lease *leases, size_t count, workspace *workspace, error *error) {
    arena *arena = &workspace->arena;
    arena->budget = SIZE_MAX;
    Znear__Indexes list = ZNEAR__INDEXES__INIT;
    list.n_indexes = count;
    list.indexes = ARENA_ARRAY(arena, Znear__Index *, count);
    Znear__Index *indexes = ARENA_ARRAY(arena, Znear__Index, count);
    Znear__Config *configs = ARENA_ARRAY(arena, Znear__Config, count);
    for (size_t i = 0; !arena->failed && i < count; i++) {
        Znear__Index *index = list.indexes[i] = &indexes[i];
        *index = (Znear__Index)ZNEAR__INDEX__INIT;
        index->name = binary_of_text(name_as_given(name_text(&leases[i].name)));
        index->config = &configs[i];
        const entry *entry = leases[i].entry;
        index->identity = entry_identity(entry);
        index->version = entry->version;
        if (leases[i].view == NULL)
            encode_polytope(leases[i].entry->polytope, index, arena);
        else if (!encode_index(leases[i].view, index, workspace, error))
            return false;
    }
    if (arena->failed) return FAIL_MEMORY(error);
    return reply_message(to, &(Znear__Reply){.result_case = RESULT(INDEXES), .indexes = &list}, error);
}
