/* `znear load` and `znear zones load`: scans a file, makes the index if need be, and sends the rows in batches. With
 * --replace they go to a staged index, which the server drops if the command ends before it has been renamed. */
#include <unistd.h>

#include "arguments/index_config.h"
#include "arguments/input_file.h"
#include "base/clock.h"
#include "base/column_names.h"
#include "base/index_kind.h"
#include "base/interrupt.h"
#include "base/progress.h"
#include "input/polygon_list.h"
#include "subcommands/zones.h"

/* The server applies a batch in spatial order, so the larger it is the less each row costs. But other writers wait for
 * it, so only an empty index is sent the largest. */
enum { BATCH_ROWS = 1 << 17, BATCH_BYTES = 8 << 20, LARGEST_BATCH_ROWS = 1 << 20, LARGEST_BATCH_BYTES = 24 << 20 };

/* Batches are not made smaller than this: a server with no memory for one is full. */
enum { SMALLEST_BATCH_BYTES = 128 << 10 };

/* Fewer points than this are searched fast enough before their index is built. */
enum { WORTH_WAITING_ROWS = 2000 };

/* The fields come in the file's order, and then those that only --field names. */
static void create_index(const target_index *target, const file_scan *scan, znear_client_config config) {
    znear_client_field *fields = allocate(scan->field_count + config.field_count, sizeof *fields);
    znear_client_config made = config;
    made.fields = fields;
    made.field_count = 0;
    for (const field_plan *plan = scan->fields; plan != scan->fields + scan->field_count; plan++) {
        if (plan->is_padding) continue;
        fields[made.field_count] = plan->field;
        /* Text takes whatever a column with no values is given later. */
        if (plan->field.type == ZNEAR_CLIENT_NULL) fields[made.field_count].type = ZNEAR_CLIENT_TEXT;
        made.field_count++;
    }
    for (size_t i = 0; i < config.field_count; i++)
        if (config_field(&made, config.fields[i].name) == NULL) fields[made.field_count++] = config.fields[i];
    made.dimension = scan->points.dimension;
    made.text_ids = scan->text_ids;
    if (scan->points.geo) made.metric = ZNEAR_CLIENT_GEO;
    must(znear_client_create(target->client, target->name, &made, NULL));

    char list[1024] = "";
    for (size_t i = 0, size = 0; i < made.field_count && size < sizeof list; i++)
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s:%s", i == 0 ? "; fields " : " ", fields[i].name,
                                 type_name(fields[i].type));
    note("%s %s'%s': %s; %s%s.", target->staged ? "Staged" : "Created", made.zones ? "the zone set " : "", target->name,
         describe_space(&made),
         scan->id_column == NO_COLUMN ? "ids count the rows from 0"
         : made.text_ids              ? "text ids"
                                      : "int ids",
         list);
    free(fields);
}

/* Options that describe the index must agree with the one that exists. New fields may be declared. */
znear_client_config merge_options(const arguments *arguments, const target_index *target,
                                  const znear_client_config *given) {
    znear_client_config config = target->index.config;
    option_set present = arguments->present;
    bool differs =
        ((present & (WITH(GEO) | WITH(METRIC))) && (given->metric != config.metric || given->p != config.p)) ||
        ((present & WITH(DIM)) && (target->geo || given->dimension != config.dimension)) ||
        ((present & WITH(IDS)) && given->text_ids != config.text_ids) ||
        ((present & WITH(KIND)) && strcmp(given->kind, config.kind) != 0) ||
        ((present & WITH(PRECISION)) && given->precision != config.precision) ||
        ((present & WITH(EPS)) && given->tuning.eps != config.tuning.eps) ||
        ((present & WITH(FACETS)) && given->tuning.facets != config.tuning.facets) ||
        ((present & WITH(TREES)) && given->tuning.trees != config.tuning.trees) ||
        ((present & WITH(VARIANT)) && given->tuning.variant != config.tuning.variant) ||
        ((present & WITH(RECALL)) && given->tuning.recall != config.tuning.recall);
    znear_client_field *fields = allocate(config.field_count + given->field_count, sizeof *fields);
    config.fields = memcpy(fields, config.fields, config.field_count * sizeof *fields);
    for (const znear_client_field *field = given->fields; field != given->fields + given->field_count; field++) {
        const znear_client_field *known = config_field(&config, field->name);
        differs |= known != NULL ? known->type != field->type || field->indexed > known->indexed : field->indexed;
        if (known == NULL) fields[config.field_count++] = *field;
    }
    if (differs)
        fail("'%s' exists, and is not as the options describe; see `znear info %s`", target->name, target->name);
    return config;
}

