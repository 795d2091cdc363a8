/* Stores a few taxis, finds the nearest, and streams them until one will do. Usage: nearest HOST:PORT */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <znear_client.h>

static const char INDEX[] = "example-taxis";
static const double RIDER[] = {48.858, 2.294};
static const znear_client_points FROM_RIDER = {.values = RIDER, .count = 1, .geo = true};

static void must(znear_client_status status) {
    if (status == ZNEAR_CLIENT_OK) return;
    fprintf(stderr, "%s\n", znear_client_error());
    exit(1);
}

static void store_taxis(znear_client *client) {
    const uint64_t ids[] = {7, 8, 9, 10};
    const double places[] = {48.853, 2.349, 48.861, 2.336, 48.874, 2.295, 48.887, 2.343};
    const int64_t seats[] = {4, 6, 2, 6};
    znear_client_change put = {.ids = {.numbers = ids, .count = 4},
                               .points = {.values = places, .count = 4, .geo = true},
                               .columns = &(znear_client_column){.name = "seats", .ints = seats},
                               .column_count = 1};
    must(znear_client_create(client, INDEX, &(znear_client_config){.metric = ZNEAR_CLIENT_GEO}, NULL));
    must(znear_client_write(client, INDEX, &put, 1, NULL));
}

static void find_room(znear_client *client, int64_t seats) {
    znear_client_value wanted = {.type = ZNEAR_CLIENT_INT, .integer = seats};
    znear_client_query query = {.from = FROM_RIDER, .k = 2, .where = {"seats >= $1", &wanted, 1}};
    const znear_client_reply *found;
    must(znear_client_nearest(client, INDEX, &query, &found));
    for (size_t i = 0; i < found->count; i++)
        printf("Taxi %" PRIu64 " has room, %.0f m away.\n", found->ids[i], found->distances[i]);
}

static void ask_until(znear_client *client, uint64_t willing) {
    znear_client_stream *stream;
    must(znear_client_stream_nearest(client, INDEX, &(znear_client_query){.from = FROM_RIDER}, &stream));
    for (bool accepted = false; !accepted;) {
        const znear_client_reply *rows;
        znear_client_status status = znear_client_stream_next(stream, &rows);
        if (status == ZNEAR_CLIENT_END) break;
        must(status);
        for (size_t i = 0; i < rows->count && !accepted; i++) {
            printf("Asking taxi %" PRIu64 ", %.0f m away.\n", rows->ids[i], rows->distances[i]);
            accepted = rows->ids[i] == willing;
        }
    }
    znear_client_stream_close(stream);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("Usage: nearest HOST:PORT\n", stderr);
        return 2;
    }
    znear_client *client;
    must(znear_client_connect(argv[1], NULL, &client));
    store_taxis(client);
    find_room(client, 4);
    ask_until(client, 7);
    must(znear_client_drop(client, INDEX, NULL));
    znear_client_close(client);
    return 0;
}
