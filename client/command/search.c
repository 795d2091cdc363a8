/* The commands that search. */
#include <inttypes.h>

#include "input/plan.h"
#include "output/listing.h"

/* Queries from a file are asked and printed this many rows of answers at a time. */
enum { ROWS_AT_A_TIME = 1 << 20 };

static listing listing_for(const arguments *arguments, const target *target, bool distances) {
    bool batch = arguments->present & WITH(QUERIES);
    if (!batch && (arguments->present & (WITH(FULL) | WITH(COORDS)))) misuse("--full and --coords go with --queries");
    return (listing){target, printer_new(arguments), batch, distances, !batch || (arguments->present & WITH(FULL))};
}

static znear_client_points slice(znear_client_points points, size_t first, size_t most) {
    return (znear_client_points){points.values + first * points.dimension, MIN(most, points.count - first),
                                 points.dimension, points.geo};
}

static void check_origin(const arguments *arguments) {
    int origins =
        (arguments->word_count == 2) + __builtin_popcountll(arguments->present & (WITH(QUERIES) | WITH(NEAR_ID)));
    if (origins != 1) misuse("give one place to search from: a POINT, --near-id or, for nearest, --queries");
}

static znear_client_query parse_query(const arguments *arguments, const listing *listing) {
    const target *target = listing->target;
    const given_option *near = option_given(arguments, OPTION_NEAR_ID);
    znear_client_query query = {
        .eps = option_number(arguments, OPTION_EPS, 0),
        .capped = arguments->present & WITH(WITHIN),
        .where = parse_filter(arguments, OPTION_WHERE),
        .select = listing_select(listing),
        .after = option_value(arguments, OPTION_AFTER),
    };
    if (query.capped) query.within = option_distance(arguments, OPTION_WITHIN, target->geo);
    if (near != NULL) query.from_id = parse_ids(target, near->values, 1);
    if (arguments->word_count == 2) query.from = parse_point(target, arguments->words[1]);
    return query;
}

int run_nearest(const arguments *arguments) {
    check_origin(arguments);
    options_exclude(arguments, WITH(QUERIES) | WITH(AFTER));
    options_exclude(arguments, WITH(QUERIES) | WITH(PAGED));
    uint64_t k = option_count(arguments, OPTION_K, 10);
    target target = open_target(arguments);
    listing listing = listing_for(arguments, &target, true);
    znear_client_query query = parse_query(arguments, &listing);
    query.k = k;
    query.paged = arguments->present & (WITH(PAGED) | WITH(AFTER));
    const znear_client_reply *reply = NULL;
    if (listing.numbered) {
        znear_client_points all = read_queries(arguments, &target);
        for (; listing.queries_before < all.count; listing.queries_before += query.from.count) {
            query.from = slice(all, listing.queries_before, ROWS_AT_A_TIME / k + (k > ROWS_AT_A_TIME));
            must(znear_client_nearest(target.client, target.name, &query, &reply));
            listing_add(&listing, reply);
        }
    } else {
        must(znear_client_nearest(target.client, target.name, &query, &reply));
        listing_add(&listing, reply);
    }
    listing_finish(&listing);
    if (reply != NULL && reply->after != NULL) note("after: %s", reply->after);
    return 0;
}

int run_stream(const arguments *arguments) {
    check_origin(arguments);
    uint64_t limit = option_count(arguments, OPTION_LIMIT, 0);
    target target = open_target(arguments);
    listing listing = listing_for(arguments, &target, true);
    znear_client_query query = parse_query(arguments, &listing);
    query.k = limit;
    znear_client_stream *stream;
    must(znear_client_stream_nearest(target.client, target.name, &query, &stream));
    listing_drain(&listing, stream);
    listing_finish(&listing);
    return 0;
}

static znear_client_regions parse_regions(const arguments *arguments, const target *target) {
    znear_client_regions regions = {.outside = arguments->present & WITH(OUTSIDE),
                                    .eps = option_number(arguments, OPTION_EPS, 0)};
    const given_option *box = option_given(arguments, OPTION_BOX);
    if (box != NULL)
        regions.lows = parse_point(target, box->values[0]), regions.highs = parse_point(target, box->values[1]);
    if (arguments->present & WITH(BALL)) regions.centres = parse_point(target, option_value(arguments, OPTION_BALL));
    if (arguments->present & WITH(QUERIES)) regions.centres = read_queries(arguments, target);
    if (arguments->present & WITH(RADIUS)) regions.radius = option_distance(arguments, OPTION_RADIUS, target->geo);
    return regions;
}

