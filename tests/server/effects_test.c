/* The log holds what writes did. Jobs that share a group fare as they would one by one, and replay gives that state. */
#include <fcntl.h>
#include <semaphore.h>

#include "disk/storage.h"
#include "server/jobs.h"
#include "server/memory_vfs.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

enum { IDS = 40, MOST_ROWS = 6, MOST_CHANGES = 3, JOBS = 12, QUEUES = 3, ID_BOUND = 4000 };

static database db;
static error trouble;

static bool open_on(vfs *vfs, uint64_t snapshot_after) {
    return database_open(&db, &(database_options){vfs, SIZE_MAX, snapshot_after}, &trouble);
}

/* Frees the folder. */
static vfs *kill_on(vfs *vfs) {
    struct vfs *remains = memory_vfs_remains(vfs, &(randomness){1});
    database_close(&db);
    vfs->free(vfs);
    return remains;
}

/* ---- Random groups, beside indexes that take the same writes one by one ---- */

typedef struct drawn_change {
    uint64_t numbers[MOST_ROWS];
    znear_text texts[MOST_ROWS];
    double points[MOST_ROWS], reals[MOST_ROWS], radii[2];
    int64_t ints[MOST_ROWS], expiries[MOST_ROWS];
    uint8_t absent[MOST_ROWS];
    znear_column columns[2];
} drawn_change;

static char text_ids[IDS][24];

static void draw_values(randomness *random, drawn_change *drawn, znear_change *change) {
    static const char *const extra_names[] = {"x", "y", "z"};
    drawn->columns[0] = (znear_column){TEXT("n"), ZNEAR_INT, drawn->ints, .absent = drawn->absent};
    drawn->columns[1] = (znear_column){TEXT(extra_names[random_below(random, 3)]),
                                       one_in(random, 4) ? ZNEAR_DOUBLE : ZNEAR_INT, drawn->ints, drawn->reals};
    change->columns = drawn->columns;
    change->column_count = 1 + one_in(random, 12);
    change->points = change->action == ZNEAR_PUT || one_in(random, 2) ? drawn->points : NULL;
    if (one_in(random, 5)) change->expires_at = drawn->expiries;
    if (one_in(random, 4)) change->if_newer = TEXT("n");
    change->if_absent = change->action == ZNEAR_PUT && change->where.expression.size == 0 && one_in(random, 4);
}

static znear_change draw_change(randomness *random, bool has_text_ids, drawn_change *drawn) {
    static const znear_action actions[] = {ZNEAR_PUT, ZNEAR_PUT, ZNEAR_UPDATE, ZNEAR_DELETE, ZNEAR_DELETE_WHERE};
    static const int64_t expiries[] = {0, INT64_C(1) << 40, INT64_C(1) << 50};
    static const char *const filters[] = {"n < 5", "n > 2 and n < 8", "n = 3", "no_such_field = 1"};
    znear_change change = {actions[random_below(random, COUNT_OF(actions) - !one_in(random, 3))]};
    for (size_t row = 0; row < MOST_ROWS; row++) {
        drawn->numbers[row] = random_below(random, IDS);
        drawn->texts[row] = TEXT(text_ids[drawn->numbers[row]]);
        drawn->points[row] = (double)random_below(random, 100);
        drawn->ints[row] = (int64_t)random_below(random, 10);
        drawn->reals[row] = 0.5;
        drawn->absent[row] = one_in(random, 8);
        drawn->expiries[row] = expiries[random_below(random, COUNT_OF(expiries))];
    }
    if (one_in(random, 4)) change.where = WHERE(filters[random_below(random, COUNT_OF(filters))]);
    if (change.action == ZNEAR_DELETE_WHERE) {
        drawn->radii[0] = drawn->radii[1] = (double)random_below(random, 40);
        change.regions = (znear_regions){ZNEAR_BALL, 2, drawn->points, drawn->radii};
        return change;
    }
    change.count = 1 + random_below(random, MOST_ROWS);
    if (has_text_ids)
        change.ids.texts = drawn->texts;
    else if (change.action != ZNEAR_PUT || !one_in(random, 10))
        change.ids.numbers = drawn->numbers;
    if (change.action != ZNEAR_DELETE) draw_values(random, drawn, &change);
    return change;
}

