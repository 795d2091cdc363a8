#include "http/json/render.h"

#include "http/json/print.h"

#define RESULT(name) ZNEAR__REPLY__RESULT_##name

/* Prints a member of a message under its own name. */
#define PRINT_MEMBER(out, print, message, name) (PRINT_KEY(out, #name), print(out, (message)->name))

/* ---- Rows ---- */

static size_t count_points(const Znear__Points *points) {
    return points->dimension != 0 ? points->n_coordinates / points->dimension : points->n_lat;
}

static void print_point(bytes *out, const Znear__Points *points, size_t row) {
    print_raw(out, "[");
    if (points->n_lat > 0) {
        print_double(out, points->lat[row]);
        print_double(out, points->lon[row]);
    }
    for (size_t axis = 0; axis < points->dimension; axis++)
        print_double(out, points->coordinates[row * points->dimension + axis]);
    print_close(out, "],");
}

static bool has_value(const Znear__Column *column, size_t row) {
    return column->n_ints + column->n_doubles + column->n_texts > 0 &&
           (column->absent.len == 0 || column->absent.data[row] == 0);
}

static void print_value(bytes *out, const Znear__Column *column, size_t row) {
    if (!has_value(column, row))
        print_raw(out, "null,");
    else if (column->n_ints > 0)
        print_int(out, column->ints[row]);
    else if (column->n_doubles > 0)
        print_double(out, column->doubles[row]);
    else
        print_text(out, column->texts[row]);
}

static void print_row_members(bytes *out, const Znear__Rows *rows, size_t row) {
    PRINT_KEY(out, "id");
    if (rows->n_ids > 0)
        print_id(out, rows->ids[row]);
    else
        print_text(out, rows->text_ids[row]);
    if (rows->n_distances > 0) {
        PRINT_KEY(out, "distance");
        print_double(out, rows->distances[row]);
    }
    if (rows->points != NULL) {
        PRINT_KEY(out, "point");
        print_point(out, rows->points, row);
    }
    if (rows->n_expires_at > 0) {
        PRINT_KEY(out, "expires_at");
        print_int(out, rows->expires_at[row]);
    }
    if (rows->n_columns == 0) return;
    print_raw(out, "\"fields\":{");
    for (size_t i = 0; i < rows->n_columns; i++)
        if (has_value(rows->columns[i], row)) {
            print_key(out, rows->columns[i]->name);
            print_value(out, rows->columns[i], row);
        }
    print_close(out, "},");
}

static void print_blocks(bytes *out, const Znear__Rows *rows) {
    print_raw(out, "\"blocks\":[");
    for (size_t i = 0; i < count_points(rows->block_lows); i++) {
        print_raw(out, "{\"low\":");
        print_point(out, rows->block_lows, i);
        PRINT_KEY(out, "high");
        print_point(out, rows->block_highs, i);
        print_close(out, "},");
    }
    print_close(out, "],");
}

static void print_guarantee_and_stats(bytes *out, const Znear__Rows *rows, form form) {
    print_raw(out, "\"guarantee\":{\"kind\":");
    print_enum(out, &znear__rows__guarantee__descriptor, rows->guarantee);
    if (rows->guarantee != ZNEAR__ROWS__GUARANTEE__EXACT) PRINT_MEMBER(out, print_double, rows, bound);
    print_close(out, "},");
    if (!form.stats) return;
    print_raw(out, "\"stats\":{");
    PRINT_MEMBER(out, print_unsigned, rows, blocks_examined);
    PRINT_MEMBER(out, print_unsigned, rows, points_examined);
    PRINT_MEMBER(out, print_unsigned, rows, exact_path);
    print_close(out, "},");
}

/* Field names are repeated in every row, so JSON may be many times larger than its frame: hence `most`. */
static void print_results(bytes *out, const Znear__Rows *rows, size_t first, size_t count, size_t most) {
    print_raw(out, "\"results\":[");
    for (size_t row = first; row < first + count && out->size <= most; row++) {
        print_raw(out, "{");
        print_row_members(out, rows, row);
        print_close(out, "},");
    }
    print_close(out, "],");
}

static void print_search(bytes *out, const Znear__Rows *rows, form form, size_t most) {
    if (form.batch) {
        print_raw(out, "\"queries\":[");
        for (size_t query = 0, first = 0; query < rows->n_counts; first += rows->counts[query++]) {
            print_raw(out, "{");
            print_results(out, rows, first, rows->counts[query], most);
            print_close(out, "},");
        }
        print_close(out, "],");
    } else {
        print_results(out, rows, 0, rows->n_ids + rows->n_text_ids, most);
    }
    if (rows->after.len > 0) PRINT_MEMBER(out, print_text, rows, after);
    if (rows->block_lows != NULL) print_blocks(out, rows);
    print_guarantee_and_stats(out, rows, form);
}

