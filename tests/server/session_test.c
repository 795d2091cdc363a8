/* What a client cannot see or time: which requests run together, and what readers get in the middle of a write.
 * The program is linked so that the server's calls of znear_nearest() and znear_prepare() come here first. */
#include <semaphore.h>
#include <unistd.h>

#include "api/ops/watch.h"
#include "api/request_batch.h"
#include "catalog/lease.h"
#include "server/session_fixture.h"

/* ---- Watching the engine ---- */

static size_t searches;
static atomic_bool pause_next_write;
static sem_t paused, resumed, delivered;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(znear_nearest) __real_znear_nearest, __wrap_znear_nearest;
__typeof__(znear_prepare) __real_znear_prepare, __wrap_znear_prepare;

/* Without its watch, so that a busy machine cannot make a batch overrun its slice. */
znear_status __wrap_znear_nearest(const znear_view *view, const znear_query *query, const double *points, size_t count,
                                  znear_results *results) {
    znear_query unwatched = *query;
    unwatched.watch = (znear_watch){0};
    searches++;
    return __real_znear_nearest(view, &unwatched, points, count, results);
}

/* Pauses when the live index has changed, and the server has not yet been told. */
znear_status __wrap_znear_prepare(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    znear_status status = __real_znear_prepare(index, batch, outcome);
    if (atomic_exchange(&pause_next_write, false)) {
        sem_post(&paused);
        while (sem_wait(&resumed) != 0) continue;
    }
    return status;
}

/* NOLINTEND(bugprone-reserved-identifier) */

/* ---- Requests and replies ---- */

/* Asks for the nearest point with an id from `least_id` on. */
static void send_query(fixture *f, uint64_t id, double place, int64_t least_id) {
    Znear__Points point = point_at(&place);
    Znear__Value value = ZNEAR__VALUE__INIT;
    value.value_case = ZNEAR__VALUE__VALUE_INTEGER;
    value.integer = least_id;
    Znear__Filter where = ZNEAR__FILTER__INIT;
    where.expression = binary_of_string("id >= $1");
    where.n_parameters = 1;
    where.parameters = (Znear__Value *[]){&value};
    Znear__Nearest query = ZNEAR__NEAREST__INIT;
    query.points = &point;
    query.k = 1;
    query.where = &where;
    send_request(f, (Znear__Request){.id = id, .op_case = ZNEAR__REQUEST__OP_NEAREST, .nearest = &query});
}

/* The point has the request's id, a time to live that differs from its neighbours', and so many fields. The condition
 * is empty, but for its null parameters. */
static void send_put(fixture *f, uint64_t id, double place, size_t fields, size_t parameters) {
    char names[TEMPLATE_PLACEHOLDERS][4];
    Znear__Column columns[TEMPLATE_PLACEHOLDERS], *column_list[TEMPLATE_PLACEHOLDERS];
    Znear__Value null = ZNEAR__VALUE__INIT, *parameter_list[TEMPLATE_PLACEHOLDERS];
    ProtobufCBinaryData text = binary_of_string("x");
    for (size_t i = 0; i < TEMPLATE_PLACEHOLDERS; i++) {
        snprintf(names[i], sizeof names[i], "f%zu", i);
        columns[i] = (Znear__Column)ZNEAR__COLUMN__INIT;
        columns[i].name = binary_of_string(names[i]);
        columns[i].n_texts = 1;
        columns[i].texts = &text;
        column_list[i] = &columns[i];
        parameter_list[i] = &null;
    }
    Znear__Filter where = ZNEAR__FILTER__INIT;
    where.n_parameters = parameters;
    where.parameters = parameter_list;
    Znear__Points point = point_at(&place);
    Znear__Change put = ZNEAR__CHANGE__INIT;
    put.n_ids = 1;
    put.ids = &id;
    put.points = &point;
    put.ttl_ms = 100000000 + id;
    put.n_columns = fields;
    put.columns = column_list;
    put.where = &where;
    Znear__Write write = ZNEAR__WRITE__INIT;
    write.n_changes = 1;
    write.changes = (Znear__Change *[]){&put};
    send_request(f, (Znear__Request){.id = id, .op_case = ZNEAR__REQUEST__OP_WRITE, .write = &write});
}

static void expect_nearest(fixture *f, uint64_t id, uint64_t found, double distance) {
    const Znear__Reply *reply = next_reply(f, id);
    assert_int_equal(reply->result_case, ZNEAR__REPLY__RESULT_ROWS);
    assert_int_equal(reply->rows->n_ids, 1);
    assert_int_equal(reply->rows->ids[0], found);
    assert_near(reply->rows->distances[0], distance, 0);
}

