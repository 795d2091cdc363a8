/* Every label's value is a word of ours or an index's name, and neither can hold a character that needs escaping. */
#include "http/prometheus.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "api/operations.h"
#include "base/machine.h"
#include "base/metrics.h"
#include "digits.h"

enum { LINE_BYTES = 400 };

__attribute__((format(printf, 2, 3))) static void put(bytes *out, const char *format, ...) {
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    bytes_append(out, line, strlen(line));
}

/* Ends a line. */
static void put_value(bytes *out, double value) {
    char digits[DIGITS_ROOM];
    put(out, " %.*s\n", (int)digits_of_double(value, digits), digits);
}

static void declare(bytes *out, const char *name, const char *type, const char *help) {
    put(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void expose_one(bytes *out, const char *name, double value, const char *help) {
    const char *last_word = strrchr(name, '_');
    declare(out, name, strcmp(last_word, "_total") == 0 ? "counter" : "gauge", help);
    put(out, "%s", name);
    put_value(out, value);
}

static uint64_t count_of(const histogram *histogram) {
    uint64_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++) count += histogram->buckets[i];
    return count;
}

static void put_histogram(bytes *out, const char *name, const char *labels, const histogram *histogram) {
    bool labelled = *labels != '\0';
    uint64_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++) {
        char bound[DIGITS_ROOM] = "+Inf";
        if (i < BUCKETS - 1) snprintf(bound, sizeof bound, "%.9g", (double)(FIRST_BUCKET_US << i) / 1e6);
        count += histogram->buckets[i];
        put(out, "%s_bucket{%s%sle=\"%s\"} %" PRIu64 "\n", name, labels, labelled ? "," : "", bound, count);
    }
    put(out, labelled ? "%s_sum{%s}" : "%s_sum%s", name, labels);
    put_value(out, (double)histogram->total_us / 1e6);
    put(out, labelled ? "%s_count{%s}" : "%s_count%s", name, labels);
    put_value(out, (double)count);
}

/* ---- Requests ---- */

/* Every operation has its series from the start, since rate() misses the step from absent to present. */
static bool is_operation(size_t number) {
    return number < operation_count && operations[number].name != NULL;
}

static void expose_requests(bytes *out, const thread_counters *total) {
    declare(out, "znear_requests_total", "counter", "Requests answered, on either port.");
    for (size_t op = 0; op < OPERATION_SLOTS; op++)
        if (is_operation(op))
            put(out, "znear_requests_total{operation=\"%s\"} %" PRIu64 "\n", operation_of(op)->name,
                count_of(&total->requests[op]));

    declare(out, "znear_request_duration_seconds", "histogram", "From taking up a request to its first reply.");
    for (size_t op = 0; op < OPERATION_SLOTS; op++) {
        char label[64];
        snprintf(label, sizeof label, "operation=\"%s\"", operation_of(op)->name);
        if (count_of(&total->requests[op]) > 0)
            put_histogram(out, "znear_request_duration_seconds", label, &total->requests[op]);
    }
}

static void expose_errors(bytes *out, const thread_counters *total) {
    const ProtobufCEnumDescriptor *codes = &znear__error__code__descriptor;
    declare(out, "znear_errors_total", "counter", "Requests and streams that ended in an error.");
    for (const ProtobufCEnumValue *code = codes->values + 1; code != codes->values + codes->n_values; code++) {
        char name[32] = "";
        for (size_t i = 0; code->name[i] != '\0' && i < sizeof name - 1; i++) name[i] = (char)tolower(code->name[i]);
        for (size_t op = 0; op < OPERATION_SLOTS && code->value < CODE_SLOTS; op++)
            if (count_of(&total->requests[op]) > 0)
                put(out, "znear_errors_total{operation=\"%s\",code=\"%s\"} %" PRIu64 "\n", operation_of(op)->name, name,
                    (uint64_t)total->errors[op][code->value]);
    }
}

static void expose_traffic(bytes *out) {
    thread_counters total = {0};
    thread_counters_sum(&total);
    expose_requests(out, &total);
    expose_errors(out, &total);
    uint64_t opened = total.streams_opened, closed = total.streams_closed; /* Not read at one instant. */
    expose_one(out, "znear_slow_requests_total", (double)total.slow_requests, "Requests that took --slow-ms or more.");
    expose_one(out, "znear_streams", (double)(opened - MIN(closed, opened)), "Open streams, listings and backups.");
    expose_one(out, "znear_streamed_rows_total", (double)total.streamed_rows, "Rows sent by streams and listings.");
    uint64_t started = total.watches_opened, ended = total.watches_closed;
    expose_one(out, "znear_watches", (double)(started - MIN(ended, started)), "Open watches.");
    expose_one(out, "znear_watch_events_total", (double)total.events, "Events sent by watches.");
    declare(out, "znear_http_responses_total", "counter", "Responses on the HTTP port.");
    for (size_t status = 0; status < STATUS_SLOTS; status++)
        if (total.http_responses[status] > 0)
            put(out, "znear_http_responses_total{status=\"%zu\"} %" PRIu64 "\n", status,
                (uint64_t)total.http_responses[status]);
}

/* ---- Indexes ---- */

enum { POINTS, BYTES, PENDING, MEASURES };

static void measure(const lease *lease, size_t values[MEASURES]) {
    if (lease->view != NULL) {
        znear_info info;
        znear_describe(lease->view, &info);
        values[POINTS] = info.stored;
        values[BYTES] = info.bytes;
        values[PENDING] = info.pending;
    } else {
        znear_polytope_info info;
        znear_polytope_describe(lease->entry->polytope, &info);
        values[POINTS] = values[PENDING] = 0;
        values[BYTES] = info.bytes;
    }
}

