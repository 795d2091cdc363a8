/* What other kinds that build on `morton` may use of it. */
#pragma once

#include "kinds/morton/postings.h"

typedef struct morton {
    list list; /* its root is the first of a version's roots, and those of the postings follow */
    id_table ids;
    const index_context *context;
    postings postings;
} morton;

/* If postings name the few points that can match, sets search->listed, for match_list_finish() to free. */
znear_status morton_list_matches(search *search);

extern const kind_writer morton_writer;
extern const kind_reader morton_reader;
