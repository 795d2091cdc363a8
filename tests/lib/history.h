/* Random histories: writes go to an index and to its model, and reads of the one are judged by the other. */
#pragma once

#include "lib/model.h"

/* A nearest-first stream being read while the history goes on, and the model as it was when it opened. */
typedef struct open_stream {
    znear_stream *stream;
    model model;
    struct ranking *ranking;
} open_stream;

typedef struct history {
    znear_index *index;
    model model;
    scatter scatter;
    randomness random;
    size_t drawn; /* points */
    bool expiring;
    const char *kind;
    bool is_vectors;
    bool draws_floats;  /* It starts so for vectors. */
    double diagram_eps; /* of a voronoi */
    size_t own_answers; /* queries that the kind's own structure answered */
    open_stream streams[2];
    znear_results results;
    znear_status (*write)(znear_index *index, const znear_batch *batch, znear_outcome *outcome); /* znear_write */
    const znear_view *snapshot; /* if set, searches go there */
} history;

static inline const znear_view *history_view(const history *history) {
    return history->snapshot != NULL ? history->snapshot : znear_live(history->index);
}

typedef struct history_plan {
    oracle_space space;
    scatter scatter;
    size_t size;
    uint64_t seed;
    bool text_ids, fields, indexed, expiring;
    const char *kind; /* NULL for morton */
    znear_tuning tuning;
    bool rebuilds_in_tidy;
    znear_precision precision;
    bool alters; /* needs `fields` */
} history_plan;

/* The history must stay where it is, since the index reads its clock. */
void history_begin(history *history, const history_plan *plan);
void history_end(history *history);

/* Draws a batch of up to `rows` a change, and tries it. Returns the engine's status; only on success does the model
 * change. */
znear_status history_write(history *history, size_t rows);

void history_draw_point(history *history, double *point);

/* Makes a point one of floats, if the history draws those. */
void history_fit_point(const history *history, double *point);

enum { MOST_RINGS = 6, MOST_RING_VERTICES = 12 };

/* Random regions around stored points, and whether the oracle puts a point in one. */
typedef struct drawn_regions {
    znear_regions regions;
    double first[2 * MODEL_DIMS], second[2 * MODEL_DIMS];
    double vertices[2 * MOST_RINGS * MOST_RING_VERTICES];
    uint64_t ring_ends[MOST_RINGS], part_ends[MOST_RINGS], region_ends[2];
} drawn_regions;

typedef enum membership { SURELY_OUT, EITHER_WAY, SURELY_IN } membership;

void history_draw_regions(history *history, drawn_regions *drawn, bool fuzzy);
void keep_first_regions(znear_regions *regions, size_t count);
membership region_membership(const model *model, const znear_regions *regions, size_t which, const double *point);

void history_check_nearest(history *history);
void history_check_neighbours(history *history);
void history_check_pages(history *history);
void history_check_ranges(history *history);
void history_check_listing(history *history); /* of every point */
void history_check_get(history *history);
void history_check_grid(history *history);

/* Makes a random claim, if the model has fields, and judges its answer. */
void history_claim(history *history);

typedef znear_status alter_function(znear_index *index, const znear_alteration *alteration);

/* Drops, renames and indexes fields at random, in a model that has them. Only on success does the model change. */
znear_status history_alter(history *history, alter_function *alter);

/* Opens, reads a little of, or finishes one of the streams. */
void history_tend_stream(history *history, open_stream *open, bool finish);

/* A whole history, with checks of every sort after each step. Returns its own_answers. */
size_t run_history(const history_plan *plan, int steps, const char *kernel);

/* With random traits. ZNEAR_SEED picks other ones. */
history_plan plan_for(oracle_space space, scatter scatter, size_t size, uint64_t number);

/* Forces a kernel, and skips the test if the processor lacks it. */
const char *use_kernel(const char *kernel);
