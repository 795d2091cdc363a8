#include "members.h"

#include <search.h>

static event_record *find(void *const *tree, const event_record *key) {
    event_record **slot = tfind(key, tree, record_compare);
    return slot != NULL ? *slot : NULL;
}

static void forget(void **tree, const event_record *key) {
    event_record *kept = find(tree, key);
    tdelete(key, tree, record_compare);
    free(kept);
}

static bool keep(void **tree, const event_record *record) {
    event_record *copy = malloc(record_size(record));
    if (copy == NULL) return false;
    memcpy(copy, record, record_size(record));
    event_record **slot = tsearch(copy, tree, record_compare);
    if (slot == NULL) {
        free(copy);
        return false;
    }
    if (*slot != copy) free(*slot);
    *slot = copy;
    return true;
}

static bool replay(const bytes *records, void **tree) {
    for (const event_record *each = NULL; (each = record_after(records, each)) != NULL;)
        if (each->kind == ZNEAR_CLIENT_EXIT)
            forget(tree, each);
        else if (!keep(tree, each))
            return false;
    return true;
}

/* ---- The difference between two answers ---- */

typedef struct difference {
    void *old, *new; /* trees */
    bytes *events;
} difference;

static void add_event(bytes *events, const event_record *record, znear_client_event_kind kind) {
    size_t start = events->size;
    bytes_append(events, record, record_size(record));
    if (!events->failed) ((event_record *)(events->data + start))->kind = kind;
}

static void add_exit_if_gone(const void *node, VISIT visit, void *context) {
    const event_record *record = *(event_record *const *)node;
    difference *found = context;
    bool once = visit == postorder || visit == leaf;
    if (once && find(&found->new, record) == NULL) add_event(found->events, record, ZNEAR_CLIENT_EXIT);
}

/* The answer has an enter for each member, and its order is kept. */
static void add_enters_and_moves(difference *found, const bytes *answer, bool moves) {
    for (const event_record *each = NULL; (each = record_after(answer, each)) != NULL;) {
        const event_record *before = find(&found->old, each);
        if (before == NULL)
            add_event(found->events, each, ZNEAR_CLIENT_ENTER);
        else if (moves && !record_has_same_row(before, each))
            add_event(found->events, each, ZNEAR_CLIENT_MOVE);
    }
}

static bool replace_answer(members *self, bytes *due) {
    difference found = {self->tree, NULL, due};
    bool kept = replay(&self->held, &found.new);
    twalk_r(found.old, add_exit_if_gone, &found);
    add_enters_and_moves(&found, &self->held, self->moves);
    tdestroy(found.old, free);
    bytes_release(&self->held);
    self->tree = found.new;
    self->following = true;
    return kept && !due->failed;
}

/* ---- Taking replies ---- */

void members_restart(members *self) {
    bytes_release(&self->held);
    self->following = false;
}

bool members_take(members *self, const decoded_reply *reply, bytes *due, bool *synced) {
    *synced = false;
    records_append(&self->held, reply);
    if (self->held.failed) return false;
    if (!self->following) {
        *synced = reply->events->synced;
        return !*synced || replace_answer(self, due);
    }
    if (reply->events->partial) return true;
    *due = self->held;
    self->held = (bytes){0};
    return replay(due, &self->tree);
}

void members_release(members *self) {
    tdestroy(self->tree, free);
    bytes_release(&self->held);
}
