/* Whichever call on the disk fails, and whenever the power goes, no acknowledged write is lost, no refused one appears,
 * and no batch shows in part. */
#include "server/jobs.h"
#include "server/memory_vfs.h"
#include "support/scarcity.h"

enum { BATCHES = 24, ROWS = 20, IDS = BATCHES * ROWS + 1, LAST = IDS - 1 };

typedef enum fate { NOT_TRIED, ACKNOWLEDGED, REFUSED, IN_DOUBT } fate;

static fate fates[BATCHES + 1]; /* the last is the index's creation */
static znear_results results;

static fate fate_of(Znear__Error__Code code) {
    assert_true(code == 0 || code == CODE(UNAVAILABLE) || code == CODE(OUTCOME_UNKNOWN) || code == CODE(NOT_FOUND) ||
                code == CODE(NO_MEMORY));
    return code == 0 ? ACKNOWLEDGED : code == CODE(OUTCOME_UNKNOWN) ? IN_DOUBT : REFUSED;
}

static void create(database *database) {
    fates[BATCHES] = fate_of(run_mutation(database, &(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 2}}));
}

/* A batch puts its own rows, and moves one shared point to its number. */
static job *batch_job(int batch) {
    uint64_t ids[ROWS], last = LAST;
    double points[ROWS][2];
    znear_text notes[ROWS];
    for (int row = 0; row < ROWS; row++) {
        ids[row] = batch * ROWS + row;
        points[row][0] = batch;
        points[row][1] = row;
        notes[row] = TEXT("a note too long for a cell");
    }
    znear_change changes[] = {{.count = ROWS,
                               .ids = {ids},
                               .points = points[0],
                               .columns = &(znear_column){TEXT("note"), ZNEAR_TEXT, .texts = notes},
                               .column_count = batch >= 3},
                              {.count = 1, .ids = {&last}, .points = POINT(batch, -1)}};
    job *made = job_new(&(mutation){MUTATION_WRITE, TEXT("a"), .changes = changes, .change_count = 2, .dimension = 2});
    return made;
}

/* With `settles`, what is seen of a write in doubt is what must be seen from then on. */
static void assert_consistent(database *database, bool doubts_may_show, bool settles) {
    bool exists = read_index(&database->catalog, "a", IDS, &results);
    expect(exists ? fates[BATCHES] == ACKNOWLEDGED || fates[BATCHES] == IN_DOUBT : fates[BATCHES] != ACKNOWLEDGED,
           "the index's existence is wrong");
    if (settles) fates[BATCHES] = exists ? ACKNOWLEDGED : REFUSED;
    int latest = -1;
    for (int batch = 0; batch < BATCHES; batch++) {
        size_t present = 0;
        for (int row = 0; exists && row < ROWS; row++) present += results.counts[batch * ROWS + row];
        expect(present == 0 || present == ROWS, "half of batch %d shows", batch);
        expect(present > 0 ? fates[batch] == ACKNOWLEDGED || (fates[batch] == IN_DOUBT && doubts_may_show)
                           : fates[batch] != ACKNOWLEDGED,
               "batch %d has %zu rows, but its fate was %d", batch, present, fates[batch]);
        if (present > 0) latest = batch;
        if (settles) fates[batch] = present > 0 ? ACKNOWLEDGED : REFUSED;
    }
    if (latest >= 0) assert_true(results.counts[LAST] == 1 && results.points[2 * (results.count - 1)] == latest);
}

static bool open_on(vfs *vfs, database *database, error *error) {
    return database_open(database, &(database_options){vfs, SIZE_MAX, 3000}, error);
}

/* Returns what is left of the folder when the work is over, and frees the folder. */
static vfs *work_on(vfs *vfs, int first, int end, randomness *power_loss, bool *struck) {
    database database;
    error error;
    if (open_on(vfs, &database, &error)) {
        assert_consistent(&database, true, false);
        if (first == 0) create(&database);
        for (int batch = first; batch < end; batch++) fates[batch] = fate_of(run_job(&database, batch_job(batch)));
        assert_consistent(&database, first > 0, false); /* Reads go on, and show only what is safe. */
        database_close(&database);
    } else {
        expect(memory_vfs_was_struck(vfs), "%s", error.message);
    }
    *struck = memory_vfs_was_struck(vfs);
    struct vfs *remains = memory_vfs_remains(vfs, power_loss);
    vfs->free(vfs);
    return remains;
}

