#include "output/listing.h"

#include <inttypes.h>
#include <math.h>

#include "base/column_names.h"
#include "base/values.h"
#include "guarantee.h"
#include "region_json.h"
#include "zone_region.h"

static bool shows_expiry(const listing *listing) {
    return listing->details && !listing->distances && listing->target->index.expiring;
}

static bool shows_points(const listing *listing) {
    return listing->details && !listing->target->index.config.zones;
}

/* The zones that hold points would repeat their regions for every point. */
static bool shows_regions(const listing *listing) {
    return listing->details && listing->target->index.config.zones && listing->queries == NULL;
}

static size_t axis_count(const listing *listing) {
    return shows_points(listing) ? listing->target->index.config.dimension : 0;
}

znear_client_select listing_select(const listing *listing) {
    return (znear_client_select){.points = shows_points(listing),
                                 .regions = shows_regions(listing),
                                 .all_fields = listing->details,
                                 .expiry = shows_expiry(listing),
                                 .stats = listing->stats.wanted,
                                 .floats = listing->target->index.coordinate_bytes == sizeof(float)};
}

znear_client_type column_type(const znear_client_column *column) {
    return column->ints != NULL ? ZNEAR_CLIENT_INT : column->doubles != NULL ? ZNEAR_CLIENT_DOUBLE : ZNEAR_CLIENT_TEXT;
}

static bool has_value(const znear_client_column *column, size_t row) {
    return (column->absent == NULL || !column->absent[row]) &&
           (column->ints != NULL || column->doubles != NULL || column->texts != NULL);
}

/* ---- The header ---- */

static bool lacks_fractions(const znear_client_column *column, size_t rows) {
    for (size_t row = 0; column->doubles != NULL && row < rows; row++)
        if (has_value(column, row) && column->doubles[row] != floor(column->doubles[row])) return false;
    return column->doubles != NULL;
}

/* The fields are those of the first reply, which may be more than the index had a moment earlier. */
static void add_detail_columns(listing *listing, const znear_client_reply *first) {
    const znear_client_config *config = &listing->target->index.config;
    bool geo = listing->target->geo;
    for (size_t axis = 0; axis < axis_count(listing); axis++)
        printer_add_column(listing->printer, axis_name(axis, geo));
    if (shows_regions(listing)) printer_add_column(listing->printer, "region");
    listing->field_count = first != NULL ? first->column_count : config->field_count;
    listing->needs_point = allocate(listing->field_count, sizeof(bool));
    for (size_t i = 0; i < listing->field_count; i++) {
        const char *name = first != NULL ? first->columns[i].name : config->fields[i].name;
        bool escapes = listing->reloadable || (shows_expiry(listing) && strcmp(name, EXPIRY_NAME) == 0);
        char *column = escapes ? column_of_field(name, geo) : NULL;
        printer_add_column(listing->printer, escapes ? column : name);
        free(column);
        listing->needs_point[i] =
            listing->reloadable && first != NULL && lacks_fractions(&first->columns[i], first->count);
    }
    if (shows_expiry(listing)) printer_add_column(listing->printer, EXPIRY_NAME);
}

/* The file's columns keep their order, so coordinates and fields are merged by their numbers. */
static void plan_join(listing *listing) {
    const file_scan *file = listing->queries->scan;
    listing->join = allocate(file->table.column_count, sizeof *listing->join);
    for (size_t column = 0, field = 0, kept = 0; column < file->table.column_count; column++) {
        size_t axis = file->points.packed.packing != PACKING_NONE ? file->points.dimension : 0;
        while (axis < file->points.dimension && file->points.columns[axis] != column) axis++;
        const char *name = file->table.headless ? axis_name(axis, file->points.geo) : file->table.columns[column].name;
        joined_column joined = {true, axis};
        if (axis == file->points.dimension) {
            if (field == file->field_count || file->fields[field++].is_padding) continue;
            name = file->fields[field - 1].field.name;
            joined = (joined_column){false, kept++};
        }
        listing->join[listing->join_count++] = joined;
        char *prefixed = format_text("query.%s", name);
        printer_add_column(listing->printer, prefixed);
        free(prefixed);
    }
}

