/* Drives a database as a session would, with no socket. */
#pragma once

#include "support/engine.h"
#include "write/database.h"

#define assert_done(call, error) expect(call, "%s failed: %s", #call, (error).message)

void await_job(database *database, job *job);

/* Submits a mutation, and returns its error's code or 0. */
Znear__Error__Code run_mutation(database *database, const mutation *mutation);

/* The same for a job made beforehand, which this frees. */
Znear__Error__Code run_job(database *database, job *job);

/* Every point of an index, by id, with all details. False if there is no such index. */
bool read_index(catalog *catalog, const char *name, uint64_t id_bound, znear_results *results);
