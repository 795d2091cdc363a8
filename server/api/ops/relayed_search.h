/* What a `nearest` from another node has beyond a client's. */
#pragma once

#include "api/decode.h"

/* Decodes a filter that has the parameters of each of `count` points in turn. */
bool decode_filter_per_point(decoder *decoder, const Znear__Filter *given, size_t count, znear_query *query);

/* Narrows a query of `count` points to what the other node can use, and to the threads that it is worth. */
bool relayed_search_narrow(const relayed_search *search, size_t count, size_t dimension, znear_query *query,
                           error *error);

/* Removes, in place, each query's rows beyond its bound. A row at the bound stays, since its id may win the tie. */
void results_drop_beyond(znear_results *results, const double *bounds, size_t dimension);