static void print_totals(bytes *out, const Znear__Rows *rows, form form) {
    if (form.batch) print_raw(out, "\"totals\":[");
    for (size_t region = 0; region < rows->n_counts; region++) {
        if (form.batch) print_raw(out, "{");
        PRINT_KEY(out, "count");
        print_unsigned(out, rows->counts[region]);
        if (rows->n_columns > 0) {
            PRINT_KEY(out, "value");
            print_value(out, rows->columns[0], region);
        }
        if (form.batch) print_close(out, "},");
    }
    if (form.batch) print_close(out, "],");
    print_guarantee_and_stats(out, rows, form);
}

static void print_lines(bytes *out, const Znear__Reply *reply, rendering *rendering) {
    const Znear__Rows *rows = reply->rows;
    if (rows->block_lows != NULL) {
        print_raw(out, "{");
        print_blocks(out, rows);
        print_close(out, "}\n");
    }
    size_t row = 0;
    for (size_t query = 0; query < rows->n_counts; query++) {
        for (size_t end = row + rows->counts[query]; row < end; row++) {
            print_raw(out, "{");
            if (rendering->form.batch) {
                PRINT_KEY(out, "query");
                print_unsigned(out, rows->first_query + query);
            }
            print_row_members(out, rows, row);
            print_close(out, "}\n");
        }
    }
    rendering->rows += row;
    if (reply->more) return;
    print_raw(out, "{\"end\":true,\"count\":");
    print_unsigned(out, rendering->rows);
    print_guarantee_and_stats(out, rows, rendering->form);
    print_close(out, "}\n");
}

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
    if (index->polytope != NULL) {
        print_polytope(out, index->polytope);
        return;
    }
    print_config(out, index->config);
    PRINT_MEMBER(out, print_unsigned, index, points);
    PRINT_MEMBER(out, print_bool, index, expiring);
    PRINT_MEMBER(out, print_text, index, method);
    PRINT_MEMBER(out, print_double, index, factor);
    PRINT_MEMBER(out, print_double, index, recall);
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

static void print_members(bytes *out, const Znear__Reply *reply, form form, size_t most) {
    switch (reply->result_case) {
    case RESULT(ROWS):
        if (form.layout == AS_ONE) print_row_members(out, reply->rows, 0);
        if (form.layout == AS_TOTALS) print_totals(out, reply->rows, form);
        if (form.layout == AS_RESULTS) print_search(out, reply->rows, form, most);
        break;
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

static void render_wire_error(rendering *rendering, const Znear__Error *error, bytes *out) {
    if (!rendering->begun) rendering->failure = error->code;
    rendering->ended = rendering->failed = true;
    print_raw(out, "{\"error\":{\"code\":");
    print_enum(out, &znear__error__code__descriptor, error->code);
    PRINT_MEMBER(out, print_text, error, message);
    if (error->n_unapplied_rows + error->n_unknown_rows > 0) {
        PRINT_KEY(out, "unapplied_rows");
        print_row_numbers(out, error->unapplied_rows, error->n_unapplied_rows);
        PRINT_KEY(out, "unknown_rows");
        print_row_numbers(out, error->unknown_rows, error->n_unknown_rows);
    }
    print_close(out, "}}\n");
}

void render_error(rendering *rendering, const error *error, bytes *out) {
    render_wire_error(rendering, &(Znear__Error){.code = error->code, .message = binary_of_string(error->message)},
                      out);
}

static bool render_reply(rendering *rendering, const Znear__Reply *reply, size_t most, bytes *out, error *error) {
    form form = rendering->form;
    if (reply->result_case == RESULT(ERROR)) {
        render_wire_error(rendering, reply->error, out);
        return true;
    }
    if (reply->id == HANDSHAKE_ID) return true;
    if (form.layout == AS_ONE && reply->result_case == RESULT(ROWS) &&
        reply->rows->n_ids + reply->rows->n_text_ids == 0)
        return FAIL(error, NOT_FOUND, "no point has this id");
    if (form.layout == AS_LINES)
        print_lines(out, reply, rendering);
    else if (form.layout != AS_NOTHING) {
        print_raw(out, "{");
        print_members(out, reply, form, most);
        print_close(out, "}\n");
    }
    if (out->size > most) return FAIL(error, LIMIT, "the answer would pass %zu bytes; ask for less at a time", most);
    rendering->begun = true;
    rendering->ended = !reply->more;
    return true;
}

void render_replies(rendering *rendering, const bytes *frames, size_t most, arena *arena, bytes *out) {
    frame frame;
    for (size_t at = 0; at < frames->size && !rendering->ended; at += frame.size) {
        frame_find(frames->data + at, frames->size - at, MAX_FRAME_BYTES, &frame);
        const Znear__Reply *reply = frame_unpack(&frame, &znear__reply__descriptor, arena);
        size_t before = out->size;
        error error;
        if (reply != NULL ? render_reply(rendering, reply, most, out, &error) : FAIL_MEMORY(&error)) continue;
        out->size = before;
        render_error(rendering, &error, out);
    }
}
