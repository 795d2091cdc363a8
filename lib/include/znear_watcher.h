/* Watches: standing queries that report the changes in their answers. The rules of znear.h apply.
 *
 * A watch gives an enter for each member, then `synced`, and then enters and exits in the order of the writes.
 * Replaying them gives exactly the query's answer. A watcher holds any number of watches, of any indexes, and queues
 * their events. One thread at a time may use it, while any threads write. */
#ifndef ZNEAR_WATCHER_H
#define ZNEAR_WATCHER_H

#include "znear.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { ZNEAR_MAX_WATCHED_K = 1000 };

/* For one index in several shards, of which only one stores the point that a watch follows. */
typedef enum znear_origin {
    ZNEAR_ORIGIN_STORED,   /* `near_id` is looked up in this index */
    ZNEAR_ORIGIN_GIVEN,    /* it is absent until znear_watcher_move() gives its position */
    ZNEAR_ORIGIN_REPORTED, /* there are no members. Each `synced` part has the point's row, or none if it is absent */
} znear_origin;

/* Set one of `region`, `zones`, `point` and `near_id`, or none to watch every point. */
typedef struct znear_watch_query {
    znear_regions region; /* one, with no eps */
    znear_index *zones;   /* a zone set: the members are the pairs of a zone and a point in it */
    const double *point;  /* the members are the nearest to this, or ... */
    znear_ids near_id;    /* ... to this stored point, which is left out; there are none while it is absent */
    size_t k;             /* 0 for all that are `within` reach */
    bool capped;          /* only points at most `within` away */
    double within;
    znear_filter where;
    znear_select select; /* what each event carries */
    bool moves;          /* also report a member's new position or fields */
    znear_origin origin;
} znear_watch_query;

typedef enum znear_event_kind { ZNEAR_ENTER, ZNEAR_EXIT, ZNEAR_MOVE } znear_event_kind;

typedef enum znear_cause {
    ZNEAR_NO_CAUSE,  /* the event is not an exit */
    ZNEAR_MOVED,     /* the point left */
    ZNEAR_CHANGED,   /* it no longer passes the filter, or its zone changed or went */
    ZNEAR_DELETED,   /* the point was */
    ZNEAR_EXPIRED,   /* the point has */
    ZNEAR_DISPLACED, /* others are nearer, or the point that the watch follows has moved or gone */
} znear_cause;

/* Some events of one watch. All of it is borrowed from the watcher until its next call. */
typedef struct znear_events {
    uint64_t watch; /* its id */
    /* A row for each event: the point after the write or, if it is gone, as it last was. */
    znear_results rows;
    const uint8_t *kinds;  /* a znear_event_kind each */
    const uint8_t *causes; /* a znear_cause each */
    znear_ids zones;       /* in a watch of a zone set */
    int dimension;
    bool geo;
    bool synced;  /* these events complete the first answer */
    bool partial; /* the watch's next events are of the same write; otherwise these end on a state that the index had */

    /* Unless this is ZNEAR_OK there are no events, the watch has ended, and znear_error() says why.
     *   ZNEAR_ELIMIT    Its reader fell too far behind.
     *   ZNEAR_ENOMEM    Memory ran out.
     *   ZNEAR_ESTOPPED  Its index or zone set is gone.
     *   ZNEAR_ECHANGED  znear_alter() dropped or renamed a field that it filters by or selects, or dropped one that
     * came before a selected one. Start it again. */
    znear_status ending;
} znear_events;

typedef struct znear_watcher_config {
    size_t max_backlog; /* bytes of unread events, past which a watch that gets another ends; 0 for 256 MiB */
    /* Is called, by whichever thread made the events, when some come to a watcher that had none. It must not call the
     * library. May be NULL. */
    void (*notify)(void *context);
    void *context;
} znear_watcher_config;

typedef struct znear_watcher znear_watcher;

/* `config` may be NULL. On ZNEAR_OK *out is yours; release it with znear_watcher_free(). */
ZNEAR_API znear_status znear_watcher_new(const znear_watcher_config *config, znear_watcher **out);

/* Ends its watches. It waits for no write. */
ZNEAR_API void znear_watcher_free(znear_watcher *watcher);

/* Starts a watch under an id of your choice. Searches of the live view may go on meanwhile.
 *   ZNEAR_EINVAL  The query is wrong, or one of the watcher's watches has this id. */
ZNEAR_API znear_status znear_watcher_add(znear_watcher *watcher, uint64_t id, znear_index *index,
                                         const znear_watch_query *query);

/* Makes the checks of znear_watcher_add() that need only the query and this view, and starts nothing. */
ZNEAR_API znear_status znear_watch_check(const znear_view *view, const znear_watch_query *query);

/* Gives a watch with ZNEAR_ORIGIN_GIVEN its centre, or NULL for none. The difference comes as a part that is `synced`.
 * With a k, that also has a move for each member that stays, with its new distance and the cause ZNEAR_DISPLACED.
 * It does nothing if the watch has ended or is not of this index. Searches of the live view may go on meanwhile. */
ZNEAR_API znear_status znear_watcher_move(znear_watcher *watcher, uint64_t id, znear_index *index,
                                          const double *centre);

/* Visits each watch, in no particular order. `visit` may remove the one that it is given. */
ZNEAR_API void znear_watcher_each(znear_watcher *watcher, void (*visit)(void *context, uint64_t id), void *context);

/* Ends a watch and drops its unread events. False if there is none with this id. It waits for no write. */
ZNEAR_API bool znear_watcher_remove(znear_watcher *watcher, uint64_t id);

/* Gives the next events of the watch whose turn it is, or false if none has any. While a first answer is being searched
 * for, there may be no rows. */
ZNEAR_API bool znear_watcher_next(znear_watcher *watcher, znear_events *events);

/* Waits up to `timeout_ms` until znear_watcher_next() has something to give, and returns whether it has. Meanwhile it
 * calls znear_advance() on the watched indexes and zone sets, a hundred times a second. */
ZNEAR_API bool znear_watcher_wait(znear_watcher *watcher, int timeout_ms);

typedef struct znear_watcher_info {
    size_t watches;
    size_t bytes;   /* of the watches and their unread events */
    size_t backlog; /* the part of that which is events */
} znear_watcher_info;

ZNEAR_API znear_watcher_info znear_watcher_describe(const znear_watcher *watcher);

ZNEAR_API bool znear_watcher_has(const znear_watcher *watcher, uint64_t id);

/* Makes the events that need no write to the index: of points that have expired, and of zones that have changed. Every
 * write does this first. Searches of the live view may go on meanwhile. */
ZNEAR_API void znear_advance(znear_index *index);

/* Whether that has anything to do. It is quick, and says no while a write is under way. */
ZNEAR_API bool znear_advance_is_due(znear_index *index);

/* Whether a watch was using the index or zone set at its latest write or znear_advance(), or has started since. */
ZNEAR_API bool znear_is_watched(const znear_index *index);

/* To get memory back: ends watches that have unread events until the backlog is at most `max_backlog`, and those whose
 * unread first answer keeps more than `max_pinned` bytes of replaced data. They end with ZNEAR_ELIMIT. */
ZNEAR_API void znear_watcher_shed(znear_watcher *watcher, size_t max_backlog, size_t max_pinned);

/* Ends all watches of the index or zone set. `reason` becomes their znear_error(), and is not copied. */
ZNEAR_API void znear_end_watches(znear_index *index, znear_status ending, const char *reason);

#ifdef __cplusplus
}
#endif
#endif
