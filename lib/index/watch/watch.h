/* One watch, which its index's writer and its watcher's reader share.
 *
 * The writer stages events as it applies rows. When the write commits they are published: moved to the watch's queue
 * as one part, which so ends on a state that the index had. A write never fails for a watch; the watch ends instead. */
#pragma once

#include "base/hash_chains.h"
#include "geometry/fence.h"
#include "index/watch/event.h"

typedef enum watch_type {
    WATCH_REGION,  /* the matches in its area, which may be a ball around a point that it follows */
    WATCH_ZONES,   /* the matches in each zone */
    WATCH_NEAREST, /* the k nearest matches, which its area is kept just large enough to hold */
    WATCH_ORIGIN,  /* the position of the point that it follows; it has no area */
} watch_type;

/* The events of whole writes. */
typedef struct part {
    STAILQ_ENTRY(part) in_queue;
    event_list events;
    field_list *fields; /* the part is one of its holders */
    bool synced;
} part;

typedef struct watch {
    atomic_int holders; /* its watcher and its set */
    atomic_bool ended;  /* it takes no more events */

    /* These never change. */
    uint64_t id;
    znear_watcher *watcher;
    struct watch_set *set;
    watch_type type;
    bool outside, moves, follows;
    bool origin_given; /* by its reader, and not looked up */
    cell origin;       /* the id that it follows, as id_copy() makes it */
    size_t k;
    double within;
    znear_filter *where;
    event_format format;
    size_t bytes;

    /* The writer's, under the index's lock. */
    LIST_ENTRY(watch) in_set, in_zones;
    struct id_link *id_links;       /* unless NULL, rows find it by their ids; see by_id.h */
    struct value_link *value_links; /* unless NULL, by their values; see by_value.h */
    size_t id_link_count, value_link_count;
    uint64_t listed_for; /* the latest row that found it by a value */
    chain_link by_origin;
    struct watched_zones *zones;
    fence *area;           /* NULL while the point that it follows is absent */
    fence *published_area; /* as of the latest publication, and held apart */
    filter filter;
    uint64_t filter_layout; /* the store's when the filter was compiled */
    event_list staged;
    struct watch *next_touched;
    bool touched;      /* the write under way has changed it */
    bool origin_moved; /* and the area has yet to follow */
    struct nearest_members *members;

    /* Under the watcher's lock. */
    STAILQ_HEAD(, part) queue;
    part *newest; /* the last in the queue, unless that is empty */
    TAILQ_ENTRY(watch) in_ready;
    bool ready;
    znear_status ending;
    const char *reason;

    /* The reader's. */
    chain_link by_id;
    struct first_answer *first_answer; /* NULL once it has been read */
    struct watch *next_closed;         /* under the set's lock */
} watch;

/* Checks a query, and makes its watch with one holder, and as yet no set or area. */
znear_status watch_new(const znear_view *live, const znear_watch_query *query, watch **out);

void watch_release(watch *watch);

/* Whether a point of the live view passes the filter. If that cannot be told, the watch ends. */
bool watch_matches(watch *watch, const znear_view *live, point_ref point);

INLINE bool watch_is_found_by_place(const watch *watch) {
    return watch->id_links == NULL && watch->value_links == NULL;
}

INLINE bool watch_follows(const watch *watch, const schema *schema, const id_key *id) {
    return watch->follows && id_matches(schema, watch->origin, id);
}

/* Whether a stored point is the one that the watch follows, and so never a member. */
INLINE bool watch_leaves_out(const watch *watch, const schema *schema, point_ref point) {
    return watch->follows && id_compare(schema, &watch->origin, ref_id(point, schema->width)) == 0;
}

/* The centre of an area that is a ball. */
INLINE const double *area_centre(const fence *area, const space *space) {
    return fence_source(area, space).centres;
}

znear_status area_of_ball(const space *space, const double *centre, double radius, fence **out);

/* Appends an event about a point in or out of `area`: the zone, or the ball that distances are measured in. */
znear_status watch_encode(const watch *watch, event_list *list, const znear_view *view, const fence *area, event added);

void part_free(part *part);
