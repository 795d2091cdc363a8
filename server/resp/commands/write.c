/* GEOADD and ZREM, and DEL in a transaction: takes a batch of them through its requests.
 *
 *     describe each key, and look up the members for CH -> create the missing keys and write, all pipelined -> reply
 *
 * The descriptions keep the writes in order, since none has to be sent again once its key is made. They also keep a
 * removal from an index that is not a geo key. One run of additions needs neither, so it is first sent without. */
#include "resp/commands/write_batch.h"

enum { MOST_ROUNDS = 16 };

typedef struct write_task {
    write_batch batch;
    key_run *current; /* being prepared or sent */
    int round;
} write_task;

static resp_step prepare_runs, send_runs;

static void fail_run(key_run *run, const error *error) {
    run->state = RUN_FAILED;
    run->error = *error;
}

/* NULL if there is none. */
static key_run *next_unsent(key_run *run) {
    while (run != NULL && run->state != RUN_UNSENT) run = run->next;
    return run;
}

/* Tells the run, and the later ones on its key. */
static void set_key_type(key_run *run, key_type type) {
    for (key_run *each = run; each != NULL; each = each->next)
        if (words_equal(each->key, run->key)) each->type = type;
}

/* ---- Preparing ---- */

static void take_positions(resp_client *client) {
    write_task *self = client->task.state;
    write_batch *batch = &self->batch;
    key_run *run = self->current;
    const answer *answer = &client->answer;
    if (answer->failed && answer->error.code != CODE(NOT_FOUND)) fail_run(run, &answer->error);
    for (size_t i = 0; i < run->rows; i++) {
        size_t row = run->first_row + i;
        const resp_row *found = client_found(client, i, batch->members[row]);
        if (found != NULL) batch->positions[batch->first_rows[row]] = found->place;
    }
    self->current = run->next;
    prepare_runs(client);
}

static void take_description(resp_client *client) {
    write_task *self = client->task.state;
    if (client->answer.failed)
        fail_run(self->current, &client->answer.error);
    else
        set_key_type(self->current, client->answer.key.type);
    prepare_runs(client);
}

static void prepare_runs(resp_client *client) {
    static const error no_memory = {CODE(NO_MEMORY), NO_MEMORY_MESSAGE};
    write_task *self = client->task.state;
    for (key_run *run; (run = self->current = next_unsent(self->current)) != NULL; self->current = run->next) {
        if (run->type == KEY_UNKNOWN) return client_describe(client, run->key, take_description);
        if (run->type == KEY_OTHER) fail_run(run, &WRONG_TYPE);
        if (run->type != KEY_GEO || !run->counts_changes) continue;
        if (client_look_up(client, run->key, self->batch.members + run->first_row, run->rows, false, take_positions))
            return;
        fail_run(run, &no_memory);
    }
    self->current = self->batch.first;
    send_runs(client);
}

/* ---- Sending ---- */

static bool was_overtaken(const key_run *run) {
    for (const key_run *later = run->next; later != NULL; later = later->next)
        if (later->state == RUN_APPLIED && words_equal(later->key, run->key)) return true;
    return false;
}

static bool follows_unsent(const write_batch *batch, const key_run *run) {
    for (const key_run *earlier = batch->first; earlier != run; earlier = earlier->next)
        if (earlier->state == RUN_UNSENT && words_equal(earlier->key, run->key)) return true;
    return false;
}

/* Whether a run that has failed is to go round again. Its key may be missing, or of another type. The runs on one key
 * must still take effect in their order. */
static bool settle(const write_batch *batch, key_run *run, int round) {
    static const error deleted = {CODE(UNSPECIFIED),
                                  "TRYAGAIN the key was deleted during the write, which had no effect"};
    if (run->error.code == CODE(INVALID)) return run->type == KEY_UNKNOWN && round == 1;
    if (run->error.code != CODE(NOT_FOUND)) return false;
    if (!run->inserts && !follows_unsent(batch, run)) {
        key_run_take_outcome(run, NULL);
        run->state = RUN_APPLIED;
        return false;
    }
    run->error = deleted;
    return round < MOST_ROUNDS && !was_overtaken(run);
}

static void end_round(resp_client *client) {
    write_task *self = client->task.state;
    self->round++;
    client->task.take_message = NULL;
    for (key_run *run = self->batch.first; run != NULL; run = run->next) {
        if (run->state != RUN_FAILED || !settle(&self->batch, run, self->round)) continue;
        run->state = RUN_UNSENT;
        run->type = KEY_UNKNOWN;
    }
    self->current = next_unsent(self->batch.first);
    if (self->current != NULL)
        prepare_runs(client);
    else
        write_batch_reply(client, &self->batch);
}

/* The replies come in the order of the requests. A create that fails has the better error for its run. */
static void take_reply(resp_client *client, const Znear__Reply *reply, const error *error) {
    write_task *self = client->task.state;
    key_run *run = self->batch.first;
    while (run->awaited == 0) run = run->next;
    if (--run->awaited > 0) {
        if (error != NULL && error->code != CODE(EXISTS)) run->error = *error;
    } else if (error == NULL) {
        key_run_take_outcome(run, reply->written);
        run->state = RUN_APPLIED;
    } else {
        bool create_failed = error->code == CODE(NOT_FOUND) && run->error.message[0] != '\0';
        run->state = RUN_FAILED;
        if (!create_failed) run->error = *error;
    }
}

static void send_write(resp_client *client) {
    write_task *self = client->task.state;
    key_run *run = self->current;
    self->current = next_unsent(run->next);
    client_ask(client, OP(WRITE), run->key, self->current != NULL ? send_runs : end_round)->write = &run->request;
    client->task.pipelines = self->current != NULL;
    client->task.joined = run->command_count - 1;
}

static void send_runs(resp_client *client) {
    write_task *self = client->task.state;
    key_run *run = self->current = next_unsent(self->current);
    if (run == NULL) return end_round(client);
    bool creates = run->type == KEY_MISSING && run->inserts;
    run->state = RUN_SENT;
    run->awaited = creates ? 2 : 1;
    run->error.message[0] = '\0';
    client->task.take_message = take_reply;
    if (!creates) return send_write(client);
    set_key_type(run, KEY_GEO);
    client_ask_create(client, run->key, false, send_write);
    client->task.pipelines = true;
}

void start_write(resp_client *client) {
    write_task *self = client->task.state = client_allocate(client, sizeof *self);
    if (!write_batch_read(client, self != NULL ? &self->batch : &(write_batch){0}) || self == NULL)
        return client_lacks_memory(client);
    key_run *run = self->current = self->batch.first;
    if (run->next == NULL && !run->removes && run->rows > 0 && !run->counts_changes)
        send_runs(client);
    else
        prepare_runs(client);
}
