/* MULTI and EXEC. A transaction is one command, or writes to one key, which become one request. Whatever else could not
 * be atomic is refused as it is queued. */
#include "resp/commands/commands.h"

/* Each may be two changes of the write. */
enum { MAX_QUEUED_COMMANDS = MAX_CHANGES / 2 };

void start_multi(resp_client *client) {
    if (client->transaction.state != NO_TRANSACTION) return REFUSE(client, INVALID, "MULTI calls can not be nested");
    client->transaction = (transaction){QUEUEING, .only_writes = true};
    resp_status(&client->writer, "OK");
}

void start_discard(resp_client *client) {
    if (client->transaction.state == NO_TRANSACTION) return REFUSE(client, INVALID, "DISCARD without MULTI");
    transaction_end(&client->transaction);
    resp_status(&client->writer, "OK");
}

/* The client then takes its commands from the queue, and their replies fill the array. */
void start_exec(resp_client *client) {
    transaction *transaction = &client->transaction;
    if (transaction->state == NO_TRANSACTION) return REFUSE(client, INVALID, "EXEC without MULTI");
    if (transaction->doomed) {
        transaction_end(transaction);
        return REFUSE(client, UNSPECIFIED, "EXECABORT Transaction discarded because of previous errors.");
    }
    resp_array(&client->writer, transaction->count);
    transaction->state = EXECUTING;
}

/* Pools send it as they take a connection back. Nothing can be watched. */
void start_unwatch(resp_client *client) {
    resp_status(&client->writer, "OK");
}

/* ---- Queueing ---- */

/* Remembers the first word that it is given, and says whether this one is the same. */
static bool is_like_the_first(bytes *first, znear_text word) {
    if (first->size > 0) return words_equal((znear_text){(const char *)first->data, first->size}, word);
    bytes_append(first, word.bytes, word.size);
    return !first->failed;
}

/* A write is atomic only within a shard, and members are dealt to the shards by their hashes. */
static bool keeps_to_one_member(transaction *transaction, const resp_command *command) {
    if (command->spec->variant == WRITE_DEL) return false;
    bool adds = command->spec->variant == WRITE_GEOADD;
    for (size_t at = adds ? read_add_options(command).first_word + 2 : 2; at < command->count; at += adds ? 3 : 1)
        if (!is_like_the_first(&transaction->member, command->words[at])) return false;
    return true;
}

static bool admit(resp_client *client, const resp_command *command, error *error) {
    transaction *transaction = &client->transaction;
    const command_spec *spec = command->spec;
    const backend *cluster = client->session->service->database->backend;
    if (spec->role == TX_REFUSED) return FAIL(error, UNSUPPORTED, NOT_ATOMIC "it has '%s'", spec->name);
    if (spec->last_key < 0 && command->count > 2) return FAIL(error, UNSUPPORTED, NOT_ATOMIC "it has several keys");
    transaction->only_writes &= spec->role == TX_JOINS && is_like_the_first(&transaction->key, command->words[1]);
    if (transaction->count > 0 && !transaction->only_writes)
        return FAIL(error, UNSUPPORTED,
                    NOT_ATOMIC
                    "it must be one command, or GEOADD, ZREM and DEL on one key; pipeline others without MULTI");
    if (spec->role == TX_JOINS && cluster != NULL && cluster->shards > 1 && !keeps_to_one_member(transaction, command))
        return FAIL(error, UNSUPPORTED, NOT_ATOMIC "in a cluster of several shards it must write just one member");
    if (transaction->count == MAX_QUEUED_COMMANDS ||
        transaction->queue.bytes.size + client->parsed.size > client->most_command_bytes)
        return FAIL(error, LIMIT, "a transaction has at most %d commands and %zu bytes", MAX_QUEUED_COMMANDS,
                    client->most_command_bytes);
    return true;
}

static bool append(transaction *transaction, const resp_command *command, error *error) {
    resp_writer queue = {&transaction->queue.bytes};
    resp_array(&queue, command->count);
    for (size_t i = 0; i < command->count; i++) resp_bulk(&queue, command->words[i]);
    transaction->count++;
    return !queue.out->failed || FAIL_MEMORY(error);
}

void transaction_queue(resp_client *client) {
    const resp_command *command = &client->task.command;
    error error;
    if (admit(client, command, &error) && append(&client->transaction, command, &error))
        return resp_status(&client->writer, "QUEUED");
    client->transaction.doomed = true;
    client_reply_error(client, &error);
}
