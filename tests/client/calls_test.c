/* The C client against a real daemon. */
#include <poll.h>
#include <signal.h>

#include "client/daemon.h"

static test_daemon server;
static znear_client *client;
static const znear_client_reply *reply;

#define ok assert_ok_client
#define TEXT znear_client_text_of
#define CASE(name) static void name(__attribute__((unused)) void **state)

static int start(void **state) {
    (void)state;
    daemon_start(&server, OPTIONS("--threads", "2"));
    client = daemon_connect(&server);
    ok(znear_client_create(client, "line", &(znear_client_config){.dimension = 1}, NULL));
    return 0;
}

static int finish(void **state) {
    (void)state;
    znear_client_close(client);
    daemon_finish(&server);
    return 0;
}

/* Points 0, 1, 2, ... with those ids. */
static double *fill_line(size_t count) {
    double *values = calloc(count, sizeof *values);
    size_t done;
    for (size_t i = 0; i < count; i++) values[i] = (double)i;
    ok(znear_client_bulk(client, "line", &(znear_client_change){.points = {values, count, 1}}, &done));
    assert_int_equal(done, count);
    return values;
}

CASE(records_go_there_and_back) {
    ok(znear_client_create(client, "vans", &(znear_client_config){.metric = ZNEAR_CLIENT_GEO, .text_ids = true}, NULL));
    znear_client_text ids[] = {TEXT("a"), {"with\0nul and more", 17}};
    znear_client_column columns[] = {{"seats", (int64_t[]){4, 0}, .absent = (uint8_t[]){0, 1}},
                                     {"state", .texts = (znear_client_text[]){TEXT(""), TEXT("free")}}};
    znear_client_change changes[] = {
        {.ids = {NULL, ids, 2},
         .points = {(double[]){-0.0, 179.9, 1, -180}, 2, .geo = true},
         .columns = columns,
         .column_count = 2,
         .ttl_ms = 600000},
        {ZNEAR_CLIENT_UPDATE, ZNEAR_TEXT_ID("nobody"), ZNEAR_LAT_LON(1, 1)},
        {.ids = ZNEAR_TEXT_ID("a"), .points = ZNEAR_LAT_LON(5, 5), .if_absent = true},
    };
    ok(znear_client_write(client, "vans", changes, 3, &reply));
    assert_true(reply->applied == 2 && reply->missing == 1 && reply->missing_rows[0] == 2 && reply->skipped == 1 &&
                reply->skipped_rows[0] == 3);

    ok(znear_client_get(client, "vans", (znear_client_ids){NULL, ids, 2}, NULL, &reply));
    assert_true(reply->points.geo && signbit(reply->points.values[0]) && reply->points.values[3] == -180 &&
                reply->expires_at[0] > 0);
    assert_true(reply->columns[0].ints[0] == 4 && reply->columns[0].absent[1] && reply->columns[1].absent == NULL);
    assert_string_equal(reply->columns[1].texts[1].bytes, "free");

    znear_client_query query = {
        .from_id = ZNEAR_TEXT_ID("a"),
        .where = {"state = $1", &(znear_client_value){ZNEAR_CLIENT_TEXT, .text = TEXT("free")}, 1}};
    ok(znear_client_nearest(client, "vans", &query, &reply));
    assert_int_equal(reply->count, 1);
    assert_memory_equal(reply->text_ids[0].bytes, ids[1].bytes, 18);
    ok(znear_client_nearest(client, "vans", &(znear_client_query){ZNEAR_LAT_LON(0, 179.8), .capped = true}, &reply));
    assert_int_equal(reply->count, 0); /* A cap of zero is not the absence of one. */

    znear_client_range range = {.regions = {.centres = {(double[]){0, 180, 50, 50}, 2, .geo = true}, .radius = 500e3}};
    ok(znear_client_total(client, "vans", &range, ZNEAR_CLIENT_SUM, "seats", &reply));
    assert_true(reply->counts[0] == 2 && reply->counts[1] == 0 && reply->columns[0].ints[0] == 4 &&
                reply->columns[0].absent[1]);

    range.regions.centres.count = 0; /* No regions is nowhere, not everywhere. */
    ok(znear_client_write(client, "vans", &(znear_client_change){ZNEAR_CLIENT_DELETE_WHERE, .regions = range.regions},
                          1, &reply));
    assert_int_equal(reply->applied, 0);
}

