/* A GEO key of a running Redis. ZSCAN lists its members a page at a time, and GEOPOS gives their positions. */
#include <math.h>

#include "base/column_names.h"
#include "base/progress.h"
#include "base/values.h"
#include "input/formats/readers.h"
#include "input/redis_connection.h"
#include "input/seen_ids.h"

enum { ID_COLUMN, LAT_COLUMN, LON_COLUMN };

/* A page may be far larger than was asked for, so its positions are fetched in parts. */
enum { POSITIONS_PER_CALL = 2000 };

#define MEMBERS_PER_PAGE "2000"

typedef struct redis_reader {
    redis_url url;
    redis_connection connection;
    seen_ids seen; /* A scan may give a member twice. */
    size_t rows;
    uint64_t size; /* of the key as the scan began */

    redisReply *page;      /* a cursor, and a list of members and scores in turn */
    size_t next;           /* among its members */
    redisReply *positions; /* of the part that `next` is in */
} redis_reader;

static bool is_list(const redisReply *reply, size_t count) {
    return reply->type == REDIS_REPLY_ARRAY && reply->elements == count;
}

static bool is_list_of_strings(const redisReply *reply) {
    for (size_t i = 0; reply->type == REDIS_REPLY_ARRAY && i < reply->elements; i++)
        if (reply->element[i]->type != REDIS_REPLY_STRING) return false;
    return reply->type == REDIS_REPLY_ARRAY;
}

static text text_of_reply(const redisReply *reply) {
    return (text){reply->str, (size_t)reply->len};
}

static bool refuse_reply(input_table *table) {
    return file_error(table, "the server's reply is not what Redis would send");
}

/* Replaces *reply, which may be NULL. */
static bool call(input_table *table, const text *words, size_t count, redisReply **reply) {
    redis_reader *self = table->reader;
    redisReply *answer = redis_call(&self->connection, words, count);
    if (*reply != NULL) freeReplyObject(*reply);
    *reply = answer;
    return answer != NULL || file_error(table, "%s", self->connection.error);
}

static size_t page_size(const redis_reader *self) {
    return self->page->element[1]->elements / 2;
}

static bool fetch_page(input_table *table, text cursor) {
    redis_reader *self = table->reader;
    text words[] = {znear_client_text_of("ZSCAN"), self->url.key, cursor, znear_client_text_of("COUNT"),
                    znear_client_text_of(MEMBERS_PER_PAGE)};
    self->next = 0;
    progress_show("Reading", self->rows, self->size);
    if (!call(table, words, COUNT_OF(words), &self->page)) return false;
    return (is_list(self->page, 2) && self->page->element[0]->type == REDIS_REPLY_STRING &&
            is_list_of_strings(self->page->element[1])) ||
           refuse_reply(table);
}

static bool fetch_positions(input_table *table) {
    redis_reader *self = table->reader;
    size_t count = MIN(page_size(self) - self->next, POSITIONS_PER_CALL);
    text words[2 + POSITIONS_PER_CALL] = {znear_client_text_of("GEOPOS"), self->url.key};
    for (size_t i = 0; i < count; i++)
        words[2 + i] = text_of_reply(self->page->element[1]->element[2 * (self->next + i)]);
    return call(table, words, 2 + count, &self->positions) && (is_list(self->positions, count) || refuse_reply(table));
}

static read_result make_row(input_table *table, text member, text score, const redisReply *position) {
    redis_reader *self = table->reader;
    cell *cells = table->cells;
    double number;
    table->place = ++self->rows;
    cells[ID_COLUMN] = (cell){CELL_TEXT, .text = member};
    cells[LAT_COLUMN].kind = CELL_REAL;
    cells[LON_COLUMN].kind = CELL_REAL;
    if (!is_list(position, 2) || !is_list_of_strings(position) ||
        !read_double(text_of_reply(position->element[0]), &cells[LON_COLUMN].real) ||
        !read_double(text_of_reply(position->element[1]), &cells[LAT_COLUMN].real)) {
        refuse_reply(table);
        return READ_ERROR;
    }
    if (!is_utf8(member))
        row_error(table, ID_COLUMN, "the member is not UTF-8");
    else if (!read_double(score, &number) || number < 0 || number >= 0x1p54 || number != floor(number))
        row_error(table, NO_COLUMN, "the score of '%.*s', %.*s, is not a position", TEXT_ARGS(member),
                  TEXT_ARGS(score));
    else
        return READ_ROW;
    return READ_BAD_ROW;
}

static read_result read_row(input_table *table) {
    redis_reader *self = table->reader;
    for (;;) {
        if (self->next == page_size(self)) {
            text cursor = text_of_reply(self->page->element[0]);
            if (text_equals(cursor, znear_client_text_of("0"))) break;
            if (!fetch_page(table, cursor)) return READ_ERROR;
            continue;
        }
        if (self->next % POSITIONS_PER_CALL == 0 && !fetch_positions(table)) return READ_ERROR;
        redisReply *const *pair = self->page->element[1]->element + 2 * self->next;
        const redisReply *position = self->positions->element[self->next++ % POSITIONS_PER_CALL];
        cell id = {CELL_TEXT, .text = text_of_reply(pair[0])};
        bool was_removed = position->type == REDIS_REPLY_NIL;
        if (!was_removed && seen_ids_add(&self->seen, &id, 0, &(size_t){0}))
            return make_row(table, id.text, text_of_reply(pair[1]), position);
    }
    redis_close(&self->connection);
    return READ_END;
}

static void release(void *reader) {
    redis_reader *self = reader;
    if (self->page != NULL) freeReplyObject(self->page);
    if (self->positions != NULL) freeReplyObject(self->positions);
    seen_ids_release(&self->seen);
    redis_close(&self->connection);
    redis_url_release(&self->url);
}

static bool fetch_size(input_table *table) {
    redis_reader *self = table->reader;
    if (!call(table, (text[]){znear_client_text_of("ZCARD"), self->url.key}, 2, &self->page)) return false;
    if (self->page->type != REDIS_REPLY_INTEGER) return refuse_reply(table);
    self->size = (uint64_t)self->page->integer;
    return self->size > 0 || file_error(table, "there is no key '%.*s'", TEXT_ARGS(self->url.key));
}

bool redis_open(input_table *table) {
    redis_reader *self = table->reader = allocate(1, sizeof *self);
    table->read = read_row;
    table->release = release;
    table->place_name = "member";
    const char *fault = redis_url_parse(table->options.path, &self->url);
    table->name = fault == NULL ? self->url.shown : "the Redis URL";
    if (fault != NULL) return file_error(table, "%s", fault);
    if (!redis_connect(&self->connection, &self->url)) return file_error(table, "%s", self->connection.error);
    table_add_column(table, znear_client_text_of("id"), ZNEAR_CLIENT_TEXT);
    table_add_column(table, znear_client_text_of("lat"), ZNEAR_CLIENT_DOUBLE);
    table_add_column(table, znear_client_text_of("lon"), ZNEAR_CLIENT_DOUBLE);
    return fetch_size(table) && fetch_page(table, znear_client_text_of("0"));
}
