/* libznear for a program that hosts indexes for others: bounding memory, keeping a log of writes, and keeping time.
 * Other programs need none of it. The rules of znear.h apply. */
#ifndef ZNEAR_HOST_H
#define ZNEAR_HOST_H

#include "znear.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the config chooses one of the kinds for vectors. */
ZNEAR_API bool znear_is_for_vectors(const znear_config *config);

/* Whether a row with this action may bring a new id. */
static inline bool znear_action_inserts(znear_action action) {
    return action == ZNEAR_PUT || action == ZNEAR_UPSERT;
}

static inline bool znear_action_deletes(znear_action action) {
    return action == ZNEAR_DELETE || action == ZNEAR_DELETE_WHERE;
}

/* ---- Memory ---- */

/* Is told of every allocation, from any thread: its bytes before they are touched, and their negative once they are
 * freed. If it returns false, the allocation fails. */
typedef bool znear_meter(ptrdiff_t bytes);

/* For the whole process. Call it before anything else in the library. */
ZNEAR_API void znear_set_meter(znear_meter *meter);

/* What the library allocates with, for the program's own buffers to be metered alike. */
ZNEAR_API void *znear_malloc(size_t size);
ZNEAR_API void *znear_calloc(size_t count, size_t size);
ZNEAR_API void *znear_realloc(void *memory, size_t size);
ZNEAR_API void znear_free(void *memory);

typedef struct znear_usage {
    size_t needed;       /* for the points as they are now, with room for a rebuild if the kind has those */
    size_t loose;        /* held beside that: holes, and replaced data that snapshots or znear_abort() may need */
    size_t lacked;       /* about what the latest znear_prepare() would have added, if it ran out of memory; else 0 */
    bool has_snapshots;  /* so writes copy what they touch */
    int64_t next_expiry; /* no stored point expires earlier; INT64_MAX if none will */
} znear_usage;

ZNEAR_API znear_usage znear_measure(znear_index *index);

typedef struct znear_cost {
    size_t work;           /* in about the time of one small row */
    size_t row_bytes;      /* generous for what one row allocates or copies, beside its own values */
    size_t most_copied;    /* by any write, while a snapshot is open */
    size_t table_bytes;    /* of the larger table of ids that the batch would make; 0 if it needs none */
    size_t widening_bytes; /* about what znear_usage.needed gains if the batch widens vectors; 0 if it cannot */
} znear_cost;

enum { ZNEAR_LONG_WORK = 4096 /* about a millisecond */ };

ZNEAR_API znear_cost znear_estimate(znear_index *index, const znear_batch *batch);

/* Reclaims all that expired by `now`, rebuilds if a good part of the points has changed, and gives back what memory it
 * can. It takes as long as that does, and counts as a write. */
ZNEAR_API znear_status znear_shrink(znear_index *index, int64_t now);

/* Gives up a rebuild that is under way, with its memory and its snapshot, and tells an audit of the recall to do the
 * same. Another will start when it is due. It counts as a write, but leaves previews as they are. */
ZNEAR_API void znear_stop_rebuild(znear_index *index);

/* ---- Logging what a write does, before anyone sees it ----
 *
 * Either preview the write, log its effects and replay them; or prepare it, log its effects and commit. Its effects are
 * the rows whose fate is ZNEAR_APPLIED, without their conditions, and the ids from znear_deleted(). From the first of
 * these calls to znear_forget(), the index may have no other writer. */

/* Finds the outcome that the batch would have after those previewed before it, and changes nothing, so searches may go
 * on. It refuses what znear_write() would. All the batches have the same `now`, and are borrowed until znear_forget().
 * *known is false if only applying the batch can tell: it changes the fields, may widen vectors, or a condition depends
 * on an earlier row. After that, ZNEAR_ENOMEM or ZNEAR_ESTOPPED, no later preview is known either. */
ZNEAR_API znear_status znear_preview(znear_index *index, const znear_batch *batch, znear_outcome *outcome, bool *known);

/* As znear_write(), but on ZNEAR_OK one of the next two must follow. Until then the live view shows the write, and no
 * snapshot may be taken; earlier ones stay usable. Aborting takes time in proportion to the index.
 * Further updates that add and widen no field may be prepared, and are committed or aborted with the first. If one of
 * those fails with ZNEAR_ENOMEM or ZNEAR_ESTOPPED, abort them all. */
ZNEAR_API znear_status znear_prepare(znear_index *index, const znear_batch *batch, znear_outcome *outcome);
ZNEAR_API void znear_commit(znear_index *index);
ZNEAR_API void znear_abort(znear_index *index);

