#include "index/watch/nearest.h"

#include "index/read/search.h"
#include "index/watch/queue.h"
#include "records/id_copy.h"

typedef struct member {
    cell id; /* as id_copy() makes it */

    /* Of the write under way. */
    bool gone;  /* its exit is staged */
    bool moved; /* it has a new position or fields */
    bool stays; /* the new search has found it */
    znear_cause left_ball;
    size_t departure, departure_size; /* in the set's `departures` */
} member;

typedef struct nearest_members {
    bool tied;    /* the ball holds matches that are not members */
    bool crossed; /* by the write under way */
    size_t count;
    member by_id[];
} nearest_members;

static const schema *schema_of(const watch *self) {
    return view_schema(watched_view(self->set));
}

static member *find_member(const watch *self, point_ref point) {
    const schema *schema = schema_of(self);
    const cell *id = ref_id(point, schema->width);
    nearest_members *members = self->members;
    for (size_t low = 0, high = members->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = id_compare(schema, id, &members->by_id[middle].id);
        if (order == 0) return members->by_id[middle].gone ? NULL : &members->by_id[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static point_ref point_of(const watch *self, const member *member) {
    const znear_view *live = watched_view(self->set);
    id_key id = id_key_of_stored(view_schema(live), &member->id);
    return view_find(live, &id);
}

void nearest_release(watch *self) {
    const schema ids = {.text_ids = self->format.text_ids};
    for (size_t i = 0; self->members != NULL && i < self->members->count; i++)
        id_copy_release(&ids, self->members->by_id[i].id);
    znear_free(self->members);
}

/* ---- Notes ---- */

static void keep_departure(watch *self, member *leaving, event exit) {
    event_list *departures = &self->set->departures;
    leaving->departure = departures->size;
    if (watch_encode(self, departures, watched_view(self->set), self->area, exit) != ZNEAR_OK)
        watch_end_for_memory(self);
    leaving->departure_size = departures->size - leaving->departure;
    leaving->left_ball = exit.cause;
    leaving->moved = true;
}

void nearest_note(watch *self, event in_ball) {
    watch_touch(self);
    self->members->crossed |= in_ball.kind != ZNEAR_MOVE;
    member *known = find_member(self, in_ball.point);
    if (known == NULL) return;
    if (in_ball.kind != ZNEAR_EXIT) {
        known->moved = true;
        known->left_ball = ZNEAR_NO_CAUSE;
    } else if (in_ball.cause == ZNEAR_DELETED || in_ball.cause == ZNEAR_EXPIRED) {
        known->gone = true;
        watch_stage(self, self->area, in_ball);
    } else {
        keep_departure(self, known, in_ball);
    }
}

void nearest_note_stay(watch *self) {
    if (!self->members->tied) return;
    watch_touch(self);
    self->members->crossed = true;
}

void nearest_take_back(watch *self) {
    nearest_members *members = self->members;
    members->crossed = false;
    for (size_t i = 0; i < members->count; i++) members->by_id[i] = (member){members->by_id[i].id};
}

/* ---- Searching again ---- */

/* The members and the match after them, with room for the origin as well. */
typedef struct answer {
    size_t count;
    double distances[ZNEAR_MAX_WATCHED_K + 2];
    cell ids[ZNEAR_MAX_WATCHED_K + 2];
    point_ref points[ZNEAR_MAX_WATCHED_K + 2];
} answer;

static znear_status find_exactly(search *search, const knn_limits *limits, const double *centre, answer *found) {
    hit_columns columns = {found->distances, found->ids, found->points};
    if (limits->most <= SHORT_K || search->context->space.is_vectors) {
        uint32_t count = 0;
        TRY(search->reader->nearest(search, &(knn_batch){limits, (int)limits->most, centre, 1, &columns, &count}));
        found->count = count;
        return ZNEAR_OK;
    }
    hit_cursor *nearest;
    TRY(search->reader->open_nearest(search, limits, centre, &nearest));
    znear_status status = nearest->next(nearest, limits->most, &columns, &found->count);
    nearest->free(nearest);
    return status;
}

static znear_status search_around(const watch *self, const double *centre, answer *found) {
    const znear_view *live = watched_view(self->set);
    knn_limits limits = {.exact = true, .within = self->within, .most = MIN(self->k + self->follows, live->count) + 1};
    search search;
    znear_status status = search_begin(&search, live, self->where, self->set->time);
    if (status == ZNEAR_OK) status = search_try_ids(&search, live, 1);
    if (status == ZNEAR_OK) status = find_exactly(&search, &limits, centre, found);
    search_end(&search);
    size_t kept = 0;
    for (size_t i = 0; status == ZNEAR_OK && i < found->count; i++) {
        if (watch_leaves_out(self, view_schema(live), found->points[i])) continue;
        found->distances[kept] = found->distances[i];
        found->points[kept++] = found->points[i];
    }
    found->count = kept;
    return status;
}

/* Cuts the answer to k, and gives the radius of the ball. */
static double choose_radius(const watch *self, answer *found) {
    self->members->tied = false;
    if (found->count <= self->k) return self->within;
    double last = found->distances[self->k - 1];
    double next = found->distances[self->k];
    double between = last + (next - last) / 2;
    found->count = self->k;
    self->members->tied = last == next;
    return between < next ? between : last;
}

static void stage_exit(watch *self, const fence *ball, const member *leaving) {
    point_ref point = point_of(self, leaving);
    if (point != NULL) {
        znear_cause cause = leaving->left_ball != ZNEAR_NO_CAUSE ? leaving->left_ball : ZNEAR_DISPLACED;
        return watch_stage(self, ball, (event){ZNEAR_EXIT, cause, point});
    }
    const char *kept = (const char *)self->set->departures.bytes.data + leaving->departure;
    size_t size = self->staged.size;
    if (event_append_encoded(&self->staged, kept, leaving->departure_size, 1) == ZNEAR_OK)
        queue_count_staged(self, size);
    else
        watch_end_for_memory(self);
}

/* The exits come first, so that the members never number more than k. */
static void drop_leavers(watch *self, const fence *ball, const answer *found) {
    nearest_members *members = self->members;
    for (size_t i = 0; i < found->count; i++) {
        member *known = find_member(self, found->points[i]);
        if (known != NULL) known->stays = true;
    }
    size_t kept = 0;
    for (const member *each = members->by_id; each != members->by_id + members->count; each++) {
        if (!each->stays && !each->gone) stage_exit(self, ball, each);
        if (each->stays)
            members->by_id[kept++] = *each;
        else
            id_copy_release(schema_of(self), each->id);
    }
    members->count = kept;
}

static znear_status admit_newcomer(watch *self, const fence *ball, point_ref point) {
    const schema *schema = schema_of(self);
    nearest_members *members = self->members;
    id_key id = id_key_of_stored(schema, ref_id(point, schema->width));
    member added = {0};
    TRY(id_copy(&id, &added.id));
    size_t at = members->count++;
    for (; at > 0 && id_compare(schema, &added.id, &members->by_id[at - 1].id) < 0; at--)
        members->by_id[at] = members->by_id[at - 1];
    members->by_id[at] = added;
    watch_stage(self, ball, (event){ZNEAR_ENTER, .point = point});
    return ZNEAR_OK;
}

/* `centre` is NULL while the origin is absent. */
static znear_status renew(watch *self, const double *centre) {
    answer found;
    found.count = 0;
    fence *ball = NULL;
    if (centre != NULL) {
        TRY(search_around(self, centre, &found));
        TRY(area_of_ball(view_space(watched_view(self->set)), centre, choose_radius(self, &found), &ball));
    }
    drop_leavers(self, ball != NULL ? ball : self->area, &found);
    znear_status status = ZNEAR_OK;
    for (size_t i = 0; i < found.count && status == ZNEAR_OK; i++)
        if (find_member(self, found.points[i]) == NULL) status = admit_newcomer(self, ball, found.points[i]);
    watch_replace_area(self, ball);
    return status;
}

static znear_status renew_if_changed(watch *self) {
    const space *space = view_space(watched_view(self->set));
    const double *centre = self->area != NULL ? area_centre(self->area, space) : NULL;
    double origin[MAX_WIDTH];
    if (self->origin_moved) {
        bool is_present = watch_find_origin(self, origin);
        self->members->crossed |= !is_present || centre == NULL || !same_words(origin, centre, space->width);
        centre = is_present ? origin : NULL;
    }
    return self->members->crossed ? renew(self, centre) : ZNEAR_OK;
}

void nearest_settle(watch *self) {
    if (self->ended) return;
    if (renew_if_changed(self) != ZNEAR_OK) return watch_end_for_memory(self);
    const nearest_members *members = self->members;
    for (const member *each = members->by_id; self->moves && each != members->by_id + members->count; each++)
        if (each->moved) watch_stage(self, self->area, (event){ZNEAR_MOVE, .point = point_of(self, each)});
    nearest_take_back(self);
}

void nearest_move(watch *self, const double *centre) {
    if (renew(self, centre) != ZNEAR_OK) return watch_end_for_memory(self);
    const nearest_members *members = self->members;
    for (const member *each = members->by_id; each != members->by_id + members->count; each++)
        if (each->stays) watch_stage(self, self->area, (event){ZNEAR_MOVE, ZNEAR_DISPLACED, point_of(self, each)});
    nearest_take_back(self);
}

znear_status nearest_start(watch *self) {
    size_t bytes = sizeof(nearest_members) + self->k * sizeof(member);
    self->members = znear_calloc(1, bytes);
    if (self->members == NULL) return FAIL_MEMORY();
    self->bytes += bytes;
    return self->area != NULL ? renew(self, area_centre(self->area, view_space(watched_view(self->set)))) : ZNEAR_OK;
}