typedef struct expectation {
    job *job;
    znear_status status;
    znear_outcome outcome;
    uint8_t fates[MOST_CHANGES * MOST_ROWS];
} expectation;

static const char *const names[QUEUES] = {"numbers", "texts", "tree"};

static void draw_job(randomness *random, size_t which, znear_index *twin, expectation *expected) {
    drawn_change drawn[MOST_CHANGES];
    znear_change changes[MOST_CHANGES];
    size_t count = one_in(random, 4) ? MOST_CHANGES : 1;
    for (size_t i = 0; i < count; i++) changes[i] = draw_change(random, which > 0, &drawn[i]);
    expected->outcome = (znear_outcome){expected->fates};
    expected->status = znear_write(twin, &(znear_batch){changes, count}, &expected->outcome);
    expected->job = job_new(
        &(mutation){MUTATION_WRITE, TEXT(names[which]), .changes = changes, .change_count = count, .dimension = 1});
}

static void note_delivery(void *semaphore, job *first, job *last) {
    for (job *each = first, *next; each != NULL; each = next) {
        next = each != last ? each->next : NULL;
        sem_post(semaphore);
    }
}

static void run_random_group(randomness *random, znear_index *const *twins) {
    expectation expected[JOBS];
    job_queue queues[QUEUES] = {0};
    job_list jobs = {0};
    sem_t delivered;
    sem_init(&delivered, false, 0);
    for (expectation *each = expected; each != expected + JOBS; each++) {
        size_t which = random_below(random, QUEUES);
        draw_job(random, which, twins[which], each);
        each->job->queue = &queues[which];
        each->job->deliver = note_delivery;
        each->job->mailbox = &delivered;
        job_list_join(&jobs, each->job, each->job);
    }
    database_submit(&db, jobs);
    for (int left = JOBS; left > 0;) left -= sem_wait(&delivered) == 0;
    for (const expectation *each = expected; each != expected + JOBS; each++) {
        const job *done = each->job;
        assert_int_equal(done->refused, each->status != ZNEAR_OK);
        if (!done->refused) {
            assert_int_equal(done->outcome.applied, each->outcome.applied);
            assert_int_equal(done->outcome.first_id, each->outcome.first_id);
            expect(memcmp(done->outcome.fates, each->fates, done->rows) == 0, "rows met other fates");
        }
        job_free(each->job);
    }
    sem_destroy(&delivered);
}

/* The bytes of a put of every point, in the order of the ids, and of the index's creation. */
static bytes describe(znear_index *index) {
    static uint64_t numbers[ID_BOUND];
    znear_text texts[IDS];
    znear_results rows = {0};
    bytes encoded = {0};
    znear_config config = info_of(index).config;
    for (size_t id = 0; id < ID_BOUND; id++) numbers[id] = id;
    for (size_t id = 0; id < IDS; id++) texts[id] = TEXT(text_ids[id]);
    assert_ok(znear_check(index));
    assert_ok(znear_get(index, config.text_ids ? (znear_ids){.texts = texts} : (znear_ids){numbers},
                        config.text_ids ? IDS : ID_BOUND, &(znear_select){true, true, .all_fields = true}, &rows));
    znear_change put = {ZNEAR_PUT,    rows.count,        {rows.ids, rows.text_ids},    rows.points,
                        rows.columns, rows.column_count, .expires_at = rows.expires_at};
    mutation_encode(&(mutation){MUTATION_CREATE, .config = config}, &encoded);
    mutation_encode(&(mutation){MUTATION_WRITE, .changes = &put, .change_count = 1, .dimension = 1}, &encoded);
    znear_results_release(&rows);
    return encoded;
}

static void assert_same_as(znear_index *const *twins) {
    for (size_t which = 0; which < QUEUES; which++) {
        lease lease = {0};
        assert_done(catalog_lease(&db.catalog, TEXT(names[which]), LEASE_LONG, &lease, &trouble), trouble);
        assert_done(lease_block_writes(&lease, &trouble), trouble);
        bytes held = describe(lease.entry->index), wanted = describe(twins[which]);
        lease_unblock_writes(&lease);
        lease_end(&lease);
        expect(held.size == wanted.size && memcmp(held.data, wanted.data, held.size) == 0, "'%s' differs",
               names[which]);
        bytes_release(&held);
        bytes_release(&wanted);
    }
}

