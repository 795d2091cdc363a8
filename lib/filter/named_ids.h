/* The ids that a filter names, when every match must have one of them. */
#pragma once

#include "filter/cover.h"

typedef struct id_ranges {
    uint64_t greatest; /* no id is above this */
    size_t longest;    /* a range of more ids is not listed */
} id_ranges;

/* Chooses the tests that name the ids. cover->points is their number, with repeats, or SIZE_MAX if there are none. */
znear_status named_ids_cover(const filter *filter, id_ranges ranges, cover *cover);

typedef void id_visitor(void *context, const id_key *id);

void named_ids_visit(const filter *filter, id_ranges ranges, const cover *cover, id_visitor *visit, void *context);