/* ---- Batches ---- */

static void queries_that_differ_in_their_values_share_one_search(void **state) {
    fixture *f = *state;
    searches = 0;
    for (int i = 1; i <= BATCH_QUERIES; i++) send_query(f, i, -i, i);
    serve(f);
    for (int i = 1; i <= BATCH_QUERIES; i++) expect_nearest(f, i, i, 2 * i);
    assert_int_equal(searches, 1);
}

static void writes_that_differ_in_their_values_share_one_job_and_fail_alone(void **state) {
    fixture *f = *state;
    for (int i = 1; i <= BATCH_WRITES; i++) send_put(f, i, i % 7 == 0 ? NAN : i, 3, 0);
    serve(f);
    for (int i = 1; i <= BATCH_WRITES; i++)
        assert_int_equal(next_reply(f, i)->result_case,
                         i % 7 == 0 ? ZNEAR__REPLY__RESULT_ERROR : ZNEAR__REPLY__RESULT_WRITTEN);
    assert_int_equal(f->jobs, 1);
}

static void a_batch_that_runs_out_of_room_costs_its_first_request_nothing(void **state) {
    fixture *f = *state;
    for (size_t parameters = 10; parameters <= 20; parameters += 5) {
        set_context("%zu parameters", parameters);
        f->reader.batch_backoff = 0;
        for (int i = 1; i <= BATCH_WRITES; i++) send_put(f, i, i, 35, parameters);
        serve(f);
        for (int i = 1; i <= BATCH_WRITES; i++)
            expect(next_reply(f, i)->result_case == ZNEAR__REPLY__RESULT_WRITTEN, "put %d was refused", i);
    }
    expect(f->jobs > BATCH_WRITES, "every batch had room, so nothing was tested");
}

/* ---- Turns ---- */

static void note_delivery(void *mailbox, job *first, job *last) {
    (void)mailbox;
    (void)first;
    (void)last;
    sem_post(&delivered);
}

static void ask_about_the_line(fixture *f) {
    Znear__Empty empty = ZNEAR__EMPTY__INIT;
    send_query(f, 1, 7, 0);
    send_query(f, 2, 5000, 0);
    send_request(f, (Znear__Request){.id = 3, .op_case = ZNEAR__REQUEST__OP_LIST, .list = &empty});
    serve(f);
}

static void queries_are_answered_from_the_old_state_during_a_long_write(void **state) {
    fixture *f = *state;
    job *put = new_put(LONG_ROWS, 0.25);
    put->queue = &f->session.queue;
    put->deliver = note_delivery;
    pause_next_write = true;
    database_submit(&f->database, (job_list){put, put});
    while (sem_wait(&paused) != 0) continue;
    ask_about_the_line(f);
    sem_post(&resumed);
    while (sem_wait(&delivered) != 0) continue;
    job_free(put);
    ask_about_the_line(f);

    expect_nearest(f, 1, 7, 0);
    expect_nearest(f, 2, 99, 4901);
    assert_int_equal(next_reply(f, 3)->indexes->indexes[0]->points, 100);
    expect_nearest(f, 1, 7, 0.25);
    expect_nearest(f, 2, 5000, 0.25);
    assert_int_equal(next_reply(f, 3)->indexes->indexes[0]->points, LONG_ROWS);
}

/* Returns whether the job was applied on this thread. Frees it either way. */
static bool try_here(fixture *f, job *write) {
    job_list jobs = {write, write};
    write->queue = &f->session.queue;
    bool applied = database_try_apply(&f->database, &jobs).first == write;
    assert_ptr_equal(jobs.first, applied ? NULL : write);
    assert_false(write->refused);
    job_free(write);
    return applied;
}

/* The write path's own thread has it now and then, for upkeep. */
static void apply_here_once_idle(fixture *f, size_t count, double offset) {
    while (!try_here(f, new_put(count, offset))) usleep(1000);
}

static void *take_lock(void *lock) {
    fair_lock_take(lock, HOLD_LONG);
    return NULL;
}

static bool has_waiter(fair_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    bool waits = lock->waiters != NULL;
    pthread_mutex_unlock(&lock->mutex);
    return waits;
}