static void assert_recovers(vfs *vfs) {
    database database;
    error error;
    assert_done(open_on(vfs, &database, &error), error);
    assert_consistent(&database, true, true);

    /* What readers have now seen must survive a power cut at once. */
    struct vfs *cut = memory_vfs_remains(vfs, &(randomness){1});
    database_close(&database);
    assert_done(open_on(cut, &database, &error), error);
    assert_consistent(&database, false, false);
    database_close(&database);
    cut->free(cut);
    vfs->free(vfs);
}

/* The second life starts on what the first left, so that recovery's own calls fail too. */
static void try_every_call(mishap mishap, int seeds) {
    size_t calls = 0;
    for (bool struck = true; struck; calls++)
        for (int seed = 0; seed <= seeds; seed++) {
            set_context("mishap %d at call %zu, seed %d", mishap, calls, seed);
            randomness random = {calls * 100 + seed};
            memset(fates, 0, sizeof fates);
            vfs *vfs = memory_vfs_new();
            memory_vfs_plan(vfs, mishap, calls);
            struct vfs *remains = work_on(vfs, 0, BATCHES * 3 / 4, seed > 0 ? &random : NULL, &struck);
            memory_vfs_plan(remains, mishap, random_below(&random, 20));
            assert_recovers(work_on(remains, BATCHES * 3 / 4, BATCHES, seed > 0 ? &random : NULL, &(bool){0}));
        }
    assert_true(calls > 60);
}

static void any_one_call_may_fail(void **state) {
    (void)state;
    try_every_call(MISHAP_ONCE, 2);
}

static void the_disk_may_fill_at_any_call(void **state) {
    (void)state;
    try_every_call(MISHAP_FULL_DISK, 1);
}

static void the_power_may_go_at_any_call(void **state) {
    (void)state;
    try_every_call(MISHAP_DEAD, 8);
}

static void writes_resume_when_the_disk_has_room_again(void **state) {
    (void)state;
    memset(fates, 0, sizeof fates);
    vfs *vfs = memory_vfs_new();
    database database;
    error error;
    assert_done(database_open(&database, &(database_options){vfs, SIZE_MAX, 1 << 20}, &error), error);
    create(&database);
    memory_vfs_plan(vfs, MISHAP_FULL_DISK, 0);
    int batch = 0; /* The first may fit in the zeros that the log has written ahead. */
    while ((fates[batch] = fate_of(run_job(&database, batch_job(batch)))) == ACKNOWLEDGED && batch < 2) batch++;
    assert_int_equal(fates[batch++], REFUSED);
    memory_vfs_plan(vfs, MISHAP_NONE, 0);
    assert_int_equal(fates[batch] = fate_of(run_job(&database, batch_job(batch))), ACKNOWLEDGED);
    database_close(&database);
    assert_recovers(vfs);
}

/* Replay would have the memory, and so would apply it. */
static void a_logged_write_that_found_no_memory_stays_refused(void **state) {
    (void)state;
    size_t refusals = 0, left;
    for (size_t failing = 0;; failing++) {
        set_context("allocation %zu", failing);
        memset(fates, 0, sizeof fates);
        vfs *vfs = memory_vfs_new();
        database database;
        error error;
        assert_done(database_open(&database, &(database_options){vfs, SIZE_MAX, 1 << 30}, &error), error);
        create(&database);
        fates[0] = fate_of(run_job(&database, batch_job(0)));
        job *job = batch_job(3);
        scarcity_begin(failing);
        Znear__Error__Code code = run_job(&database, job);
        bool struck = scarcity_end(&left);
        refusals += (fates[3] = fate_of(code)) == REFUSED;
        assert_int_equal(fates[4] = fate_of(run_job(&database, batch_job(4))), ACKNOWLEDGED);
        database_close(&database);
        assert_recovers(vfs);
        if (!struck) break;
    }
    assert_true(refusals > 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_one_call_may_fail),
        cmocka_unit_test(the_disk_may_fill_at_any_call),
        cmocka_unit_test(the_power_may_go_at_any_call),
        cmocka_unit_test(writes_resume_when_the_disk_has_room_again),
        cmocka_unit_test(a_logged_write_that_found_no_memory_stays_refused),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
