#include "net/protocol.h"

typedef struct no_reader {
    session *session;
    bytes input; /* stays empty */
} no_reader;

static session *session_of(const void *reader) {
    return ((const no_reader *)reader)->session;
}

static bytes *open_reader(void *reader, session *session) {
    no_reader *self = reader;
    self->session = session;
    return &self->input;
}

static void destroy(void *reader) {
    (void)reader;
}

static session_need run(void *reader, workspace *workspace) {
    return session_run(session_of(reader), workspace, steady_us());
}

static void run_off_loop(void *reader) {
    session_run_off_loop(session_of(reader));
}

static bool wants_input(const void *reader) {
    (void)reader;
    return false;
}

static bool is_idle(const void *reader) {
    return session_is_idle(session_of(reader));
}

static void tick(void *reader, int64_t now) {
    session_tick(session_of(reader), now);
}

static size_t footprint(const void *reader) {
    return session_footprint(session_of(reader));
}

const protocol decoded_requests = {
    .reader_size = sizeof(no_reader),
    .open = open_reader,
    .destroy = destroy,
    .run = run,
    .run_off_loop = run_off_loop,
    .wants_input = wants_input,
    .is_idle = is_idle,
    .tick = tick,
    .footprint = footprint,
};