enum { RECALL, RECALL_ASKED, AUDITED, AUDIT_MEASURES };

/* An index has these series only once a query was audited, since a recall of 0 would look like a failure. */
static void expose_audits(bytes *out, const lease *leases, size_t count) {
    static const struct {
        const char *name, *help;
    } gauges[AUDIT_MEASURES] = {
        [RECALL] = {"znear_index_recall", "The mean share of the true answers that the audited queries found."},
        [RECALL_ASKED] = {"znear_index_recall_asked", "The mean recall that the audited queries asked for."},
        [AUDITED] = {"znear_index_audited_queries", "Recent queries that were checked against the exact scan."},
    };

    for (size_t which = 0; which < AUDIT_MEASURES; which++) {
        declare(out, gauges[which].name, "gauge", gauges[which].help);
        for (size_t i = 0; i < count; i++) {
            znear_method method = {0};
            if (leases[i].view != NULL) znear_explain(leases[i].view, &method);
            if (method.audited == 0) continue;
            double values[AUDIT_MEASURES] = {
                [RECALL] = method.recall, [RECALL_ASKED] = method.recall_asked, [AUDITED] = (double)method.audited};
            put(out, "%s{index=\"%s\"}", gauges[which].name, leases[i].name.bytes);
            put_value(out, values[which]);
        }
    }
}

static void expose_indexes(bytes *out, catalog *catalog, znear_text patterns) {
    static const struct {
        const char *name, *help;
    } gauges[MEASURES] = {
        [POINTS] = {"znear_index_points", "Points, with those expired but not yet reclaimed."},
        [BYTES] = {"znear_index_memory_bytes", "Memory that an index or a polytope holds."},
        [PENDING] = {"znear_index_pending_changes", "Changes that no rebuild has taken in yet."},
    };

    size_t count, values[MEASURES];
    lease *leases = catalog_lease_all(catalog, patterns, (znear_watch){0}, &count);
    if (leases == NULL) {
        out->failed = true;
        count = 0;
    }
    for (size_t which = 0; which < MEASURES; which++) {
        declare(out, gauges[which].name, "gauge", gauges[which].help);
        for (size_t i = 0; i < count; i++) {
            measure(&leases[i], values);
            put(out, "%s{index=\"%s\"} %zu\n", gauges[which].name, leases[i].name.bytes, values[which]);
        }
    }
    expose_audits(out, leases, count);
    leases_free(leases, count);
}

/* ---- The disk and the process ---- */

static void expose_disk(bytes *out) {
    const disk_metrics *disk = &disk_counters;
    declare(out, "znear_log_sync_duration_seconds", "histogram", "Syncs of the log; each covers a group of writes.");
    put_histogram(out, "znear_log_sync_duration_seconds", "", &disk->syncs);
    expose_one(out, "znear_log_written_bytes_total", (double)disk->logged_bytes, "Bytes of writes logged.");
    expose_one(out, "znear_log_failures_total", (double)disk->log_failures, "Groups of writes that were not logged.");
    expose_one(out, "znear_log_broken", (double)disk->log_broken, "1 if writes are refused until a restart.");
    expose_one(out, "znear_log_full", (double)disk->log_full, "1 while a cluster's store in NATS is full.");
    declare(out, "znear_snapshot_duration_seconds", "histogram", "Snapshots written.");
    put_histogram(out, "znear_snapshot_duration_seconds", "", &disk->snapshots);
    expose_one(out, "znear_snapshot_failures_total", (double)disk->snapshot_failures, "Snapshots that failed.");
    expose_one(out, "znear_snapshot_size_bytes", (double)disk->snapshot_bytes, "Of the latest one since the start.");
    expose_one(out, "znear_snapshot_timestamp_seconds", (double)disk->snapshot_time_ms / 1e3,
               "When that was finished; 0 if there has been none.");
}

static void expose_process(bytes *out) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
    expose_one(out, "process_cpu_seconds_total", (double)usage.ru_utime.tv_sec + (double)usage.ru_utime.tv_usec / 1e6,
               "User and system time.");
    expose_one(out, "process_resident_memory_bytes", (double)resident_bytes(), "Resident memory.");
}

void expose_metrics(network *network, znear_text patterns, bytes *out) {
    database *database = network->service.database;
    const limits *limits = &network->service.limits;
    error ignored;
    declare(out, "znear_build_info", "gauge", "The version, as a label.");
    put(out, "znear_build_info{version=\"%s\"} 1\n", znear_version());
    expose_one(out, "znear_ready", database_is_ready(database, &ignored), "1 if /readyz answers 200.");
    if (database->open) expose_indexes(out, &database->catalog, patterns);
    if (patterns.size > 0) return; /* The totals would tell of the other indexes. */
    expose_one(out, "znear_connections", (double)network->connections, "Open connections, on all ports.");
    expose_one(out, "znear_connections_limit", (double)limits->connections, "--max-connections.");
    expose_one(out, "znear_client_memory_bytes", (double)network->client_bytes, "Buffers and streams of connections.");
    expose_one(out, "znear_client_memory_limit_bytes", (double)limits->client_memory, "--client-memory.");
    expose_one(out, "znear_memory_limit_bytes", (double)limits->memory, "--max-memory.");
    if (database->open)
        expose_one(out, "znear_memory_bytes", (double)database->catalog.needed,
                   "What counts against --max-memory: all indexes less their holes, and room for rebuilds.");
    expose_traffic(out);
    expose_disk(out);
    expose_process(out);
}