static void start(listing *listing, const znear_client_reply *first) {
    listing->started = true;
    if (listing->queries != NULL) printer_add_column(listing->printer, "query");
    if (listing->source_column != NULL) printer_add_column(listing->printer, listing->source_column);
    printer_add_column(listing->printer, listing->id_column != NULL ? listing->id_column : "id");
    if (listing->distances) printer_add_column(listing->printer, "distance");
    if (listing->details) add_detail_columns(listing, first);
    if (listing->queries != NULL && listing->joined) plan_join(listing);
}

/* ---- Rows ---- */

static void print_value(printer *printer, const znear_client_column *column, size_t row,
                        void (*print_as)(struct printer *, text)) {
    if (!has_value(column, row))
        print_absent(printer);
    else if (column->ints != NULL)
        print_int(printer, column->ints[row]);
    else if (column->doubles != NULL)
        print_double(printer, column->doubles[row]);
    else
        print_as(printer, column->texts[row]);
}

void print_field(printer *printer, const znear_client_column *column, size_t row) {
    print_value(printer, column, row, print_text);
}

static void print_region(printer *printer, const znear_client_regions *only) {
    one_region region = region_of_reply(only);
    znear_client_points points = region_points(only);
    bytes json = {0};
    region_json_write(&json, &region, points.dimension, points.geo);
    if (json.failed) fail("out of memory");
    print_text(printer, (text){(const char *)json.data, json.size});
    bytes_release(&json);
}

static void print_details(const listing *listing, const znear_client_reply *reply, size_t row) {
    printer *printer = listing->printer;
    size_t dimension = reply->points.dimension;
    if (shows_points(listing)) print_point(printer, reply->points.values + row * dimension, dimension);
    if (shows_regions(listing)) print_region(printer, &reply->regions[row]);
    for (size_t i = 0; i < listing->field_count; i++) {
        const znear_client_column *column = &reply->columns[i];
        if (listing->needs_point[i] && column->doubles != NULL && has_value(column, row))
            print_double_with_point(printer, column->doubles[row]);
        else if (listing->reloadable && column->texts != NULL && has_value(column, row))
            print_text_as_such(printer, column->texts[row]);
        else
            print_field(printer, column, row);
    }
    if (shows_expiry(listing))
        reply->expires_at[row] != 0 ? print_int(printer, reply->expires_at[row]) : print_absent(printer);
}

static void print_query_columns(const listing *listing, size_t query) {
    const znear_client_change *rows = &listing->queries->rows;
    for (const joined_column *each = listing->join; each != listing->join + listing->join_count; each++)
        if (each->is_axis)
            print_double(listing->printer, rows->points.values[query * rows->points.dimension + each->number]);
        else
            print_value(listing->printer, &rows->columns[each->number], query, print_as_written);
}

static void print_id_at(const listing *listing, znear_client_ids ids, size_t at) {
    if (ids.numbers != NULL)
        print_id(listing->printer, ids.numbers[at]);
    else
        (listing->reloadable ? print_text_id : print_text)(listing->printer, ids.texts[at]);
}

static void print_row(const listing *listing, const znear_client_reply *reply, size_t query, size_t row) {
    printer *printer = listing->printer;
    if (listing->queries != NULL) print_int(printer, listing->queries->numbers[query]);
    if (listing->source_column != NULL) print_id_at(listing, reply->sources, query - reply->first_query);
    print_id_at(listing, (znear_client_ids){reply->ids, reply->text_ids}, row);
    if (listing->distances) print_rounded(printer, reply->distances[row], listing->target->geo ? 1 : -1);
    if (listing->details) print_details(listing, reply, row);
    if (listing->queries != NULL && listing->joined) print_query_columns(listing, query);
}

static void print_unmatched(const listing *listing, size_t query) {
    print_int(listing->printer, listing->queries->numbers[query]);
    size_t blanks = 1 + listing->distances + axis_count(listing) + listing->field_count + shows_expiry(listing);
    while (blanks-- > 0) print_absent(listing->printer);
    print_query_columns(listing, query);
}