CASE(errors_have_a_code_and_a_sentence_and_the_connection_lives) {
    int socket = znear_client_socket(client);
    assert_int_equal(znear_client_create(client, "line", &(znear_client_config){.dimension = 1}, NULL),
                     ZNEAR_CLIENT_EXISTS);
    assert_int_equal(znear_client_info(client, "lien", &reply), ZNEAR_CLIENT_NOT_FOUND);
    assert_contains(znear_client_error(), "'lien'");
    assert_int_equal(znear_client_put(client, "line", ZNEAR_ID(1), ZNEAR_POINT(1, 2), NULL), ZNEAR_CLIENT_INVALID);
    assert_contains(znear_client_error(), "2 coordinates, but the index has 1");
    assert_int_equal(znear_client_put(client, "line", ZNEAR_ID(1), ZNEAR_LAT_LON(1, 2), NULL), ZNEAR_CLIENT_INVALID);
    assert_int_equal(
        znear_client_put(client, "line", (znear_client_ids){0}, (znear_client_points){(double[]){1, NAN}, 2, 1}, NULL),
        ZNEAR_CLIENT_INVALID);
    assert_contains(znear_client_error(), "row 1");
    assert_int_equal(
        znear_client_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(0), .k = UINT64_MAX}, &reply),
        ZNEAR_CLIENT_LIMIT);
    ok(znear_client_info(client, "line", &reply));
    assert_true(reply->indexes[0].points == 0 && znear_client_socket(client) == socket);
}

CASE(pipelined_requests_take_effect_and_come_back_in_order) {
    enum { ROUNDS = 300 };

    uint64_t first = 0;
    for (int i = 0; i < ROUNDS; i++) {
        ok(znear_client_put(client, "line", ZNEAR_ID(1), ZNEAR_POINT(i), ZNEAR_LATER));
        if (i == 0) first = znear_client_last_request(client);
        ok(znear_client_put(client, "bad name", ZNEAR_ID(1), ZNEAR_POINT(i), ZNEAR_LATER));
        ok(znear_client_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(0)}, ZNEAR_LATER));
        if (i % 100 == 50) ok(znear_client_ping(client, NULL));
    }
    for (int i = 0; i < ROUNDS; i++) {
        ok(znear_client_receive(client, &reply));
        assert_true(reply->applied == 1 && (i > 0 || reply->request == first));
        assert_int_equal(znear_client_receive(client, &reply), ZNEAR_CLIENT_INVALID);
        ok(znear_client_receive(client, &reply));
        assert_true(reply->count == 1 && reply->distances[0] == i);
    }
    assert_int_equal(znear_client_receive(client, &reply), ZNEAR_CLIENT_END);
}

CASE(batches_past_the_limits_are_split_and_joined) {
    enum { COUNT = 300000, K = 5 };

    double *values = fill_line(COUNT);
    ok(znear_client_nearest(client, "line", &(znear_client_query){{values, COUNT, 1}, .k = K, .select.points = true},
                            &reply));
    assert_true(reply->query_count == COUNT && reply->count == (size_t)COUNT * K);
    for (size_t i = 0; i < COUNT; i++)
        assert_true(reply->counts[i] == K && reply->ids[i * K] == i && reply->points.values[i * K] == (double)i);

    /* Text makes these too large by bytes, which only the attempt shows. */
    enum { WORDY = 1200, SIZE = 60000 };

    char *letters = memset(malloc(SIZE), 'x', SIZE);
    znear_client_text texts[WORDY];
    uint64_t ids[WORDY];
    for (size_t i = 0; i < WORDY; i++) {
        texts[i] = (znear_client_text){letters, SIZE - i};
        ids[i] = i;
    }
    znear_client_change update = {
        ZNEAR_CLIENT_UPDATE, {ids, NULL, WORDY}, .columns = &(znear_client_column){"essay", .texts = texts}, 1};
    assert_int_equal(znear_client_write(client, "line", &update, 1, NULL), ZNEAR_CLIENT_LIMIT);
    size_t done;
    update.if_at = (znear_client_points){values, WORDY, 1}; /* Each part must take its own share of these. */
    ok(znear_client_bulk(client, "line", &update, &done));
    ok(znear_client_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(0), .k = WORDY}, &reply));
    ok(znear_client_get(client, "line", (znear_client_ids){reply->ids, NULL, WORDY}, NULL,
                        &reply)); /* from the last reply */
    for (size_t i = 0; i < WORDY; i++) assert_int_equal(strlen(reply->columns[0].texts[i].bytes), SIZE - i);

    values[200000] = NAN;
    assert_int_equal(znear_client_bulk(client, "line", &(znear_client_change){.points = {values, COUNT, 1}}, &done),
                     ZNEAR_CLIENT_INVALID);
    ok(znear_client_info(client, "line", &reply));
    assert_true(done > 0 && done <= 200000 && reply->indexes[0].points == COUNT + done);
    free(values);
    free(letters);
}

