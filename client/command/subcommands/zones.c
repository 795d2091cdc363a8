/* `znear zones create`, `put` and `locate`, and `znear range --zones`. */
#include "subcommands/zones.h"

#include "arguments/filter.h"
#include "arguments/index_config.h"
#include "arguments/input_file.h"
#include "base/progress.h"
#include "base/values.h"
#include "output/listing.h"
#include "subcommands/regions.h"

void require_zone_set(const target_index *target) {
    if (!target->index.config.zones) fail("'%s' is not a zone set", target->name);
}

znear_client_config zone_config_from_options(const arguments *arguments) {
    znear_client_config config = config_from_options(arguments);
    config.zones = true;
    if (!(arguments->present & (WITH(DIM) | WITH(METRIC)))) config.metric = ZNEAR_CLIENT_GEO;
    if (config.dimension == 0) config.dimension = 2;
    return config;
}

int run_zones_create(const arguments *arguments) {
    if (!(arguments->present & (WITH(GEO) | WITH(DIM)))) usage_error("zones create needs --geo or --dim");
    znear_client_config config = zone_config_from_options(arguments);
    must(znear_client_create(connect_to_server(arguments), arguments->words[0], &config, NULL));
    return 0;
}

/* ---- Writing ---- */

/* Describes the set that the first zone would make. */
static void plan_zone_set(const arguments *arguments, target_index *target) {
    znear_client_config *config = &target->index.config;
    *config = zone_config_from_options(arguments);
    const text id = znear_client_text_of(arguments->words[1]);
    if (!(arguments->present & WITH(IDS))) config->text_ids = !read_id(id, &(uint64_t){0}) || is_numeric_code(id);
    target->geo = config->metric == ZNEAR_CLIENT_GEO;
}

int run_zones_put(const arguments *arguments) {
    const option_set shapes = WITH(BALL) | WITH(BOX) | WITH(POLYGON);
    options_exclude(arguments, shapes);
    if (!(arguments->present & shapes)) usage_error("a zone needs --ball, --box or --polygon");
    if (!(arguments->present & WITH(BALL)) != !(arguments->present & WITH(RADIUS)))
        usage_error("a ball needs both --ball and --radius");
    znear_client_change change = parse_conditions(arguments, ZNEAR_CLIENT_PUT);
    target_index target;
    bool exists = find_target(arguments, &target);
    if (exists) {
        require_zone_set(&target);
        znear_client_config stated = config_from_options(arguments);
        target.index.config = merge_options(arguments, &target, &stated);
    } else {
        plan_zone_set(arguments, &target);
    }
    change.ids = parse_ids(&target, arguments->words + 1, 1);
    change.regions = parse_regions(arguments, &target);
    parse_columns(arguments, &target, 2, &change);
    if (!exists) {
        const znear_client_config *config = &target.index.config;
        must(znear_client_create(target.client, target.name, config, NULL));
        note("Created the zone set '%s': %s; %s ids.", target.name, describe_space(config),
             config->text_ids ? "text" : "int");
    }
    return apply_change(&target, &change, arguments->words + 1);
}

int run_zones_delete(const arguments *arguments) {
    target_index target = open_target(arguments);
    require_zone_set(&target);
    return delete_ids(arguments, &target);
}

/* ---- Locating ---- */

static void locate_batch(listing *listing, znear_client_locate_query query) {
    const znear_client_reply *reply;
    query.points = listing->queries->rows.points;
    must(znear_client_locate(listing->target->client, listing->target->name, &query, &reply));
    listing_add(listing, reply);
    listing_end_batch(listing);
}

int run_zones_locate(const arguments *arguments) {
    enum { BATCH_BYTES = 1 << 20 };

    const char *path = option_value(arguments, OPTION_QUERIES);
    if ((path != NULL) == (arguments->word_count == 2)) usage_error("give either a POINT or --queries");
    options_require(arguments, READING | WITH(JOIN), OPTION_QUERIES);
    target_index target = open_target(arguments);
    require_zone_set(&target);
    row_batch queries = {.numbers = &(uint32_t){0}};
    listing listing = {&target, printer_new(arguments), &queries,
                       .details = arguments->present & (WITH(FULL) | WITH(JOIN)),
                       .joined = arguments->present & WITH(JOIN)};
    znear_client_locate_query query = {.where = parse_filter(arguments, OPTION_WHERE),
                                       .select = listing_select(&listing)};
    if (path == NULL) {
        queries.rows.points = parse_point(&target, arguments->words[1]);
        locate_batch(&listing, query);
        listing_finish(&listing);
        return 0;
    }
    const file_scan *scan =
        read_file(arguments, path, (destination){target.index.config}, listing.joined ? FOR_JOINING : FOR_POINTS);
    queries = batch_new(scan, SIZE_MAX, BATCH_BYTES);
    for (size_t offset = 0; batch_fill(&queries, &offset);) {
        locate_batch(&listing, query);
        if (!printer_is_terminal(listing.printer)) progress_show("Asking", offset, scan->staged.size);
    }
    listing_finish(&listing);
    batch_release(&queries);
    return 0;
}

