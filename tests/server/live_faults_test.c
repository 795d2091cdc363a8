/* Whichever call on the disk or allocation fails, and whenever the power goes, a reload, a rename and an alter each
 * show whole or not at all, and no staged index is left. */
#include "server/jobs.h"
#include "server/memory_vfs.h"
#include "support/scarcity.h"

enum { ROWS = 40, STATE_BYTES = 256 };

typedef enum step {
    CREATE,
    FILL,
    STAGE,
    FILL_FIRST_HALF,
    FILL_SECOND_HALF,
    PUBLISH,
    RENAME_FIELD,
    DROP_FIELD,
    RENAME,
    FILL_AGAIN,
    STEPS
} step;

/* What readers see after so many steps: each index, with the sum of each field. */
static const char *const states[STEPS + 1] = {
    "",
    "a:",
    "a: x=40 y=400",
    "a: x=40 y=400",
    "a: x=40 y=400",
    "a: x=40 y=400",
    "a: x=100 y=1000",
    "a: z=100 y=1000",
    "a: y=1000 z=0",
    "b: y=1000 z=0",
    "b: y=1200 z=0 x=80",
};

static job *fill_job(znear_text name, uint64_t first, size_t count, int64_t value) {
    uint64_t ids[ROWS];
    double points[ROWS];
    int64_t x[ROWS], y[ROWS];
    for (size_t row = 0; row < count; row++) {
        ids[row] = first + row;
        points[row] = (double)row;
        x[row] = value;
        y[row] = 10 * value;
    }
    znear_column columns[] = {{TEXT("x"), ZNEAR_INT, x}, {TEXT("y"), ZNEAR_INT, y}};
    znear_change put = {ZNEAR_PUT, count, {ids}, points, columns, 2};
    return job_new(&(mutation){MUTATION_WRITE, name, .changes = &put, .change_count = 1, .dimension = 1});
}

static job *job_of(step step, znear_text staged) {
    znear_text a = TEXT("a"), z = TEXT("z");
    znear_alteration rename = {.renames = &(znear_field_rename){TEXT("x"), z}, .rename_count = 1};
    znear_alteration drop = {&(znear_field){z, ZNEAR_INT, true}, 1, &z, 1};
    switch (step) {
    case CREATE: return job_new(&(mutation){MUTATION_CREATE, a, {.dimension = 1}});
    case FILL: return fill_job(a, 0, ROWS, 1);
    case STAGE: return job_new(&(mutation){MUTATION_CREATE, staged, {.dimension = 1}});
    case FILL_FIRST_HALF: return fill_job(staged, 0, ROWS / 2, 2);
    case FILL_SECOND_HALF: return fill_job(staged, ROWS / 2, ROWS / 2, 3);
    case PUBLISH: return job_new(&(mutation){MUTATION_RENAME, staged, .to = a, .replaces = true});
    case RENAME_FIELD: return job_new(&(mutation){MUTATION_ALTER, a, .alteration = rename});
    case DROP_FIELD: return job_new(&(mutation){MUTATION_ALTER, a, .alteration = drop});
    case RENAME: return job_new(&(mutation){MUTATION_RENAME, a, .to = TEXT("b")});
    default: return fill_job(TEXT("b"), ROWS / 2, ROWS, 2);
    }
}

static void describe(database *database, char state[STATE_BYTES]) {
    size_t count;
    znear_results sum = {0};
    lease *leases = catalog_lease_all(&database->catalog, EVERY_NAME, (znear_watch){0}, &count);
    *state = '\0';
    for (const lease *each = leases; each != leases + count; each++) {
        znear_info info;
        lease_describe(each, &info);
        assert_ok(znear_check(each->entry->index));
        state += sprintf(state, "%s:", each->name.bytes);
        for (const znear_field *field = info.config.fields; field != info.config.fields + info.config.field_count;
             field++) {
            assert_ok(znear_total(each->view, &(znear_range){0}, ZNEAR_SUM, field->name, &sum));
            bool is_empty = sum.columns->absent != NULL && sum.columns->absent[0];
            state += sprintf(state, " %s=%d", field->name.bytes, is_empty ? 0 : (int)sum.columns->ints[0]);
        }
    }
    znear_results_release(&sum);
    leases_free(leases, count);
}

