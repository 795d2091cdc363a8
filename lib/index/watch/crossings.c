/* A row is written in place, so the work is in two halves. Before, the grids give the areas around its old and new
 * positions, and each watch's filter is run on the old values. After, the filters are run on the new ones. */
#include "index/watch/crossings.h"

#include "index/read/search.h"
#include "index/watch/by_id.h"
#include "index/watch/by_value.h"
#include "index/watch/hooks.h"
#include "index/watch/nearest.h"
#include "index/watch/watched_zones.h"

/* A watch, and one of its areas that the point was in or will be. */
typedef struct concern {
    watch *watch;
    const fence *area;
    bool was_member, will_be_inside;
} concern;

/* A row's two positions, as pages have them. */
typedef struct passage {
    const id_key *id;
    point_ref before;        /* NULL if there was no point */
    const double *from, *to; /* either may be NULL */
    point_ref stored;        /* as `before`, but an expired point too, whose values a replayed update may keep */
    const record *written;   /* NULL if the point goes */
} passage;

/* ---- Before ---- */

static znear_status add_concern(watch_set *set, const passage *row, concern added, bool was_inside) {
    const znear_view *live = watched_view(set);
    if (added.watch->ended || watch_follows(added.watch, view_schema(live), row->id)) return ZNEAR_OK;
    added.was_member = was_inside && watch_matches(added.watch, live, row->before);
    if (!added.was_member && !added.will_be_inside) return ZNEAR_OK;
    TRY(buffer_reserve(&set->concerns, set->concern_count + 1, sizeof added));
    ((concern *)set->concerns.data)[set->concern_count++] = added;
    return ZNEAR_OK;
}

typedef struct sides {
    bool from, to;
} sides;

INLINE sides sides_of(const fence *area, bool outside, const space *space, const passage *row) {
    sides inside = {row->from != NULL && fence_holds(area, space, row->from) != outside};
    inside.to = row->to != NULL && fence_holds(area, space, row->to) != outside;
    return inside;
}

static znear_status find_around(watch_set *set, const extent_grid *grid, const passage *row) {
    const znear_view *live = watched_view(set);
    bool single = view_schema(live)->single;
    const double *first = row->from != NULL ? row->from : row->to;
    const double *second = row->to != NULL ? row->to : row->from;
    return extent_grid_find(grid, plane_point_of(view_space(live), single, first),
                            plane_point_of(view_space(live), single, second), &set->found);
}

static znear_status consider_area(watch_set *set, watch *watch, const passage *row) {
    sides inside = sides_of(watch->area, watch->outside, view_space(watched_view(set)), row);
    if (!inside.from && !inside.to) return ZNEAR_OK;
    return add_concern(set, row, (concern){watch, watch->area, .will_be_inside = inside.to}, inside.from);
}

/* For one watch of a zone set or, if rows find it by place, for all those in its list. */
static znear_status consider_zones(watch_set *set, watch *first, const passage *row) {
    TRY(find_around(set, first->zones->grid, row));
    for (size_t i = 0; i < set->found.count; i++) {
        const fence *zone = item_list_items(&set->found)[i];
        sides inside = sides_of(zone, false, view_space(watched_view(set)), row);
        if (!inside.from && !inside.to) continue;
        for (watch *each = first; each != NULL;
             each = watch_is_found_by_place(first) ? LIST_NEXT(each, in_zones) : NULL)
            TRY(add_concern(set, row, (concern){each, zone, .will_be_inside = inside.to}, inside.from));
    }
    return ZNEAR_OK;
}

static znear_status consider_named(watch_set *set, watch *watch, const passage *row) {
    if (watch->type == WATCH_ZONES) return consider_zones(set, watch, row);
    return watch->area != NULL ? consider_area(set, watch, row) : ZNEAR_OK;
}