CASE(jobs_that_share_a_group_fare_as_if_alone_and_replay_alike) {
    for (size_t id = 0; id < IDS; id++) snprintf(text_ids[id], sizeof *text_ids, id % 2 ? "a long id, %zu" : "%zu", id);
    for (uint64_t seed = 0; seed < 60; seed++) {
        randomness random = {seed + 1000 * setting("ZNEAR_SEED", 0)};
        vfs *vfs = memory_vfs_new();
        znear_index *twins[QUEUES];
        uint64_t snapshot_after = seed % 3 == 0 ? 4000 : 1 << 30;
        assert_done(open_on(vfs, snapshot_after), trouble);
        for (size_t which = 0; which < QUEUES; which++) {
            znear_config config = {1, .kind = which == 2 ? "kdtree" : "morton", .text_ids = which > 0,
                                   .fields = &(znear_field){TEXT("n"), ZNEAR_INT}, .field_count = 1};
            twins[which] = new_index(config);
            assert_int_equal(run_mutation(&db, &(mutation){MUTATION_CREATE, TEXT(names[which]), config}), 0);
        }
        for (int step = 1; step <= 40; step++) {
            set_context("seed %zu, step %d", (size_t)seed, step);
            run_random_group(&random, twins);
            if (step % 10 != 0) continue;
            assert_same_as(twins);
            assert_done(open_on(vfs = kill_on(vfs), snapshot_after), trouble);
            assert_same_as(twins);
        }
        database_close(&db);
        vfs->free(vfs);
        for (size_t which = 0; which < QUEUES; which++) znear_index_free(twins[which]);
    }
}

/* ---- Writes in parts ---- */

enum { LARGE = 100000 };

static Znear__Error__Code put_many(double offset) {
    static uint64_t ids[LARGE];
    static double points[LARGE];
    for (size_t i = 0; i < LARGE; i++) {
        ids[i] = i;
        points[i] = offset + (double)i;
    }
    znear_column column = {TEXT(offset == 0 ? "first" : "second"), ZNEAR_DOUBLE, .doubles = points};
    znear_change put = {ZNEAR_PUT, LARGE, {ids}, points, &column, 1};
    return run_mutation(&db,
                        &(mutation){MUTATION_WRITE, TEXT("a"), .changes = &put, .change_count = 1, .dimension = 1});
}

/* Requires that every point has the same offset, and that the fields agree with it. */
static double offset_held(void) {
    znear_results rows = {0};
    assert_true(read_index(&db.catalog, "a", LARGE, &rows));
    assert_int_equal(rows.count, LARGE);
    double offset = rows.points[0];
    for (size_t i = 0; i < LARGE; i++) expect(rows.points[i] == offset + (double)i, "a part of a write shows");
    assert_int_equal(rows.column_count, offset == 0 ? 1 : 2);
    znear_results_release(&rows);
    return offset;
}

CASE(a_write_in_parts_is_whole_or_absent_wherever_the_disk_fails) {
    vfs *original = memory_vfs_new();
    assert_done(open_on(original, 1 << 30), trouble);
    assert_int_equal(run_mutation(&db, &(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 1}}), 0);
    assert_int_equal(put_many(0), 0);
    original = kill_on(original);
    for (mishap mishap = MISHAP_ONCE; mishap <= MISHAP_DEAD; mishap++) {
        size_t calls = 0;
        for (bool struck = true; struck; calls++) {
            set_context("mishap %d at call %zu", mishap, calls);
            vfs *vfs = memory_vfs_remains(original, NULL);
            assert_done(open_on(vfs, 1 << 30), trouble);
            memory_vfs_plan(vfs, mishap, calls);
            Znear__Error__Code code = put_many(1);
            struck = memory_vfs_was_struck(vfs);
            assert_true(offset_held() == (code == 0));
            bool later_written = mishap == MISHAP_ONCE && put_many(2) == 0;
            assert_done(open_on(vfs = kill_on(vfs), 1 << 30), trouble);
            double offset = offset_held();
            assert_true(later_written ? offset == 2 : code == CODE(OUTCOME_UNKNOWN) || offset == (code == 0));
            database_close(&db);
            vfs->free(vfs);
        }
        assert_true(calls > 6);
    }
    original->free(original);
}

