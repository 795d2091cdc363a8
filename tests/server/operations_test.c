/* The table of operations agrees with the protocol, and its rows with themselves. */
#include "api/operations.h"

#include "base/metrics.h"
#include "support/testing.h"

static void every_operation_of_the_protocol_has_its_row_and_no_other_has(void **state) {
    (void)state;
    size_t in_protocol = 0;
    for (unsigned i = 0; i < znear__request__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &znear__request__descriptor.fields[i];
        bool is_operation = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
        assert_string_equal(operation_of(field->id)->name, is_operation ? field->name : "unknown");
        in_protocol += is_operation;
    }
    size_t in_table = 0;
    for (size_t op = 1; op < operation_count; op++) in_table += operations[op].name != NULL;
    assert_int_equal(in_table, in_protocol);
    assert_true(operation_count <= OPERATION_SLOTS);
    assert_string_equal(operation_of(SIZE_MAX)->name, "unknown");
}

static void each_row_is_consistent(void **state) {
    (void)state;
    for (size_t op = 0; op < operation_count; op++) {
        const operation *row = operation_of(op);
        set_context("%s", row->name);
        assert_non_null(row->handle);
        expect(row->writes == (row->needs == RIGHTS_WRITE), "just the writes need the right to write");
        expect(row->needs != RIGHTS_NONE || op == OP(HELLO), "only hello needs no token");
        expect(row->writes || row->routing != ROUTE_LOG, "only writes are logged");
        expect(!row->pipelined || row->routing == ROUTE_LOG || row->routing == ROUTE_SESSION,
               "what reads an index must wait for the writes before it");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_operation_of_the_protocol_has_its_row_and_no_other_has),
                                       cmocka_unit_test(each_row_is_consistent)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
