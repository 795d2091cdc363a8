/* `znear nearest`, `stream`, `graph`, `pairs` and `range`. */
#include <inttypes.h>

#include "arguments/filter.h"
#include "arguments/input_file.h"
#include "base/clock.h"
#include "base/progress.h"
#include "base/values.h"
#include "output/listing.h"
#include "subcommands/regions.h"
#include "subcommands/zones.h"

/* Queries from a file are asked in batches: large enough for the server to sort them to advantage, and small enough
 * that printing one overlaps searching the next. */
enum { BATCH_ANSWERS = 1 << 17, BATCH_BYTES = 256 << 10 };

/* An exact scan of vectors reads every point for each batch, and few long vectors fit in those bytes. So batches grow
 * towards these limits, as far as their pace allows. */
enum { GROWN_BATCH_ROWS = 2048, GROWN_BATCH_BYTES = 8 << 20 };

static listing listing_for(const arguments *arguments, const target_index *target, bool distances) {
    bool batch = arguments->present & WITH(QUERIES);
    options_require(arguments, READING | WITH(FULL) | WITH(JOIN), OPTION_QUERIES);
    return (listing){target,
                     printer_new(arguments),
                     .distances = distances,
                     .details = !batch || (arguments->present & (WITH(FULL) | WITH(JOIN))),
                     .joined = arguments->present & WITH(JOIN),
                     .stats.wanted = arguments->present & WITH(STATS)};
}

static const file_scan *read_queries(const arguments *arguments, const listing *listing) {
    return read_file(arguments, option_value(arguments, OPTION_QUERIES), (destination){listing->target->index.config},
                     listing->joined ? FOR_JOINING : FOR_POINTS);
}

/* The bar would be mixed into rows that go to the terminal too. */
static void show_search_progress(const listing *listing, size_t offset) {
    if (!printer_is_terminal(listing->printer)) progress_show("Asking", offset, listing->queries->scan->staged.size);
}

static void check_origin(const arguments *arguments) {
    option_set given = arguments->present;
    int origins = (arguments->word_count == 2) + ((given & WITH(QUERIES)) != 0) + ((given & WITH(NEAR_ID)) != 0);
    if (origins != 1) usage_error("give one place to search from: a POINT, --near-id or, for nearest, --queries");
}

static znear_client_query parse_query(const arguments *arguments, const listing *listing) {
    const target_index *target = listing->target;
    const given_option *near = option_given(arguments, OPTION_NEAR_ID);
    znear_client_query query = {
        .eps = option_number(arguments, OPTION_EPS, 0),
        .capped = arguments->present & WITH(WITHIN),
        .where = parse_filter(arguments, OPTION_WHERE),
        .select = listing_select(listing),
        .after = option_value(arguments, OPTION_AFTER),
        .recall = option_share(arguments, OPTION_RECALL),
        .checks = option_count(arguments, OPTION_CHECKS, 0),
        .region = parse_confine(arguments, target),
    };
    options_exclude(arguments, WITH(EPS) | WITH(RECALL) | WITH(CHECKS));
    if ((arguments->present & WITH(EPS)) && query.eps == 0) query.recall = 1; /* Exact, whatever the kind's default. */
    if (query.capped) query.within = option_distance(arguments, OPTION_WITHIN, target->index.config.metric);
    if (near != NULL) query.from_id = parse_ids(target, near->values, 1);
    if (arguments->word_count == 2) query.from = parse_point(target, arguments->words[1]);
    return query;
}

static bool ask_later(const target_index *target, znear_client_query query, const row_batch *queries) {
    query.from = queries->rows.points;
    return znear_client_nearest(target->client, target->name, &query, ZNEAR_LATER) == ZNEAR_CLIENT_OK;
}

/* Receives the pipelined answer. If there is none, or it failed, asks with a blocking call, since only that will
 * reconnect, or split a batch whose answer is too large. */
