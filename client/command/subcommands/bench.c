/* `znear bench`: a closed-loop load generator. Each connection keeps a fixed number of requests in flight. */
#include <math.h>
#include <poll.h>
#include <unistd.h>

#include "arguments/filter.h"
#include "base/clock.h"
#include "output/printer.h"
#include "subcommands/subcommands.h"
#include "subcommands/target.h"

/* Latencies are counted in buckets that each span 1% more nanoseconds than the last. */
enum { BUCKETS_PER_E = 100, BUCKETS = 30 * BUCKETS_PER_E, SAMPLE = 100000 };

typedef struct bench_connection {
    znear_client *client;
    double *sent_at; /* send times of requests in flight; a ring, since replies come in order */
    size_t sent, received;
} bench_connection;

typedef struct bench {
    target_index target;
    znear_client_points places;
    znear_client_query query;
    size_t depth, connection_count;
    bench_connection *connections;
    double seconds;
    bool moving; /* the workload; moves go only to a scratch index, whose ids are the numbers of its places */
    uint64_t latencies[BUCKETS], answered;
} bench;

static void send_request(bench *self, bench_connection *connection) {
    uint64_t which = (uint64_t)lrand48() % self->places.count;
    znear_client_points point = self->places;
    point.values += which * point.dimension;
    if (point.floats != NULL) point.floats += which * point.dimension;
    point.count = 1;
    connection->sent_at[connection->sent++ % self->depth] = seconds_now();
    if (self->moving) {
        double moved[] = {point.values[0] + drand48() / 1000, point.values[1] + drand48() / 1000};
        point.values = moved;
        must(znear_client_put(connection->client, self->target.name, ZNEAR_ID(which), point, ZNEAR_LATER));
    } else {
        self->query.from = point;
        must(znear_client_nearest(connection->client, self->target.name, &self->query, ZNEAR_LATER));
    }
}

static void send_and_receive(bench *self, bench_connection *connection, bool sending) {
    for (;;) {
        while (sending && connection->sent - connection->received < self->depth) send_request(self, connection);
        const znear_client_reply *reply;
        znear_client_status status = znear_client_poll(connection->client, &reply);
        if (status == ZNEAR_CLIENT_AGAIN) return;
        must(status);
        double nanoseconds = (seconds_now() - connection->sent_at[connection->received++ % self->depth]) * 1e9;
        self->latencies[MIN((size_t)(log1p(nanoseconds) * BUCKETS_PER_E), BUCKETS - 1)]++;
        if (++self->answered % self->depth == 0) return; /* The other connections have their turn. */
    }
}

static double percentile_us(const bench *self, double share) {
    size_t bucket = 0;
    for (uint64_t below = 0;
         bucket < BUCKETS - 1 && (double)(below += self->latencies[bucket]) < share * (double)self->answered;)
        bucket++;
    return round(exp(((double)bucket + 0.5) / BUCKETS_PER_E) / 100) / 10;
}

static void measure(bench *self, printer *printer) {
    memset(self->latencies, 0, sizeof self->latencies);
    self->answered = 0;
    struct pollfd *watched = allocate(self->connection_count, sizeof *watched);
    double start = seconds_now();
    for (bool busy = true; busy;) {
        double elapsed = seconds_now() - start;
        if (elapsed > self->seconds + 60) fail("the server has stopped answering");
        busy = elapsed < self->seconds;
        for (size_t i = 0; i < self->connection_count; i++) {
            bench_connection *connection = &self->connections[i];
            if (watched[i].events == 0 || watched[i].revents != 0)
                send_and_receive(self, connection, elapsed < self->seconds);
            watched[i] =
                (struct pollfd){znear_client_socket(connection->client), znear_client_events(connection->client)};
            if (connection->sent - connection->received < self->depth && elapsed < self->seconds)
                watched[i].events |= POLLOUT;
            busy |= connection->received < connection->sent;
        }
        if (busy) poll(watched, self->connection_count, 100);
    }
    print_text(printer, znear_client_text_of(self->moving ? "move" : "nearest"));
    print_int(printer, llround((double)self->answered / (seconds_now() - start)));
    static const double shares[] = {0.5, 0.9, 0.99, 0.999};
    for (size_t i = 0; i < COUNT_OF(shares); i++) print_rounded(printer, percentile_us(self, shares[i]), 1);
    free(watched);
}

