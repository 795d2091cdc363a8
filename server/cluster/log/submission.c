#include "cluster/log/replica.h"

typedef struct result_span {
    size_t offset, size;
} result_span;

void refuse_unconfirmed(size_t shard, error *error) {
    set_error(error, CODE(OUTCOME_UNKNOWN), "the log of shard %zu did not confirm this write, which may yet show",
              shard);
}

void submission_fail(submission *submission, const error *error) {
    *submission->error = *error;
    submission->failed = true;
    pthread_cond_signal(&submission->changed);
}

static bool has_entry(const submission *submission, uint64_t batch, size_t number) {
    return submission->batch == batch && number - submission->first < submission->admitted.count;
}

/* An empty result is one that there was no memory for. */
static void keep_result(submission *submission, size_t number, bytes result) {
    submission->spans[number - submission->first] = (result_span){submission->results.size, result.size};
    bytes_append(&submission->results, result.data, result.size);
    submission->results.failed |= result.size == 0;
    if (--submission->results_left == 0) pthread_cond_signal(&submission->changed);
}

void submissions_deliver(submission_list *sent, const task *task, bytes results) {
    for (size_t number = task->first; number < task->first + task->count; number++) {
        bytes result = {results.data}, payload;
        if (!results.failed && result_take(&results, NULL, &payload))
            result.size = (size_t)(results.data - result.data);
        submission *each;
        TAILQ_FOREACH(each, sent, in_list)
        if (has_entry(each, task->batch->own_number, number)) keep_result(each, number, result);
    }
}

/* A snapshot can be taken only while no entry is undecided, so such entries may not overlap for ever. */
static void let_snapshot_go_first(replica *replica) {
    while (replica->undecided_bytes > replica_snapshot_interval(replica) && replica->queue.undecided_count > 0 &&
           replica_has_patience(replica, replica->logged_at))
        pause_briefly();
}

/* A slow write is waited for as long as the log takes messages. Loading a snapshot discards it. */
static bool await_results(replica *replica, submission *submission) {
    size_t generation = replica->queue.generation;
    pthread_mutex_lock(&replica->lock);
    TAILQ_INSERT_TAIL(&replica->waiting, submission, in_list);
    pthread_cond_signal(&replica->wanted);
    while (!submission->failed && submission->results_left > 0) {
        bool is_lost = replica->queue.generation != generation || !replica_has_patience(replica, replica->logged_at);
        if (submission->batch != 0 && !submission->is_sending && is_lost) break;
        wait_briefly(&submission->changed, &replica->lock);
    }
    TAILQ_REMOVE(submission->batch != 0 ? &replica->sent : &replica->waiting, submission, in_list);
    pthread_mutex_unlock(&replica->lock);
    return !submission->failed && submission->results_left == 0 && !submission->results.failed;
}

static bool submit(replica *replica, submission *submission, bytes *results) {
    if (submission->admitted.has_tentative) let_snapshot_go_first(replica);
    replica->database->growing += submission->admitted.growth;
    bool applied = await_results(replica, submission);
    replica->database->growing -= submission->admitted.growth;
    for (size_t i = 0; applied && i < submission->admitted.count; i++)
        bytes_append(results, submission->results.data + submission->spans[i].offset, submission->spans[i].size);
    if (applied && !results->failed) return true;
    if (!submission->failed) refuse_unconfirmed(replica->nats->options->shard, submission->error);
    return false;
}

bool replica_submit(replica *replica, bytes entries, bytes *results, error *error) {
    if (!replica_is_ready(replica, false, error)) return false;
    submission submission = {.error = error, .changed = PTHREAD_COND_INITIALIZER};
    admit_entries(replica->database, entries, &submission.admitted);
    submission.results_left = submission.admitted.count;
    submission.spans = calloc(submission.admitted.count + 1, sizeof(result_span));
    bool applied = submission.admitted.entries.failed || submission.spans == NULL
                       ? FAIL_MEMORY(error)
                       : submit(replica, &submission, results);
    bytes_release(&submission.admitted.entries);
    bytes_release(&submission.results);
    free(submission.spans);
    return applied;
}
