/* Any bytes as a client's side of a conversation, through frames, handlers and the write path. Every reply must be
 * one that parses, and every index must stay valid. */
#include "api/session.h"
#include "fuzz/fuzz.h"
#include "server/jobs.h"

static void run_writes(session *session, workspace *workspace) {
    for (job *next; (next = job_list_pop(&session->writes)) != NULL;) {
        await_job(session->service->database, next);
        session_finish_write(session, next, workspace);
    }
}

static void check_replies(bytes *output, arena *arena) {
    frame frame;
    for (size_t at = 0; at < output->size; at += frame.size) {
        require(frame_find(output->data + at, output->size - at, MAX_FRAME_BYTES, &frame) == FRAME_WHOLE);
        require(frame_unpack(&frame, &znear__reply__descriptor, arena) != NULL);
    }
    output->size = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static tokens tokens = TOKENS_NONE;
    static database database;
    static workspace workspace;
    problem problem;
    if (database.path == NULL)
        require(database_open(&database, &(database_options){.max_memory = 256 << 20}, &problem));
    service service = {
        &database,
        &tokens,
        {.request_us = 10000000, .idle_us = 10000000, .pinned_memory = SIZE_MAX, .client_memory = SIZE_MAX}};
    session session;
    session_init(&session, &service, steady_us());
    session.last_input = session.started;
    bytes_append(&session.input, data, size);
    while (!session_is_idle(&session)) {
        if (session_run(&session, &workspace) == NEEDS_THREAD) session_run_patiently(&session);
        run_writes(&session, &workspace);
        check_replies(&session.output, &workspace.arena);
    }
    session_review(&session, steady_us());
    session_destroy(&session);

    size_t count;
    lease *leases = catalog_lease_all(&database.catalog, &count);
    for (size_t i = 0; i < count; i++) {
        require(leases[i].view == NULL || znear_check(leases[i].entry->index) == ZNEAR_OK);
        require(run_record(&database, &(record){RECORD_DROP, leases[i].entry->name}) == 0);
    }
    leases_free(leases, count);
    return 0;
}
