/* Readers on several threads check points that another thread moves.
 *
 * Everything about a point follows from its id and its field `tick`, and each batch gives a whole group one tick. So a
 * reader can tell a torn row, a torn batch, a lost point and a doubled one. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "support/engine.h"

enum { GROUP = 8, GROUPS = 100, LONERS = 200, FLEET = GROUP * GROUPS + LONERS, K = 12 };

enum { LABEL_BYTES = 64, ID_BYTES = 24 };

typedef struct traffic {
    const char *kind;
    bool text_ids, indexed;

    znear_index *index;
    pthread_rwlock_t turns; /* searches of the live view may not overlap a write */
    atomic_bool ending;
    _Atomic(const char *) complaint;
    uint64_t numbers[FLEET];
    znear_text texts[FLEET];
    char text_bytes[FLEET][ID_BYTES];
} traffic;

/* It creeps, hops about a leaf's width every 4 ticks, and jumps anywhere every 16. */
static void place_at(size_t which, int64_t tick, double point[2]) {
    randomness random = {which << 32 | (uint64_t)tick / 16};
    point[0] = random_between(&random, 0, 100) + (double)(tick / 4 % 4 * 10) + (double)(tick % 4) / 64;
    point[1] = random_between(&random, 0, 100);
}

/* Some are few and short, and the others many and long. */
static znear_text label_at(size_t which, int64_t tick, char label[LABEL_BYTES]) {
    if (tick % 3 == 0) sprintf(label, "t%d", (int)(tick % 200));
    if (tick % 3 != 0)
        sprintf(label, "point %d at tick %d%s", (int)which, (int)tick, tick % 3 == 1 ? "" : ", in a longer text");
    return TEXT(label);
}

/* ---- Readers. They cannot use cmocka, so they return a complaint, or NULL. ---- */

static const znear_select EVERYTHING = {.points = true, .all_fields = true};

typedef struct reader {
    traffic *traffic;
    const char *(*read)(struct reader *reader);
    pthread_t thread;
    atomic_int reads;
    randomness random;
    znear_results results;
    int64_t ticks[FLEET]; /* in the latest listing */
} reader;

static size_t point_in_row(const znear_results *results, size_t row) {
    if (results->text_ids == NULL) return results->ids[row];
    char id[ID_BYTES];
    snprintf(id, sizeof id, "%.*s", (int)results->text_ids[row].size, results->text_ids[row].bytes);
    return strtoul(id, NULL, 10);
}

static bool row_is_whole(const znear_results *results, size_t row) {
    size_t which = point_in_row(results, row);
    int64_t tick = results->columns[0].ints[row];
    double point[2];
    char bytes[LABEL_BYTES];
    place_at(which, tick, point);
    znear_text label = label_at(which, tick, bytes), found = results->columns[2].texts[row];
    return which < FLEET && results->points[2 * row] == point[0] && results->points[2 * row + 1] == point[1] &&
           results->columns[1].doubles[row] == point[0] && found.size == label.size &&
           memcmp(found.bytes, label.bytes, label.size) == 0;
}

/* The results should hold every point. */
static const char *take_listing(reader *self) {
    const znear_results *results = &self->results;
    bool seen[FLEET] = {0};
    if (results->count != FLEET) return "a listing has too many or too few points";
    for (size_t row = 0; row < FLEET; row++) {
        if (!row_is_whole(results, row)) return "a listed point disagrees with its fields";
        size_t which = point_in_row(results, row);
        if (seen[which]) return "a point is listed twice";
        if (results->columns[0].ints[row] < self->ticks[which]) return "a point went back in time";
        seen[which] = true;
        self->ticks[which] = results->columns[0].ints[row];
    }
    for (size_t which = 0; which < (size_t)GROUP * GROUPS; which++)
        if (self->ticks[which] != self->ticks[which - which % GROUP]) return "a listing has part of a batch";
    return NULL;
}

/* Frees the stream, which is NULL if it could not be opened. */
static const char *take_stream(reader *self, znear_stream *stream) {
    bool read = stream != NULL && znear_stream_next(stream, FLEET + 1, &self->results) == ZNEAR_OK;
    znear_stream_free(stream);
    return read ? take_listing(self) : "a stream failed";
}

static double distance_of(const reader *self, size_t which, const double *from) {
    double point[2];
    place_at(which, self->ticks[which], point);
    return hypot(point[0] - from[0], point[1] - from[1]);
}

