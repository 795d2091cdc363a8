/* A range over the zones of a set, when both the zones and the points are spread over several shards.
 *
 * The zones come from one snapshot of each shard, a page at a time. Those of a page that have one shape make a group,
 * which is sent to every shard as the regions of a plain range. So each group sees the points as they are by then. */
#include "api/operations.h"
#include "cluster/read/merge.h"
#include "cluster/read/shard_cursors.h"
#include "region_list.h"

typedef struct zone_range {
    shard_cursors zones;
    shard_cursors points; /* of the current group, in a listing */
    arena request_memory;
    Znear__Request request; /* the client's, without its zones */

    size_t shard; /* whose zones are being used */
    arena page_memory;
    region_list page;
    size_t left; /* zones of the page that have been in no group */

    region_list group; /* it has none between groups */
    uint64_t *ids;
    znear_text *text_ids;
    size_t zones_before;
    uint64_t lineage; /* of the index, as the first group found it */
    size_t query;     /* in a listing: the group's zone of the latest row sent */
    page pages[MAX_SHARDS];
} zone_range;

static const region_kind TAKEN = 0;

static const Znear__Reply *zone_reply(const zone_range *self) {
    return self->zones.fanout[self->shard].reply;
}

static bool open_page(zone_range *self, error *error) {
    const Znear__Rows *rows = zone_reply(self)->rows;
    arena *arena = &self->page_memory;
    arena_reset(arena, SIZE_MAX);
    const char *fault = region_list_unpack(arena, rows->regions, &self->page);
    self->left = self->page.count;
    self->group = (region_list){ARENA_ARRAY(arena, one_region, self->left), 0, self->page.dimension, self->page.geo};
    self->ids = rows->n_ids > 0 ? ARENA_ARRAY(arena, uint64_t, self->left) : NULL;
    self->text_ids = rows->n_text_ids > 0 ? ARENA_ARRAY(arena, znear_text, self->left) : NULL;
    if (arena->failed) return FAIL_MEMORY(error);
    return (fault == NULL && self->left == rows->n_ids + rows->n_text_ids) ||
           FAIL(error, UNAVAILABLE, "the zone set was replaced while it was being opened");
}

static bool has_more_pages(const zone_range *self) {
    return zone_reply(self)->more || self->shard + 1 < self->zones.node->options.shards;
}

static bool turn_page(zone_range *self, const time_budget *time_budget, error *error) {
    if (!zone_reply(self)->more)
        self->shard++;
    else if (!shard_cursors_pull(&self->zones, only_shard(self->shard), STREAM_ROWS, time_budget, error))
        return false;
    return open_page(self, error);
}

static void take_group(zone_range *self) {
    const Znear__Rows *rows = zone_reply(self)->rows;
    region_list *group = &self->group;
    size_t vertices = 0;
    for (size_t row = 0; row < self->page.count; row++) {
        one_region *zone = &self->page.regions[row];
        if (zone->kind == TAKEN) continue;
        if (group->count > 0 &&
            (zone->kind != group->regions->kind || vertices + zone->vertex_count > ZNEAR_MAX_VERTICES))
            continue;
        if (self->ids != NULL) self->ids[group->count] = rows->ids[row];
        if (self->text_ids != NULL) self->text_ids[group->count] = text_of_binary(rows->text_ids[row]);
        group->regions[group->count++] = *zone;
        vertices += zone->vertex_count;
        zone->kind = TAKEN;
    }
    self->left -= group->count;
    self->query = 0;
}

static bool ask_for_group(zone_range *self, workspace *workspace, const time_budget *time_budget, size_t credit,
                          error *error) {
    node *node = self->zones.node;
    self->request.range->regions = region_list_pack(&workspace->arena, self->group);
    if (self->request.range->regions == NULL) return FAIL_MEMORY(error);
    if (!ask_all_shards(node, self->points.fanout, &self->request, credit, time_budget, error)) return false;
    if (self->zones_before == 0) self->lineage = self->points.fanout->head.lineage;
    if (self->points.fanout->head.lineage != self->lineage)
        return FAIL(error, UNAVAILABLE, "the index was replaced or altered during the stream");
    FOR_EACH_SHARD (shard, all_shards(node)) self->pages[shard] = page_of(self->points.fanout[shard].reply);
    return true;
}