CASE(streams_share_a_connection_and_can_be_cancelled) {
    enum { COUNT = 50000 };

    free(fill_line(COUNT));
    znear_client_stream *up, *down;
    ok(znear_client_stream_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(0)}, &up));
    ok(znear_client_stream_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(COUNT), .k = 20000}, &down));
    ok(znear_client_drop(client, "line", NULL));
    size_t ups = 0, downs = 0;
    while (znear_client_stream_next(up, &reply) == ZNEAR_CLIENT_OK) {
        for (size_t row = 0; row < reply->count; row++) assert_int_equal(reply->ids[row], ups++);
        if (znear_client_stream_next(down, &reply) != ZNEAR_CLIENT_OK) continue;
        for (size_t row = 0; row < reply->count; row++) assert_int_equal(reply->ids[row], COUNT - ++downs);
    }
    assert_true(ups == COUNT && downs == 20000 && znear_client_stream_next(down, &reply) == ZNEAR_CLIENT_END);
    znear_client_stream_close(up);
    znear_client_stream_close(down);

    ok(znear_client_create(client, "line", &(znear_client_config){.dimension = 1}, NULL));
    free(fill_line(1000));
    for (int i = 0; i < 1000; i++) { /* More than may be open at once. */
        ok(znear_client_stream_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(0)}, &up));
        ok(znear_client_stream_next(up, &reply));
        znear_client_stream_close(up);
    }
}

/* The rows of a stream on the line, in which each id is its position. */
static size_t count_neighbours(znear_client_stream *stream, const double *queries) {
    size_t rows = 0;
    while (znear_client_stream_next(stream, &reply) == ZNEAR_CLIENT_OK) {
        for (size_t slot = 0, row = 0; slot < reply->query_count; slot++) {
            double from = queries != NULL ? queries[reply->first_query + slot] : (double)reply->sources.numbers[slot];
            for (size_t end = row + reply->counts[slot]; row < end; row++)
                assert_near(reply->distances[row], fabs((double)reply->ids[row] - from), 0);
        }
        rows += reply->count;
    }
    assert_int_equal(znear_client_stream_next(stream, &reply), ZNEAR_CLIENT_END);
    znear_client_stream_close(stream);
    return rows;
}

CASE(neighbours_come_as_streams) {
    enum { POINTS = 150000 };

    double *values = fill_line(POINTS);
    znear_client_stream *within, *graph, *pairs;
    ok(znear_client_stream_within(client, "line", &(znear_client_query){{values, POINTS, 1}, .within = 1}, &within));
    ok(znear_client_stream_graph(client, "line", &(znear_client_query){.k = 3}, &graph));
    ok(znear_client_stream_pairs(client, "line", &(znear_client_query){.within = 2}, &pairs));
    assert_int_equal(count_neighbours(pairs, NULL), 2 * POINTS - 3);
    assert_int_equal(count_neighbours(graph, NULL), 3 * POINTS);
    assert_int_equal(count_neighbours(within, values), 3 * POINTS - 2);
    free(values);
}

/* Whole, the batch would be one request, and would have one time-out. */
CASE(a_batch_of_wide_points_starts_with_a_small_part) {
    enum { DIMENSION = 512, POINTS = 100 };

    double *values = calloc((size_t)POINTS * DIMENSION, sizeof *values);
    for (size_t i = 0; i < POINTS; i++) values[i * DIMENSION] = (double)i;
    znear_client_points points = {values, POINTS, DIMENSION};
    ok(znear_client_create(client, "wide", &(znear_client_config){.dimension = DIMENSION}, NULL));
    ok(znear_client_put(client, "wide", (znear_client_ids){0}, points, NULL));
    ok(znear_client_ping(client, NULL));
    uint64_t before = znear_client_last_request(client);
    ok(znear_client_ping(client, NULL));
    uint64_t one_request = znear_client_last_request(client) - before;
    ok(znear_client_nearest(client, "wide", &(znear_client_query){points, .k = 1}, &reply));
    assert_true(znear_client_last_request(client) - before > 2 * one_request);
    for (size_t i = 0; i < POINTS; i++) assert_int_equal(reply->ids[i], i);
    free(values);
}