static znear_status find_concerns(watch_set *set, const passage *row) {
    set->concern_count = 0;
    if (extent_grid_count(set->areas) > 0) {
        TRY(find_around(set, set->areas, row));
        for (size_t i = 0; i < set->found.count; i++) TRY(consider_area(set, item_list_items(&set->found)[i], row));
    }
    const watched_zones *zones;
    LIST_FOREACH(zones, &set->zone_sets, in_set)
    if (!LIST_EMPTY(&zones->by_place)) TRY(consider_zones(set, LIST_FIRST(&zones->by_place), row));
    for (chain_link *link = hash_chains_first(&set->by_id, row->id->hash); link != NULL; link = hash_chains_next(link))
        TRY(consider_named(set, OWNER_OF(link, id_link, in_set)->watch, row));
    if (set->by_value.count == 0) return ZNEAR_OK;
    TRY(watches_find_by_value(set, row->stored, row->written));
    for (size_t i = 0; i < set->linked.count; i++) TRY(consider_named(set, item_list_items(&set->linked)[i], row));
    return ZNEAR_OK;
}

static const concern *concerns_end(const watch_set *set) {
    return set->concern_count > 0 ? (const concern *)set->concerns.data + set->concern_count : set->concerns.data;
}

/* Its position and all its fields, so that a write that changes none of them makes no move. */
static znear_status copy_row(const znear_view *live, point_ref point, event_list *copy) {
    event_format whole;
    whole.selection.points = true;
    whole.selection.expiry = false;
    whole.dimension = view_schema(live)->dimension;
    whole.all_fields = true;
    whole.first_field = 0; /* A zone's hidden field changes with its region. */
    whole.text_ids = whole.has_distances = whole.has_zones = whole.text_zones = false;
    event_list_clear(copy);
    return event_append(copy, &whole, live, (event){.point = point});
}

static znear_status before_write(watch_set *set, const id_key *id, point_ref stored, const record *written) {
    const znear_view *live = watched_view(set);
    set->expiry_before = stored != NULL && live->fields->expiring ? point_expiry(live, stored) : NO_EXPIRY;
    passage row = {id, set->expiry_before > set->time ? stored : NULL, .to = written->point, .stored = stored,
                   .written = written};
    if (row.before != NULL) row.from = ref_point(stored, view_schema(live)->width);
    watched_zones_before_write(set, row.before);
    TRY(find_concerns(set, &row));
    event_list_clear(&set->row_before);
    for (const concern *each = set->concerns.data; each != concerns_end(set); each++)
        if (each->was_member && each->watch->moves) return copy_row(live, stored, &set->row_before);
    return ZNEAR_OK;
}

void watches_before_write(watch_set *set, const id_key *id, point_ref stored, const record *written) {
    if (before_write(set, id, stored, written) != ZNEAR_OK) watch_set_end_for_memory(set);
}

void watches_prefetch(const watch_set *set, const pending_row *rows, int count) {
    plane_point points[MOST_PENDING];
    int known = 0;
    for (const pending_row *row = rows; row != rows + count; row++)
        if (row->point != NULL) points[known++] = plane_point_of(view_space(watched_view(set)), false, row->point);
    if (known < 2) return;
    if (extent_grid_count(set->areas) > 0) extent_grid_prefetch(set->areas, points, known);
    const watched_zones *zones;
    LIST_FOREACH(zones, &set->zone_sets, in_set) extent_grid_prefetch(zones->grid, points, known);
}

/* ---- After ---- */

static void report(const concern *with, event happened) {
    if (with->watch->type == WATCH_NEAREST)
        nearest_note(with->watch, happened);
    else
        watch_stage(with->watch, with->area, happened);
}

static void drop_ball(watch *follower) {
    watch_move_ball(follower, NULL);
}

/* The balls of regions are moved by `move`, at once. All other watches follow when the events are published. */
static void tell_followers(watch_set *set, const id_key *id, void (*move)(watch *follower)) {
    znear_view *live = watched_view(set);
    for (chain_link *link = hash_chains_first(&set->by_origin, id->hash); link != NULL; link = hash_chains_next(link)) {
        watch *follower = OWNER_OF(link, watch, by_origin);
        if (!watch_follows(follower, view_schema(live), id)) continue;
        if (move != NULL && follower->type == WATCH_REGION) {
            view_refresh(live);
            move(follower);
        } else {
            watch_touch(follower);
            follower->origin_moved = true;
        }
    }
}

