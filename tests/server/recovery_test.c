/* What recovery makes of torn, damaged and compacted folders. */

#include "disk/storage.h"
#include "server/jobs.h"
#include "server/memory_vfs.h"

static znear_results results;
static database db;
static error trouble;

static bool open_on(vfs *vfs, uint64_t snapshot_after) {
    return database_open(&db, &(database_options){vfs, SIZE_MAX, snapshot_after}, &trouble);
}

static Znear__Error__Code try_change(znear_change change) {
    return run_mutation(&db,
                        &(mutation){MUTATION_WRITE, TEXT("a"), .changes = &change, .change_count = 1, .dimension = 2});
}

static Znear__Error__Code try_put(uint64_t letter) {
    return try_change((znear_change){.count = 1, .ids = {&letter}, .points = POINT((double)(letter - 'a' + 1), 0)});
}

static vfs *start_empty(uint64_t snapshot_after) {
    vfs *vfs = memory_vfs_new();
    assert_done(open_on(vfs, snapshot_after), trouble);
    assert_int_equal(run_mutation(&db, &(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 2}}), 0);
    return vfs;
}

static const char *letters_stored(void) {
    static char letters[128];
    assert_true(read_index(&db.catalog, "a", 128, &results));
    memset(letters, 0, sizeof letters);
    for (size_t row = 0; row < MIN(results.count, 26); row++) letters[row] = (char)results.ids[row];
    return letters;
}

/* As a killed process would leave it. Frees the folder. */
static vfs *kill_on(vfs *vfs) {
    struct vfs *remains = memory_vfs_remains(vfs, NULL);
    database_close(&db);
    vfs->free(vfs);
    return remains;
}

static void assert_holds(vfs *vfs, const char *letters) {
    assert_done(open_on(vfs, 1 << 20), trouble);
    assert_string_equal(letters_stored(), letters);
}

static uint64_t log_size(void) {
    return db.storage->wal.end.offset;
}

/* offsets[i] is where the i-th letter's section starts, and offsets[3] where the last one ends. */
static vfs *log_of_abc(uint64_t *offsets) {
    vfs *vfs = start_empty(1 << 20);
    for (int i = 0; i < 3; i++) {
        offsets[i] = log_size();
        assert_int_equal(try_put('a' + i), 0);
    }
    offsets[3] = log_size();
    return vfs;
}

#define CASE(name) static void name(__attribute__((unused)) void **state)

CASE(a_torn_or_zero_filled_tail_is_dropped) {
    uint64_t offsets[4];
    vfs *original = kill_on(log_of_abc(offsets));
    for (uint64_t cut = offsets[2]; cut <= offsets[3]; cut++) {
        set_context("cut at %zu", (size_t)cut);
        vfs *vfs = memory_vfs_remains(original, NULL);
        bytes *log = memory_vfs_file(vfs, "log-");
        log->size = cut < offsets[3] ? cut : offsets[2];
        if (cut == offsets[3]) bytes_append(log, (char[4096]){0}, 4096);
        assert_holds(vfs, "ab");
        assert_int_equal(try_put('d'), 0);
        assert_holds(vfs = kill_on(vfs), "abd");
        database_close(&db);
        vfs->free(vfs);
    }
    original->free(original);
}

static void assert_any_flip_is_damage(vfs *original, const char *prefix, uint64_t first, uint64_t end) {
    for (uint64_t at = first; at < end; at++) {
        set_context("flip in %s at %zu", prefix, (size_t)at);
        vfs *vfs = memory_vfs_remains(original, NULL);
        bytes *file = memory_vfs_file(vfs, prefix);
        size_t size = file->size;
        file->data[at] ^= 1 << at % 8;
        assert_false(open_on(vfs, 1 << 20));
        assert_contains(trouble.message, prefix);
        const char *offset = strstr(trouble.message, "damaged at offset ");
        assert_true(offset != NULL && strtoull(offset + 18, NULL, 10) <= at);
        assert_int_equal(file->size, size);
        vfs->free(vfs);
    }
}

CASE(a_flipped_bit_is_damage_and_never_skipped) {
    uint64_t offsets[4];
    vfs *stopped = log_of_abc(offsets), *killed = memory_vfs_remains(stopped, NULL);
    database_close(&db);
    assert_any_flip_is_damage(killed, "log-", 0, offsets[2]);
    assert_any_flip_is_damage(stopped, "log-", 0, offsets[3]); /* After a clean stop, even in the last mutation. */

    assert_done(open_on(stopped, 1), trouble);
    database_close(&db);
    assert_any_flip_is_damage(stopped, "snapshot-", 0, memory_vfs_file(stopped, "snapshot-")->size);
    memory_vfs_file(stopped, "snapshot-")->size -= sizeof(section_head);
    assert_false(open_on(stopped, 1));
    assert_contains(trouble.message, "cut short");
    stopped->free(stopped);
    killed->free(killed);
}

CASE(a_missing_file_stops_the_start) {
    vfs *original = start_empty(1);
    assert_int_equal(try_put('a'), 0);
    database_close(&db);
    for (file_type type = FILE_LOG; type <= FILE_SNAPSHOT; type++) {
        vfs *vfs = memory_vfs_remains(original, NULL);
        for (int sequence = 1; sequence < 9; sequence++) vfs->remove(vfs, file_name_of(type, sequence, false).text);
        assert_false(open_on(vfs, 1));
        assert_contains(trouble.message, "missing");
        vfs->free(vfs);
    }
    original->free(original);
}

