#include "index/store.h"

#include "index/audit/auditor.h"
#include "index/zones/zones.h"
#include "kernels/kernels.h"

static void store_free(store *store) {
    if (store->impl != NULL) store->writer->destroy(store->impl);
    zone_grid_free(store->zones);
    cow_destroy(&store->context.arena);
    for (int column = 0; column < ZNEAR_MAX_FIELDS; column++) znear_free(store->context.dictionaries[column]);
    training_release(store->context.training);
    auditor_release(store->auditor);
    znear_free(store);
}

static indexed_fields indexed_among(const field_list *fields) {
    indexed_fields indexed = {0};
    for (int column = 0; column < fields->count; column++)
        if (fields->fields[column].indexed) indexed.columns[indexed.count++] = (uint8_t)column;
    return indexed;
}

znear_status store_new(const store *model, const field_list *fields, training *training, bool widens, store **out) {
    store *made = allocate_large(sizeof *made);
    if (made == NULL) return FAIL_MEMORY();
    *made = (store){
        .context = {.space = model->context.space,
                    .schema = model->context.schema,
                    .indexed = indexed_among(fields),
                    .kind = model->context.kind,
                    .tuning = model->context.tuning,
                    .precision = model->context.precision,
                    .threads = model->context.threads,
                    .training = training},
        .writer = model->context.kind->writer,
        .auditor = auditor_retain(model->auditor),
        .clock = model->clock,
        .clock_context = model->clock_context,
        .holders = 1,
        .latest_time = atomic_load(&model->latest_time),
    };
    if (widens) {
        made->context.space.single = false;
        made->context.schema.single = false;
        made->context.schema.width = made->context.schema.dimension;
    }
    if (training != NULL) training->holders++;
    znear_status status = made->writer->create(&made->context, &made->impl);
    if (status == ZNEAR_OK && model->zones != NULL) status = store_add_zone_grid(made);
    if (status == ZNEAR_OK)
        *out = made;
    else
        store_free(made);
    return status;
}

static void store_release(store *store) {
    if (atomic_fetch_sub(&store->holders, 1) == 1) store_free(store);
}

static size_t store_bytes(const store *store) {
    return sizeof *store + cow_reserved(&store->context.arena) + store->writer->bytes(store->impl) +
           zone_grid_bytes(store->zones);
}

static size_t store_spare_bytes(const store *store) {
    return cow_reserved(&store->context.arena) - cow_used(&store->context.arena);
}

void view_release(znear_view *view) {
    view->store->abandoned_bytes = store_bytes(view->store);
    field_list_release(view->fields);
    store_release(view->store);
}

static void note_new_layout(store *store) {
    static _Atomic uint64_t layouts;
    store->layout = ++layouts;
}

field_list *view_swap_fields(znear_view *view, field_list *fields) {
    note_new_layout(view->store);
    field_list *old = view->fields;
    view->fields = fields;
    view->store->context.field_count = fields->count;
    return old;
}

/* The clock is read after the latest time, and again if that has changed, so that no reading from before a rewind can
 * undo it. */
int64_t store_time(store *store, int64_t given) {
    for (int64_t latest = atomic_load(&store->latest_time);;) {
        int64_t now = given != 0 ? given : store->clock != NULL ? store->clock(store->clock_context) : default_clock();
        if (now <= latest) return given != 0 ? given : latest;
        if (atomic_compare_exchange_weak(&store->latest_time, &latest, now)) return now;
    }
}

void view_refresh(znear_view *view) {
    view->store->writer->freeze(view->store->impl, &view->roots);
}

/* ---- Storing values ---- */

znear_status view_prepare_text(znear_view *view, int column) {
    dictionary *_Atomic *slot = &view->store->context.dictionaries[column];
    if (*slot != NULL) return ZNEAR_OK;
    note_new_layout(view->store);
    *slot = znear_calloc(1, sizeof(dictionary));
    return *slot != NULL ? ZNEAR_OK : FAIL_MEMORY();
}

static void note_text_size(znear_view *view, uint16_t *longest, size_t size) {
    if (size <= *longest) return;
    view->row_text_bytes += size - *longest;
    *longest = (uint16_t)size;
}

cell view_store_id(znear_view *view, const id_key *id) {
    if (!view_schema(view)->text_ids) return id->fingerprint;
    note_text_size(view, &view->store->longest_text[0], id->text.size);
    return cell_store_text(&view->store->context.arena, id);
}

cell view_store_text(znear_view *view, int column, znear_text text) {
    index_context *context = &view->store->context;
    note_text_size(view, &view->store->longest_text[1 + column], text.size);
    id_key key = dictionary_add(atomic_load_explicit(&context->dictionaries[column], memory_order_relaxed), text);
    return cell_store_text(&context->arena, &key);
}

/* ---- Snapshots ---- */

typedef struct snapshot {
    pin pin; /* first, since the arena frees the snapshot through it */
    atomic_size_t holders;
    znear_view view;
} snapshot;

static snapshot *snapshot_of(const znear_view *view) {
    return (snapshot *)((char *)view - offsetof(snapshot, view));
}

