/* The public calls that write. A batch takes effect entirely or not at all, and only the rows that apply change the
 * fields or widen the vectors. */
#include "index/upkeep/background_rebuild.h"
#include "index/upkeep/copy_store.h"
#include "index/upkeep/expiry.h"
#include "index/watch/hooks.h"
#include "index/write/apply.h"
#include "index/write/bare_put.h"
#include "index/write/preview.h"
#include "index/write/transaction.h"
#include "index/write/validate.h"

typedef enum write_mode {
    WRITE_WHOLE,
    WRITE_PREPARED, /* leaves its transaction open */
    WRITE_REPLAYED, /* has a transaction only for a bulk load */
} write_mode;

typedef struct write {
    znear_index *index;
    const znear_batch *batch;
    write_mode mode;
    int64_t now; /* 0 if nothing expires or watches */
    znear_outcome outcome;
} write;

static bool in_transaction(const znear_index *index) {
    return index->before.store != NULL;
}

/* One row fails before it changes anything, and a replay stops between rows. A bulk load cannot stop halfway. */
static bool needs_transaction(const write *self) {
    if (self->mode == WRITE_REPLAYED) return may_bulk_load(&self->index->live, batch_rows_put(self->batch));
    bool is_one_row = self->batch->count == 1 && change_rows(self->batch->changes) == 1;
    return self->mode == WRITE_PREPARED || !is_one_row;
}

static void reset_outcome(write *self) {
    self->outcome = (znear_outcome){.fates = self->outcome.fates};
}

/* Supposes that the rows still to come are like those so far, and that a row without an id is like a stored point. */
static size_t extrapolate_growth(const write *self, size_t needed_before) {
    const znear_batch *batch = self->batch;
    size_t needed = view_bytes_needed(&self->index->live), growth = needed - MIN(needed_before, needed);
    size_t done = self->outcome.applied + self->outcome.skipped + self->outcome.missing, rows = batch_rows(batch);
    size_t new_rows = 0, stored = self->index->before.count;
    for (size_t i = 0; i < batch->count; i++)
        new_rows += change_lacks_ids(&batch->changes[i]) ? batch->changes[i].count : 0;
    if (done > 0 && done < rows) growth = growth / done * rows;
    return MAX(growth, stored > new_rows ? needed_before / stored * new_rows : 0);
}

/* Applies the batch under `fields`, which it takes over, or under the present ones if that is NULL. `decided` and
 * `met_doubles` are as for apply_batch(). On ZNEAR_OK a transaction may be open. */
static znear_status apply_to_store(write *self, field_list *fields, const uint8_t *decided, bool *met_doubles) {
    znear_index *index = self->index;
    znear_view *live = &index->live;
    size_t needed_before = self->mode == WRITE_PREPARED ? view_bytes_needed(live) : 0;
    if (needs_transaction(self) && !in_transaction(index)) transaction_begin(index);
    field_list *old = fields != NULL ? view_swap_fields(live, fields) : NULL;
    znear_status status = ZNEAR_OK;
    size_t puts = batch_rows_put(self->batch);
    if (puts > 1) /* Even if they only move points, so that such batches are not taken for long ones again and again. */
        status = view_writer(live)->expect(live->store->impl, MIN(puts, ZNEAR_LONG_WORK));
    apply_options options = {self->now,
                             decided,
                             self->mode == WRITE_PREPARED ? &index->deleted : NULL,
                             .compacts = self->mode == WRITE_REPLAYED && !in_transaction(index),
                             met_doubles,
                             index->watches,
                             self->mode == WRITE_REPLAYED};
    if (status == ZNEAR_OK) status = apply_batch(live, self->batch, &options, &self->outcome);
    if (status == ZNEAR_ENOMEM && self->mode == WRITE_PREPARED) index->lacked = extrapolate_growth(self, needed_before);
    if (status != ZNEAR_OK && in_transaction(index))
        transaction_abort(index);
    else if (status != ZNEAR_OK && old != NULL && self->mode != WRITE_REPLAYED)
        old = view_swap_fields(live, old);
    field_list_release(old);
    return status;
}

/* ---- Batches that may widen vectors ---- */

/* A rebuild under way would make a store of floats, and holds memory that the copy needs. */
static znear_status begin_widening(write *self) {
    znear_index *index = self->index;
    znear_view wide;
    rebuild_cancel(index);
    view_refresh(&index->live);
    znear_status status = view_widen(&index->live, self->batch->watch, &wide);
    if (status == ZNEAR_OK) transaction_begin_on_copy(index, &wide);
    if (status == ZNEAR_ENOMEM && self->mode == WRITE_PREPARED) index->lacked = view_bytes_needed(&index->live);
    return status;
}