static const znear_client_reply *await_answers(const target_index *target, znear_client_query query,
                                               const row_batch *queries, bool asked) {
    const znear_client_reply *reply;
    query.from = queries->rows.points;
    znear_client_status status = asked ? znear_client_receive(target->client, &reply) : ZNEAR_CLIENT_UNAVAILABLE;
    if (status == ZNEAR_CLIENT_UNAVAILABLE || status == ZNEAR_CLIENT_LIMIT)
        status = znear_client_nearest(target->client, target->name, &query, &reply);
    must(status);
    return reply;
}

/* The pace may change, so a batch aims well within the timeout. */
static double batch_seconds_for(const arguments *arguments) {
    if (!(arguments->present & WITH(TIMEOUT))) return 1;
    return MIN((double)option_milliseconds(arguments, OPTION_TIMEOUT) / 1000 / 4, 1);
}

/* The bytes of the batch that follows one of `bytes`, which took `seconds`. */
static size_t paced_bytes(size_t bytes, double seconds, double wanted_seconds, size_t most) {
    double paced = (double)bytes * wanted_seconds / MAX(seconds, 1e-6);
    return (size_t)MIN(MAX(paced, BATCH_BYTES), (double)most);
}

static void list_nearest_of_each(listing *listing, znear_client_query query, const file_scan *scan,
                                 double batch_seconds) {
    size_t most_bytes = GROWN_BATCH_ROWS * scan->points.dimension * sizeof(double);
    most_bytes = MIN(MAX(most_bytes, BATCH_BYTES), GROWN_BATCH_BYTES);
    row_batch batches[] = {batch_new(scan, BATCH_ANSWERS / query.k, most_bytes),
                           batch_new(scan, BATCH_ANSWERS / query.k, most_bytes)};
    batches[0].most_bytes = BATCH_BYTES;
    size_t offset = 0;
    double asked_at = seconds_now();
    bool more = batch_fill(&batches[0], &offset), asked = false;
    listing->queries = &batches[0];
    for (size_t turn = 0; more; turn = !turn) {
        listing->queries = &batches[turn];
        const znear_client_reply *reply = await_answers(listing->target, query, listing->queries, asked);
        show_search_progress(listing, offset);
        batches[!turn].most_bytes =
            paced_bytes(batches[turn].most_bytes, seconds_now() - asked_at, batch_seconds, most_bytes);
        more = batch_fill(&batches[!turn], &offset);
        asked_at = seconds_now();
        asked = more && ask_later(listing->target, query, &batches[!turn]);
        listing_add(listing, reply);
        listing_end_batch(listing);
    }
    listing_finish(listing);
    listing->queries = NULL;
    batch_release(&batches[0]);
    batch_release(&batches[1]);
}

static void list_within(listing *listing, const znear_client_query *query) {
    znear_client_stream *stream;
    must(znear_client_stream_within(listing->target->client, listing->target->name, query, &stream));
    listing_drain(listing, stream);
}

static void list_within_of_each(listing *listing, znear_client_query query, const file_scan *scan) {
    row_batch queries = batch_new(scan, SIZE_MAX, BATCH_BYTES);
    listing->queries = &queries;
    for (size_t offset = 0; batch_fill(&queries, &offset);) {
        query.from = queries.rows.points;
        list_within(listing, &query);
        listing_end_batch(listing);
        show_search_progress(listing, offset);
    }
    listing_finish(listing);
    listing->queries = NULL;
    batch_release(&queries);
}

/* `nearest -k all`. */
static int run_within(const arguments *arguments) {
    if (!(arguments->present & WITH(WITHIN))) usage_error("-k all needs --within; `znear stream` lists every point");
    if (arguments->present & (WITH(PAGED) | WITH(AFTER))) usage_error("-k all has no pages");
    target_index target = open_target(arguments);
    listing listing = listing_for(arguments, &target, true);
    znear_client_query query = parse_query(arguments, &listing);
    if (arguments->present & WITH(QUERIES)) {
        list_within_of_each(&listing, query, read_queries(arguments, &listing));
        return 0;
    }
    list_within(&listing, &query);
    listing_finish(&listing);
    return 0;
}

