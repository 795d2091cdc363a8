/* GEOPOS, GEODIST, GEOHASH, ZSCORE and ZMSCORE, each of which is one `get`. */
#include "resp/commands/commands.h"

enum { FIRST_MEMBER = 2 };

static const resp_row *found(const resp_client *client, size_t which) {
    return client_found(client, which, client->task.command.words[FIRST_MEMBER + which]);
}

static bool read_distance_unit(const resp_command *command, double *metres, error *error) {
    *metres = 1;
    if (command->count > 5) return FAIL_SYNTAX(error);
    return command->count < 5 || read_unit(command->words[4], metres, error);
}

static void write_distance(resp_client *client) {
    const resp_row *a = found(client, 0);
    const resp_row *b = found(client, 1);
    double metres;
    error checked;
    if (a == NULL || b == NULL) return resp_null(&client->writer);
    read_distance_unit(&client->task.command, &metres, &checked);
    resp_distance(&client->writer, redis_distance(a->place, b->place) / metres);
}

static void write_member(const resp_writer *to, int variant, const resp_row *row) {
    char hash[GEOHASH_BYTES];
    if (row == NULL) {
        (variant == LOOKUP_GEOPOS ? resp_null_array : resp_null)(to);
    } else if (variant == LOOKUP_GEOPOS) {
        resp_position(to, row->place);
    } else if (variant == LOOKUP_GEOHASH) {
        redis_geohash(row->place, hash);
        resp_bulk(to, (znear_text){hash, sizeof hash});
    } else {
        resp_double(to, row->value);
    }
}

static void reply(resp_client *client) {
    const resp_command *command = &client->task.command;
    int variant = command->spec->variant;
    size_t count = command->count - FIRST_MEMBER;
    if (client_reply_if_failed(client, command->words[1], NULL)) return;
    if (variant == LOOKUP_GEODIST) return write_distance(client);
    if (variant != LOOKUP_ZSCORE) resp_array(&client->writer, count);
    for (size_t i = 0; i < count; i++) write_member(&client->writer, variant, found(client, i));
}

void start_lookup(resp_client *client) {
    const resp_command *command = &client->task.command;
    int variant = command->spec->variant;
    size_t count = variant == LOOKUP_GEODIST ? 2 : command->count - FIRST_MEMBER;
    bool scored = variant == LOOKUP_ZSCORE || variant == LOOKUP_ZMSCORE;
    error error;
    if (variant == LOOKUP_GEODIST && !read_distance_unit(command, &(double){0}, &error))
        client_reply_error(client, &error);
    else if (!client_look_up(client, command->words[1], command->words + FIRST_MEMBER, count, scored, reply))
        client_lacks_memory(client);
}
