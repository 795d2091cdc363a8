#include "server/session_fixture.h"

#include <unistd.h>

#include "frames/frame_sink.h"

job *new_put(size_t count, double offset) {
    static uint64_t ids[LONG_ROWS];
    static double points[LONG_ROWS];
    for (size_t i = 0; i < count; i++) {
        ids[i] = i;
        points[i] = offset + (double)i;
    }
    znear_change put = {ZNEAR_PUT, count, {ids}, points};
    job *made = job_new(&(mutation){MUTATION_WRITE, TEXT("a"), .changes = &put, .change_count = 1, .dimension = 1});
    return made;
}

void open_session(fixture *f) {
    session_init(&f->session, &f->service, &frame_format, steady_us());
    f->reader = (frame_reader){.session = &f->session};
    f->heard = 0;
}

void close_session(fixture *f) {
    frame_reader_destroy(&f->reader);
    session_destroy(&f->session);
}

int set_up(void **state) {
    fixture *f = *state = calloc(1, sizeof *f);
    error error;
    alarm(120); /* A reader that waits for a paused write would wait for ever. */
    f->tokens = (tokens)TOKENS_NONE;
    f->service = (service){
        &f->database, &f->tokens, {.request_us = 100000000, .client_memory = SIZE_MAX, .most_client_memory = SIZE_MAX}};
    assert_done(database_open(&f->database, &(database_options){.max_memory = 1 << 30}, &error), error);
    assert_int_equal(run_mutation(&f->database, &(mutation){MUTATION_CREATE, TEXT("a"), {.dimension = 1}}), 0);
    assert_int_equal(run_job(&f->database, new_put(100, 0)), 0);
    open_session(f);
    return 0;
}

int tear_down(void **state) {
    fixture *f = *state;
    close_session(f);
    workspace_release(&f->workspace);
    arena_release(&f->reply_arena);
    database_close(&f->database);
    free(f);
    return 0;
}

void send_request(fixture *f, Znear__Request request) {
    request.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&znear__request__descriptor);
    request.index = binary_of_string("a");
    assert_true(frame_append(&f->reader.input, &request.base));
}

Znear__Points point_at(double *place) {
    Znear__Points point = ZNEAR__POINTS__INIT;
    point.n_coordinates = 1;
    point.coordinates = place;
    return point;
}

void serve(fixture *f) {
    session *session = &f->session;
    session->last_input = steady_us();
    while (!frame_reader_is_idle(&f->reader)) {
        if (frame_reader_run(&f->reader, &f->workspace) == NEEDS_THREAD) frame_reader_run_off_loop(&f->reader);
        for (job *next; (next = job_list_pop(&session->writes)) != NULL; f->jobs++) {
            await_job(&f->database, next);
            session_finish_write(session, next, &f->workspace);
        }
    }
}

const Znear__Reply *next_reply(fixture *f, uint64_t id) {
    const bytes *output = &f->session.output;
    frame frame;
    assert_int_equal(frame_find(output->data + f->heard, output->size - f->heard, SIZE_MAX, &frame), FRAME_WHOLE);
    f->heard += frame.size;
    const Znear__Reply *reply = frame_unpack(&frame, &znear__reply__descriptor, &f->reply_arena);
    assert_int_equal(reply->id, id);
    return reply;
}