/* No row will come for the queries before `end`. */
static void pass_queries(listing *listing, size_t end) {
    if (listing->queries == NULL || !listing->joined) return;
    for (; listing->next_query < end; listing->next_query++) print_unmatched(listing, listing->next_query);
}

void require_same_index(bool same) {
    if (!same) fail("the index was replaced while it was being read");
}

void require_details(const target_index *target, const znear_client_reply *reply, size_t field_count, bool expiry) {
    const znear_client_config *config = &target->index.config;
    require_same_index(reply->points.dimension == (config->zones ? 0 : config->dimension) &&
                       reply->column_count >= field_count && (!expiry || reply->expires_at != NULL));
}

static void add_stats(search_stats *stats, const znear_client_reply *reply) {
    guarantee_join(&stats->guarantee, &stats->bound, reply);
    stats->queries += reply->query_count;
    stats->exact_path += reply->exact_path;
    stats->blocks += reply->blocks_examined;
    stats->points += reply->points_examined;
}

static void note_stats(const search_stats *stats) {
    switch (stats->guarantee) {
    case ZNEAR_CLIENT_EXACT: note("guarantee: exact"); break;
    case ZNEAR_CLIENT_FACTOR: note("guarantee: within a factor of %.4g", stats->bound); break;
    case ZNEAR_CLIENT_RECALL: note("guarantee: an expected recall of %g", stats->bound); break;
    default: note("guarantee: none");
    }
    note("examined: %" PRIu64 " points in %" PRIu64 " blocks", stats->points, stats->blocks);
    note("exact path: %" PRIu64 " of %" PRIu64 " queries", stats->exact_path, stats->queries);
}

void listing_add(listing *listing, const znear_client_reply *reply) {
    add_stats(&listing->stats, reply);
    if (reply->count == 0) return;
    if (!listing->started) start(listing, reply);
    if (listing->details) require_details(listing->target, reply, listing->field_count, shows_expiry(listing));
    require_same_index(!shows_regions(listing) || reply->regions != NULL);
    require_same_index(!listing->distances || reply->distances != NULL);
    require_same_index(listing->source_column == NULL || reply->sources.count > 0);
    if (listing->queries != NULL && reply->first_query + reply->query_count > listing->queries->rows.points.count)
        fail("the server answered more queries than it was asked");
    for (size_t i = 0, row = 0; i < reply->query_count; i++) {
        size_t query = reply->first_query + i;
        if (reply->counts[i] == 0) continue;
        pass_queries(listing, query);
        listing->next_query = query + 1;
        for (size_t end = row + reply->counts[i]; row < end; row++) print_row(listing, reply, query, row);
    }
    printer_flush(listing->printer);
}

void listing_end_batch(listing *listing) {
    if (!listing->joined) return;
    if (!listing->started) start(listing, NULL);
    pass_queries(listing, listing->queries->rows.points.count);
    listing->next_query = 0;
    printer_flush(listing->printer);
}

bool next_reply(znear_client_stream *stream, const znear_client_reply **reply) {
    znear_client_status status = znear_client_stream_next(stream, reply);
    if (status == ZNEAR_CLIENT_END) {
        znear_client_stream_close(stream);
        return false;
    }
    must(status);
    return true;
}

void listing_drain(listing *listing, znear_client_stream *stream) {
    search_stats before = listing->stats;
    for (const znear_client_reply *reply; next_reply(stream, &reply);) {
        listing->stats = before; /* Each reply of a stream counts from its start. */
        listing->stats.queries += reply->first_query;
        listing_add(listing, reply);
    }
}

void listing_finish(listing *listing) {
    if (!listing->started) start(listing, NULL);
    printer_finish(listing->printer);
    if (listing->stats.wanted) note_stats(&listing->stats);
    free(listing->needs_point);
    free(listing->join);
    listing->needs_point = NULL;
    listing->join = NULL;
}
