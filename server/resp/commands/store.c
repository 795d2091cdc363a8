/* Storing a search's result. It is written to a staged index, which then takes the destination's place, so readers see
 * the old key or the new one whatever their sizes and types. */
#include "resp/commands/commands.h"

enum { ROWS_PER_WRITE = 16384 };

typedef struct store_task {
    znear_text key;
    const resp_row *rows; /* of client->kept_rows */
    size_t count, sent;
    double score_unit;
    error error;

    Znear__Write write;
    Znear__Change change, *changes[1];
    Znear__Points points;
    Znear__Column column, *columns[1];
    Znear__Rename rename;
} store_task;

static void reply_saved_error(resp_client *client) {
    const store_task *self = client->task.state;
    client_reply_error(client, &self->error);
}

/* Whether the last request failed. If so, the staged index is dropped before the error is sent. */
static bool give_up_if_failed(resp_client *client) {
    store_task *self = client->task.state;
    if (!client->answer.failed) return false;
    self->error = client->answer.error;
    client_ask_plain(client, OP(DROP), self->key, reply_saved_error);
    client->task.request.staged = true;
    return true;
}

static void reply_count(resp_client *client) {
    const store_task *self = client->task.state;
    bool had_nothing_to_drop = self->count == 0 && answer_failed_with(&client->answer, CODE(NOT_FOUND));
    if (had_nothing_to_drop || !give_up_if_failed(client)) resp_integer(&client->writer, (int64_t)self->count);
}

static void fill_write(store_task *self, const row_list *list) {
    size_t count = MIN(self->count - self->sent, ROWS_PER_WRITE);
    for (size_t i = 0; i < count; i++) {
        const resp_row *row = &self->rows[self->sent + i];
        self->change.text_ids[i] = binary_of_text(row_member(list, row));
        self->points.lat[i] = row->place.lat;
        self->points.lon[i] = row->place.lon;
        if (self->score_unit != 0) self->column.doubles[i] = row->value / self->score_unit;
    }
    self->change.n_text_ids = count;
    self->points.n_lat = count;
    self->points.n_lon = count;
    self->column.n_doubles = count;
    self->sent += count;
}

static void send_rows(resp_client *client) {
    store_task *self = client->task.state;
    if (give_up_if_failed(client)) return;
    if (self->sent < self->count) {
        fill_write(self, &client->kept_rows);
        client_ask(client, OP(WRITE), self->key, send_rows)->write = &self->write;
    } else {
        client_ask(client, OP(RENAME), self->key, reply_count)->rename = &self->rename;
    }
    client->task.request.staged = true;
}

static bool prepare_requests(store_task *self, arena *arena) {
    size_t room = MIN(self->count, ROWS_PER_WRITE);
    self->points = (Znear__Points)ZNEAR__POINTS__INIT;
    self->points.lat = ARENA_ARRAY(arena, double, room);
    self->points.lon = ARENA_ARRAY(arena, double, room);
    self->column = (Znear__Column)ZNEAR__COLUMN__INIT;
    self->column.name = binary_of_string(SCORE_FIELD);
    self->column.doubles = ARENA_ARRAY(arena, double, room);
    self->columns[0] = &self->column;
    self->change = (Znear__Change)ZNEAR__CHANGE__INIT;
    self->change.text_ids = ARENA_ARRAY(arena, ProtobufCBinaryData, room);
    self->change.points = &self->points;
    self->change.n_columns = self->score_unit != 0;
    self->change.columns = self->columns;
    self->changes[0] = &self->change;
    self->write = (Znear__Write)ZNEAR__WRITE__INIT;
    self->write.n_changes = 1;
    self->write.changes = self->changes;
    self->rename = (Znear__Rename)ZNEAR__RENAME__INIT;
    self->rename.to = binary_of_text(self->key);
    self->rename.replace = true;
    return !arena->failed;
}

void store_rows(resp_client *client, znear_text key, const resp_row *rows, size_t count, double score_unit) {
    store_task *self = client->task.state = client_allocate(client, sizeof *self);
    if (self == NULL) return client_lacks_memory(client);
    *self = (store_task){key, rows, count, .score_unit = score_unit};
    if (count == 0) return client_ask_plain(client, OP(DROP), key, reply_count);
    if (!prepare_requests(self, &client->task.memory)) return client_lacks_memory(client);
    client_keep_rows(client);
    client->task.is_large |= count > ZNEAR_LONG_WORK;
    client_ask_create(client, key, score_unit != 0, send_rows)->staged = true;
}