static void list_range(listing *listing, znear_client_range range) {
    znear_client_stream *stream;
    range.select = listing_select(listing);
    must(znear_client_stream_range(listing->target->client, listing->target->name, &range, &stream));
    listing_drain(listing, stream);
}

static void print_bare_total(const znear_client_reply *reply) {
    const znear_client_column *column = reply->column_count > 0 ? reply->columns : NULL;
    char digits[32];
    if (column == NULL)
        printf("%" PRIu32 "\n", reply->counts[0]);
    else if (column->absent != NULL && column->absent[0])
        puts("");
    else if (column->ints != NULL)
        printf("%" PRId64 "\n", column->ints[0]);
    else
        puts(format_double(column->doubles[0], digits).bytes);
}

static void total_range(const listing *listing, const znear_client_range *range, const given_option *total) {
    const znear_client_reply *reply;
    znear_client_aggregate aggregate = ZNEAR_CLIENT_COUNT + (total->option - OPTION_COUNT);
    must(
        znear_client_total(listing->target->client, listing->target->name, range, aggregate, total->values[0], &reply));
    for (size_t i = 0; i < reply->query_count; i++) {
        if (!listing->numbered) {
            print_bare_total(reply);
            continue;
        }
        print_int(listing->printer, (int64_t)(listing->queries_before + i));
        reply->column_count > 0 ? print_field(listing->printer, reply->columns, i)
                                : print_int(listing->printer, reply->counts[i]);
    }
}

static int delete_range(const target *target, const znear_client_range *range) {
    const znear_client_reply *reply;
    znear_client_change change = {
        .action = ZNEAR_CLIENT_DELETE_WHERE, .regions = range->regions, .where = range->where};
    must(znear_client_write(target->client, target->name, &change, 1, &reply));
    printf("%" PRIu64 "\n", reply->applied);
    return 0;
}

static void check_range_options(const arguments *arguments) {
    const uint64_t balls = WITH(BALL) | WITH(QUERIES), given = arguments->present;
    options_exclude(arguments, balls | WITH(BOX));
    options_exclude(arguments, WITH(COUNT) | WITH(ANY) | WITH(SUM) | WITH(MIN) | WITH(MAX) | WITH(DELETE));
    if (!(given & balls) != !(given & WITH(RADIUS)))
        misuse("a ball needs both a centre, from --ball or --queries, and --radius");
    if (!(given & (balls | WITH(BOX) | WITH(WHERE)))) misuse("range needs --ball, --box or --where");
}

int run_range(const arguments *arguments) {
    check_range_options(arguments);
    target target = open_target(arguments);
    listing listing = listing_for(arguments, &target, false);
    znear_client_range range = {parse_regions(arguments, &target), parse_filter(arguments, OPTION_WHERE)};
    if (arguments->present & WITH(DELETE)) return delete_range(&target, &range);

    const given_option *total = NULL;
    for (option each = OPTION_COUNT; each <= OPTION_MAX && total == NULL; each++) total = option_given(arguments, each);
    if (total != NULL)
        printer_add_column(listing.printer, "query"),
            printer_add_column(listing.printer, option_spelling(total->option) + 2);
    znear_client_points centres = range.regions.centres;
    do {
        if (listing.numbered) range.regions.centres = slice(centres, listing.queries_before, ROWS_AT_A_TIME / 16);
        total != NULL ? total_range(&listing, &range, total) : list_range(&listing, range);
        listing.queries_before += range.regions.centres.count;
    } while (listing.queries_before < centres.count);
    if (total == NULL) listing_finish(&listing);
    if (total != NULL && listing.numbered) printer_finish(listing.printer);
    return 0;
}

int run_export(const arguments *arguments) {
    target target = open_target(arguments);
    listing listing = listing_for(arguments, &target, false);
    list_range(&listing, (znear_client_range){.where = parse_filter(arguments, OPTION_WHERE)});
    listing_finish(&listing);
    return 0;
}