/* The latest listing, of the same view, is the oracle. */
static const char *search_as_listed(reader *self, const znear_view *view) {
    znear_results *results = &self->results;
    double from[] = {random_between(&self->random, 0, 130), random_between(&self->random, 0, 100)};
    int64_t least = one_in(&self->random, 2) ? 0 : self->ticks[random_below(&self->random, FLEET)];
    znear_filter where = {TEXT("tick >= $1"), &(znear_value){ZNEAR_INT, least}, 1};
    if (znear_nearest(view, &(znear_query){K, .where = where, .select = EVERYTHING}, from, 1, results) != ZNEAR_OK)
        return "a search failed";
    for (size_t row = 0; row < results->count; row++) {
        if (!row_is_whole(results, row)) return "a near point disagrees with its fields";
        int64_t tick = results->columns[0].ints[row];
        if (tick < least || tick != self->ticks[point_in_row(results, row)]) return "a near point is not as listed";
    }
    double edge = results->count == K ? results->distances[K - 1] + 1e-9 : INFINITY;
    size_t near = 0, matches = 0;
    int64_t sum = 0;
    for (size_t which = 0; which < FLEET; which++) {
        if (self->ticks[which] < least) continue;
        matches++;
        sum += self->ticks[which];
        near += distance_of(self, which, from) <= edge;
    }
    if (near != results->count) return "a search missed a point";
    if (znear_total(view, &(znear_range){.where = where}, ZNEAR_SUM, TEXT("tick"), results) != ZNEAR_OK)
        return "a total failed";
    return results->counts[0] == matches && results->columns[0].ints[0] == sum ? NULL : "a total is not as listed";
}

static const char *read_view(reader *self, const znear_view *view) {
    znear_query all = {FLEET + 1, .select = EVERYTHING};
    if (znear_nearest(view, &all, POINT(50, 50), 1, &self->results) != ZNEAR_OK) return "a search failed";
    const char *complaint = take_listing(self);
    for (int i = 0; i < 4 && complaint == NULL; i++) complaint = search_as_listed(self, view);
    return complaint;
}

static const char *read_snapshot(reader *self) {
    znear_view *snapshot;
    if (znear_snapshot_take(self->traffic->index, &snapshot) != ZNEAR_OK) return "a snapshot failed";
    const char *complaint = read_view(self, snapshot);
    znear_snapshot_release(snapshot);
    return complaint;
}

static const char *read_live(reader *self) {
    pthread_rwlock_rdlock(&self->traffic->turns);
    const char *complaint = read_view(self, znear_live(self->traffic->index));
    pthread_rwlock_unlock(&self->traffic->turns);
    return complaint;
}

/* It opens between two writes, and is read during later ones. */
static const char *read_stream(reader *self) {
    const znear_view *live = znear_live(self->traffic->index);
    znear_stream *stream = NULL;
    pthread_rwlock_rdlock(&self->traffic->turns);
    if (self->reads % 2 == 0)
        (void)znear_stream_range(live, &(znear_range){.select = EVERYTHING}, &stream);
    else
        (void)znear_stream_nearest(live, &(znear_query){.select = EVERYTHING}, POINT(0, 0), &stream);
    pthread_rwlock_unlock(&self->traffic->turns);
    return take_stream(self, stream);
}

static const char *read_by_id(reader *self) {
    traffic *traffic = self->traffic;
    znear_ids all = {traffic->numbers, traffic->texts};
    if (znear_get(traffic->index, all, FLEET, &EVERYTHING, &self->results) != ZNEAR_OK) return "a lookup failed";
    return take_listing(self);
}

static void *keep_reading(void *context) {
    reader *self = context;
    while (!self->traffic->ending) {
        const char *complaint = self->read(self);
        if (complaint != NULL) self->traffic->complaint = complaint;
        self->reads++;
        sched_yield();
    }
    znear_results_release(&self->results);
    return NULL;
}

/* ---- The writer ---- */

