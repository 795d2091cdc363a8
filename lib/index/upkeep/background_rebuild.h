/* Background rebuilds: building an index afresh, for the kinds that need it.
 *
 * A thread builds a new store from a snapshot. Meanwhile the writer notes the id of every point it touches. When the
 * thread is done, the writer copies the present state of each such point across, a little at a time, and with the last
 * one the new store replaces the old. So no write waits for a build, and a failed one loses nothing. */
#pragma once

#include "index/store.h"

/* Only the index's writer calls these. */

/* Whether a thread has finished its build, so that rebuild_poll() may replace the store. */
bool rebuild_is_built(const znear_index *index);

/* If a build is done, copies up to `most` written points into it, and adds their number to *done. If none is under way,
 * starts one, provided that `may_start` and one is due. */
void rebuild_poll(znear_index *index, int64_t now, bool may_start, size_t most, size_t *done);

/* Builds anew if anything has changed, and waits for it. */
znear_status rebuild_and_wait(znear_index *index, int64_t now);

/* Puts a rebuilt view in the place of the live one. It cancels any background rebuild. */
void replace_store(znear_index *index, const znear_view *rebuilt);

void rebuild_cancel(znear_index *index);
