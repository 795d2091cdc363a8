/* One session, served on the test's own thread, and an index "a" of 100 points on a line. */
#pragma once

#include "api/session.h"
#include "frames/frame_reader.h"
#include "server/jobs.h"

enum { LONG_ROWS = 10000 };

typedef struct fixture {
    database database;
    tokens tokens;
    service service;
    session session;
    frame_reader reader;
    workspace workspace;
    size_t heard; /* bytes of the session's output */
    arena reply_arena;
    size_t jobs; /* that the session has made */
} fixture;

int set_up(void **state);
int tear_down(void **state);

#define SESSION_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

void open_session(fixture *f);
void close_session(fixture *f);

/* Puts the ids below `count` at `offset` plus their id. */
job *new_put(size_t count, double offset);

Znear__Points point_at(double *place);

void send_request(fixture *f, Znear__Request request);

/* Runs all the requests that were sent. */
void serve(fixture *f);

/* Valid until the next call. */
const Znear__Reply *next_reply(fixture *f, uint64_t id);
