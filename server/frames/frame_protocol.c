#include "frames/frame_protocol.h"

#include "frames/frame_reader.h"
#include "frames/frame_sink.h"
#include "frames/probe.h"

static bytes *open_reader(void *reader, session *session) {
    frame_reader *self = reader;
    self->session = session;
    return &self->input;
}

static void destroy(void *reader) {
    frame_reader_destroy(reader);
}

static session_need run(void *reader, workspace *workspace) {
    return frame_reader_run(reader, workspace);
}

static void run_off_loop(void *reader) {
    frame_reader_run_off_loop(reader);
}

static bool wants_input(const void *reader) {
    return frame_reader_wants_input(reader);
}

static bool is_idle(const void *reader) {
    return frame_reader_is_idle(reader);
}

static void tick(void *reader, int64_t now) {
    frame_reader_tick(reader, now);
}

static size_t footprint(const void *reader) {
    return frame_reader_footprint(reader);
}

static void write_refusal(bytes *out, const error *error) {
    reply_sink sink = frame_sink(out);
    reply_error((reply_target){.sink = &sink}, error);
}

static bool refuse_large(void *reader, const error *error) {
    return frame_reader_refuse_large(reader, error);
}

const protocol frame_protocol = {
    .name = "the binary protocol",
    .format = &frame_format,
    .reader_size = sizeof(frame_reader),
    .open = open_reader,
    .destroy = destroy,
    .run = run,
    .run_off_loop = run_off_loop,
    .wants_input = wants_input,
    .is_idle = is_idle,
    .tick = tick,
    .footprint = footprint,
    .write_refusal = write_refusal,
    .refuse_large = refuse_large,
    .pool_queries = frame_readers_pool_queries,
    .complete_probe = probe_complete,
    .probe_byte = PROBE_BYTE,
};
