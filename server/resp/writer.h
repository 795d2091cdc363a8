/* Values in RESP2 or RESP3. A lack of memory shows in out->failed. */
#pragma once

#include "resp/geometry.h"

typedef struct resp_writer {
    bytes *out;
    bool resp3;
} resp_writer;

/* These begin an aggregate, whose items follow. In RESP2 all are arrays. */
void resp_array(const resp_writer *to, size_t count);
void resp_set(const resp_writer *to, size_t count);
void resp_map(const resp_writer *to, size_t pairs);

void resp_status(const resp_writer *to, const char *status);
void resp_integer(const resp_writer *to, int64_t value);
void resp_bulk(const resp_writer *to, znear_text text);
void resp_string(const resp_writer *to, const char *string);
void resp_verbatim(const resp_writer *to, znear_text text);
void resp_null(const resp_writer *to);
void resp_null_array(const resp_writer *to);

/* A bulk string in RESP2. */
void resp_double(const resp_writer *to, double value);

/* A bulk string with four decimals, in both versions. */
void resp_distance(const resp_writer *to, double distance);

/* The longitude and the latitude. */
void resp_position(const resp_writer *to, position place);

/* Its code chooses the prefix, such as ERR. The message of an UNSPECIFIED error starts with its own. */
void resp_error(const resp_writer *to, const error *error);
