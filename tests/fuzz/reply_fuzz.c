/* Any bytes as a server's side of a conversation. Whatever the client accepts must be safe to read as its header says.
 */
#include "fuzz/fuzz.h"
#include "join.h"

static volatile char sink;

static void read_all(const void *array, size_t count, size_t item_size) {
    for (size_t at = 0; array != NULL && at < count * item_size; at++) sink = ((const char *)array)[at];
}

static void read_texts(const znear_client_text *texts, size_t count) {
    for (size_t i = 0; texts != NULL && i < count; i++) read_all(texts[i].bytes, texts[i].size + 1, 1);
}

static void read_reply(const znear_client_reply *reply) {
    size_t count = reply->count;
    read_all(reply->ids, count, 8);
    read_all(reply->distances, count, 8);
    read_all(reply->expires_at, count, 8);
    read_all(reply->points.values, reply->points.count * reply->points.dimension, 8);
    read_all(reply->counts, reply->query_count, 4);
    read_all(reply->data.bytes, reply->data.size, 1);
    read_all(reply->skipped_rows, reply->skipped, 4);
    read_all(reply->missing_rows, reply->missing, 4);
    read_all(reply->inside, count, 1);
    read_all(reply->halfspaces, count, 4);
    read_texts(reply->text_ids, count);
    for (size_t i = 0; i < reply->column_count; i++) {
        const znear_client_column *column = &reply->columns[i];
        read_all(column->name, strlen(column->name), 1);
        read_all(column->absent, count, 1);
        read_all(column->ints, count, 8);
        read_all(column->doubles, count, 8);
        read_texts(column->texts, count);
    }
    for (size_t i = 0; i < reply->index_count; i++)
        for (size_t field = 0; field < reply->indexes[i].config.field_count; field++)
            sink = (char)strlen(reply->indexes[i].config.fields[field].name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    decoded_reply parts[4] = {0}, joined = {0};
    size_t count = 0;
    frame frame;
    for (size_t at = 0;
         count < COUNT_OF(parts) && frame_find(data + at, size - at, MAX_FRAME_BYTES, &frame) == FRAME_WHOLE;
         at += frame.size) {
        bool malformed;
        if (reply_decode(&frame, &parts[count], &malformed) == ZNEAR_CLIENT_OK) read_reply(&parts[count++].reply);
    }
    if (count > 0 && replies_join(parts, count, &joined) == ZNEAR_CLIENT_OK) read_reply(&joined.reply);
    for (size_t i = 0; i < COUNT_OF(parts); i++) arena_release(&parts[i].arena);
    arena_release(&joined.arena);
    return 0;
}
