/* What format 2 adds to mutations, and how a folder of another format is met. */
#include <fcntl.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "disk/storage.h"
#include "server/jobs.h"
#include "server/memory_vfs.h"

#define CASE(name) static void name(__attribute__((unused)) void **state)

/* ---- Records ---- */

/* Offsets in a write to the index "a" whose only change has nothing but a filter of 8 bytes with one parameter. */
enum { FLAGS_AT = 22, PARAMETER_AT = 48, LIST_AT = 56 };

static bytes encode(znear_value parameter, bool geo, bool separate_rows) {
    znear_change change = {ZNEAR_DELETE_WHERE, .where = {TEXT("id in $1"), &parameter, 1}};
    mutation write = {MUTATION_WRITE, TEXT("a"), .changes = &change, .change_count = 1};
    write.geo = geo;
    write.separate_rows = separate_rows;
    bytes encoded = {0};
    mutation_encode(&write, &encoded);
    assert_false(encoded.failed);
    return encoded;
}

static bool decode(const bytes *encoded, size_t size, mutation *decoded) {
    static arena memory;
    arena_reset(&memory, SIZE_MAX);
    return mutation_decode(encoded->data, size, &memory, decoded);
}

CASE(the_flags_of_a_write_are_two_bits) {
    for (uint8_t flags = 0; flags < 4; flags++) {
        mutation decoded;
        bytes encoded = encode((znear_value){ZNEAR_NULL}, flags & 1, flags & 2);
        assert_int_equal(encoded.data[FLAGS_AT], flags);
        assert_true(decode(&encoded, encoded.size, &decoded));
        assert_int_equal(decoded.geo + 2 * decoded.separate_rows, flags);
        encoded.data[FLAGS_AT] |= 4;
        assert_false(decode(&encoded, encoded.size, &decoded));
        bytes_release(&encoded);
    }
}

CASE(a_rename_decodes_only_to_a_name_that_a_snapshot_can_hold) {
    const znear_text names[] = {TEXT("b"), TEXT(""), TEXT("\0"), TEXT("a b"), TEXT("~b")};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        mutation decoded;
        bytes encoded = {0};
        mutation_encode(&(mutation){MUTATION_RENAME, TEXT("a"), .to = names[i]}, &encoded);
        assert_int_equal(decode(&encoded, encoded.size, &decoded), i == 0);
        bytes_release(&encoded);
    }
}

CASE(a_list_decodes_only_whole_and_with_known_types) {
    const znear_list lists[] = {{ZNEAR_NULL},
                                {ZNEAR_INT, 2, .ints = (int64_t[]){-1, 5}},
                                {ZNEAR_UINT, 1, .uints = (uint64_t[]){UINT64_MAX}},
                                {ZNEAR_DOUBLE, 2, .doubles = POINT(-0.0, 0.5)},
                                {ZNEAR_TEXT, 3, .texts = (znear_text[]){TEXT("a"), TEXT(""), TEXT("a longer text")}}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        set_context("list %zu", i);
        mutation decoded;
        bytes encoded = encode((znear_value){ZNEAR_LIST, .list = &lists[i]}, false, false);
        assert_true(decode(&encoded, encoded.size, &decoded));
        const znear_value *parameter = decoded.changes[0].where.parameters;
        assert_true(parameter->list->type == lists[i].type && parameter->list->count == lists[i].count);
        bytes again = encode(*parameter, false, false);
        assert_int_equal(again.size, encoded.size);
        assert_memory_equal(again.data, encoded.data, encoded.size);
        for (size_t size = 0; size < encoded.size; size += 8) assert_false(decode(&encoded, size, &decoded));

        encoded.data[LIST_AT] = ZNEAR_LIST;
        assert_false(decode(&encoded, encoded.size, &decoded));
        encoded.data[LIST_AT] = (uint8_t)lists[i].type;
        memset(encoded.data + LIST_AT + 4, 0xff, 4); /* the count */
        assert_false(decode(&encoded, encoded.size, &decoded));
        again.data[PARAMETER_AT] = ZNEAR_LIST + 1;
        assert_false(decode(&again, LIST_AT, &decoded));
        bytes_release(&encoded);
        bytes_release(&again);
    }
}

