/* A frame whose first byte was sent before its length was known still reads as it was meant. */
#include "frames/probe.h"

#include "support/testing.h"

static void append_reply(bytes *out, uint64_t id, const uint8_t *data, size_t size) {
    Znear__Reply reply = ZNEAR__REPLY__INIT;
    reply.id = id;
    reply.result_case = ZNEAR__REPLY__RESULT_DATA;
    reply.data = binary_of(data, size);
    assert_true(frame_append(out, &reply.base));
}

static void a_reply_of_any_size_can_follow_a_probe(void **state) {
    (void)state;
    static uint8_t data[17000];
    arena arena = {0};
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)(i * 31);
    for (size_t size = 0; size < sizeof data; size += size == 400 ? 15800 : 1) {
        set_context("%zu bytes", size);
        bytes output = {0}, received = {0};
        append_reply(&output, 1, data, size);
        append_reply(&output, 2, data, size);
        probe_complete(&output);
        bytes_append(&received, &(uint8_t){PROBE_BYTE}, 1);
        bytes_append(&received, output.data, output.size);
        for (uint64_t id = 1; id <= 2; id++) {
            frame frame;
            assert_int_equal(frame_find(received.data, received.size, SIZE_MAX, &frame), FRAME_WHOLE);
            const Znear__Reply *reply = frame_unpack(&frame, &znear__reply__descriptor, &arena);
            assert_true(reply != NULL && reply->id == id && reply->data.len == size);
            assert_true(size == 0 || memcmp(reply->data.data, data, size) == 0);
            bytes_drop_front(&received, frame.size);
        }
        assert_int_equal(received.size, 0);
        bytes_release(&output);
        bytes_release(&received);
    }
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_reply_of_any_size_can_follow_a_probe)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