static znear_status report_write(watch_set *set, point_ref point, int64_t expiry) {
    const znear_view *live = watched_view(set);
    bool exists = expiry > set->time;
    bool differs = false;
    if (set->row_before.size > 0) {
        TRY(copy_row(live, point, &set->row_after));
        differs = set->row_after.size != set->row_before.size ||
                  memcmp(set->row_after.bytes.data, set->row_before.bytes.data, set->row_after.size) != 0;
    }
    for (const concern *each = set->concerns.data; each != concerns_end(set); each++) {
        watch *watch = each->watch;
        bool is_member = exists && each->will_be_inside && watch_matches(watch, live, point);
        if (is_member && each->was_member) {
            bool has_news = differs || (watch->format.selection.expiry && expiry != set->expiry_before);
            if (watch->type == WATCH_NEAREST) nearest_note_stay(watch);
            if (watch->moves && has_news) report(each, (event){ZNEAR_MOVE, .point = point});
        } else if (is_member) {
            report(each, (event){ZNEAR_ENTER, .point = point});
        } else if (each->was_member) {
            znear_cause cause = !exists ? ZNEAR_EXPIRED : each->will_be_inside ? ZNEAR_CHANGED : ZNEAR_MOVED;
            report(each, (event){ZNEAR_EXIT, cause, point});
        }
    }
    return ZNEAR_OK;
}

static znear_status after_write(watch_set *set, const id_key *id, int64_t expiry) {
    const znear_view *live = watched_view(set);
    if (expiry > set->time && expiry <= set->expiring.covers && expiry != set->expiry_before)
        TRY(expiry_queue_add(&set->expiring, view_schema(live), expiry, id));
    if (set->concern_count > 0) TRY(report_write(set, view_find(live, id), expiry));
    TRY(watched_zones_after_write(set, expiry > set->time ? id : NULL));
    tell_followers(set, id, watch_follow_origin);
    return ZNEAR_OK;
}

void watches_after_write(watch_set *set, const id_key *id, const record *written) {
    const value *expiry = record_value(written, EXPIRY_COLUMN);
    if (after_write(set, id, expiry != NULL ? expiry_of(*expiry) : set->expiry_before) != ZNEAR_OK)
        watch_set_end_for_memory(set);
}

znear_status crossings_of_first_match(watch *watch, point_ref point) {
    watch_set *set = watch->set;
    const schema *schema = view_schema(watched_view(set));
    id_key id = id_key_of_stored(schema, ref_id(point, schema->width));
    set->concern_count = 0;
    TRY(consider_named(set, watch, &(passage){&id, .to = ref_point(point, schema->width)}));
    for (const concern *each = set->concerns.data; each != concerns_end(set); each++)
        report(each, (event){ZNEAR_ENTER, .point = point});
    return ZNEAR_OK;
}

/* ---- Points that go ---- */

static znear_status report_departure(watch_set *set, const id_key *id, point_ref point, znear_cause cause) {
    TRY(find_concerns(set,
                      &(passage){id, point, ref_point(point, view_schema(watched_view(set))->width), .stored = point}));
    for (const concern *each = set->concerns.data; each != concerns_end(set); each++)
        report(each, (event){ZNEAR_EXIT, cause, point});
    watched_zones_before_write(set, point);
    return watched_zones_after_write(set, NULL);
}

void watches_before_removal(watch_set *set, const id_key *id, point_ref stored) {
    if (point_has_expired(watched_view(set), stored, set->time)) return;
    if (report_departure(set, id, stored, ZNEAR_DELETED) != ZNEAR_OK) watch_set_end_for_memory(set);
    tell_followers(set, id, drop_ball);
}

/* A search no longer finds any of the points that expire together, so no ball moves until all have been reported. */
void crossings_of_expiry(watch_set *set, point_ref point) {
    const schema *schema = view_schema(watched_view(set));
    id_key id = id_key_of_stored(schema, ref_id(point, schema->width));
    if (report_departure(set, &id, point, ZNEAR_EXPIRED) != ZNEAR_OK) watch_set_end_for_memory(set);
    tell_followers(set, &id, NULL);
}