/* ---- The points in zones ---- */

typedef struct zone_total {
    uint64_t number;
    text name; /* in a set with text ids */
    znear_client_type type;
    int64_t integer;
    double real;
} zone_total;

static zone_total read_total(const znear_client_reply *reply, size_t zone) {
    const znear_client_column *column = reply->column_count > 0 ? reply->columns : NULL;
    zone_total total = {.type = column != NULL ? column_type(column) : ZNEAR_CLIENT_INT,
                        .integer = reply->counts[zone]};
    if (reply->sources.texts != NULL)
        total.name = (text){copy_text(reply->sources.texts[zone]), reply->sources.texts[zone].size};
    else
        total.number = reply->sources.numbers[zone];
    if (column == NULL) return total;
    if (column->ints != NULL) total.integer = column->ints[zone];
    if (column->doubles != NULL) total.real = column->doubles[zone];
    if (column->absent != NULL && column->absent[zone]) total.type = ZNEAR_CLIENT_NULL;
    return total;
}

static int compare_zones(const void *left, const void *right) {
    const zone_total *a = left, *b = right;
    if (a->name.bytes == NULL || b->name.bytes == NULL) return (a->number > b->number) - (a->number < b->number);
    int order = memcmp(a->name.bytes, b->name.bytes, MIN(a->name.size, b->name.size));
    return order != 0 ? order : (a->name.size > b->name.size) - (a->name.size < b->name.size);
}

static void print_total(printer *printer, const zone_total *total) {
    total->name.bytes != NULL ? print_text(printer, total->name) : print_id(printer, total->number);
    if (total->type == ZNEAR_CLIENT_INT)
        print_int(printer, total->integer);
    else if (total->type == ZNEAR_CLIENT_DOUBLE)
        print_double(printer, total->real);
    else
        print_absent(printer);
}

/* The server gives the zones in no order. */
static void total_by_zone(const listing *listing, const znear_client_range *range, const given_option *total) {
    znear_client_aggregate aggregate = ZNEAR_CLIENT_COUNT + (total->option - OPTION_COUNT);
    znear_client_stream *stream;
    must(znear_client_stream_zone_totals(listing->target->client, listing->target->name, range, aggregate,
                                         total->values[0], &stream));
    zone_total *totals = NULL;
    size_t count = 0, capacity = 0;
    for (const znear_client_reply *reply; next_reply(stream, &reply);) {
        totals = grow_array(totals, &capacity, count + reply->sources.count, sizeof *totals);
        for (size_t zone = 0; zone < reply->sources.count; zone++) totals[count++] = read_total(reply, zone);
    }
    if (count > 0) qsort(totals, count, sizeof *totals, compare_zones);
    printer_add_column(listing->printer, "zone");
    printer_add_column(listing->printer, option_spelling(total->option) + 2);
    for (size_t i = 0; i < count; i++) {
        print_total(listing->printer, &totals[i]);
        free((char *)totals[i].name.bytes);
    }
    printer_finish(listing->printer);
    free(totals);
}

int run_range_by_zone(const arguments *arguments) {
    const option_set totals = WITH(COUNT) | WITH(ANY) | WITH(SUM) | WITH(MIN) | WITH(MAX);
    const option_set foreign =
        arguments->present & (WITH(BALL) | WITH(RADIUS) | WITH(BOX) | WITH(POLYGON) | WITH(QUERIES) | READING |
                              WITH(FULL) | WITH(OUTSIDE) | WITH(EPS) | WITH(GRID) | WITH(DELETE));
    if (foreign != 0) usage_error("--zones and %s do not go together", option_spelling(first_option(foreign)));
    options_exclude(arguments, totals);
    target_index target = open_target(arguments);
    listing listing = {&target, printer_new(arguments), .source_column = "zone", .details = true};
    znear_client_range range = {.where = parse_filter(arguments, OPTION_WHERE),
                                .zones = option_value(arguments, OPTION_ZONES),
                                .zones_where = parse_filter(arguments, OPTION_ZONES_WHERE)};
    if (arguments->present & totals) {
        total_by_zone(&listing, &range, option_given(arguments, first_option(arguments->present & totals)));
        return 0;
    }
    znear_client_stream *stream;
    range.select = listing_select(&listing);
    must(znear_client_stream_range(target.client, target.name, &range, &stream));
    listing_drain(&listing, stream);
    listing_finish(&listing);
    return 0;
}
