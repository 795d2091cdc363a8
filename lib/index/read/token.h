/* Paging tokens. A token is "1", then in hexadecimal the last answer's distance, its id, and a checksum that also
 * covers the query. It holds nothing of the process, so it stays good across restarts and on other nodes. */
#pragma once

#include "index/store.h"

/* Returns the token's size. */
size_t token_format(const znear_view *view, const znear_query *query, const double *point, double distance,
                    znear_text id_bytes, char text[ZNEAR_MAX_TOKEN_BYTES]);

/* Writes into `memory`, and points *token at it. */
znear_status token_write(const znear_view *view, const znear_query *query, const double *point, double distance,
                         cell id, buffer *memory, znear_text *token);

/* Makes `limits` resume behind query->after. A text id is kept in `id_bytes`. */
znear_status token_read(const znear_view *view, const znear_query *query, const double *point, knn_limits *limits,
                        char id_bytes[ZNEAR_MAX_ID_BYTES]);