znear_status snapshot_take_locked(znear_index *index, znear_view **out) {
    snapshot *taken = znear_malloc(sizeof *taken);
    *out = NULL;
    if (taken == NULL) return FAIL_MEMORY();
    store *store = index->live.store;
    store->holders++;
    atomic_init(&taken->holders, 1);
    taken->view = index->live;
    taken->view.index = NULL;
    field_list_retain(taken->view.fields);
    pthread_mutex_lock(&index->arena_lock);
    cow_collect(&store->context.arena);
    cow_pin(&store->context.arena, &taken->pin);
    taken->view.bytes = store_bytes(store);
    taken->view.spare_bytes = store_spare_bytes(store);
    pthread_mutex_unlock(&index->arena_lock);
    *out = &taken->view;
    return ZNEAR_OK;
}

znear_status znear_snapshot_take(znear_index *index, znear_view **out) {
    pthread_rwlock_rdlock(&index->lock);
    znear_status status = snapshot_take_locked(index, out);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

znear_view *znear_snapshot_retain(znear_view *view) {
    snapshot_of(view)->holders++;
    return view;
}

void znear_snapshot_release(znear_view *view) {
    if (view == NULL || atomic_fetch_sub(&snapshot_of(view)->holders, 1) != 1) return;
    store *store = view->store;
    field_list_release(view->fields);
    cow_unpin(&store->context.arena, &snapshot_of(view)->pin);
    store_release(store);
}

size_t snapshot_pinned(const znear_view *snapshot) {
    size_t abandoned = snapshot->store->abandoned_bytes;
    return abandoned > 0 ? abandoned : cow_pinned(&snapshot->store->context.arena, &snapshot_of(snapshot)->pin);
}

void znear_describe(const znear_view *view, znear_info *info) {
    if (view->index != NULL) {
        pthread_rwlock_rdlock(&view->index->lock);
        pthread_mutex_lock(&view->index->arena_lock); /* Taking a snapshot frees blocks too. */
    }
    const store *store = view->store;
    const schema *schema = view_schema(view);
    const space *space = view_space(view);
    *info = (znear_info){
        .config = {.dimension = space->width,
                   .metric = space->metric,
                   .p = space->p,
                   .kind = store->context.kind->name,
                   .text_ids = schema->text_ids,
                   .fields = view->fields->fields + field_list_hidden(view->fields),
                   .field_count = (size_t)(view->fields->count - field_list_hidden(view->fields)),
                   .next_id = view->next_id,
                   .clock = store->clock,
                   .clock_context = store->clock_context,
                   .tuning = store->context.tuning,
                   .threads = store->context.threads,
                   .precision = store->context.precision,
                   .stores_doubles = !schema->single,
                   .zones = view_is_zone_set(view)},
        .stored = view->count,
        .bytes = view->index != NULL ? store_bytes(store) : view->bytes,
        .spare_bytes = view->index != NULL ? store_spare_bytes(store) : view->spare_bytes,
        .expiring = view->fields->expiring,
        .kernel = isa_name(space->kernels->isa),
        .pending = view->roots.changes,
        .rebuilding = view->dirty != NULL,
    };
    if (store->writer->load != NULL) info->rebuild_bytes = info->bytes;
    const training *training = store->context.training;
    if (training != NULL) {
        info->training = (znear_text){training->bytes, training->size};
        info->trainings = training->generation;
    }
    if (view->index != NULL) {
        pthread_mutex_unlock(&view->index->arena_lock);
        pthread_rwlock_unlock(&view->index->lock);
    }
}

size_t view_bytes_needed(const znear_view *live) {
    /* A delete lists its points, at about 11 bytes each. So that one fits beside a full index, none counts as smaller.
     */
    enum { LEAST_PER_POINT = 48 };

    const store *store = live->store;
    size_t copies = store->writer->load != NULL ? 2 : 1;
    size_t bytes = copies * (store_bytes(store) - cow_loose(&store->context.arena));
    return MAX(bytes, live->count * LEAST_PER_POINT);
}

znear_usage znear_measure(znear_index *index) {
    pthread_rwlock_rdlock(&index->lock);
    pthread_mutex_lock(&index->arena_lock);
    const znear_view *live = &index->live;
    store *store = live->store;
    cow_arena *arena = &store->context.arena;
    if (arena->old_below == 0) cow_collect(arena);
    znear_usage usage = {
        .needed = view_bytes_needed(live),
        .loose = cow_loose(arena),
        .lacked = index->lacked,
        .has_snapshots = arena->newest != NULL,
        .next_expiry = live->fields->expiring ? store->writer->soonest(store->impl, &live->roots) : NO_EXPIRY,
    };
    pthread_mutex_unlock(&index->arena_lock);
    pthread_rwlock_unlock(&index->lock);
    return usage;
}

void znear_explain(const znear_view *view, znear_method *method) {
    const index_context *context = &view->store->context;
    guarantee unasked = guarantee_for(context, &(knn_limits){.within = INFINITY}, 1);
    *method = (znear_method){.factor = unasked.guarantee == ZNEAR_FACTOR ? unasked.bound : 1};
    if (view_is_zone_set(view))
        EXPLAIN(method, "a zone set, in a grid with cells of several sizes; every answer is exact");
    else
        context->kind->explain(view->store->impl, method);
    auditor_explain(view->store->auditor, method);
}