typedef struct progress {
    step done;
    bool next_is_in_doubt;
} progress;

static void assert_shows(database *database, progress made) {
    char state[STATE_BYTES];
    describe(database, state);
    expect(strcmp(state, states[made.done]) == 0 ||
               (made.next_is_in_doubt && strcmp(state, states[MIN(made.done + 1, STEPS)]) == 0),
           "'%s' shows after %d steps", state, made.done);
}

static bool open_on(vfs *vfs, database *database) {
    return database_open(database, &(database_options){vfs, SIZE_MAX, 600}, &(error){0});
}

typedef Znear__Error__Code job_runner(database *database, job *job);

/* Stops at the first step that fails. The stage is left open, as at a crash. */
static progress take_steps(database *database, open_stage *stage, job_runner *run) {
    name_buffer staged;
    progress made = {0};
    name_of_staged(stage_open(&database->stages, stage), TEXT("a"), &staged);
    Znear__Error__Code code = 0;
    while (made.done < STEPS && (code = run(database, job_of(made.done, name_text(&staged)))) == 0) {
        made.done++;
        assert_shows(database, made);
    }
    assert_shows(database, made);
    made.next_is_in_doubt = code == CODE(OUTCOME_UNKNOWN);
    return made;
}

/* A stop sweeps the stages, so the second start finds none. */
static void assert_recovers(vfs *vfs, progress made) {
    database database;
    for (int start = 0; start < 2; start++) {
        assert_true(open_on(vfs, &database));
        assert_shows(&database, made);
        if (start == 1) assert_false(catalog_staged_name(&database.catalog, 0, &(name_buffer){0}));
        database_close(&database);
    }
    vfs->free(vfs);
}

static void try_every_call(mishap mishap, int seeds) {
    size_t calls = 0;
    for (bool struck = true; struck; calls++)
        for (int seed = 0; seed <= seeds; seed++) {
            set_context("mishap %d at call %zu, seed %d", mishap, calls, seed);
            vfs *vfs = memory_vfs_new();
            database database;
            open_stage stage = {0};
            progress made = {0};
            memory_vfs_plan(vfs, mishap, calls);
            if (open_on(vfs, &database)) {
                made = take_steps(&database, &stage, run_job);
                database_close(&database);
            }
            struck = memory_vfs_was_struck(vfs);
            assert_true(struck || made.done == STEPS);
            assert_recovers(memory_vfs_remains(vfs, seed > 0 ? &(randomness){calls * 100 + seed} : NULL), made);
            vfs->free(vfs);
        }
    assert_true(calls > 2 * STEPS);
}

static void any_one_call_may_fail(void **state) {
    (void)state;
    try_every_call(MISHAP_ONCE, 1);
}

static void the_power_may_go_at_any_call(void **state) {
    (void)state;
    try_every_call(MISHAP_DEAD, 3);
}

static size_t successes_left;
static bool struck;

/* The count runs on from job to job. */
static Znear__Error__Code run_in_scarcity(database *database, job *job) {
    if (struck || (job->type != MUTATION_RENAME && job->type != MUTATION_ALTER)) return run_job(database, job);
    scarcity_begin(successes_left);
    Znear__Error__Code code = run_job(database, job);
    struck = scarcity_end(&successes_left);
    assert_true(code == 0 || (struck && code == CODE(NO_MEMORY)));
    return code;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    size_t refusals = 0;
    struck = true;
    for (size_t failing = 0; struck; failing++) {
        set_context("allocation %zu", failing);
        vfs *vfs = memory_vfs_new();
        database database;
        open_stage stage = {0};
        assert_true(database_open(&database, &(database_options){vfs, SIZE_MAX, 1 << 30}, &(error){0}));
        successes_left = failing;
        struck = false;
        progress made = take_steps(&database, &stage, run_in_scarcity);
        refusals += made.done < STEPS;
        database_close(&database);
        assert_recovers(vfs, made);
    }
    assert_true(refusals > 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_one_call_may_fail),
        cmocka_unit_test(the_power_may_go_at_any_call),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
