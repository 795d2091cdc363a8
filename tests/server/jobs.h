/* Drives a database as a session would, with no socket. */
#pragma once

#include "db/database.h"
#include "support/engine.h"

#define assert_done(call, problem) expect(call, "%s failed: %s", #call, (problem).message)

void await_job(database *database, job *job);

/* Submits a record, and returns its error's code or 0. */
Znear__Error__Code run_record(database *database, const record *record);

/* The same for a job made beforehand, which this frees. */
Znear__Error__Code run_job(database *database, job *job);

/* Every point of an index, by id, with all details. False if there is no such index. */
bool read_index(catalog *catalog, const char *name, uint64_t id_bound, znear_results *results);