/* A put first deletes its points, in the same batch. `round` names a field that is new now and then. */
static znear_status write_points(traffic *traffic, znear_action action, size_t first, size_t count, int64_t tick,
                                 int round) {
    double points[GROUP][2], xs[GROUP];
    int64_t ticks[GROUP];
    znear_text labels[GROUP];
    char label_bytes[GROUP][LABEL_BYTES], name[16];
    for (size_t i = 0; i < count; i++) {
        place_at(first + i, tick, points[i]);
        xs[i] = points[i][0];
        ticks[i] = tick;
        labels[i] = label_at(first + i, tick, label_bytes[i]);
    }
    sprintf(name, "f%d", round / 300 % 8);
    znear_column columns[] = {{TEXT("tick"), ZNEAR_INT, ticks},
                              {TEXT("x"), ZNEAR_DOUBLE, .doubles = xs},
                              {TEXT("label"), ZNEAR_TEXT, .texts = labels},
                              {TEXT(name), ZNEAR_INT, ticks}};
    znear_ids ids =
        traffic->text_ids ? (znear_ids){.texts = traffic->texts + first} : (znear_ids){traffic->numbers + first};
    znear_change changes[] = {{action, count, ids, points[0], columns, COUNT_OF(columns), round > 500 ? 100000000 : 0}};
    znear_change anew[] = {{ZNEAR_DELETE, count, ids}, changes[0]};
    pthread_rwlock_wrlock(&traffic->turns);
    znear_status status =
        znear_write(traffic->index, action == ZNEAR_PUT ? &(znear_batch){anew, 2} : &(znear_batch){changes, 1}, NULL);
    if (status == ZNEAR_OK && round % 64 == 63) status = znear_tidy(traffic->index, 0, FLEET, NULL);
    pthread_rwlock_unlock(&traffic->turns);
    return status;
}

/* A unit is a group or a loner. */
static znear_status write_unit(traffic *traffic, znear_action action, size_t unit, int64_t tick, int round) {
    if (unit < GROUPS) return write_points(traffic, action, unit * GROUP, GROUP, tick, round);
    return write_points(traffic, action, (size_t)GROUP * GROUPS + unit - GROUPS, 1, tick, round);
}

static void load(traffic *traffic) {
    znear_field fields[] = {{TEXT("tick"), ZNEAR_INT, traffic->indexed}};
    traffic->index = new_index((znear_config){
        .dimension = 2, .kind = traffic->kind, .text_ids = traffic->text_ids, .fields = fields, .field_count = 1});
    traffic->turns = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    for (size_t which = 0; which < FLEET; which++) {
        sprintf(traffic->text_bytes[which], "%zu%s", which, which % 2 == 0 ? "" : "-is-a-longer-id");
        traffic->numbers[which] = which;
        traffic->texts[which] = TEXT(traffic->text_bytes[which]);
    }
    for (size_t unit = 0; unit < GROUPS + LONERS; unit++) assert_ok(write_unit(traffic, ZNEAR_PUT, unit, 0, 0));
    assert_ok(znear_settle(traffic->index));
}

/* Waits for readers that fall behind, so that their reads are spread over all the writes. */
static znear_status write_beside(traffic *traffic, reader *readers, size_t count) {
    enum { ROUNDS = 4000, ROUNDS_PER_READ = 100 };

    randomness random = {setting("ZNEAR_SEED", 1)};
    int64_t ticks[GROUPS + LONERS] = {0};
    for (int round = 0; round < ROUNDS && traffic->complaint == NULL; round++) {
        size_t unit = random_below(&random, GROUPS + LONERS);
        ticks[unit] += one_in(&random, 8) ? 100 : 1;
        znear_status status =
            write_unit(traffic, one_in(&random, 8) ? ZNEAR_PUT : ZNEAR_UPDATE, unit, ticks[unit], round);
        if (status != ZNEAR_OK) return status;
        for (size_t i = 0; i < count; i++)
            while (readers[i].reads < round / ROUNDS_PER_READ) sched_yield();
    }
    return ZNEAR_OK;
}

static void readers_see_moving_points_whole(void **state) {
    traffic *traffic = *state;
    load(traffic);
    reader readers[] = {{traffic, read_snapshot}, {traffic, read_live}, {traffic, read_stream}, {traffic, read_by_id}};
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        assert_int_equal(pthread_create(&readers[i].thread, NULL, keep_reading, &readers[i]), 0);
    znear_status status = write_beside(traffic, readers, COUNT_OF(readers));
    traffic->ending = true;
    for (size_t i = 0; i < COUNT_OF(readers); i++) pthread_join(readers[i].thread, NULL);
    assert_ok(status);
    expect(traffic->complaint == NULL, "%s", traffic->complaint);
    assert_ok(znear_check(traffic->index));
    znear_index_free(traffic->index);
}

int main(void) {
    static traffic trials[] = {{"morton"}, {"morton", .text_ids = true, .indexed = true}, {"kdtree", .text_ids = true}};
    const struct CMUnitTest tests[] = {
        {"morton with int ids", readers_see_moving_points_whole, .initial_state = &trials[0]},
        {"morton with text ids and postings", readers_see_moving_points_whole, .initial_state = &trials[1]},
        {"kdtree with text ids", readers_see_moving_points_whole, .initial_state = &trials[2]},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