CASE(an_event_loop_can_drive_it) {
    free(fill_line(30000));
    znear_client_stream *stream;
    ok(znear_client_stream_range(client, "line", &(znear_client_range){0}, &stream));
    for (int i = 0; i < 5000; i++)
        ok(znear_client_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(i), .k = 1}, ZNEAR_LATER));
    size_t answers = 0, rows = 0;
    for (znear_client_status streaming = ZNEAR_CLIENT_AGAIN; answers < 5000 || streaming != ZNEAR_CLIENT_END;) {
        assert_int_equal(poll(&(struct pollfd){znear_client_socket(client), znear_client_events(client)}, 1, 20000), 1);
        /* One at a time, so that the events must also tell of replies that have already been read from the socket. */
        if (znear_client_poll(client, &reply) == ZNEAR_CLIENT_OK) assert_int_equal(reply->ids[0], answers++);
        while ((streaming = znear_client_stream_poll(stream, &reply)) == ZNEAR_CLIENT_OK) rows += reply->count;
    }
    assert_int_equal(rows, 30000);
    znear_client_stream_close(stream);
}

CASE(it_reconnects_and_says_what_is_unknown) {
    free(fill_line(1000));
    znear_client_stream *stream;
    ok(znear_client_stream_nearest(client, "line", &(znear_client_query){ZNEAR_POINT(0)}, &stream));
    ok(znear_client_stream_next(stream, &reply));
    daemon_freeze(&server);
    ok(znear_client_put(client, "line", ZNEAR_ID(1), ZNEAR_POINT(-1), ZNEAR_LATER));
    ok(znear_client_ping(client, ZNEAR_LATER));
    assert_int_equal(znear_client_poll(client, &reply), ZNEAR_CLIENT_AGAIN);
    daemon_kill(&server);
    assert_int_equal(znear_client_receive(client, &reply), ZNEAR_CLIENT_OUTCOME_UNKNOWN);
    assert_int_equal(znear_client_receive(client, &reply), ZNEAR_CLIENT_UNAVAILABLE);
    assert_int_equal(znear_client_stream_next(stream, &reply), ZNEAR_CLIENT_UNAVAILABLE);
    znear_client_stream_close(stream);

    daemon_spawn(&server, OPTIONS("--threads", "1"));
    ok(znear_client_put(client, "line", (znear_client_ids){0}, ZNEAR_POINT(-2), &reply)); /* It waits for the server. */
    assert_int_equal(reply->first_id, 1000);

    daemon_kill(&server); /* While the client is idle: the next write is safe, and needs no doubt. */
    daemon_start(&server, OPTIONS("--threads", "1"));
    poll(NULL, 0, 10);
    ok(znear_client_put(client, "line", (znear_client_ids){0}, ZNEAR_POINT(-3), &reply));
    assert_int_equal(reply->first_id, 1001);
}

CASE(a_silent_server_times_out_and_a_dead_address_is_passed_over) {
    char servers[64];
    test_daemon gone = {0};
    daemon_start(&gone, OPTIONS("--memory-only"));
    snprintf(servers, sizeof servers, "%s,%s", gone.address, server.address);
    daemon_finish(&gone);
    znear_client *hasty;
    ok(znear_client_connect(servers, &(znear_client_options){.timeout_ms = 400}, &hasty));

    daemon_freeze(&server);
    assert_int_equal(znear_client_put(hasty, "line", ZNEAR_ID(1), ZNEAR_POINT(1), NULL), ZNEAR_CLIENT_OUTCOME_UNKNOWN);
    assert_int_equal(znear_client_ping(hasty, NULL), ZNEAR_CLIENT_TIMEOUT);
    kill(server.process, SIGCONT);
    ok(znear_client_ping(hasty, NULL));
    znear_client_close(hasty);
}

