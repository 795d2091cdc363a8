/* A stream of rows, merged from one stream per shard. A shard is asked for more only when its rows have run out. */
#include "cluster/merge.h"
#include "cluster/tributaries.h"

typedef struct confluence {
    tributaries tributaries;
    size_t query; /* of the latest row sent */
    page pages[MAX_SHARDS];
} confluence;

static shard_set find_dry(const confluence *self) {
    shard_set dry = 0;
    FOR_EACH_SHARD (shard, all_shards(self->tributaries.node))
        if (page_is_spent(&self->pages[shard]) && self->pages[shard].more) dry |= only_shard(shard);
    return dry;
}

static bool has_ended(const confluence *self) {
    FOR_EACH_SHARD (shard, all_shards(self->tributaries.node))
        if (!page_is_spent(&self->pages[shard]) || self->pages[shard].more) return false;
    return true;
}

static bool send_merged(stream *stream, workspace *workspace, const time_budget *time_budget, const reply_sink *sink,
                        error *error) {
    confluence *self = (confluence *)stream->source;
    size_t most = MIN(MIN(stream->credit, stream->remaining), STREAM_ROWS);
    shard_set dry = find_dry(self);
    do {
        if (!tributaries_pull(&self->tributaries, dry, most, time_budget, error)) return false;
        FOR_EACH_SHARD (shard, dry) self->pages[shard] = page_of(self->tributaries.errands[shard].reply);
    } while ((dry = find_dry(self)) != 0);

    arena_reset(&workspace->arena, SIZE_MAX);
    merger merger = {self->pages, self->tributaries.node->options.shards, stream->shape, &workspace->arena, error};
    if (!merge_in_order(&merger, SIZE_MAX, most, self->query, 1)) return false;
    self->query += merger.results.query_count - 1;
    merger.results.end = has_ended(self);
    return stream_send_results(stream, &merger.results, sink, error);
}

bool confluence_open(node *node, call *call, errand *errands, row_shape shape, uint64_t credit, uint64_t limit) {
    confluence *self = tributaries_open(node, call, errands, sizeof *self,
                                        (stream_source){send_merged, tributaries_free}, credit, limit);
    if (self == NULL) return false;
    call->stream->shape = shape;
    FOR_EACH_SHARD (shard, all_shards(node)) self->pages[shard] = page_of(errands[shard].reply);
    return true;
}