/* Lists up to `most` of the ids, from the `first` on, that a ZNEAR_DELETE_WHERE deletes. It is change number `change`
 * of the batch last previewed or prepared. Fills whichever array suits the index, and returns their number. A text is
 * borrowed until the commit, or until a replay deletes its point. */
ZNEAR_API size_t znear_deleted(znear_index *index, size_t change, size_t first, size_t most, uint64_t *numbers,
                               znear_text *texts);

/* Forgets the previews, and the deleted ids. */
ZNEAR_API void znear_forget(znear_index *index);

/* Applies a batch that was accepted before. It refuses only what cannot be stored, makes a field and widens vectors for
 * every value even if its row is skipped, and takes no memory to be able to go back. So ZNEAR_ENOMEM may leave a part
 * of it applied. A batch with ids in all its rows and no conditions can then be replayed again.
 * Log a ZNEAR_DELETE_WHERE as the ids from znear_deleted(): a replay judges a ball of vectors as release 1 did. */
ZNEAR_API znear_status znear_replay(znear_index *index, const znear_batch *batch, znear_outcome *outcome);

/* The first half of znear_claim(), for a write at `now`: finds the matches, and changes nothing. Gives them as they
 * will be, and the update that makes them so, which borrows from the results and from the claim. */
ZNEAR_API znear_status znear_claim_plan(const znear_view *view, const znear_claim_request *claim, int64_t now,
                                        znear_results *results, znear_change *update);

/* The same for matches that were found elsewhere, such as in several shards. `matches` may borrow its rows from
 * anywhere, and needs znear_results_release() afterwards. */
ZNEAR_API znear_status znear_claim_resolve(const znear_claim_request *claim, int64_t now, znear_results *matches,
                                           znear_change *update);

/* znear_alter() in steps, between which it can be logged. Until the commit nothing changes, so searches of the live
 * view may go on, but the index may have no other writer. Free *out whether or not it is committed; that may take long.
 */
typedef struct znear_altered znear_altered;
ZNEAR_API znear_status znear_alter_prepare(znear_index *index, const znear_alteration *alteration, znear_altered **out);
ZNEAR_API void znear_alter_commit(znear_index *index, znear_altered *altered);
ZNEAR_API void znear_altered_free(znear_altered *altered);

/* As znear_alter_prepare(), for a copy of the index with the config's fields in the config's order. Those that the
 * index has keep their types and values, and the config must name them all. */
ZNEAR_API znear_status znear_reorder_prepare(znear_index *index, const znear_config *config, znear_altered **out);

/* Whether the alteration is valid and would copy the index. */
ZNEAR_API bool znear_alter_copies(const znear_view *view, const znear_alteration *alteration);

/* Before the commit: the znear_usage.needed of that copy, or 0 if there is none. */
ZNEAR_API size_t znear_altered_bytes(const znear_altered *altered);

/* Is given an array of `count` points if `are_points`, or else of `count` 8-byte numbers, which may be integers and
 * so must be copied as bytes. Returns the array to use instead. */
typedef const double *znear_array_mapper(void *context, const double *array, size_t count, bool are_points);

/* Passes each array that the regions' shape uses through `map`, in an order that never changes. So a program can copy,
 * encode and decode regions without knowing their shapes. It reads only the counts that `map` returns for
 * polygons, unless that is NULL. An unknown shape has no arrays. */
ZNEAR_API void znear_regions_map(znear_regions *regions, znear_array_mapper *map, void *context);

/* ---- Time ---- */

/* Milliseconds since 1970. It starts from the system's clock, and runs on evenly when that is stepped. */
ZNEAR_API int64_t znear_clock(void);

/* How far the system's clock is ahead of znear_clock(), or if negative behind it. */
ZNEAR_API int64_t znear_clock_error(void);

/* The same, once it has been a tenth of a second or more for 10 seconds; else 0. Ask it now and then. */
ZNEAR_API int64_t znear_clock_lasting_error(void);

ZNEAR_API void znear_clock_step(int64_t milliseconds);

/* Tells an index that its clock has been set back. What had expired by `from` is removed for good. Points that were
 * about to expire keep the time that they had left: those within a tenth of the step, and within an hour. It counts as
 * a write. After ZNEAR_ENOMEM a part of that is done. */
ZNEAR_API znear_status znear_rewind(znear_index *index, int64_t from, int64_t to);

#ifdef __cplusplus
}
#endif
#endif