/* Sets *ended with the group's last rows, whose counts then run to its last zone. */
static bool merge_rows(zone_range *self, merger *merger, const time_budget *time_budget, size_t most, bool *ended) {
    shard_set drained = pages_drained(self->pages, merger->count);
    if (!shard_cursors_pull(&self->points, drained, most, time_budget, merger->error)) return false;
    FOR_EACH_SHARD (shard, drained) self->pages[shard] = page_of(self->points.fanout[shard].reply);
    *ended = pages_have_ended(self->pages, merger->count);
    if (!merge_in_order(merger, most, self->query, *ended ? self->group.count - self->query : 1)) return false;
    self->query += merger->results.query_count - 1;
    return true;
}

static bool send_zones(stream *stream, workspace *workspace, const time_budget *time_budget, const reply_sink *sink,
                       error *error) {
    zone_range *self = (zone_range *)stream->source;
    Znear__Range__Aggregate aggregate = self->request.range->aggregate;
    size_t most = MIN(stream->credit, STREAM_ROWS);
    arena_reset(&workspace->arena, SIZE_MAX);
    if (!shard_cursors_pull(&self->zones, 0, 0, time_budget, error)) return false; /* That keeps them open. */
    if (self->group.count == 0) {
        if (self->left == 0 && has_more_pages(self) && !turn_page(self, time_budget, error)) return false;
        take_group(self);
        znear_results none = {.first_query = self->zones_before, .end = !has_more_pages(self)};
        if (self->group.count == 0) return stream_send_results(stream, &none, sink, error);
        if (!ask_for_group(self, workspace, time_budget, most, error)) return false;
    }

    merger merger = {self->pages, self->zones.node->options.shards, stream->shape, &workspace->arena, error};
    size_t first = self->query;
    bool group_ended = true;
    if (aggregate == ZNEAR__RANGE__AGGREGATE__LIST ? !merge_rows(self, &merger, time_budget, most, &group_ended)
                                                   : !merge_totals(&merger, aggregate))
        return false;
    znear_results *results = &merger.results;
    results->first_query = self->zones_before + first;
    results->sources =
        self->ids != NULL ? (znear_ids){self->ids + first} : (znear_ids){.texts = self->text_ids + first};
    if (group_ended) {
        self->zones_before += self->group.count;
        self->group.count = 0;
        results->end = self->left == 0 && !has_more_pages(self);
    }
    return stream_send_results(stream, results, sink, error);
}

static void free_zone_range(stream_source *source) {
    zone_range *self = (zone_range *)source;
    fanout_free(self->zones.node, self->points.fanout);
    arena_release(&self->request_memory);
    arena_release(&self->page_memory);
    shard_cursors_free(source);
}

/* The call's request lasts no longer than the call. */
static bool keep_request(zone_range *self, const Znear__Request *request, error *error) {
    size_t size = znear__request__get_packed_size(request);
    arena_reset(&self->request_memory, SIZE_MAX);
    uint8_t *packed = arena_allocate(&self->request_memory, size);
    if (packed == NULL) return FAIL_MEMORY(error);
    znear__request__pack(request, packed);
    const Znear__Request *copy =
        frame_unpack_beside(&(frame){packed, size, size}, &znear__request__descriptor, &self->request_memory, NULL);
    if (copy == NULL) return FAIL_MEMORY(error);
    self->request = *copy;
    self->request.range->zones = (ProtobufCBinaryData){0};
    self->request.range->zones_where = NULL;
    return true;
}

static bool ask_for_zones(node *node, call *call, shard_call *fanout) {
    const Znear__Range *given = call->request->range;
    Znear__Select select = ZNEAR__SELECT__INIT;
    Znear__Range all = ZNEAR__RANGE__INIT;
    Znear__Request request = *call->request;
    select.regions = true;
    all.select = &select;
    all.where = given->zones_where;
    request.index = given->zones;
    request.range = &all;
    return ask_all_shards(node, fanout, &request, STREAM_ROWS, call->time_budget, &call->error);
}

bool zone_range_open(node *node, call *call, row_shape shape) {
    shard_call *fanout = fanout_new(node);
    if (fanout == NULL) return FAIL_MEMORY(&call->error);
    stream_source source = {send_zones, free_zone_range};
    zone_range *self = ask_for_zones(node, call, fanout) ? shard_cursors_open(node, call, fanout, sizeof *self, source,
                                                                              call->request->range->credit, 0)
                                                         : NULL;
    if (self == NULL) {
        fanout_free(node, fanout);
        return false;
    }
    call->stream->shape = shape;
    self->points = (shard_cursors){.node = node, .fanout = fanout_new(node), .kept_at = steady_us()};
    if (self->points.fanout == NULL) return FAIL_MEMORY(&call->error);
    return keep_request(self, call->request, &call->error) && open_page(self, &call->error);
}
