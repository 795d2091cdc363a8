/* Background rebuilds: building an index afresh in the background, for the kinds that need it.
 *
 * A thread builds a new store from a snapshot. Meanwhile the writer notes the id of every point it touches. When the
 * thread is done, the writer copies the present state of each such point across, a little at a time, and with the last
 * one the new store replaces the old. So no write waits for a build, and a failed one loses nothing. */
#pragma once

#include "index/store.h"

/* All of these are the writer's. */

void rebuild_note(struct background_rebuild *rebuild, const cell *id, bool is_text);

/* `rebuild` may be NULL. */
bool rebuild_is_built(const struct background_rebuild *rebuild);

/* Carries up to `most` points over if a build is done, adding to *done; else starts one if `may_start` and it is due.
 */
void rebuild_poll(znear_index *index, int64_t now, bool may_start, size_t most, size_t *done);

/* Builds anew if anything has changed, and waits for it. */
znear_status rebuild_and_wait(znear_index *index, int64_t now);

/* Puts a rebuilt view in the place of the live one. Any background rebuild is given up, as it is by rebuild_cancel().
 */
void replace_store(znear_index *index, const znear_view *rebuilt);

void rebuild_cancel(znear_index *index);