static void a_loop_applies_only_writes_that_are_short_and_need_not_wait(void **state) {
    fixture *f = *state;
    lease reader = {0};
    error error;
    apply_here_once_idle(f, 1, 0.5);
    assert_false(try_here(f, new_put(LONG_ROWS, 0.25)));

    assert_done(catalog_lease(&f->database.catalog, TEXT("a"), LEASE_LONG, &reader, &error), error);
    assert_done(lease_block_writes(&reader, &error), error);
    bool applied_during_the_turn = try_here(f, new_put(1, 0.25));
    pthread_t waiter;
    fair_lock *lock = &reader.entry->write_lock;
    pthread_create(&waiter, NULL, take_lock, lock);
    while (!has_waiter(lock)) usleep(1000);
    lease_unblock_writes(&reader);
    bool applied_before_the_turn = try_here(f, new_put(1, 0.25));
    pthread_join(waiter, NULL);
    fair_lock_release(lock);
    lease_end(&reader);

    assert_false(applied_during_the_turn);
    assert_false(applied_before_the_turn);
    send_query(f, 1, 0, 0);
    serve(f);
    expect_nearest(f, 1, 0, 0.5);
}

static void *write_nothing(void *written) {
    write_begin(written, READERS_BLOCK);
    write_end(written);
    return NULL;
}

static void await_writer(entry *written) {
    while (pthread_rwlock_tryrdlock(&written->live_lock) == 0) {
        pthread_rwlock_unlock(&written->live_lock);
        usleep(1000);
    }
}

/* A waiting writer keeps new readers out, so a request that locked the index again under its lease would never end. */
static void a_watch_of_zones_is_checked_under_a_lease_that_a_writer_waits_for(void **state) {
    fixture *f = *state;
    assert_int_equal(
        run_mutation(&f->database, &(mutation){MUTATION_CREATE, TEXT("z"), {.dimension = 1, .zones = true}}), 0);
    Znear__Watch watch = ZNEAR__WATCH__INIT;
    watch.zones = binary_of_string("z");
    Znear__Request request = {.index = binary_of_string("a"), .op_case = OP(WATCH), .watch = &watch};
    call call;
    session_new_call(&f->session, &f->workspace, steady_us(), &call);
    session_set_budget(&f->session, steady_us(), 0, false);
    call.request = &request;
    arena_reset(&f->workspace.arena, SIZE_MAX);

    entry *watched = catalog_hold(&f->database.catalog, TEXT("a"));
    fair_lock_take(&watched->write_lock, HOLD_LONG);
    assert_done(catalog_lease(&f->database.catalog, TEXT("a"), LEASE_SHORT, &f->workspace.lease, &call.error),
                call.error);
    pthread_t writer;
    pthread_create(&writer, NULL, write_nothing, watched);
    await_writer(watched);
    bool is_good = watch_check_request(&call, &(row_shape){0}, &(size_t){0});
    lease_end(&f->workspace.lease);
    pthread_join(writer, NULL);
    fair_lock_release(&watched->write_lock);
    entry_release(watched);
    assert_done(is_good, call.error);
}

/* ---- Tokens ---- */

static void load_token(fixture *f, const char *token) {
    error error;
    assert_done(tokens_parse(&f->tokens, token, strlen(token), &error), error);
}

static void a_tick_looks_at_the_tokens_only_after_a_reload(void **state) {
    fixture *f = *state;
    Znear__Hello hello = ZNEAR__HELLO__INIT;
    hello.token = binary_of_string("0123456789abcdef");
    f->tokens.required = true;
    load_token(f, "0123456789abcdef");
    send_request(f, (Znear__Request){.id = 1, .op_case = ZNEAR__REQUEST__OP_HELLO, .hello = &hello});
    serve(f);

    pthread_mutex_lock(&f->tokens.lock); /* So a look would wait for ever. */
    session_tick(&f->session, steady_us());
    pthread_mutex_unlock(&f->tokens.lock);
    assert_false(f->session.closing);
    load_token(f, "another-long-token");
    session_tick(&f->session, steady_us());
    assert_true(f->session.closing);
    tokens_destroy(&f->tokens);
}

int main(void) {
    sem_init(&paused, false, 0);
    sem_init(&resumed, false, 0);
    sem_init(&delivered, false, 0);
    const struct CMUnitTest tests[] = {
        SESSION_TEST(queries_that_differ_in_their_values_share_one_search),
        SESSION_TEST(writes_that_differ_in_their_values_share_one_job_and_fail_alone),
        SESSION_TEST(a_batch_that_runs_out_of_room_costs_its_first_request_nothing),
        SESSION_TEST(queries_are_answered_from_the_old_state_during_a_long_write),
        SESSION_TEST(a_loop_applies_only_writes_that_are_short_and_need_not_wait),
        SESSION_TEST(a_watch_of_zones_is_checked_under_a_lease_that_a_writer_waits_for),
        SESSION_TEST(a_tick_looks_at_the_tokens_only_after_a_reload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