/* The batch is tried on the floats, as the rows that need doubles may all be skipped. A replay could not go back. */
static znear_status apply_widening(write *self, field_list *fields, const uint8_t *decided) {
    bool met_doubles = self->mode == WRITE_REPLAYED;
    znear_status status = ZNEAR_OK;
    if (!met_doubles)
        status = apply_to_store(self, fields != NULL ? field_list_retain(fields) : NULL, decided, &met_doubles);
    if (met_doubles) {
        if (self->mode == WRITE_PREPARED) deletions_release(&self->index->deleted);
        reset_outcome(self);
        status = begin_widening(self);
        if (status == ZNEAR_OK) return apply_to_store(self, fields, decided, NULL);
    }
    field_list_release(fields);
    return status;
}

/* As apply_to_store(), in a store that can hold the rows. */
INLINE znear_status apply_under(write *self, field_list *fields, const uint8_t *decided) {
    if (batch_may_widen(&self->index->live, self->batch)) return apply_widening(self, fields, decided);
    return apply_to_store(self, fields, decided, NULL);
}

/* ---- Batches that would add or widen fields ---- */

static znear_status apply_with_draft(write *self, const field_draft *draft, const uint8_t *decided) {
    field_list *fields;
    TRY(widen_fields(&self->index->live, draft, self->now, &fields));
    return apply_under(self, fields, decided);
}

static bool may_skip_values(const znear_batch *batch) {
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++)
        if ((change->column_count > 0 || change_sets_expiry(change)) && !change_always_applies(change)) return true;
    return false;
}

/* Fills the outcome's statuses, if a preview can tell them cheaply. */
static znear_status predict_statuses(write *self, field_list *fields, bool *known) {
    *known = batch_rows(self->batch) <= ZNEAR_LONG_WORK && !batch_deletes_where(self->batch);
    if (!*known) return ZNEAR_OK;
    znear_view widened = self->index->live;
    preview preview = {0};
    widened.fields = fields;
    znear_status status = preview_batch(&preview, &widened, self->batch, self->now, &self->outcome, NULL);
    *known = !preview.unknown;
    preview_release(&preview);
    reset_outcome(self);
    return status;
}

/* `wide` has the fields of all the rows. Without a preview the batch is tried under those, and if the rows that applied
 * need fewer, it is taken back and applied again. */
static znear_status apply_needed_fields(write *self, const field_draft *wide, field_list *wide_fields) {
    znear_index *index = self->index;
    const uint8_t *row_statuses = self->outcome.fates;
    field_draft needed;
    bool known;
    TRY(predict_statuses(self, wide_fields, &known));
    if (!known) TRY(apply_with_draft(self, wide, NULL));
    const field_list *before = known ? index->live.fields : index->before.fields;
    (void)validate_fields(before, self->batch, row_statuses,
                          &needed); /* A part of what was validated cannot be refused. */
    if (!known && field_draft_equals(&needed, wide)) return ZNEAR_OK;
    if (!known) {
        transaction_abort(index);
        deletions_release(&index->deleted);
        reset_outcome(self);
    }
    return apply_with_draft(self, &needed, row_statuses);
}

static znear_status write_with_fields(write *self, const field_draft *draft) {
    field_list *fields;
    uint8_t *own_statuses = NULL;
    TRY(field_list_new(draft, &fields));
    znear_status status = validate_against_fields(&self->index->live, fields, self->batch);
    bool all_count = self->mode == WRITE_REPLAYED || !may_skip_values(self->batch);
    if (status == ZNEAR_OK && !all_count && self->outcome.fates == NULL) {
        self->outcome.fates = own_statuses = znear_malloc(batch_rows(self->batch) + 1);
        if (own_statuses == NULL) status = FAIL_MEMORY();
    }
    if (status == ZNEAR_OK)
        status = all_count ? apply_with_draft(self, draft, NULL) : apply_needed_fields(self, draft, fields);
    if (own_statuses != NULL) self->outcome.fates = NULL;
    znear_free(own_statuses);
    field_list_release(fields);
    return status;
}

/* ---- Writing ---- */

/* Whether nothing in the batch could depend on the fields, or change them. */
static bool is_bare(const znear_batch *batch) {
    const znear_change *change = batch->changes;
    return batch->count == 1 && change->column_count == 0 && !change_sets_expiry(change) &&
           change->where.expression.size == 0 && !change_lacks_ids(change);
}

/* A batch of one new point needs none of the machinery for many rows. */
static znear_status apply_bare(write *self) {
    znear_view *live = &self->index->live;
    const znear_change *change = self->batch->changes;
    uint64_t inserted = 0;
    if (change->count == 1 && self->mode != WRITE_PREPARED && !in_transaction(self->index) &&
        self->index->watches == NULL && self->batch->watch.stop == NULL && takes_bare_rows(live, change))
        TRY(insert_bare_rows(live, change->points, change->ids.numbers, 1, &inserted));
    if (inserted == 0) return apply_under(self, NULL, NULL);
    view_refresh(live);
    self->outcome.applied = 1;
    if (self->outcome.fates != NULL) self->outcome.fates[0] = ZNEAR_APPLIED;
    return ZNEAR_OK;
}

