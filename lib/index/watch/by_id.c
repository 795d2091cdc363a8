#include "index/watch/by_id.h"

#include "filter/named_ids.h"
#include "index/read/search.h"
#include "index/watch/crossings.h"

enum { MOST_IDS = 1024 };

/* A link has only the hash, since the filter decides. A watch has each hash once, or a row would concern it twice. */
static void note_hash(void *context, const id_key *id) {
    watch *self = context;
    self->id_links[self->id_link_count++] = (id_link){.in_set.hash = id->hash, .watch = self};
}

static int compare_hashes(const void *a, const void *b) {
    uint64_t first = ((const id_link *)a)->in_set.hash;
    uint64_t second = ((const id_link *)b)->in_set.hash;
    return (first > second) - (first < second);
}

znear_status watch_link_ids(watch *self) {
    const id_ranges ranges = {UINT64_MAX, MOST_IDS};
    cover cover;
    if (self->filter.count == 0) return ZNEAR_OK;
    TRY(named_ids_cover(&self->filter, ranges, &cover));
    if (cover.points > MOST_IDS) return ZNEAR_OK;
    id_link *links = self->id_links = znear_malloc((cover.points + 1) * sizeof *links);
    if (links == NULL) return FAIL_MEMORY();
    self->bytes += cover.points * (sizeof *links + 2 * sizeof(chain));
    named_ids_visit(&self->filter, ranges, &cover, note_hash, self);
    qsort(links, self->id_link_count, sizeof *links, compare_hashes);

    size_t named = self->id_link_count;
    self->id_link_count = 0;
    for (size_t i = 0; i < named; i++) {
        uint64_t hash = links[i].in_set.hash;
        if (i > 0 && hash == links[self->id_link_count - 1].in_set.hash) continue;
        TRY(hash_chains_add(&self->set->by_id, &links[self->id_link_count].in_set, hash));
        self->id_link_count++;
    }
    return ZNEAR_OK;
}

void watch_unlink_ids(watch *self) {
    for (size_t i = 0; i < self->id_link_count; i++) hash_chains_remove(&self->set->by_id, &self->id_links[i].in_set);
    znear_free(self->id_links);
}

static znear_status stage_match(void *watch, point_ref point, cell id) {
    (void)id;
    return crossings_of_first_match(watch, point);
}

znear_status watch_stage_named(watch *self) {
    const znear_view *live = watched_view(self->set);
    search search;
    znear_status status = search_begin(&search, live, self->where, self->set->time);
    if (status == ZNEAR_OK)
        status = search_visit_live(&search, live, &(znear_regions){0}, 0, (match_visitor){stage_match, self});
    search_end(&search);
    return status;
}