CASE(repair_saves_what_lies_on_both_sides_of_the_damage) {
    uint64_t offsets[4];
    vfs *damaged = kill_on(log_of_abc(offsets)), *fresh = memory_vfs_new();
    memset(memory_vfs_file(damaged, "log-")->data + offsets[1] + 3, 0x55, 60);
    size_t damages;
    assert_done(storage_repair(fresh, damaged, 0, &damages, &trouble), trouble);
    assert_int_equal(damages, 1);
    assert_false(storage_repair(fresh, damaged, 0, &damages, &trouble));
    assert_contains(trouble.message, "already holds data");
    assert_holds(fresh, "ac");
    database_close(&db);
    damaged->free(damaged);
    fresh->free(fresh);
}

CASE(compaction_keeps_the_state_wherever_it_is_killed) {
    bool struck = true;
    for (size_t calls = 0; struck; calls++) {
        set_context("killed at call %zu", calls);
        vfs *vfs = start_empty(1 << 20);
        znear_column fields[] = {{TEXT("u"), ZNEAR_INT, (int64_t[]){1, 0, 0}, .absent = (uint8_t[]){0, 1, 1}},
                                 {TEXT("v"), ZNEAR_INT, (int64_t[]){2, 3, 0}, .absent = (uint8_t[]){0, 0, 1}}};
        assert_int_equal(
            try_change((znear_change){ZNEAR_PUT, 3, {(uint64_t[]){'a', 'b', 'c'}}, POINT(1, 0, 2, 0, 3, 0), fields, 2}),
            0);
        uint64_t logged = log_size();
        vfs = kill_on(vfs);
        assert_done(open_on(vfs, logged + 1), trouble); /* The delete sets off the compaction. */
        memory_vfs_plan(vfs, MISHAP_DEAD, 3 + calls);
        assert_int_equal(try_change((znear_change){ZNEAR_DELETE, 1, {&(uint64_t){'c'}}}), 0);
        Znear__Error__Code put = try_put('d');
        database_close(&db);
        struck = memory_vfs_was_struck(vfs);

        struct vfs *remains = memory_vfs_remains(vfs, &(randomness){calls});
        assert_done(open_on(remains, 1 << 20), trouble);
        const char *letters = letters_stored();
        if (put != CODE(OUTCOME_UNKNOWN) || strlen(letters) != 3) assert_string_equal(letters, put == 0 ? "abd" : "ab");
        const znear_column *u = &results.columns[0], *v = &results.columns[1];
        assert_true(u->ints[0] == 1 && u->absent[1] && v->ints[0] == 2 && v->ints[1] == 3);
        assert_true(struck || memory_vfs_file(remains, "snapshot-") != NULL);
        database_close(&db);
        vfs->free(vfs);
        remains->free(remains);
    }
}

/* Replay must judge each write at the time it was made. */
CASE(expiry_and_conditions_replay_as_they_happened) {
    for (uint64_t snapshot_after = 1; snapshot_after <= 1 << 20; snapshot_after <<= 20) {
        vfs *vfs = start_empty(snapshot_after);
        uint64_t *ids = (uint64_t[]){'a', 'b', 'c'};
        assert_int_equal(try_change((znear_change){ZNEAR_PUT, 3, {ids}, POINT(1, 0, 2, 0, 3, 0), .ttl_ms = 100000}), 0);
        assert_int_equal(try_change((znear_change){ZNEAR_UPDATE, 1, {ids}, .ttl_ms = 900000}), 0);
        znear_clock_step(200000);
        assert_int_equal(try_change((znear_change){ZNEAR_UPDATE, 1, {ids + 1}, .ttl_ms = 900000}), 0);
        assert_int_equal(try_change((znear_change){ZNEAR_PUT, 1, {ids + 2}, POINT(9, 9), .if_absent = true}), 0);
        assert_string_equal(letters_stored(), "ac");
        int64_t expiry = results.expires_at[0];
        assert_holds(vfs = kill_on(vfs), "ac");
        assert_true(results.expires_at[0] == expiry && results.expires_at[1] == 0 && results.points[2] == 9);
        database_close(&db);
        vfs->free(vfs);
    }
}

CASE(the_id_counter_survives_a_snapshot) {
    vfs *vfs = start_empty(1);
    assert_int_equal(try_put('x'), 0);
    assert_int_equal(try_change((znear_change){ZNEAR_DELETE_WHERE}), 0);
    database_close(&db);
    assert_holds(vfs, "");
    assert_int_equal(try_change((znear_change){.count = 1, .points = POINT(0, 0)}), 0);
    assert_string_equal(letters_stored(), "y");
    database_close(&db);
    vfs->free(vfs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_torn_or_zero_filled_tail_is_dropped),
        cmocka_unit_test(a_flipped_bit_is_damage_and_never_skipped),
        cmocka_unit_test(a_missing_file_stops_the_start),
        cmocka_unit_test(repair_saves_what_lies_on_both_sides_of_the_damage),
        cmocka_unit_test(compaction_keeps_the_state_wherever_it_is_killed),
        cmocka_unit_test(expiry_and_conditions_replay_as_they_happened),
        cmocka_unit_test(the_id_counter_survives_a_snapshot),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    znear_results_release(&results);
    return failed;
}
