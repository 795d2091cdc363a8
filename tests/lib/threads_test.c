/* Snapshots are read on several threads while another writes. */
#include <pthread.h>
#include <stdatomic.h>

#include "support/engine.h"

enum { READERS = 3, FLEET = 300 };

static znear_index *the_index;
static atomic_bool writing;
static atomic_int torn, reads;

/* Each batch gives every point the same x and a label that says so. */
static bool is_one_batch(const znear_results *results) {
    bool whole = results->count == FLEET;
    for (size_t row = 0; whole && row < results->count; row++) {
        char label[64];
        size_t size = (size_t)sprintf(label, "written in round %.0f", results->points[0]);
        whole = results->points[2 * row] == results->points[0] && results->columns[0].texts[row].size == size &&
                memcmp(results->columns[0].texts[row].bytes, label, size) == 0;
    }
    return whole;
}

static void *read_snapshots(void *unused) {
    znear_results results = {0};
    znear_query all = {.k = FLEET + 1, .select = {.points = true, .all_fields = true}};
    for (int turn = 0; writing || turn < 10; turn++, reads++) {
        znear_view *view;
        znear_stream *stream = NULL;
        bool good = znear_snapshot_take(the_index, &view) == ZNEAR_OK &&
                    znear_nearest(view, &all, POINT(0, 0), 1, &results) == ZNEAR_OK && is_one_batch(&results) &&
                    znear_stream_nearest(view, &all, POINT(5, 5), &stream) == ZNEAR_OK;
        znear_snapshot_release(view);
        torn += !(good && znear_stream_next(stream, SIZE_MAX, &results) == ZNEAR_OK && is_one_batch(&results));
        if (stream != NULL) znear_stream_footprint(stream);
        znear_stream_free(stream);
    }
    znear_results_release(&results);
    return unused;
}

static void write_round(int round) {
    uint64_t ids[FLEET];
    double points[FLEET][2];
    znear_text labels[FLEET];
    char label[64], name[16];
    sprintf(label, "written in round %d", round);
    sprintf(name, "f%d", round / 50);
    for (int i = 0; i < FLEET; i++) {
        ids[i] = i;
        points[i][0] = round;
        points[i][1] = i * round % 97;
        labels[i] = TEXT(label);
    }
    /* The second field is new now and then, which moves the index to a new store. */
    znear_column columns[] = {{TEXT("label"), ZNEAR_TEXT, .texts = labels},
                              {TEXT(name), ZNEAR_INT, (const int64_t *)ids}};
    assert_ok(write_one(the_index, (znear_change){.count = FLEET,
                                                  .ids = {ids},
                                                  .points = points[0],
                                                  .columns = columns,
                                                  .column_count = 2,
                                                  .ttl_ms = 1000000}));
}

static void readers_see_whole_batches(void **state) {
    (void)state;
    the_index = new_index((znear_config){.dimension = 2});
    write_round(0);
    writing = true;
    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++) assert_int_equal(pthread_create(&readers[i], NULL, read_snapshots, NULL), 0);
    for (int round = 1; round < 400; round++) write_round(round);
    writing = false;
    for (int i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
    assert_int_equal(torn, 0);
    assert_true(reads >= 10 * READERS);
    assert_ok(znear_check(the_index));
    znear_index_free(the_index);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(readers_see_whole_batches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
