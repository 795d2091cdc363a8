#include "resp/writer.h"

#include <math.h>

#include "digits.h"

enum { LINE_ROOM = DIGITS_ROOM + 3 };

/* Writes a line such as "$12", and returns its end. */
static inline char *put_length(char *at, char type, uint64_t length) {
    *at++ = type;
    if (length < 10) {
        *at++ = (char)('0' + length);
    } else if (length < 100) {
        *at++ = (char)('0' + length / 10);
        *at++ = (char)('0' + length % 10);
    } else {
        at += digits_of_unsigned(length, at);
    }
    return mempcpy(at, "\r\n", 2);
}

static void end_at(const resp_writer *to, const char *end) {
    to->out->size = (size_t)(end - (const char *)to->out->data);
}

static void write_length(const resp_writer *to, char type, uint64_t length) {
    char *room = (char *)bytes_room(to->out, LINE_ROOM);
    if (room != NULL) end_at(to, put_length(room, type, length));
}

static void write_text(const resp_writer *to, const char *text) {
    bytes_append(to->out, text, strlen(text));
}

static void write_line(const resp_writer *to, char type, znear_text text) {
    bytes_append(to->out, &type, 1);
    bytes_append(to->out, text.bytes, text.size);
    write_text(to, "\r\n");
}

void resp_array(const resp_writer *to, size_t count) {
    write_length(to, '*', count);
}

void resp_set(const resp_writer *to, size_t count) {
    write_length(to, to->resp3 ? '~' : '*', count);
}

void resp_map(const resp_writer *to, size_t pairs) {
    write_length(to, to->resp3 ? '%' : '*', to->resp3 ? pairs : 2 * pairs);
}

void resp_status(const resp_writer *to, const char *status) {
    write_line(to, '+', znear_text_of(status));
}

void resp_integer(const resp_writer *to, int64_t value) {
    char digits[DIGITS_ROOM];
    if (value >= 0)
        write_length(to, ':', (uint64_t)value);
    else
        write_line(to, ':', (znear_text){digits, digits_of_int(value, digits)});
}

void resp_bulk(const resp_writer *to, znear_text text) {
    char *room = (char *)bytes_room(to->out, LINE_ROOM + text.size + 2);
    if (room == NULL) return;
    room = mempcpy(put_length(room, '$', text.size), text.bytes, text.size);
    end_at(to, mempcpy(room, "\r\n", 2));
}

void resp_string(const resp_writer *to, const char *string) {
    resp_bulk(to, znear_text_of(string));
}

void resp_verbatim(const resp_writer *to, znear_text text) {
    if (!to->resp3) return resp_bulk(to, text);
    write_length(to, '=', strlen("txt:") + text.size);
    write_text(to, "txt:");
    bytes_append(to->out, text.bytes, text.size);
    write_text(to, "\r\n");
}

void resp_null(const resp_writer *to) {
    write_text(to, to->resp3 ? "_\r\n" : "$-1\r\n");
}

void resp_null_array(const resp_writer *to) {
    write_text(to, to->resp3 ? "_\r\n" : "*-1\r\n");
}

/* Scores are whole numbers, which clients expect with no exponent. */
void resp_double(const resp_writer *to, double value) {
    char digits[DIGITS_ROOM];
    bool is_whole = fabs(value) < 1e17 && value == (double)(int64_t)value;
    znear_text text = {digits, is_whole ? digits_of_int((int64_t)value, digits) : digits_of_double(value, digits)};
    if (to->resp3)
        write_line(to, ',', text);
    else
        resp_bulk(to, text);
}

void resp_distance(const resp_writer *to, double distance) {
    enum { DECIMALS = 4, SCALE = 10000 };

    char digits[DIGITS_ROOM];
    char *end = digits + sizeof digits;
    char *at = end;
    uint64_t units = (uint64_t)llrint(distance * SCALE);
    for (int place = 0; place <= DECIMALS || units > 0; place++) {
        if (place == DECIMALS) *--at = '.';
        *--at = (char)('0' + units % 10);
        units /= 10;
    }
    resp_bulk(to, (znear_text){at, (size_t)(end - at)});
}

void resp_position(const resp_writer *to, position place) {
    resp_array(to, 2);
    resp_double(to, place.lon);
    resp_double(to, place.lat);
}

static const char *prefix_of(const error *error) {
    switch (error->code) {
    case CODE(UNSPECIFIED): return "-";
    case CODE(UNAUTHENTICATED): return "-NOAUTH ";
    case CODE(FORBIDDEN): return "-NOPERM ";
    case CODE(NO_MEMORY): return "-OOM ";
    case CODE(OUTCOME_UNKNOWN): return "-ERR outcome unknown: ";
    default: return error->not_ready ? "-LOADING " : "-ERR ";
    }
}

/* A message may quote the client's words, and a line end among those would begin another reply. */
void resp_error(const resp_writer *to, const error *error) {
    write_text(to, prefix_of(error));
    for (const char *each = error->message; *each != '\0'; each++)
        bytes_append(to->out, (uint8_t)*each < ' ' ? " " : each, 1);
    write_text(to, "\r\n");
}