/* How far a load has got. Batches go one at a time, so what is loaded is always the start of the file. */
typedef struct load_progress {
    const file_scan *scan;
    const char *replaced; /* the name of the index, if the rows go to a staged one */
    size_t rows, last_place;
    size_t offset;    /* of the next staged row */
    bool has_doubles; /* some coordinate so far is not a float */

    /* Of zones: each row is a polygon of this list, or if that is NULL the centre of a ball. */
    bool of_zones;
    const polygon_list *polygons;
    double radius;
} load_progress;

/* Says how far the load got. `unanswered` more rows were sent without a reply. Valid until the next call. */
static const char *describe_stop(const load_progress *done, const char *how, size_t unanswered) {
    static char description[256];
    char place[64] = "", more[64] = "";
    if (done->replaced != NULL) {
        snprintf(description, sizeof description, "%s after %zu of %zu rows, so '%s' is as it was", how, done->rows,
                 done->scan->rows, done->replaced);
        return description;
    }
    if (done->rows > 0)
        snprintf(place, sizeof place, ", through %s %zu", done->scan->table.place_name, done->last_place);
    if (unanswered > 0) snprintf(more, sizeof more, ", and perhaps the next %zu", unanswered);
    snprintf(description, sizeof description, "%s after loading the first %zu of %zu rows%s%s", how, done->rows,
             done->scan->rows, place, more);
    return description;
}

/* The polygons that the points of some rows stand for, as one list. */
static znear_client_status write_polygons(const target_index *target, const polygon_list *list,
                                          znear_client_change rows, znear_client_points numbers) {
    polygon_run run = polygon_list_gather(list, numbers);
    rows.regions.polygons = run.polygons;
    znear_client_status status = znear_client_write(target->client, target->name, &rows, 1, NULL);
    polygon_run_release(&run);
    return status;
}

static znear_client_status write_rows(const target_index *target, const load_progress *done, znear_client_change rows) {
    znear_client_points points = rows.points;
    if (done->of_zones) rows.points = (znear_client_points){0};
    if (done->polygons != NULL) return write_polygons(target, done->polygons, rows, points);
    if (done->of_zones) rows.regions = (znear_client_regions){.centres = points, .radius = done->radius};
    return znear_client_write(target->client, target->name, &rows, 1, NULL);
}

/* With `may_retry`, returns early if a batch is too much for the server. */
static void send_rows(const target_index *target, load_progress *done, row_batch batch, bool may_retry) {
    for (size_t offset = done->offset; batch_fill(&batch, &offset); done->offset = offset) {
        size_t count = batch.rows.points.count;
        interrupt_set_message(describe_stop(done, "interrupted", count), true);
        if (interrupt_is_pending()) fail("%s", describe_stop(done, "interrupted", 0));
        progress_show("Loading", done->rows, done->scan->rows);
        znear_client_status status = write_rows(target, done, batch.rows);
        if (may_retry && (status == ZNEAR_CLIENT_LIMIT || status == ZNEAR_CLIENT_NO_MEMORY)) break;
        if (status != ZNEAR_CLIENT_OK)
            fail("%s: %s", describe_stop(done, "stopped", status == ZNEAR_CLIENT_OUTCOME_UNKNOWN ? count : 0),
                 znear_client_error());
        done->rows += count;
        done->has_doubles |= batch.rows.points.floats == NULL;
        done->last_place = batch.last_place;
    }
    batch_release(&batch);
}