/* ---- Folders ---- */

static database db;
static error trouble;

static bool open_on(vfs *vfs) {
    return database_open(&db, &(database_options){vfs, SIZE_MAX, 1 << 30}, &trouble);
}

static file_header header_of(const bytes *file) {
    file_header header;
    memcpy(&header, file->data, sizeof header);
    return header;
}

/* A durable folder with a log that creates the index "a", or with one that has no sections. */
static vfs *vfs_of_format(uint64_t format, bool empty) {
    file_header header = file_header_of(FILE_LOG, 1);
    header.version = format;
    header.checksum = XXH3_64bits(&header, offsetof(file_header, checksum));
    bytes log = {0};
    bytes_append(&log, &header, sizeof header);
    size_t start = section_begin(&log);
    mutation_encode(&(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 1}}, &log);
    section_seal(&log, start, SECTION_MUTATIONS, 1, 1, start);
    vfs *vfs = memory_vfs_new();
    int file;
    assert_int_equal(vfs->open(vfs, file_name_of(FILE_LOG, 1, true).text, O_RDWR | O_CREAT | O_TRUNC, &file), 0);
    assert_int_equal(vfs->write(vfs, file, log.data, empty ? start : log.size, 0), 0);
    assert_int_equal(file_finish(vfs, file, FILE_LOG, 1), 0);
    vfs->close(vfs, file);
    bytes_release(&log);
    return vfs;
}

CASE(an_unknown_format_is_refused_by_name) {
    for (uint64_t format = 0; format <= FORMAT_VERSION + 1; format += FORMAT_VERSION + 1) {
        vfs *vfs = vfs_of_format(format, false);
        assert_false(open_on(vfs));
        assert_int_equal(trouble.code, CODE(UNSUPPORTED));
        assert_contains(trouble.message, "reads only formats 1 to 2");
        vfs->free(vfs);
    }
}

/* Opens a folder that began as format 1, and requires that what is logged next goes under a header of format 2. */
static void assert_goes_on_in_format_2(vfs *vfs, bool empty, size_t old_size) {
    assert_done(open_on(vfs), trouble);
    assert_int_equal(run_mutation(&db, &(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 1}}),
                     empty ? 0 : CODE(EXISTS));
    database_close(&db);
    const bytes *first = memory_vfs_file(vfs, file_name_of(FILE_LOG, 1, false).text);
    assert_int_equal(header_of(first).version, empty ? 2 : 1);
    if (empty) return;
    assert_int_equal(first->size, old_size);
    assert_int_equal(header_of(memory_vfs_file(vfs, file_name_of(FILE_LOG, 2, false).text)).version, 2);
}

CASE(an_old_log_goes_on_in_a_new_file_wherever_the_power_fails) {
    for (int empty = 0; empty < 2; empty++) {
        bool struck = true;
        for (size_t calls = 0; struck; calls++) {
            vfs *vfs = vfs_of_format(1, empty);
            size_t old_size = memory_vfs_file(vfs, "log-")->size;
            memory_vfs_plan(vfs, MISHAP_DEAD, calls);
            if (open_on(vfs)) database_close(&db);
            struck = memory_vfs_was_struck(vfs);
            for (uint64_t seed = 0; seed < 8; seed++) {
                set_context("%s log, power lost at call %zu", empty ? "an empty" : "a used", calls);
                struct vfs *remains = memory_vfs_remains(vfs, &(randomness){seed});
                assert_goes_on_in_format_2(remains, empty, old_size);
                remains->free(remains);
            }
            vfs->free(vfs);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_flags_of_a_write_are_two_bits),
        cmocka_unit_test(a_rename_decodes_only_to_a_name_that_a_snapshot_can_hold),
        cmocka_unit_test(a_list_decodes_only_whole_and_with_known_types),
        cmocka_unit_test(an_unknown_format_is_refused_by_name),
        cmocka_unit_test(an_old_log_goes_on_in_a_new_file_wherever_the_power_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
