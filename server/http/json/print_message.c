#include "http/json/print_message.h"

#include "http/json/print.h"

#define RESULT(name) ZNEAR__REPLY__RESULT_##name

/* ---- Indexes ---- */

static void print_tuning(bytes *out, const Znear__Tuning *tuning) {
    print_raw(out, "\"tuning\":{");
    if (tuning->eps != 0) PRINT_MEMBER(out, print_double, tuning, eps);
    if (tuning->facets != 0) PRINT_MEMBER(out, print_unsigned, tuning, facets);
    if (tuning->trees != 0) PRINT_MEMBER(out, print_unsigned, tuning, trees);
    if (tuning->variant != 0) {
        PRINT_KEY(out, "variant");
        print_enum(out, &znear__tuning__variant__descriptor, tuning->variant);
    }
    if (tuning->recall != 0) PRINT_MEMBER(out, print_double, tuning, recall);
    print_close(out, "},");
}

static void print_config(bytes *out, const Znear__Config *config) {
    PRINT_KEY(out, "metric");
    print_enum(out, &znear__config__metric__descriptor, config->metric);
    if (config->metric == ZNEAR__CONFIG__METRIC__MINKOWSKI) PRINT_MEMBER(out, print_double, config, p);
    if (config->zones) PRINT_MEMBER(out, print_bool, config, zones);
    PRINT_KEY(out, "precision");
    print_enum(out, &znear__config__precision__descriptor, config->precision);
    print_raw(out, config->text_ids ? "\"ids\":\"text\",\"fields\":[" : "\"ids\":\"int\",\"fields\":[");
    for (size_t i = 0; i < config->n_fields; i++) {
        const Znear__Field *field = config->fields[i];
        print_raw(out, "{");
        PRINT_MEMBER(out, print_text, field, name);
        PRINT_KEY(out, "type");
        print_enum(out, &znear__type__descriptor, field->type);
        PRINT_MEMBER(out, print_bool, field, indexed);
        print_close(out, "},");
    }
    print_close(out, "],");
    if (config->tuning != NULL) print_tuning(out, config->tuning);
}

static void print_polytope(bytes *out, const Znear__PolytopeInfo *polytope) {
    print_raw(out, "\"polytope\":{");
    PRINT_MEMBER(out, print_unsigned, polytope, halfspaces);
    PRINT_MEMBER(out, print_double, polytope, eps);
    PRINT_MEMBER(out, print_unsigned, polytope, facets);
    PRINT_MEMBER(out, print_unsigned, polytope, leaves);
    PRINT_MEMBER(out, print_unsigned, polytope, depth);
    print_close(out, "},");
}

static void print_index_members(bytes *out, const Znear__Index *index) {
    PRINT_MEMBER(out, print_text, index, name);
    PRINT_MEMBER(out, print_unsigned, index->config, dimension);
    PRINT_MEMBER(out, print_text, index->config, kind);
    PRINT_MEMBER(out, print_unsigned, index, bytes);
    PRINT_MEMBER(out, print_id, index, identity);
    if (index->polytope != NULL) {
        print_polytope(out, index->polytope);
        return;
    }
    print_config(out, index->config);
    PRINT_MEMBER(out, print_unsigned, index, points);
    PRINT_MEMBER(out, print_unsigned, index, version);
    if (!index->config->text_ids) PRINT_MEMBER(out, print_id, index, next_id);
    PRINT_MEMBER(out, print_unsigned, index, coordinate_bytes);
    PRINT_MEMBER(out, print_bool, index, expiring);
    PRINT_MEMBER(out, print_text, index, method);
    PRINT_MEMBER(out, print_double, index, factor);
    PRINT_MEMBER(out, print_double, index, recall);
    PRINT_MEMBER(out, print_double, index, recall_asked);
    PRINT_MEMBER(out, print_unsigned, index, audited);
    PRINT_MEMBER(out, print_unsigned, index, pending);
    PRINT_MEMBER(out, print_bool, index, rebuilding);
    PRINT_MEMBER(out, print_unsigned, index, trainings);
}

static void print_indexes(bytes *out, const Znear__Indexes *list) {
    print_raw(out, "\"indexes\":[");
    for (size_t i = 0; i < list->n_indexes; i++) {
        print_raw(out, "{");
        print_index_members(out, list->indexes[i]);
        print_close(out, "},");
    }
    print_close(out, "],");
}

/* ---- The other replies ---- */

static void print_row_numbers(bytes *out, const uint32_t *rows, size_t count) {
    print_raw(out, "[");
    for (size_t i = 0; i < count; i++) print_unsigned(out, rows[i]);
    print_close(out, "],");
}

static void print_written(bytes *out, const Znear__Written *written, form form) {
    PRINT_MEMBER(out, print_unsigned, written, applied);
    PRINT_KEY(out, "skipped_rows");
    print_row_numbers(out, written->skipped_rows, written->n_skipped_rows);
    PRINT_KEY(out, "missing_rows");
    print_row_numbers(out, written->missing_rows, written->n_missing_rows);
    if (form.new_ids) PRINT_MEMBER(out, print_id, written, first_id);
}

static void print_welcome(bytes *out, const Znear__Welcome *welcome) {
    PRINT_MEMBER(out, print_text, welcome, version);
    print_raw(out, "\"features\":[");
    for (size_t i = 0; i < welcome->n_features; i++) print_text(out, welcome->features[i]);
    print_close(out, "],");
    PRINT_KEY(out, "max_body_bytes");
    print_unsigned(out, welcome->max_frame_bytes);
    PRINT_MEMBER(out, print_unsigned, welcome, max_rows);
}

static void print_membership(bytes *out, const Znear__Membership *membership) {
    print_raw(out, "\"inside\":[");
    for (size_t i = 0; i < membership->inside.len; i++) print_bool(out, membership->inside.data[i] != 0);
    print_close(out, "],");
}

static void print_exits(bytes *out, const Znear__Exits *exits) {
    print_raw(out, "\"exits\":[");
    for (size_t i = 0; i < exits->n_distances; i++) {
        print_raw(out, "{\"distance\":");
        print_double(out, exits->distances[i]);
        PRINT_KEY(out, "halfspace");
        print_unsigned(out, exits->halfspaces[i]);
        print_close(out, "},");
    }
    print_close(out, "],");
}

static void print_error(bytes *out, const Znear__Error *error) {
    print_raw(out, "\"error\":{\"code\":");
    print_enum(out, &znear__error__code__descriptor, error->code);
    PRINT_MEMBER(out, print_text, error, message);
    if (error->n_unapplied_rows + error->n_unknown_rows > 0) {
        PRINT_KEY(out, "unapplied_rows");
        print_row_numbers(out, error->unapplied_rows, error->n_unapplied_rows);
        PRINT_KEY(out, "unknown_rows");
        print_row_numbers(out, error->unknown_rows, error->n_unknown_rows);
    }
    print_close(out, "},");
}

void print_message(bytes *out, const Znear__Reply *reply, form form) {
    switch (reply->result_case) {
    case RESULT(ERROR): print_error(out, reply->error); break;
    case RESULT(INDEXES):
        if (form.layout == AS_ONE) print_index_members(out, reply->indexes->indexes[0]);
        if (form.layout != AS_ONE) print_indexes(out, reply->indexes);
        break;
    case RESULT(WRITTEN): print_written(out, reply->written, form); break;
    case RESULT(WELCOME): print_welcome(out, reply->welcome); break;
    case RESULT(MEMBERSHIP): print_membership(out, reply->membership); break;
    case RESULT(EXITS): print_exits(out, reply->exits); break;
    default: break;
    }
}
