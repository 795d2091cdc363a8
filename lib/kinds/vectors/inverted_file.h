/* An inverted file: for each cell, the residual codes of the rows that it lists. A row is listed in several cells. */
#pragma once

#include "kinds/vectors/codebook.h"
#include "kinds/vectors/residuals.h"

/* Which rows each cell lists. Starts as {0}. */
typedef struct cell_lists {
    size_t cells;
    size_t *starts; /* of each cell's listings, and then their end */
    uint32_t *rows;
    uint32_t *partners; /* as in a listing_tail */
} cell_lists;

/* The partner of a listing that has none: a cell that is never visited. */
INLINE uint32_t no_partner(size_t cells) {
    return (uint32_t)cells;
}

void cell_lists_release(cell_lists *lists);

/* Starts as {0}. */
typedef struct inverted_file {
    const residual_kernels *kernels;
    residual_format format;
    size_t cells, bytes;
    size_t *offsets; /* of each cell in `memory`, and then their end */
    char *memory;
    double cost; /* grows as cells become crowded, or their points spread out */

    /* One more cell follows the others, with the rows that lie far from every centre. A query scans it if its squared
     * distance from the first centre is at least this. */
    float stray_reach;
} inverted_file;

/* order[row] is the point of the input that lies in that row. Release it even after a failure. */
znear_status inverted_file_build(inverted_file *file, const codebook *book, int bits, const cell_lists *lists,
                                 const rebuild_input *input, const uint32_t *order);

void inverted_file_release(inverted_file *file);

/* Pads and rotates a centred vector, in place. */
void inverted_file_rotate(const inverted_file *file, const codebook *book, float *vector);

INLINE const char *inverted_file_cell(const inverted_file *file, uint32_t cell) {
    return file->memory + file->offsets[cell];
}

INLINE size_t inverted_file_blocks(const inverted_file *file, uint32_t cell) {
    size_t bytes = file->offsets[cell + 1] - file->offsets[cell] - (size_t)file->format.length * sizeof(float);
    return bytes / residual_block_bytes(file->format);
}
