/* A candidate index leads to the rows that are likeliest to be a query's neighbours. A coarse quantizer lists each row
 * in a few cells, and ranks the cells for a query. An inverted file estimates the distances of their rows. */
#pragma once

#include "kinds/vectors/inverted_file.h"

/* The cells of one query, in order. It starts as {0}, and may be reused. */
typedef struct cell_ranking {
    const code *from;
    size_t visited_count;
    buffer visited; /* a slot_set for each 32 cells */

    /* The next cells: their numbers are its rows. */
    candidate_pool next;

    /* The quantizer's own. */
    buffer memory;
    size_t waiting;
} cell_ranking;

void cell_ranking_release(cell_ranking *ranking);

INLINE bool cell_is_visited(const cell_ranking *ranking, uint32_t cell) {
    return ((const slot_set *)ranking->visited.data)[cell / PAGE_SLOTS] >> cell % PAGE_SLOTS & 1;
}

typedef struct candidate_index candidate_index;

typedef struct coarse_quantizer {
    const char *name;
    bool has_centres; /* Cells are scored by the distance to their centres, and a row is listed in two. */
    /* May move the rows, and their blocks; order[row] is then the point of the input. release() follows in any case. */
    znear_status (*build)(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                          uint32_t *order, cell_lists *lists);
    void (*release)(candidate_index *index);
    /* Sets ranking->next to at least one, and at most about `wanted`, of the cells that are not visited, if there are
     * any. All that it gave before are visited. */
    znear_status (*rank_cells)(const candidate_index *index, cell_ranking *ranking, size_t wanted);
} coarse_quantizer;

/* Starts as {0}, but for the first four members. */
struct candidate_index {
    codebook book;
    const coarse_quantizer *quantizer;
    char *centres; /* for k-means: borrowed blocks of codes */
    size_t centre_count;

    size_t count, bytes;
    char *blocks;         /* of codes: two for every page */
    void *quantizer_data; /* the coarse quantizer's own */
    inverted_file file;
};

/* Needs the codes in `blocks`, in the input's order. order[row] becomes the point of the input that lies in a row. */
znear_status candidate_index_build(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                                   uint32_t *order);

void candidate_index_release(candidate_index *index);