CASE(polytope_batches_are_split_and_joined) {
    enum { COUNT = (1 << 20) + 5 };

    znear_client_polytope interval = {1, (double[]){1, 3, -1, 2}, 2, 0.01}; /* from -2 to 3 */
    ok(znear_client_create_polytope(client, "interval", &interval, NULL));
    ok(znear_client_info(client, "interval", &reply));
    expect(reply->indexes->polytope.halfspaces == 2 && reply->indexes->polytope.facets == 16, "wrong description");
    double *values = calloc(COUNT, sizeof *values);
    for (size_t i = 0; i < COUNT; i++) values[i] = i % 3 == 0 ? 3 : -3;
    ok(znear_client_contains(client, "interval", (znear_client_points){values, COUNT, 1}, &reply));
    assert_int_equal(reply->count, COUNT);
    for (size_t i = 0; i < COUNT; i++) expect(reply->inside[i] == (i % 3 == 0), "point %zu", i);
    ok(znear_client_shoot(client, "interval", ZNEAR_POINT(1), (znear_client_points){values, COUNT, 1}, &reply));
    assert_int_equal(reply->count, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        expect(reply->halfspaces[i] == (i % 3 != 0) && reply->distances[i] == (i % 3 == 0 ? 2 : 3), "ray %zu", i);
    ok(znear_client_contains(client, "interval", (znear_client_points){0}, &reply));
    assert_int_equal(reply->count, 0);
    assert_int_equal(znear_client_shoot(client, "interval", (znear_client_points){values, 2, 1}, ZNEAR_POINT(1), NULL),
                     ZNEAR_CLIENT_INVALID);
    free(values);
}

static znear_client_status count_where(const char *expression, znear_client_value parameter) {
    znear_client_range range = {.where = {expression, &parameter, 1}};
    return znear_client_total(client, "line", &range, ZNEAR_CLIENT_COUNT, NULL, &reply);
}

CASE(parameters_may_be_lists_or_unsigned) {
    const uint64_t ids[] = {1, 2, UINT64_MAX};
    const znear_client_text labels[] = {TEXT("a"), TEXT(""), TEXT("c")};
    znear_client_column column = {"label", .texts = labels};
    znear_client_change put = {
        .ids = {ids, NULL, 3}, .points = {(double[]){1, 2, 3}, 3, 1}, .columns = &column, .column_count = 1};
    ok(znear_client_write(client, "line", &put, 1, NULL));
    ok(count_where("id = $1", (znear_client_value){ZNEAR_CLIENT_UINT, .unsigned_integer = UINT64_MAX}));
    assert_int_equal(reply->counts[0], 1);

    const struct {
        const char *expression;
        znear_client_value_list list;
        uint32_t matches;
    } cases[] = {
        {"id in $1", {ZNEAR_CLIENT_INT, 2, .ints = (int64_t[]){-1, 2}}, 1},
        {"id in $1", {ZNEAR_CLIENT_UINT, 2, .uints = ids + 1}, 2},
        {"id in $1", {ZNEAR_CLIENT_DOUBLE, 2, .doubles = (double[]){1, 2.5}}, 1},
        {"label in $1", {ZNEAR_CLIENT_TEXT, 2, .texts = labels}, 2},
        {"label not in $1", {0}, 3},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ok(count_where(cases[i].expression, (znear_client_value){ZNEAR_CLIENT_LIST, .list = &cases[i].list}));
        assert_int_equal(reply->counts[0], cases[i].matches);
    }

    const znear_client_value_list *wrong[] = {NULL, &(znear_client_value_list){.count = 1, .uints = ids},
                                              &(znear_client_value_list){ZNEAR_CLIENT_INT, 1, .uints = ids}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        znear_client_value list = {ZNEAR_CLIENT_LIST, .list = wrong[i]};
        znear_client_filter where = {"id not in $1", &list, 1};
        znear_client_query query = {.from = ZNEAR_POINT(0), .where = where};
        znear_client_change change = {ZNEAR_CLIENT_DELETE_WHERE, .where = where};
        assert_int_equal(count_where(where.expression, list), ZNEAR_CLIENT_INVALID);
        assert_int_equal(znear_client_nearest(client, "line", &query, &reply), ZNEAR_CLIENT_INVALID);
        assert_int_equal(znear_client_write(client, "line", &change, 1, NULL), ZNEAR_CLIENT_INVALID);
        assert_contains(znear_client_error(), "the list $1");
    }
}

CASE(floats_serve_wherever_points_do) {
    enum { DIMENSION = 512, COUNT = 40 }; /* So many such queries go in parts. */

    static float floats[COUNT][DIMENSION];
    for (int i = 0; i < COUNT; i++) floats[i][1] = 0.1F * (float)i;
    znear_client_points points = {.floats = floats[0], .count = COUNT, .dimension = DIMENSION};
    ok(znear_client_create(client, "vectors", &(znear_client_config){DIMENSION}, NULL));
    ok(znear_client_write(client, "vectors", &(znear_client_change){.points = points}, 1, NULL));
    znear_client_query query = {.from = points, .k = 1, .select = {.points = true, .floats = true}};
    ok(znear_client_nearest(client, "vectors", &query, &reply));
    for (size_t i = 0; i < COUNT; i++)
        assert_true(reply->ids[i] == i && reply->points.values[i * DIMENSION + 1] == floats[i][1]);
    ok(znear_client_info(client, "vectors", &reply));
    assert_int_equal(reply->indexes->coordinate_bytes, sizeof(float));

    znear_client_points place = {.floats = (float[]){1.5F, -2.5F}, .count = 1, .geo = true};
    ok(znear_client_create(client, "places", &(znear_client_config){.metric = ZNEAR_CLIENT_GEO}, NULL));
    ok(znear_client_write(client, "places", &(znear_client_change){.points = place}, 1, NULL));
    ok(znear_client_get(client, "places", ZNEAR_ID(0), NULL, &reply));
    assert_true(reply->points.values[0] == 1.5 && reply->points.values[1] == -2.5);
}

/* Zone i is a triangle that holds only the point (i, 0). There are more than one write or one locate takes. */
CASE(zones_are_split_and_joined) {
    enum { COUNT = 140000, ASKED = 600000 };

    static double vertices[COUNT][4][2], points[ASKED][2];
    static uint64_t ids[COUNT], ring_ends[COUNT], part_ends[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        double x = (double)i;
        memcpy(vertices[i], (double[]){x, 0, x + 0.5, 0, x, 1, x, 0}, sizeof vertices[i]);
        ids[i] = i;
        part_ends[i] = i + 1;
        ring_ends[i] = 4 * (i + 1);
    }
    for (size_t i = 0; i < ASKED; i++) points[i][0] = (double)(ASKED - 1 - i) * 4;
    ok(znear_client_create(client, "zones", &(znear_client_config){2, .zones = true}, NULL));
    znear_client_polygons triangles = {
        {**vertices, (size_t)4 * COUNT, 2}, COUNT, COUNT, COUNT, ring_ends, part_ends, part_ends};
    size_t done;
    ok(znear_client_bulk(client, "zones",
                         &(znear_client_change){.ids = {ids, NULL, COUNT}, .regions.polygons = triangles}, &done));
    assert_int_equal(done, COUNT);
    znear_client_regions mixed[] = {{.centres = ZNEAR_POINT(4 * (ASKED - 1), 0), .radius = 1},
                                    {.lows = ZNEAR_POINT(-1, -1), .highs = ZNEAR_POINT(0, 0)}};
    znear_client_change put = {.ids = {(uint64_t[]){COUNT, 0}, NULL, 2}, .row_regions = mixed};
    ok(znear_client_write(client, "zones", &put, 1, NULL));

    ok(znear_client_locate(client, "zones", &(znear_client_locate_query){{*points, ASKED, 2}, .select.regions = true},
                           &reply));
    assert_int_equal(reply->count, 1 + COUNT / 4);
    assert_true(reply->ids[0] == COUNT && reply->regions[0].radius == 1);
    assert_true(reply->regions[COUNT / 4].lows.values[1] == -1);
    for (size_t row = 1; row < COUNT / 4; row++) {
        assert_int_equal(reply->ids[row], COUNT - 4 * row);
        assert_memory_equal(reply->regions[row].polygons.vertices.values, vertices[reply->ids[row]], sizeof *vertices);
    }
    mixed[1].centres = ZNEAR_POINT(0, 0);
    assert_int_equal(znear_client_write(client, "zones", &put, 1, NULL), ZNEAR_CLIENT_INVALID);
    assert_contains(znear_client_error(), "row 1");
}

#define FRESH(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        FRESH(records_go_there_and_back),
        FRESH(errors_have_a_code_and_a_sentence_and_the_connection_lives),
        FRESH(parameters_may_be_lists_or_unsigned),
        FRESH(pipelined_requests_take_effect_and_come_back_in_order),
        FRESH(batches_past_the_limits_are_split_and_joined),
        FRESH(polytope_batches_are_split_and_joined),
        FRESH(zones_are_split_and_joined),
        FRESH(streams_share_a_connection_and_can_be_cancelled),
        FRESH(neighbours_come_as_streams),
        FRESH(a_batch_of_wide_points_starts_with_a_small_part),
        FRESH(floats_serve_wherever_points_do),
        FRESH(an_event_loop_can_drive_it),
        FRESH(it_reconnects_and_says_what_is_unknown),
        FRESH(a_silent_server_times_out_and_a_dead_address_is_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
