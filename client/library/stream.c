/* Streams. The window of credit starts small, so that a reader who wants a few rows pays for a few, and grows with
 * each grant, so that one who wants all never waits for a round trip. */
#include <sys/param.h>

#include "client.h"
#include "encode.h"

enum { FIRST_WINDOW = 32, FIRST_RANGE_WINDOW = 8192, WIDEST_WINDOW = 32768, BULK_WINDOW = 1 << 18, BACKUP_WINDOW = 8 };

static status open_stream(znear_client *client, const char *index, Znear__Request *request, uint64_t window,
                          znear_client_stream **out) {
    znear_client_stream *stream = malloc(sizeof *stream);
    status result = stream != NULL ? client_queue(client, index, request, CLASS_STREAM) : FAIL_MEMORY();
    if (result != ZNEAR_CLIENT_OK) {
        free(stream);
        return result;
    }
    *stream = (znear_client_stream){.client = client,
                                    .next = client->streams,
                                    .id = client->last_id,
                                    .window = window,
                                    .counts_replies = request->op_case == ZNEAR__REQUEST__OP_BACKUP};
    *out = client->streams = stream;
    return ZNEAR_CLIENT_OK;
}

static status open_search(znear_client *client, const char *index, Znear__Request__OpCase op,
                          const znear_client_query *query, uint64_t window, znear_client_stream **out) {
    *out = NULL;
    TRY(check_query(query));
    Znear__Request request = REQUEST(STREAM, stream, encode_query(query, client_begin(client)));
    request.op_case = op; /* The Nearest members of the union overlap, so setting one sets any. */
    if (request.stream != NULL) request.stream->credit = window;
    return open_stream(client, index, &request, window, out);
}

status znear_client_stream_nearest(znear_client *client, const char *index, const znear_client_query *query,
                                   znear_client_stream **out) {
    uint64_t window = query->k != 0 ? MIN(query->k, FIRST_RANGE_WINDOW) : FIRST_WINDOW;
    return open_search(client, index, ZNEAR__REQUEST__OP_STREAM, query, window, out);
}

status znear_client_stream_within(znear_client *client, const char *index, const znear_client_query *query,
                                  znear_client_stream **out) {
    return open_search(client, index, ZNEAR__REQUEST__OP_WITHIN, query, BULK_WINDOW, out);
}

status znear_client_stream_graph(znear_client *client, const char *index, const znear_client_query *query,
                                 znear_client_stream **out) {
    return open_search(client, index, ZNEAR__REQUEST__OP_GRAPH, query, BULK_WINDOW, out);
}

status znear_client_stream_pairs(znear_client *client, const char *index, const znear_client_query *query,
                                 znear_client_stream **out) {
    return open_search(client, index, ZNEAR__REQUEST__OP_PAIRS, query, BULK_WINDOW, out);
}

status znear_client_stream_range(znear_client *client, const char *index, const znear_client_range *range,
                                 znear_client_stream **out) {
    *out = NULL;
    TRY(check_range(range));
    Znear__Range *encoded = encode_range(range, client_begin(client));
    if (encoded != NULL) encoded->credit = FIRST_RANGE_WINDOW;
    return open_stream(client, index, &REQUEST(RANGE, range, encoded), FIRST_RANGE_WINDOW, out);
}

status znear_client_stream_zone_totals(znear_client *client, const char *index, const znear_client_range *range,
                                       znear_client_aggregate aggregate, const char *field, znear_client_stream **out) {
    *out = NULL;
    TRY(check_total(range, aggregate));
    if (range->zones == NULL) return FAIL(INVALID, "totals by zone need the name of a zone set");
    Znear__Range *encoded = encode_total(range, aggregate, field, client_begin(client));
    if (encoded != NULL) encoded->credit = FIRST_RANGE_WINDOW;
    return open_stream(client, index, &REQUEST(RANGE, range, encoded), FIRST_RANGE_WINDOW, out);
}

status znear_client_stream_backup(znear_client *client, znear_client_stream **out) {
    *out = NULL;
    Znear__Backup *encoded = NEW_MESSAGE(client_begin(client), Backup, BACKUP);
    if (encoded != NULL) encoded->credit = BACKUP_WINDOW;
    return open_stream(client, NULL, &REQUEST(BACKUP, backup, encoded), BACKUP_WINDOW, out);
}

static bool is_connected(const znear_client_stream *stream) {
    return stream->id >= stream->client->first_live_id;
}

static status grant_credit(znear_client_stream *stream) {
    if (stream->credit_used < stream->window / 2 + stream->window % 2 || !is_connected(stream)) return ZNEAR_CLIENT_OK;
    bool grows = !stream->counts_replies && stream->window < WIDEST_WINDOW;
    uint64_t wider = grows ? MIN(4 * stream->window, WIDEST_WINDOW) : stream->window;
    Znear__Credit credit = ZNEAR__CREDIT__INIT;
    credit.rows = stream->credit_used + wider - stream->window;
    stream->credit_used = 0;
    stream->window = wider;
    TRY(client_send_control(stream->client, stream->id, &REQUEST(CREDIT, credit, &credit)));
    client_socket_flush(&stream->client->socket); /* A failure shows when the reply is awaited. */
    return ZNEAR_CLIENT_OK;
}

static status next_rows(znear_client_stream *stream, bool waits, const znear_client_reply **reply) {
    decoded_reply *held = &stream->held;
    while (!stream->ended) {
        status result = grant_credit(stream);
        if (result == ZNEAR_CLIENT_OK)
            result = client_await(stream->client, stream->id, &stream->buffered,
                                  waits ? client_deadline(stream->client) : NO_WAIT, held);
        if (result == ZNEAR_CLIENT_AGAIN) return result;
        stream->ended = result != ZNEAR_CLIENT_OK || !held->more;
        stream->failure = result;
        TRY(result);
        stream->credit_used += stream->counts_replies ? 1 : held->reply.count;
        *reply = &held->reply;
        if (held->reply.count > 0 || held->reply.sources.count > 0 || held->reply.data.size > 0) return ZNEAR_CLIENT_OK;
    }
    return stream->failure != ZNEAR_CLIENT_OK ? stream->failure : ZNEAR_CLIENT_END;
}

status znear_client_stream_next(znear_client_stream *stream, const znear_client_reply **reply) {
    return next_rows(stream, true, reply);
}

status znear_client_stream_poll(znear_client_stream *stream, const znear_client_reply **reply) {
    return next_rows(stream, false, reply);
}

void znear_client_stream_close(znear_client_stream *stream) {
    if (stream == NULL) return;
    znear_client *client = stream->client;
    if (!stream->ended && is_connected(stream) &&
        client_send_control(client, stream->id, &REQUEST(CANCEL, cancel, &(Znear__Empty)ZNEAR__EMPTY__INIT)) ==
            ZNEAR_CLIENT_OK)
        client_socket_flush(&client->socket);
    znear_client_stream **entry = &client->streams;
    while (*entry != stream) entry = &(*entry)->next;
    *entry = stream->next;
    bytes_release(&stream->buffered.bytes);
    arena_release(&stream->held.arena);
    free(stream);
}