/* ---- Logs that are made by hand ---- */

static vfs *vfs_with_log(section_type type, znear_change *changes, size_t count) {
    file_header header = file_header_of(FILE_LOG, 1);
    bytes log = {0};
    bytes_append(&log, &header, sizeof header);
    size_t start = section_begin(&log);
    mutation_encode(&(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 1}}, &log);
    for (size_t i = 0; i < count; i++)
        mutation_encode(
            &(mutation){MUTATION_WRITE, TEXT("a"), .changes = &changes[i], .change_count = 1, .dimension = 1}, &log);
    section_seal(&log, start, type, 1, wall_ms(), start);
    vfs *vfs = memory_vfs_new();
    int file;
    assert_int_equal(vfs->open(vfs, file_name_of(FILE_LOG, 1, false).text, O_RDWR | O_CREAT | O_TRUNC, &file), 0);
    assert_int_equal(vfs->write(vfs, file, log.data, log.size, 0), 0);
    vfs->close(vfs, file);
    bytes_release(&log);
    return vfs;
}

#define ID(number) ((znear_ids){(const uint64_t[]){number}})
#define INT_FIELD(name, value) (&(znear_column){TEXT(name), ZNEAR_INT, (const int64_t[]){value}}), 1

CASE(an_effect_that_cannot_be_applied_stops_the_start) {
    znear_change put = {ZNEAR_PUT, 1, ID(1), POINT(1), INT_FIELD("n", 1)};
    znear_change impossible[] = {
        {ZNEAR_UPDATE, 1, ID(2), POINT(1)},
        {ZNEAR_DELETE, 1, ID(2)},
        {ZNEAR_PUT, 1, ID(2), POINT(1), &(znear_column){TEXT("n"), ZNEAR_TEXT, .texts = &(znear_text){"x", 1}}, 1},
    };
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        vfs *vfs = vfs_with_log(SECTION_EFFECTS, (znear_change[]){put, impossible[i]}, 2);
        assert_false(open_on(vfs, 1 << 30));
        assert_contains(trouble.message, "is damaged at offset 32");
        vfs->free(vfs);
    }
}

/* The first release logged requests, and let rows that did not apply change the fields. */
CASE(a_log_of_requests_gives_the_state_that_it_gave) {
    znear_change requests[] = {
        {ZNEAR_PUT, 1, ID(1), POINT(1), INT_FIELD("stamp", 5)},
        {ZNEAR_UPDATE, 1, ID(9), NULL, INT_FIELD("misspelt", 1)},
        {ZNEAR_PUT, 1, ID(1), POINT(1), &(znear_column){TEXT("stamp"), ZNEAR_DOUBLE, .doubles = POINT(0.5)}, 1,
         .if_absent = true},
        {ZNEAR_PUT, 1, ID(2), POINT(2), INT_FIELD("stamp", 1800000000123456789)}, /* refused, for that widening */
        {ZNEAR_PUT, 1, ID(3), POINT(3)},
        {ZNEAR_UPDATE, 1, ID(3), .expires_at = (const int64_t[]){1800000000}}, /* in seconds, and so long past */
    };
    vfs *vfs = vfs_with_log(SECTION_MUTATIONS, requests, COUNT_OF(requests));
    znear_results rows = {0};
    assert_done(open_on(vfs, 1 << 30), trouble);
    assert_true(read_index(&db.catalog, "a", 10, &rows));
    assert_true(rows.count == 1 && rows.ids[0] == 1 && rows.column_count == 2);
    assert_true(rows.columns[0].type == ZNEAR_DOUBLE && rows.columns[0].doubles[0] == 5);
    znear_results_release(&rows);
    database_close(&db);
    vfs->free(vfs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_that_share_a_group_fare_as_if_alone_and_replay_alike),
        cmocka_unit_test(a_write_in_parts_is_whole_or_absent_wherever_the_disk_fails),
        cmocka_unit_test(an_effect_that_cannot_be_applied_stops_the_start),
        cmocka_unit_test(a_log_of_requests_gives_the_state_that_it_gave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
