/* Whichever call on the disk or allocation fails during claims, no acknowledged claim is lost, no refused one shows,
 * none shows in part, and no point is given out twice. */
#include <semaphore.h>

#include "server/jobs.h"
#include "server/memory_vfs.h"
#include "support/scarcity.h"

enum { GROUPS = 3, GROUP = 4, CLAIMS = GROUPS * GROUP, EACH = 2, VANS = CLAIMS * EACH };

typedef struct outcome {
    Znear__Error__Code code; /* 0 if it was acknowledged */
    uint64_t vans[EACH];
} outcome;

static outcome outcomes[CLAIMS];
static znear_results results;

static void open_on(vfs *vfs, database *database) {
    error error;
    assert_done(database_open(database, &(database_options){vfs, SIZE_MAX, 1 << 20}, &error), error);
}

static vfs *begin_fleet(database *database) {
    vfs *vfs = memory_vfs_new();
    open_on(vfs, database);
    znear_config config = {.dimension = 2, .fields = &(znear_field){TEXT("job"), ZNEAR_INT}, .field_count = 1};
    assert_int_equal(run_mutation(database, &(mutation){MUTATION_CREATE, TEXT("vans"), config}), 0);
    double points[VANS][2] = {0};
    for (int van = 0; van < VANS; van++) points[van][0] = van;
    znear_change put = {.count = VANS, .points = points[0]};
    mutation write = {MUTATION_WRITE, TEXT("vans"), .changes = &put, .change_count = 1, .dimension = 2};
    assert_int_equal(run_mutation(database, &write), 0);
    return vfs;
}

/* The last adds a field, which makes it a long write. */
static job *claim_job(int64_t number) {
    znear_column columns[] = {{TEXT("job"), ZNEAR_INT, &number}, {TEXT("extra"), ZNEAR_INT, &number}};
    znear_claim_request request = {POINT(0, 0), EACH, .where = {TEXT("job is null")}, .columns = columns,
                                   .column_count = number == CLAIMS - 1 ? 2 : 1};
    znear_change row;
    mutation mutation = {MUTATION_WRITE, TEXT("vans"), .dimension = 2};
    point_claim *claim = point_claim_new(&request, &row, &mutation);
    job *made = job_new(&mutation);
    made->point_claim = claim;
    return made;
}

static void count_delivered(void *semaphore, job *first, job *last) {
    int count = 1;
    for (const job *each = first; each != last; each = each->next) count++;
    while (count-- > 0) sem_post(semaphore);
}

/* Claims that are submitted together share a transaction and a sync. */
static void run_together(database *database, job **jobs) {
    sem_t finished;
    job_queue queues[GROUP] = {0};
    sem_init(&finished, false, 0);
    for (int i = 0; i < GROUP; i++) {
        jobs[i]->next = i + 1 < GROUP ? jobs[i + 1] : NULL;
        jobs[i]->queue = &queues[i];
        jobs[i]->deliver = count_delivered;
        jobs[i]->mailbox = &finished;
    }
    database_submit(database, (job_list){jobs[0], jobs[GROUP - 1]});
    for (int left = GROUP; left > 0;) left -= sem_wait(&finished) == 0;
    sem_destroy(&finished);
}

static void make_jobs(job **jobs) {
    for (int number = 0; number < CLAIMS; number++) jobs[number] = claim_job(number);
}

static void run_all(database *database, job **jobs) {
    for (int first = 0; first < CLAIMS; first += GROUP) run_together(database, jobs + first);
}

/* Frees the jobs. Returns how many failed. */
static size_t note_outcomes(job **jobs) {
    size_t failures = 0;
    for (int number = 0; number < CLAIMS; number++) {
        const job *done = jobs[number];
        outcomes[number].code = !done->refused ? 0 : done->error != NULL ? done->error->code : CODE(NO_MEMORY);
        failures += done->refused;
        if (!done->refused) {
            assert_int_equal(done->point_claim->claimed.count, EACH);
            memcpy(outcomes[number].vans, done->point_claim->claimed.ids, sizeof outcomes->vans);
        }
        job_free(jobs[number]);
    }
    return failures;
}

static int64_t job_of(uint64_t van) {
    const znear_column *jobs = results.columns;
    return jobs->absent != NULL && jobs->absent[van] ? -1 : jobs->ints[van];
}

static void assert_consistent(database *database, bool doubts_may_show) {
    assert_true(read_index(&database->catalog, "vans", VANS, &results));
    assert_int_equal(results.count, VANS);
    for (int number = 0; number < CLAIMS; number++) {
        const outcome *told = &outcomes[number];
        size_t held = 0;
        for (uint64_t van = 0; van < VANS; van++) held += job_of(van) == number;
        bool may_show = told->code == 0 || (doubts_may_show && told->code == CODE(OUTCOME_UNKNOWN));
        expect(held == 0 || (held == EACH && may_show), "claim %d has %zu vans, but its code was %d", number, held,
               told->code);
        for (int i = 0; told->code == 0 && i < EACH; i++) assert_int_equal(job_of(told->vans[i]), number);
    }
}

static void assert_survives(database *database, vfs *vfs, randomness *power_loss) {
    assert_consistent(database, false);
    database_close(database);
    struct vfs *remains = memory_vfs_remains(vfs, power_loss);
    open_on(remains, database);
    assert_consistent(database, true);
    database_close(database);
    remains->free(remains);
    vfs->free(vfs);
}

static void any_call_on_the_disk_may_fail(void **state) {
    (void)state;
    size_t failures = 0;
    for (mishap mishap = MISHAP_ONCE; mishap <= MISHAP_DEAD; mishap++)
        for (size_t calls = 0, struck = true; struck; calls++)
            for (uint64_t seed = 0; seed < 4; seed++) {
                set_context("mishap %d at call %zu, seed %d", mishap, calls, (int)seed);
                database database;
                job *jobs[CLAIMS];
                vfs *vfs = begin_fleet(&database);
                make_jobs(jobs);
                memory_vfs_plan(vfs, mishap, calls);
                run_all(&database, jobs);
                failures += note_outcomes(jobs);
                struck = memory_vfs_was_struck(vfs);
                assert_survives(&database, vfs, seed > 0 ? &(randomness){calls * 100 + seed} : NULL);
            }
    assert_true(failures > 100);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    size_t failures = 0;
    for (size_t failing = 0, struck = true; struck; failing++) {
        set_context("allocation %zu", failing);
        database database;
        job *jobs[CLAIMS];
        vfs *vfs = begin_fleet(&database);
        make_jobs(jobs);
        scarcity_begin(failing);
        run_all(&database, jobs);
        struck = scarcity_end(&(size_t){0});
        failures += note_outcomes(jobs);
        assert_survives(&database, vfs, NULL);
    }
    assert_true(failures > CLAIMS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_call_on_the_disk_may_fail),
        cmocka_unit_test(any_allocation_may_fail),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