static znear_status validate_and_apply(write *self) {
    znear_view *live = &self->index->live;
    const znear_batch *batch = self->batch;
    if (!in_transaction(self->index)) cow_collect(&live->store->context.arena);
    TRY(validate_rows(live, batch));
    if (live->fields->expiring || UNLIKELY(self->index->watches != NULL))
        TRY(index_time(self->index, batch->now, &self->now));
    if (is_bare(batch)) return apply_bare(self);

    field_draft draft;
    if (self->mode != WRITE_REPLAYED) TRY(validate_expiry_units(live, batch));
    TRY(validate_fields(live->fields, batch, NULL, &draft));
    if (draft.expiring && self->now == 0) TRY(index_time(self->index, batch->now, &self->now));
    if (draft.changed) return write_with_fields(self, &draft);
    TRY(validate_against_fields(live, live->fields, batch));
    return apply_under(self, NULL, NULL);
}

/* Each write pays for a little upkeep. None of it has to succeed. */
static void finish(znear_index *index, int64_t now, size_t applied) {
    znear_view *live = &index->live;
    size_t done = 0;
    if (in_transaction(index)) transaction_commit(index);
    if (UNLIKELY(index->watches != NULL)) watches_publish(index->watches);
    if (live->fields->expiring) (void)reclaim_expired(live, now, 2 * applied, &done);
    if (view_writer(live)->load != NULL && !index->keeps_store)
        rebuild_poll(index, now, !index->rebuilds_in_tidy, 2 * applied + 16, &done);
    cow_collect(&live->store->context.arena);
}

static znear_status write_in_mode(znear_index *index, const znear_batch *batch, write_mode mode,
                                  znear_outcome *outcome) {
    write self = {index, batch, mode, .outcome.fates = outcome != NULL ? outcome->fates : NULL};
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = validate_and_apply(&self);
    if (status == ZNEAR_OK && mode != WRITE_PREPARED) finish(index, self.now, self.outcome.applied);
    if (status != ZNEAR_OK && !in_transaction(index))
        watches_publish(index->watches); /* A replay's first rows stand. */
    pthread_rwlock_unlock(&index->lock);
    if (status == ZNEAR_OK && outcome != NULL) *outcome = self.outcome;
    return status;
}

znear_status znear_write(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    return write_in_mode(index, batch, WRITE_WHOLE, outcome);
}

znear_status znear_replay(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    return write_in_mode(index, batch, WRITE_REPLAYED, outcome);
}

znear_status znear_prepare(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    deletions_release(&index->deleted);
    index->lacked = 0;
    return write_in_mode(index, batch, WRITE_PREPARED, outcome);
}

void znear_commit(znear_index *index) {
    pthread_rwlock_wrlock(&index->lock);
    transaction_commit(index);
    watches_publish(index->watches);
    pthread_rwlock_unlock(&index->lock);
}

void znear_abort(znear_index *index) {
    pthread_rwlock_wrlock(&index->lock);
    if (in_transaction(index)) transaction_abort(index);
    pthread_rwlock_unlock(&index->lock);
}

/* The write's time is fixed before the search, so no match can have expired by then. */
static znear_status claim_locked(znear_index *index, const znear_claim_request *claim, znear_results *results) {
    znear_change update;
    znear_batch batch = {&update, 1, .watch = claim->watch};
    TRY(index_time(index, 0, &batch.now));
    TRY(znear_claim_plan(&index->live, claim, batch.now, results, &update));
    if (update.count == 0) return ZNEAR_OK;
    write self = {index, &batch, WRITE_WHOLE};
    TRY(validate_and_apply(&self));
    finish(index, self.now, self.outcome.applied);
    return ZNEAR_OK;
}

znear_status znear_claim(znear_index *index, const znear_claim_request *claim, znear_results *results) {
    pthread_rwlock_wrlock(&index->lock);
    znear_status status = claim_locked(index, claim, results);
    pthread_rwlock_unlock(&index->lock);
    if (status != ZNEAR_OK) *results = (znear_results){.memory = results->memory};
    return status;
}

znear_status znear_put(znear_index *index, uint64_t id, const double *point) {
    znear_change change = {.action = ZNEAR_PUT, .count = 1, .ids.numbers = &id, .points = point};
    return znear_write(index, &(znear_batch){.changes = &change, .count = 1}, NULL);
}

znear_status znear_delete(znear_index *index, uint64_t id, bool *found) {
    znear_change change = {.action = ZNEAR_DELETE, .count = 1, .ids.numbers = &id};
    znear_outcome outcome = {0};
    TRY(znear_write(index, &(znear_batch){.changes = &change, .count = 1}, &outcome));
    if (found != NULL) *found = outcome.applied > 0;
    return ZNEAR_OK;
}