/* Queries are right at once, but fast only when the server has built the index. It may be busy with others, or fall
 * behind other writers, so the wait also ends when no build runs, or two have ended. */
static void await_build(const target_index *target, size_t rows) {
    enum { POLL_US = 20000, IDLE_POLLS = 50, MOST_BUILDS = 2 };

    interrupt_set_message(target->staged ? "interrupted; nothing was replaced"
                                         : "every row is loaded; the server goes on building the index",
                          false);
    double start = seconds_now();
    uint64_t pending = UINT64_MAX;
    for (int idle = 0, builds = 0; idle < IDLE_POLLS && builds < MOST_BUILDS; usleep(POLL_US)) {
        const znear_client_reply *reply;
        if (znear_client_info(target->client, target->name, &reply) != ZNEAR_CLIENT_OK || reply->index_count != 1)
            return;
        const znear_client_index *index = reply->indexes;
        if (index->pending <= MAX(rows, index->points) / 100) {
            if (pending != UINT64_MAX) note("Built the %s index in %.2f s.", index->config.kind, seconds_now() - start);
            return;
        }
        builds += pending != UINT64_MAX && index->pending < pending;
        idle = index->rebuilding ? 0 : idle + 1;
        pending = index->pending;
    }
}

/* Says so if the load has made an index of vectors, or has changed how one is stored. */
static void note_storage(const target_index *target, const znear_client_config *config, const load_progress *done,
                         bool is_new) {
    size_t dimension = done->scan->points.dimension;
    if (!is_for_vectors(config, dimension)) return;
    bool rounds = rounds_to_floats(config, dimension);
    if (done->has_doubles && !rounds && (is_new || target->index.coordinate_bytes == sizeof(float)))
        note("Some coordinates are not floats, so all are kept as doubles. If they are floats written as decimals, or "
             "may "
             "be rounded, an index made with --precision single takes half the memory.");
    else if (is_new)
        note(done->has_doubles ? "Coordinates are rounded to floats." : "Coordinates are kept as floats.");
    if (is_new) note("Searches are exact; --recall 0.99 makes them much faster.");
}

static void refuse_to_renumber(const arguments *arguments, const target_index *target, const file_scan *scan) {
    if (scan->id_column == NO_COLUMN && scan->rows > 0 && target->index.points > 0 &&
        !(arguments->present & WITH(APPEND)))
        fail("%s has no ids, and '%s' already has %ss; --append adds the rows as new ones", scan->table.name,
             target->name, row_noun(target));
}

static void note_loaded(const file_scan *scan, const char *noun, double start) {
    note("Loaded %zu %s%s in %.2f s.", scan->rows, noun, plural(scan->rows), seconds_now() - start);
    if (scan->expired > 0) note("%zu of them had already expired.", scan->expired);
}

/* With --replace, the target becomes a staged index that is yet to be made. */
static destination plan_destination(const arguments *arguments, target_index *target, bool exists,
                                    const znear_client_config *stated) {
    options_exclude(arguments, WITH(APPEND) | WITH(REPLACE));
    target->staged = arguments->present & WITH(REPLACE);
    if (target->staged && is_polytope(&target->index)) fail("'%s' is a polytope", target->name);
    destination planned = {*stated, .space_is_open = !exists && !(arguments->present & (WITH(DIM) | WITH(METRIC))),
                           .ids_are_open = !exists && !(arguments->present & WITH(IDS)), .stated = *stated};
    if (exists)
        planned.config = target->staged ? config_override(&target->index.config, arguments, stated)
                                        : merge_options(arguments, target, stated);
    if (target->staged) target->index.points = 0;
    znear_client_set_staged(target->client, target->staged);
    return planned;
}

