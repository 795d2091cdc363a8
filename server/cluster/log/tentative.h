/* Applying a tentative entry: one that may take long, or much memory.
 *
 * Each replica prepares it unseen and within its own limits, and proposes a verdict. The first verdict in the log
 * decides for all. So they agree although their speed and memory differ, and a node that replays the log later never
 * finishes what was rejected. */
#pragma once

#include "catalog/catalog.h"

typedef struct verdict_source {
    znear_watch watch; /* stops the work once the entry is rejected */

    /* Proposes to accept the entry, or with an objection to reject it, unless there is a verdict already. Returns true
     * once it is accepted and may be shown. Otherwise the error is the objection that won. */
    bool (*await)(void *watch_context, const error *objection, error *error);
} verdict_source;

static inline bool verdict_accepts(const verdict_source *verdicts, const error *objection, error *error) {
    return verdicts->await(verdicts->watch.context, objection, error);
}

typedef struct tentative_write {
    const mutation *mutation;
    int64_t time;
    bool is_trial; /* it is taken back whatever the verdict */
    bool grows;    /* it is held to --max-memory, as deletes are not */
    znear_outcome *outcome;
} tentative_write;

/* Returns whether it was accepted and is applied. If not, nothing has changed, and an accepted write must still be
 * applied in the plain way. */
bool apply_tentative_write(catalog *catalog, const tentative_write *write, const verdict_source *verdicts);
