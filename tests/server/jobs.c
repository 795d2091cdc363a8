#include "server/jobs.h"

#include <semaphore.h>

static void wake(void *semaphore, job *first, job *last) {
    (void)first;
    (void)last;
    sem_post(semaphore);
}

void await_job(database *database, job *job) {
    sem_t finished;
    sem_init(&finished, false, 0);
    job_queue queue = {0};
    job->queue = &queue;
    job->deliver = wake;
    job->mailbox = &finished;
    database_submit(database, (job_list){job, job});
    while (sem_wait(&finished) != 0) continue;
    sem_destroy(&finished);
}

Znear__Error__Code run_job(database *database, job *job) {
    await_job(database, job);
    Znear__Error__Code code = !job->refused ? 0 : job->error != NULL ? job->error->code : CODE(NO_MEMORY);
    job_free(job);
    return code;
}

Znear__Error__Code run_mutation(database *database, const mutation *mutation) {
    job *job = job_new(mutation);
    return run_job(database, job);
}

bool read_index(catalog *catalog, const char *name, uint64_t id_bound, znear_results *results) {
    lease lease = {0};
    error error;
    if (!catalog_lease(catalog, TEXT(name), LEASE_LONG, &lease, &error)) return false;
    uint64_t *ids = calloc(id_bound, sizeof *ids);
    for (uint64_t id = 0; id < id_bound; id++) ids[id] = id;
    assert_ok(znear_check(lease.entry->index));
    assert_ok(znear_get(lease.entry->index, (znear_ids){ids}, id_bound, &(znear_select){true, true, .all_fields = true},
                        results));
    free(ids);
    lease_end(&lease);
    return true;
}