/* An even sample of the index's own points. */
static znear_client_points sample_places(const target_index *target) {
    size_t dimension = target->index.config.dimension, seen = 0;
    double *values = allocate(SAMPLE * dimension, sizeof *values);
    znear_client_stream *stream;
    const znear_client_reply *reply;
    must(
        znear_client_stream_range(target->client, target->name, &(znear_client_range){.select.points = true}, &stream));
    for (znear_client_status status; (status = znear_client_stream_next(stream, &reply)) != ZNEAR_CLIENT_END;) {
        must(status);
        for (size_t row = 0; row < reply->points.count && reply->points.dimension == dimension; row++, seen++) {
            size_t slot = seen < SAMPLE ? seen : (size_t)lrand48() % (seen + 1);
            if (slot < SAMPLE)
                memcpy(values + slot * dimension, reply->points.values + row * dimension, dimension * sizeof *values);
        }
    }
    znear_client_stream_close(stream);
    if (seen == 0) fail("'%s' has no points to search from", target->name);
    return (znear_client_points){values, MIN(seen, SAMPLE), dimension, target->geo};
}

static void make_scratch_index(bench *self, const arguments *arguments) {
    static char name[64];
    size_t count = option_count(arguments, OPTION_POINTS, 1000000), done;
    double *values = allocate(count, 2 * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[2 * i] = drand48() * 120 - 60;
        values[2 * i + 1] = drand48() * 358 - 179;
    }
    snprintf(name, sizeof name, "znear-bench-%d", getpid());
    self->target = (target_index){.client = connect_to_server(arguments), .name = name};
    self->places = (znear_client_points){values, count, 2, true};
    note("Loading %zu random places into '%s', which is dropped at the end.", count, name);
    must(znear_client_create(self->target.client, name, &(znear_client_config){.metric = ZNEAR_CLIENT_GEO}, NULL));
    must(znear_client_bulk(self->target.client, name, &(znear_client_change){.points = self->places}, &done));
}

int run_bench(const arguments *arguments) {
    static const char *const columns[] = {"workload", "per_second", "p50_us", "p90_us", "p99_us", "p99.9_us"};
    bool scratch = arguments->word_count == 0;
    if (arguments->present & (scratch ? WITH(WHERE) : WITH(POINTS)))
        usage_error("--where is for a named index, and --points for a scratch one");
    printer *printer = printer_new(arguments);
    bench self = {
        .query = {.k = option_count(arguments, OPTION_K, 10), .where = parse_filter(arguments, OPTION_WHERE)},
        .depth = option_count(arguments, OPTION_PIPELINE, 16),
        .connection_count = option_count(arguments, OPTION_CONNECTIONS, 4),
        .seconds = option_number(arguments, OPTION_SECONDS, 3),
    };
    if (self.seconds == 0) usage_error("--seconds takes a number above 0");
    self.connections = allocate(self.connection_count, sizeof *self.connections);
    for (size_t i = 0; i < self.connection_count; i++)
        self.connections[i] = (bench_connection){connect_to_server(arguments), allocate(self.depth, sizeof(double))};
    if (scratch)
        make_scratch_index(&self, arguments);
    else {
        self.target = open_target(arguments);
        self.places = sample_places(&self.target);
    }

    for (size_t i = 0; i < COUNT_OF(columns); i++) printer_add_column(printer, columns[i]);
    measure(&self, printer);
    if (scratch) {
        self.moving = true;
        measure(&self, printer);
        must(znear_client_drop(self.target.client, self.target.name, NULL));
    }
    printer_finish(printer);
    return 0;
}
