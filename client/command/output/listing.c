#include "output/listing.h"

static bool shows_expiry(const listing *listing) {
    return listing->details && !listing->distances && listing->target->index.expiring;
}

znear_client_select listing_select(const listing *listing) {
    return (znear_client_select){
        .points = listing->details, .all_fields = listing->details, .expiry = shows_expiry(listing)};
}

/* The fields are those of the first reply, which may be more than the index had a moment earlier. */
static void start(listing *listing, const znear_client_reply *first) {
    const znear_client_config *config = &listing->target->index.config;
    printer *printer = listing->printer;
    listing->started = true;
    if (listing->numbered) printer_add_column(printer, "query");
    printer_add_column(printer, "id");
    if (listing->distances) printer_add_column(printer, "distance");
    if (!listing->details) return;
    for (size_t axis = 0; axis < config->dimension; axis++) {
        char name[32];
        snprintf(name, sizeof name, "x%zu", axis);
        printer_add_column(printer, !listing->target->geo ? name : axis == 0 ? "lat" : "lon");
    }
    listing->field_count = first != NULL ? first->column_count : config->field_count;
    for (size_t i = 0; i < listing->field_count; i++)
        printer_add_column(printer, first != NULL ? first->columns[i].name : config->fields[i].name);
    if (shows_expiry(listing)) printer_add_column(printer, "expires_at");
}

void print_field(printer *printer, const znear_client_column *column, size_t row) {
    if (column->absent != NULL && column->absent[row])
        print_absent(printer);
    else if (column->ints != NULL)
        print_int(printer, column->ints[row]);
    else if (column->doubles != NULL)
        print_double(printer, column->doubles[row]);
    else
        print_text(printer, column->texts[row]);
}

static void print_row(const listing *listing, const znear_client_reply *reply, size_t query, size_t row) {
    printer *printer = listing->printer;
    if (listing->numbered) print_int(printer, (int64_t)query);
    reply->ids != NULL ? print_id(printer, reply->ids[row]) : print_text(printer, reply->text_ids[row]);
    if (listing->distances) print_rounded(printer, reply->distances[row], listing->target->geo ? 1 : -1);
    if (!listing->details) return;
    for (size_t axis = 0; axis < reply->points.dimension; axis++)
        print_double(printer, reply->points.values[row * reply->points.dimension + axis]);
    for (size_t i = 0; i < listing->field_count; i++) print_field(printer, &reply->columns[i], row);
    if (shows_expiry(listing))
        reply->expires_at[row] != 0 ? print_int(printer, reply->expires_at[row]) : print_absent(printer);
}

void listing_add(listing *listing, const znear_client_reply *reply) {
    if (reply->count == 0) return;
    if (!listing->started) start(listing, reply);
    if ((listing->distances && reply->distances == NULL) || (shows_expiry(listing) && reply->expires_at == NULL) ||
        (listing->details && (reply->points.dimension != listing->target->index.config.dimension ||
                              reply->column_count < listing->field_count)))
        fail("the index was replaced while it was being read");
    for (size_t query = 0, row = 0; query < reply->query_count; query++)
        for (size_t end = row + reply->counts[query]; row < end; row++)
            print_row(listing, reply, listing->queries_before + reply->first_query + query, row);
}

void listing_drain(listing *listing, znear_client_stream *stream) {
    const znear_client_reply *reply;
    znear_client_status status;
    while ((status = znear_client_next(stream, &reply)) == ZNEAR_CLIENT_OK) listing_add(listing, reply);
    if (status != ZNEAR_CLIENT_END) must(status);
    znear_client_stream_close(stream);
}

void listing_finish(listing *listing) {
    if (!listing->started) start(listing, NULL);
    printer_finish(listing->printer);
}
