/* The client library's rules that need no server: which operations it may repeat, and how it joins guarantees. */
#include "client.h"
#include "join.h"
#include "support/testing.h"

static bool is_among(const char *name, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

/* A new operation counts as a read until op_is_write() names it, and would be sent twice after a lost connection. */
static void every_operation_is_classified_as_a_read_or_a_write(void **state) {
    (void)state;
    static const char *const writes[] = {"write", "claim", "create", "drop", "create_polytope", "rename", "alter"};
    static const char *const reads[] = {"nearest", "get",    "stream", "range", "credit", "cancel",
                                        "ping",    "hello",  "info",   "list",  "backup", "contains",
                                        "shoot",   "within", "graph",  "pairs", "locate", "watch"};
    size_t operations = 0;
    for (unsigned i = 0; i < znear__request__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &znear__request__descriptor.fields[i];
        if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)) continue;
        bool is_write = is_among(field->name, writes, COUNT_OF(writes));
        expect(is_write != is_among(field->name, reads, COUNT_OF(reads)), "is '%s' a read or a write?", field->name);
        expect(op_is_write((Znear__Request__OpCase)field->id) == is_write, "the client misjudges '%s'", field->name);
        operations++;
    }
    assert_int_equal(operations, COUNT_OF(writes) + COUNT_OF(reads));
}

static void a_joined_reply_has_the_weakest_guarantee_of_its_parts(void **state) {
    (void)state;

    static const struct {
        znear_client_guarantee stronger, weaker;
        double stronger_bound, weaker_bound;
    } cases[] = {
        {ZNEAR_CLIENT_EXACT, ZNEAR_CLIENT_RECALL, 0, 0.9},    {ZNEAR_CLIENT_FACTOR, ZNEAR_CLIENT_FACTOR, 1.1, 1.5},
        {ZNEAR_CLIENT_FACTOR, ZNEAR_CLIENT_RECALL, 1.5, 0.9}, {ZNEAR_CLIENT_RECALL, ZNEAR_CLIENT_RECALL, 0.99, 0.9},
        {ZNEAR_CLIENT_BUDGET, ZNEAR_CLIENT_BUDGET, 100, 100},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t weaker = 0; weaker < 2; weaker++) {
            set_context("case %zu, with the weaker in part %zu", i, weaker);
            decoded_reply parts[2] = {0}, joined = {0};
            parts[weaker].reply = (znear_client_reply){.guarantee = cases[i].weaker, .bound = cases[i].weaker_bound};
            parts[!weaker].reply =
                (znear_client_reply){.guarantee = cases[i].stronger, .bound = cases[i].stronger_bound};
            assert_int_equal(replies_join(parts, 2, &joined), ZNEAR_CLIENT_OK);
            assert_int_equal(joined.reply.guarantee, cases[i].weaker);
            assert_near(joined.reply.bound, cases[i].weaker_bound, 0);
            arena_release(&joined.arena);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_operation_is_classified_as_a_read_or_a_write),
                                       cmocka_unit_test(a_joined_reply_has_the_weakest_guarantee_of_its_parts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