static void publish_staged(const target_index *target, bool exists) {
    if (interrupt_is_pending()) fail("interrupted; nothing was replaced");
    interrupt_set_message("interrupted while the index was being replaced; it is the old one or the new", false);
    must(znear_client_rename(target->client, target->name, target->name, true, NULL));
    note("%s '%s'.", exists ? "Replaced" : "Created", target->name);
}

int run_load(const arguments *arguments) {
    double start = seconds_now();
    interrupt_set_message("interrupted; nothing was loaded", false);
    znear_client_config stated = config_from_options(arguments);
    target_index target;
    bool exists = find_target(arguments, &target);
    if (target.index.config.zones) fail("'%s' is a zone set; see `znear help zones load`", target.name);
    destination destination = plan_destination(arguments, &target, exists, &stated);
    znear_client_config config = destination.config;
    const file_scan *scan = read_file(arguments, arguments->words[1], destination, FOR_LOADING);
    refuse_to_renumber(arguments, &target, scan);
    if (!exists || target.staged) create_index(&target, scan, config);
    load_progress done = {scan, target.staged ? target.name : NULL};
    if (target.index.points == 0)
        send_rows(&target, &done, batch_new(scan, LARGEST_BATCH_ROWS, LARGEST_BATCH_BYTES), true);
    for (size_t bytes = BATCH_BYTES; done.rows < scan->rows; bytes /= 4)
        send_rows(&target, &done, batch_new(scan, BATCH_ROWS, bytes), bytes > SMALLEST_BATCH_BYTES);
    note_loaded(scan, "point", start);
    if (scan->rows >= WORTH_WAITING_ROWS) await_build(&target, scan->rows);
    if (target.staged) publish_staged(&target, exists);
    note_storage(&target, &config, &done, !exists);
    return 0;
}

/* Polygons differ in size, so a batch has as many rows as fit on average, and fewer if that proves too many. */
static void send_zones(const target_index *target, load_progress *done) {
    enum { BATCH_VERTICES = 1 << 19 };

    const file_scan *scan = done->scan;
    size_t vertices = done->polygons != NULL ? done->polygons->vertex_count : 0;
    size_t rows = MIN(BATCH_ROWS, scan->rows / (vertices / BATCH_VERTICES + 1) + 1);
    for (; done->rows < scan->rows; rows = (rows + 3) / 4)
        send_rows(target, done, batch_new(scan, rows, BATCH_BYTES), rows > 1);
}

int run_zones_load(const arguments *arguments) {
    double start = seconds_now();
    interrupt_set_message("interrupted; nothing was loaded", false);
    bool of_balls = arguments->present & WITH(RADIUS);
    if (!of_balls) options_require(arguments, WITH(COORDS), OPTION_RADIUS);
    znear_client_config stated = of_balls ? config_from_options(arguments) : zone_config_from_options(arguments);
    stated.zones = true;
    target_index target;
    bool exists = find_target(arguments, &target);
    if (exists) require_zone_set(&target);
    destination destination = plan_destination(arguments, &target, exists, &stated);
    znear_client_config config = destination.config;
    polygon_list polygons = {.geo = config.metric == ZNEAR_CLIENT_GEO};
    if (!of_balls) {
        destination.space_is_open = false;
        if (config.dimension != 2) fail("polygons need a geo or 2-D zone set; for a file of points, give --radius");
        destination.config.metric = ZNEAR_CLIENT_L2;
        destination.polygons = &polygons;
    }
    const file_scan *scan = read_file(arguments, arguments->words[1], destination, FOR_LOADING);
    refuse_to_renumber(arguments, &target, scan);
    load_progress done = {scan, target.staged ? target.name : NULL, .of_zones = true, .polygons = destination.polygons};
    if (of_balls)
        done.radius = option_distance(arguments, OPTION_RADIUS, scan->points.geo ? ZNEAR_CLIENT_GEO : config.metric);
    if (!exists || target.staged) create_index(&target, scan, config);
    send_zones(&target, &done);
    note_loaded(scan, "zone", start);
    if (target.staged) publish_staged(&target, exists);
    return 0;
}
