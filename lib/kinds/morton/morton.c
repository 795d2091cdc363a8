/* The `morton` kind: a skip list of the points, a directory of their ids, and postings for indexed fields. */
#include "kinds/morton/kernels.h"
#include "kinds/morton/node.h"
#include "kinds/morton/postings.h"
#include "space/locality.h"

typedef struct morton {
    list list;
    directory directory;
    postings postings;
    bool aimed; /* by the find() before this put() */
} morton;

static morton *as_morton(const structure *structure) {
    return (morton *)structure;
}

static void morton_destroy(structure *structure) {
    directory_destroy(&as_morton(structure)->directory);
    free(structure);
}

static znear_status morton_create(ground *ground, structure **out) {
    morton *self = calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = directory_reserve(&self->directory, 0);
    if (status == ZNEAR_OK)
        status = list_init(&self->list, &ground->space, &ground->schema, &ground->heap, &self->directory);
    if (status == ZNEAR_OK) status = postings_init(&self->postings, ground);
    if (status == ZNEAR_OK)
        *out = (structure *)self;
    else
        morton_destroy((structure *)self);
    return status;
}

static size_t morton_bytes(const structure *structure) {
    return sizeof(morton) + directory_bytes(&as_morton(structure)->directory);
}

static znear_status morton_check(const structure *structure) {
    morton *self = as_morton(structure);
    size_t count;
    TRY(list_check(&self->list, &count));
    return postings_check(&self->postings, &self->list);
}

/* ---- Writes ---- */

static znear_status morton_expect(structure *structure, size_t more_points) {
    return directory_reserve(&as_morton(structure)->directory, more_points);
}

static znear_status morton_reserve(structure *structure, size_t extra) {
    morton *self = as_morton(structure);
    TRY(directory_reserve(&self->directory, 1));
    return heap_reserve(self->list.heap, extra + list_change_cost(&self->list) + postings_change_cost(&self->postings));
}

static void morton_prefetch(const structure *structure, uint64_t id_hash, const double *destination, int stage) {
    const morton *self = as_morton(structure);
    if (stage == 1 && destination != NULL) list_prefetch(&self->list, destination);
    if (stage == 0) {
        directory_prefetch(&self->directory, id_hash);
        return;
    }
    const directory_entry *entry = directory_guess(&self->directory, id_hash);
    if (entry == NULL) return;
    const leaf_slot *slot = &directory_leaves(&self->directory)[entry->leaf];
    if (stage == 1)
        __builtin_prefetch(slot);
    else
        prefetch_bytes(slot->leaf, MIN(self->list.format.leaf_bytes, 2048));
}

static point_ref morton_find(structure *structure, const sought_text *id, const double *destination) {
    morton *self = as_morton(structure);
    self->aimed = destination != NULL;
    if (self->aimed) {
        directory_prefetch(&self->directory, id->hash);
        list_aim(&self->list, destination, self->list.format.schema->text_ids ? id->hash : (uint64_t)id->mark);
    }
    return directory_find(&self->directory, self->list.format.schema, self->list.format.dims, id);
}

static void update_postings(morton *self, point_ref old, const record *new) {
    if (self->postings.count == 0) return;
    record was;
    if (old != NULL) page_read(self->list.format.schema, old, &was);
    postings_update(&self->postings, old != NULL ? &was : NULL, new);
}

static void morton_put(structure *structure, point_ref replaced, const record *record) {
    morton *self = as_morton(structure);
    update_postings(self, replaced, record);
    if (!self->aimed) list_aim(&self->list, record->point, id_tie(self->list.format.schema, record->id));
    self->aimed = false;
    if (replaced != NULL)
        list_replace(&self->list, replaced, record);
    else
        list_insert(&self->list, record);
}

static void morton_remove(structure *structure, point_ref point) {
    morton *self = as_morton(structure);
    update_postings(self, point, NULL);
    list_remove(&self->list, point);
}

static void morton_freeze(const structure *structure, roots *out) {
    const morton *self = as_morton(structure);
    out->root[0] = self->list.root;
    for (int i = 0; i < self->postings.count; i++) out->root[1 + i] = self->postings.lists[i].root;
}

