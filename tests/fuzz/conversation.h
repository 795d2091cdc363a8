/* For the targets that hold a conversation with a session, through handlers and the write path. */
#pragma once

#include "frames/frame_reader.h"
#include "fuzz/fuzz.h"
#include "server/jobs.h"

static inline const service *open_service(void) {
    static tokens tokens = TOKENS_NONE;
    static database database;
    static const service service = {&database,
                                    &tokens,
                                    {.request_us = 10000000,
                                     .idle_us = 10000000,
                                     .pinned_memory = SIZE_MAX,
                                     .client_memory = SIZE_MAX,
                                     .most_client_memory = SIZE_MAX}};
    error error;
    if (database.path == NULL) require(database_open(&database, &(database_options){.max_memory = 256 << 20}, &error));
    return &service;
}

static inline void finish_writes(session *session, workspace *workspace) {
    for (job *next; (next = job_list_pop(&session->writes)) != NULL;) {
        await_job(session->service->database, next);
        session_finish_write(session, next, workspace);
    }
}

/* Runs the session until it has answered what it was given, and has hear() take each run of its replies. */
static inline void converse(frame_reader *reader, void (*hear)(const bytes *replies, void *context), void *context) {
    static workspace workspace;
    session *session = reader->session;
    while (!frame_reader_is_idle(reader)) {
        if (frame_reader_run(reader, &workspace) == NEEDS_THREAD) {
            if (session->submitted != NULL)
                session_run_off_loop(session);
            else
                frame_reader_run_off_loop(reader);
        }
        finish_writes(session, &workspace);
        hear(&session->output, context);
        session->output.size = 0;
    }
    frame_reader_tick(reader, steady_us());
    frame_reader_destroy(reader);
    session_destroy(session);
}

static inline void check_and_drop_indexes(void) {
    database *database = open_service()->database;
    size_t count;
    lease *leases = catalog_lease_all(&database->catalog, EVERY_NAME, (znear_watch){0}, &count);
    for (size_t i = 0; i < count; i++) {
        require(leases[i].view == NULL || znear_check(leases[i].entry->index) == ZNEAR_OK);
        require(run_mutation(database, &(mutation){MUTATION_DROP, name_text(&leases[i].name)}) == 0);
    }
    leases_free(leases, count);
}