int run_nearest(const arguments *arguments) {
    check_origin(arguments);
    const char *k_text = option_value(arguments, OPTION_K);
    if (k_text != NULL && strcmp(k_text, "all") == 0) return run_within(arguments);
    options_exclude(arguments, WITH(QUERIES) | WITH(AFTER));
    options_exclude(arguments, WITH(QUERIES) | WITH(PAGED));
    uint64_t k = option_count(arguments, OPTION_K, 10);
    target_index target = open_target(arguments);
    listing listing = listing_for(arguments, &target, true);
    znear_client_query query = parse_query(arguments, &listing);
    query.k = k;
    query.paged = arguments->present & (WITH(PAGED) | WITH(AFTER));
    if (arguments->present & WITH(QUERIES)) {
        list_nearest_of_each(&listing, query, read_queries(arguments, &listing), batch_seconds_for(arguments));
        return 0;
    }
    const znear_client_reply *reply;
    must(znear_client_nearest(target.client, target.name, &query, &reply));
    listing_add(&listing, reply);
    listing_finish(&listing);
    if (reply->after != NULL) note("after: %s", reply->after);
    return 0;
}

int run_stream(const arguments *arguments) {
    check_origin(arguments);
    uint64_t limit = option_count(arguments, OPTION_LIMIT, 0);
    target_index target = open_target(arguments);
    listing listing = listing_for(arguments, &target, true);
    znear_client_query query = parse_query(arguments, &listing);
    query.k = limit;
    znear_client_stream *stream;
    must(znear_client_stream_nearest(target.client, target.name, &query, &stream));
    listing_drain(&listing, stream);
    listing_finish(&listing);
    return 0;
}

typedef znear_client_status self_join_opener(znear_client *client, const char *index, const znear_client_query *query,
                                             znear_client_stream **out);

static int list_self_join(const arguments *arguments, self_join_opener *open, const char *source_column,
                          const char *id_column) {
    uint64_t k = option_count(arguments, OPTION_K, 0);
    target_index target = open_target(arguments);
    listing listing = {&target,
                       printer_new(arguments),
                       .source_column = source_column,
                       .id_column = id_column,
                       .distances = true,
                       .details = arguments->present & WITH(FULL),
                       .stats.wanted = arguments->present & WITH(STATS)};
    znear_client_query query = parse_query(arguments, &listing);
    query.k = k;
    znear_client_stream *stream;
    must(open(target.client, target.name, &query, &stream));
    listing_drain(&listing, stream);
    listing_finish(&listing);
    return 0;
}

int run_graph(const arguments *arguments) {
    return list_self_join(arguments, znear_client_stream_graph, "source", "id");
}

int run_pairs(const arguments *arguments) {
    if (!(arguments->present & WITH(WITHIN))) usage_error("pairs needs --within");
    return list_self_join(arguments, znear_client_stream_pairs, "a", "b");
}

static void list_range(listing *listing, znear_client_range range) {
    znear_client_stream *stream;
    range.select = listing_select(listing);
    must(znear_client_stream_range(listing->target->client, listing->target->name, &range, &stream));
    listing_drain(listing, stream);
}

static void print_bare_total(const znear_client_reply *reply) {
    const znear_client_column *column = reply->column_count > 0 ? reply->columns : NULL;
    char digits[DIGITS_ROOM];
    if (column == NULL)
        printf("%" PRIu32 "\n", reply->counts[0]);
    else if (column->absent != NULL && column->absent[0])
        puts("");
    else if (column->ints != NULL)
        printf("%" PRId64 "\n", column->ints[0]);
    else
        printf("%.*s\n", (int)format_double(column->doubles[0], digits).size, digits);
}

static const znear_client_reply *ask_total(const listing *listing, const znear_client_range *range,
                                           const given_option *total) {
    const znear_client_reply *reply;
    znear_client_aggregate aggregate = ZNEAR_CLIENT_COUNT + (total->option - OPTION_COUNT);
    must(
        znear_client_total(listing->target->client, listing->target->name, range, aggregate, total->values[0], &reply));
    return reply;
}