static void morton_revert(structure *structure, const roots *roots) {
    morton *self = as_morton(structure);
    list_revert(&self->list, roots->root[0]);
    for (int i = 0; i < self->postings.count; i++) list_revert(&self->postings.lists[i], roots->root[1 + i]);
    directory_rebuild(&self->directory, self->list.format.schema, self->list.format.dims, self->list.root);
}

static cell morton_least(const structure *structure, const roots *roots, int column) {
    const block *root = roots->root[0];
    const summary_group *group = node_summaries(root, as_morton(structure)->list.format.dims) + column;
    cell least = INT64_MAX;
    for (int entry = 0; entry < root->count; entry++) least = MIN(least, group->min[entry]);
    return least;
}

/* ---- Reads ---- */

/* The source may borrow `memory`, whose data the caller frees. */
INLINE znear_status choose_source(search *search, source *source, buffer *memory) {
    const morton *self = as_morton(search->structure);
    *source = (struct source){.format = &self->list.format, .root = search->roots->root[0]};
    if (search->filter.count == 0 || self->postings.count == 0) return ZNEAR_OK;
    return postings_narrow(&self->postings, search->roots->root + 1, search, source, memory);
}

/* Answers by enumeration, and exactly, the queries of a job that are UNANSWERED. */
static znear_status enumerate_rest(const nearest_job *job, const source *source) {
    reach exact = *job->reach;
    exact.eps = 0;
    cursor *enumerator = NULL;
    znear_status status = ZNEAR_OK;
    for (size_t query = 0; query < job->count && status == ZNEAR_OK; query++) {
        if (job->counts[query] != UNANSWERED) continue;
        const double *point = job->points + query * source->format->space->width;
        size_t first = query * job->k, end = first;
        status = enumerator == NULL ? enumerator_open(job->search, source, &exact, point, &enumerator)
                                    : enumerator_restart(enumerator, source, point);
        if (status == ZNEAR_OK) status = enumerator->next(enumerator, first + job->k, job->columns, &end);
        if (status == ZNEAR_OK && search_should_stop(job->search, 1 + source->point_count / 8)) status = FAIL_STOPPED();
        job->counts[query] = (uint32_t)(end - first);
    }
    if (enumerator != NULL) enumerator->free(enumerator);
    return status;
}

static znear_status morton_nearest(search *search, const reach *reach, int k, const double *points, size_t count,
                                   const hit_columns *columns, uint32_t *counts) {
    source source;
    buffer memory = {0};
    uint32_t *order = NULL;
    size_t unanswered = 0;
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK && count >= LOCALITY_MIN_POINTS)
        status = locality_order(points, source.format->space->width, count, &order);
    if (status != ZNEAR_OK) goto done;

    nearest_job job = {search, source.format, source.root, reach, k, points, order, count, columns, counts};
    if (source.root != NULL && !reach->resumes)
        status = source.format->kernels->nearest(&job, &unanswered);
    else
        while (unanswered < count) counts[unanswered++] = UNANSWERED;
    if (status == ZNEAR_OK && unanswered > 0) status = enumerate_rest(&job, &source);
done:
    if (order != NULL) free(order);
    if (memory.data != NULL) free(memory.data);
    return status;
}

static znear_status morton_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    source source;
    buffer memory = {0};
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK) status = enumerator_open(search, &source, reach, point, out);
    free(memory.data);
    return status;
}

static znear_status morton_open_range(search *search, const region *region, cursor **out) {
    source source;
    buffer memory = {0};
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK) status = sweep_open(search, &source, region, out);
    free(memory.data);
    return status;
}

static znear_status morton_tally(search *search, const region *region, tally *tally) {
    source source;
    buffer memory = {0};
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK) status = sweep_tally(search, &source, region, tally);
    free(memory.data);
    return status;
}

const kind morton_kind = {
    .name = "morton",
    .create = morton_create,
    .destroy = morton_destroy,
    .bytes = morton_bytes,
    .check = morton_check,
    .expect = morton_expect,
    .reserve = morton_reserve,
    .prefetch = morton_prefetch,
    .find = morton_find,
    .put = morton_put,
    .remove = morton_remove,
    .freeze = morton_freeze,
    .revert = morton_revert,
    .nearest = morton_nearest,
    .open_nearest = morton_open_nearest,
    .open_range = morton_open_range,
    .tally = morton_tally,
    .least = morton_least,
};
