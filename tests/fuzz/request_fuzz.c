/* Any bytes as a client's side of a conversation, through frames, handlers and the write path. Every reply must be
 * one that parses, and every index must stay valid. */
#include "frames/frame_sink.h"
#include "fuzz/conversation.h"

static void check_replies(const bytes *output, void *arena) {
    frame frame;
    for (size_t at = 0; at < output->size; at += frame.size) {
        require(frame_find(output->data + at, output->size - at, MAX_FRAME_BYTES, &frame) == FRAME_WHOLE);
        require(frame_unpack(&frame, &znear__reply__descriptor, arena) != NULL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static arena arena;
    session session;
    session_init(&session, open_service(), &frame_format, steady_us());
    session.last_input = session.started;
    frame_reader reader = {&session};
    bytes_append(&reader.input, data, size);
    converse(&reader, check_replies, &arena);
    check_and_drop_indexes();
    return 0;
}
