/* One watch of several shards: what each shard's reply means for the client. No sockets and no threads.
 *
 * A point is in one shard, so the events of regions and zones pass through, and those of the k nearest go through a
 * top_k. A watch goes in rounds, each of which ends when every shard has sent `synced`: one to open it, and one for
 * each move of the point that it follows. A round starts only after the last, so moves that come meanwhile are joined,
 * distances from different centres are never compared, and no part ends amid a round. */
#pragma once

#include "cluster/node.h"
#include "cluster/watch/top_k.h"

typedef struct merged_watch {
    row_shape shape;
    top_k top;         /* its k is 0 if events pass through */
    shard_set awaited; /* the shards that have yet to end this round */
    bool amid_part;    /* the latest reply was partial, and the same shard's comes next */
    bool sent_partial; /* the client waits for the end of a part */
    bool synced;       /* the first answer has been given */

    /* If it follows a point. */
    bool follows;
    bool centred;   /* the shards have been told where it first was, or it was absent */
    bool outdated;  /* they have yet to be told of `centre` */
    double *centre; /* NULL while the point is absent */
} merged_watch;

void merged_watch_release(merged_watch *watch);

/* Until the first answer has come, this includes what it is likely to take. */
size_t merged_watch_bytes(const merged_watch *watch);

/* Makes the engine's form of a shard's events. It borrows from them and from the arena. */
bool merged_watch_decode(const merged_watch *watch, const Znear__Events *given, arena *arena, znear_events *events,
                         error *error);

/* Whether the shard's events must wait, since they follow a first answer that other shards are still giving. */
static inline bool merged_watch_is_ahead(const merged_watch *watch, size_t shard) {
    return !watch->synced && watch->top.k == 0 && !(watch->awaited & only_shard(shard));
}

/* These take a shard's events, or the report of where the followed point is. They leave in `events` what is to be sent
 * at once. After a failure the watch can only be released. */
bool merged_watch_take(merged_watch *watch, size_t shard, znear_events *events, error *error);
bool merged_watch_take_origin(merged_watch *watch, znear_events *events, error *error);

/* One of those is followed by this. It adds the changes in the k nearest to `log`, and sets *synced if the first answer
 * is now complete. */
bool merged_watch_settle(merged_watch *watch, event_log *log, bool *synced, error *error);

/* Whether what those have left in `events` is to be sent: it has rows, or ends the first answer or a part. */
bool merged_watch_has_news(merged_watch *watch, const znear_events *events);

/* And last by this. If it returns true a round has begun, and each of the shards must be sent `centre`. */
bool merged_watch_begin_round(merged_watch *watch, shard_set shards);