static int total_grid(const arguments *arguments, const listing *listing, znear_client_range range,
                      const given_option *total) {
    parse_grid(arguments, &range);
    print_grid(listing->printer, ask_total(listing, &range, total), range.grid_columns,
               option_spelling(total->option) + 2);
    return 0;
}

static void total_range(const listing *listing, const znear_client_range *range, const given_option *total) {
    const znear_client_reply *reply = ask_total(listing, range, total);
    for (size_t i = 0; i < MIN(reply->query_count, MAX(range->regions.centres.count, 1)); i++) {
        if (listing->queries == NULL) {
            print_bare_total(reply);
            continue;
        }
        print_int(listing->printer, listing->queries->numbers[i]);
        reply->column_count > 0 ? print_field(listing->printer, reply->columns, i)
                                : print_int(listing->printer, reply->counts[i]);
    }
}

static int delete_range(const target_index *target, const znear_client_range *range) {
    const znear_client_reply *reply;
    znear_client_change change = {
        .action = ZNEAR_CLIENT_DELETE_WHERE, .regions = range->regions, .where = range->where};
    must(znear_client_write(target->client, target->name, &change, 1, &reply));
    printf("%" PRIu64 "\n", reply->applied);
    return 0;
}

static void check_range_options(const arguments *arguments) {
    const option_set balls = WITH(BALL) | WITH(QUERIES), given = arguments->present;
    options_exclude(arguments, balls | WITH(BOX) | WITH(POLYGON));
    options_exclude(arguments, WITH(COUNT) | WITH(ANY) | WITH(SUM) | WITH(MIN) | WITH(MAX) | WITH(DELETE));
    options_require(arguments, WITH(GRID), OPTION_BOX);
    options_exclude(arguments, WITH(GRID) | WITH(ANY) | WITH(DELETE));
    if (!(given & balls) != !(given & WITH(RADIUS)))
        usage_error("a ball needs both a centre, from --ball or --queries, and --radius");
    if (!(given & (balls | WITH(BOX) | WITH(POLYGON) | WITH(WHERE))))
        usage_error("range needs --ball, --box, --polygon, --zones or --where");
}

int run_range(const arguments *arguments) {
    options_require(arguments, WITH(ZONES_WHERE), OPTION_ZONES);
    if (arguments->present & WITH(ZONES)) return run_range_by_zone(arguments);
    check_range_options(arguments);
    target_index target = open_target(arguments);
    listing listing = listing_for(arguments, &target, false);
    znear_client_range range = {parse_regions(arguments, &target), parse_filter(arguments, OPTION_WHERE)};
    row_batch queries;
    size_t offset = 0;
    bool more = true, deletes = arguments->present & WITH(DELETE);
    if (arguments->present & WITH(QUERIES)) {
        /* A delete is one write. */
        queries = batch_new(read_queries(arguments, &listing), SIZE_MAX, deletes ? SIZE_MAX : BATCH_BYTES);
        more = batch_fill(&queries, &offset);
        listing.queries = &queries;
        range.regions.centres = queries.rows.points;
    }
    if (deletes) return delete_range(&target, &range);

    const given_option *total = NULL;
    for (option each = OPTION_COUNT; each <= OPTION_MAX && total == NULL; each++) total = option_given(arguments, each);
    if (arguments->present & WITH(GRID))
        return total_grid(arguments, &listing, range, total != NULL ? total : &(given_option){OPTION_COUNT});
    if (total != NULL) {
        printer_add_column(listing.printer, "query");
        printer_add_column(listing.printer, option_spelling(total->option) + 2);
    }
    while (more) {
        total != NULL ? total_range(&listing, &range, total) : list_range(&listing, range);
        if (listing.queries == NULL) break;
        show_search_progress(&listing, offset);
        more = batch_fill(&queries, &offset);
        range.regions.centres = queries.rows.points;
    }
    if (total == NULL) listing_finish(&listing);
    if (total != NULL && listing.queries != NULL) printer_finish(listing.printer);
    return 0;
}
