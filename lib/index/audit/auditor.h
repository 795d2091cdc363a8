/* The recall audit: checking a few real searches of vectors against the exact scan, in the background.
 *
 * One query in 64 is drawn and timed, and earns the audit a fiftieth of the time that it stands for. While those
 * earnings cover the cost of a check, a drawn query leaves a copy in a short queue. A thread empties the queue on one
 * snapshot, tells caution.h what it found, and ends. So an idle index has no thread and no snapshot.
 *
 * Searches and writers only ever try the auditor's lock, and a query that is not drawn writes nothing shared. */
#pragma once

#include "index/audit/caution.h"
#include "index/audit/sample.h"

typedef struct auditor auditor;

/* With one holder. Unless `starts_in_tidy`, a search that leaves a sample also starts the thread. */
znear_status auditor_new(bool starts_in_tidy, auditor **out);

/* ---- For searches ---- */

/* The level to search at. */
int auditor_caution(const auditor *self);

typedef struct audit_ticket {
    double weight; /* the number of calls that this one stands for; 0 if it was not drawn */
    double began;  /* by thread_seconds() */
} audit_ticket;

/* Precedes a call with so many queries. If that is drawn and succeeds, auditor_offer() follows on the same thread. */
audit_ticket auditor_draw(const auditor *self, size_t count);
void auditor_offer(const answered_call *call, audit_ticket ticket);

/* ---- For all indexes: these do nothing where there is no auditor ---- */

auditor *auditor_retain(auditor *self);
void auditor_release(auditor *self);

/* Starts the thread if samples wait. The caller holds index->lock. */
void auditor_poll(znear_index *index);

/* Tells the thread to drop its samples and its snapshot, and does not wait. */
void auditor_interrupt(auditor *self);

/* Ends the thread and all sampling for good. It precedes the freeing of the index. */
void auditor_close(auditor *self);

/* Sets the audit's figures, and adds any caution to the text. */
void auditor_explain(const auditor *self, znear_method *method);
