/* A name that is replaced always has an index, so no request may be told that it has none. The program is linked so
 * that the replacement can come just before or after any of a request's holds of the catalog's lock. */
#include "server/session_fixture.h"

/* ---- Replacing in the middle of a request ---- */

/* Returns whether it could. */
typedef bool replacer(catalog *catalog, znear_text name);

/* It cannot while the request keeps writers from the old index, where a real rename would wait. */
static bool rename_spare(catalog *catalog, znear_text name) {
    entry *old = catalog_hold(catalog, name);
    entry *spare = catalog_hold(catalog, TEXT("spare"));
    bool is_free = fair_lock_try(&old->write_lock);
    if (is_free) {
        fair_lock_take(&spare->write_lock, HOLD_LONG);
        catalog_rename(spare, name, old);
        fair_lock_release(&spare->write_lock);
        fair_lock_release(&old->write_lock);
    }
    entry_release(spare);
    entry_release(old);
    return is_free;
}

/* As a cluster's node does when it catches up from a snapshot. */
static bool exchange_catalog(catalog *live, znear_text name) {
    catalog loaded;
    error error;
    assert_true(catalog_init(&loaded));
    mutation create = {MUTATION_CREATE, name, {.dimension = 1}};
    assert_done(catalog_apply(&loaded, &create, 0, NULL, NULL, &error), error);
    catalog_exchange(live, &loaded);
    catalog_destroy(&loaded);
    return true;
}

typedef struct replacement {
    replacer *replace;
    catalog *catalog;
    znear_text name;
    size_t steps_left; /* the lockings and unlockings that come first */
    bool happened;
} replacement;

static _Thread_local replacement *pending;

static void take_step(const pthread_mutex_t *mutex) {
    replacement *due = pending;
    if (due == NULL || mutex != &due->catalog->lock || due->steps_left-- > 0) return;
    pending = NULL;
    due->happened = due->replace(due->catalog, due->name);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(pthread_mutex_lock) __real_pthread_mutex_lock, __wrap_pthread_mutex_lock;
__typeof__(pthread_mutex_unlock) __real_pthread_mutex_unlock, __wrap_pthread_mutex_unlock;

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
    take_step(mutex);
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) {
    int status = __real_pthread_mutex_unlock(mutex);
    take_step(mutex);
    return status;
}

/* NOLINTEND(bugprone-reserved-identifier) */

static void create(fixture *f, const char *name, bool zones) {
    run_mutation(&f->database, &(mutation){MUTATION_DROP, TEXT(name)});
    mutation create = {MUTATION_CREATE, TEXT(name), {.dimension = 1, .zones = zones}};
    assert_int_equal(run_mutation(&f->database, &create), 0);
}

/* Only a watch may be refused, and with the error after which clients open it again. */
static void expect_answer(fixture *f, const Znear__Request *request) {
    const Znear__Reply *reply = next_reply(f, request->id);
    if (reply->result_case != ZNEAR__REPLY__RESULT_ERROR) return;
    expect(request->op_case == OP(WATCH) && reply->error->code == CODE(UNAVAILABLE), "refused: %.*s",
           TEXT_ARGS(text_of_binary(reply->error->message)));
}

static void replace_at_every_step(fixture *f, replacer *replace, const char *name, Znear__Request request) {
    size_t replacements = 0;
    bool is_past_the_end = false;
    for (size_t step = 0; !is_past_the_end; step++) {
        set_context("operation %d, '%s' replaced at step %zu", request.op_case, name, step);
        create(f, "spare", strcmp(name, "zones") == 0);
        replacement planned = {replace, &f->database.catalog, TEXT(name), step};
        send_request(f, request);
        pending = &planned;
        serve(f);
        is_past_the_end = pending != NULL;
        pending = NULL;
        expect_answer(f, &request);
        close_session(f);
        open_session(f);
        replacements += planned.happened;
    }
    expect(replacements > 0, "nothing was replaced, so nothing was tested");
}

/* ---- The requests ---- */

static void reads_find_the_old_index_or_the_new(void **state) {
    fixture *f = *state;
    Znear__Points point = point_at(&(double){0});
    Znear__Nearest nearest = ZNEAR__NEAREST__INIT;
    nearest.points = &point;
    Znear__Get get = ZNEAR__GET__INIT;
    get.n_ids = 1;
    get.ids = &(uint64_t){0};
    Znear__Range count = ZNEAR__RANGE__INIT;
    count.aggregate = ZNEAR__RANGE__AGGREGATE__COUNT;
    Znear__Empty empty = ZNEAR__EMPTY__INIT;
    replace_at_every_step(f, rename_spare, "a", (Znear__Request){.op_case = OP(NEAREST), .nearest = &nearest});
    replace_at_every_step(f, rename_spare, "a", (Znear__Request){.op_case = OP(GET), .get = &get});
    replace_at_every_step(f, rename_spare, "a", (Znear__Request){.op_case = OP(RANGE), .range = &count});
    replace_at_every_step(f, rename_spare, "a", (Znear__Request){.op_case = OP(INFO), .info = &empty});
}

static void a_watch_starts_or_is_told_to_start_again(void **state) {
    fixture *f = *state;
    Znear__Watch watch = ZNEAR__WATCH__INIT;
    Znear__Request request = {.op_case = OP(WATCH), .watch = &watch};
    replace_at_every_step(f, rename_spare, "a", request);
    watch.origin_case = ZNEAR__WATCH__ORIGIN_NEAR_ID;
    replace_at_every_step(f, rename_spare, "a", request);
    replace_at_every_step(f, exchange_catalog, "a", request);
}

static void either_side_of_a_watch_of_zones_may_be_replaced(void **state) {
    fixture *f = *state;
    create(f, "zones", true);
    Znear__Watch watch = ZNEAR__WATCH__INIT;
    watch.zones = binary_of_string("zones");
    Znear__Request request = {.op_case = OP(WATCH), .watch = &watch};
    replace_at_every_step(f, rename_spare, "a", request);
    replace_at_every_step(f, rename_spare, "zones", request);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SESSION_TEST(reads_find_the_old_index_or_the_new),
        SESSION_TEST(a_watch_starts_or_is_told_to_start_again),
        SESSION_TEST(either_side_of_a_watch_of_zones_may_be_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
